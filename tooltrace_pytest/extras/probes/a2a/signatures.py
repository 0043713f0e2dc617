"""What each signature on a card proves."""

import base64
import warnings
from collections.abc import Mapping
from typing import Any, Literal

from joserfc import jwk, jws
from joserfc.errors import BadSignatureError, JoseError, SecurityWarning
from joserfc.registry import HeaderParameter
from pydantic import BaseModel

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.extras.probes.a2a.payloads import Form, Payload, payloads
from tooltrace_pytest.extras.probes.documents import MAX_BYTES, parse_object
from tooltrace_pytest.extras.probes.findings import short_list
from tooltrace_pytest.models.parts import text_in
from tooltrace_pytest.models.replies import Json

Status = Literal["verified", "verified_sdk_form", "invalid", "refused", "no_key", "no_verifier"]
_KEY_TYPES = {"HS256": "oct", "RS256": "RSA", "ES256": "EC", "EdDSA": "OKP", "Ed25519": "OKP"}
_MAX_SIGNATURES = 32
# Verifying does not use these, and a2a-sdk writes null for them.
_UNCHECKED = {name: HeaderParameter(name, lambda value: None) for name in ("jku", "typ")}


class Signature(BaseModel):
    kid: str | None
    alg: str | None
    status: Status
    detail: str
    form: Form | None = None
    uncovered: list[str] = []


class _Registry(jws.JWSRegistry):
    max_header_length = max_signature_length = 2**16
    max_payload_length = 4 * MAX_BYTES


def signature_entries(card: Json) -> list[Any]:
    listed = card.get("signatures") or []
    entries = listed if isinstance(listed, list) else [listed]
    if len(entries) > _MAX_SIGNATURES:
        raise UsageError(f"the card has {len(entries):,} signatures; at most {_MAX_SIGNATURES} are checked")
    return entries


def header_of(entry: Any) -> Json:
    """The protected header, or nothing if it cannot be read."""
    try:
        return parse_object(base64.urlsafe_b64decode(entry["protected"] + "=="), "header")
    except (TypeError, KeyError, ValueError, UsageError):
        return {}


def check_signature(card: Json, entry: Any, keys: Mapping[str, jwk.Key]) -> Signature:
    header = header_of(entry)
    kid, alg = text_in(header, "kid"), text_in(header, "alg")

    def verdict(status: Status, detail: str, signed: Payload | None = None) -> Signature:
        return Signature(
            kid=kid and one_line(kid, 200),
            alg=alg and one_line(alg, 40),
            status=status,
            detail=one_line(detail, 1000),
            form=signed.form if signed else None,
            uncovered=[one_line(each, 200) for each in signed.uncovered] if signed else [],
        )

    if alg is None or not isinstance(entry.get("signature"), str):
        return verdict("invalid", "it is not a JWS with a protected header that names an algorithm")
    if alg.lower() == "none":
        return verdict("refused", "the algorithm 'none' is no signature")
    if alg not in _KEY_TYPES:
        return verdict("no_verifier", f"only {', '.join(_KEY_TYPES)} can be verified, so it proves nothing here")
    if kid is None or kid not in keys:
        own = (
            "; the key that the card itself points to is not used"
            if header.keys() & {"jku", "jwk", "x5u", "x5c"}
            else ""
        )
        return verdict("no_key", f"you gave no key for it, so it proves nothing{own}")
    if (key := keys[kid]).key_type != _KEY_TYPES[alg]:
        yours = "a secret" if key.key_type == "oct" else f"an {key.key_type} key"
        return verdict("refused", f"you gave {yours}, which is not for {alg}")
    try:
        signed = next((each for each in payloads(card) if _verifies(entry, each, key, alg)), None)
    except (JoseError, ValueError, TypeError, RecursionError) as error:
        return verdict("invalid", f"it cannot be checked: {error}")
    if signed is None:
        return verdict("invalid", "the card has changed since it was signed, or the key is not the signer's")
    if signed.is_partial:
        return verdict(
            "invalid", f"fields that are not of 1.0 were added after signing, at {short_list(signed.uncovered)}"
        )
    if signed.form != "a2a_sdk":
        return verdict("verified", "it matches your key", signed)
    left_out = f", which leaves out {short_list(signed.uncovered)}" if signed.uncovered else ""
    why = f"it matches your key only in a2a-sdk's own canonical form{left_out}"
    return verdict("verified_sdk_form", f"{why}. Other verifiers may reject it", signed)


def _verifies(entry: Json, payload: Payload, key: jwk.Key, alg: str) -> bool:
    encoded = base64.urlsafe_b64encode(payload.content).rstrip(b"=").decode()
    registry = _Registry(_UNCHECKED, algorithms=[alg], strict_check_header=False)
    try:
        with warnings.catch_warnings(action="ignore", category=SecurityWarning):  # That EdDSA has a newer name.
            jws.deserialize_compact(f"{entry['protected']}.{encoded}.{entry['signature']}", key, registry=registry)
    except BadSignatureError:
        return False
    return True
