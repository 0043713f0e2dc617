"""`a2a-card`: whether a card conforms and, separately, who signed it."""

from collections.abc import Iterable, Iterator
from contextlib import aclosing
from pathlib import Path

from pydantic import Field, computed_field

from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.extras.probes.a2a.keys import read_key
from tooltrace_pytest.extras.probes.a2a.signatures import Signature, check_signature, header_of, signature_entries
from tooltrace_pytest.extras.probes.a2a.validation import validate_card, version_of
from tooltrace_pytest.extras.probes.credentials import secret_in_env, split_pairs
from tooltrace_pytest.extras.probes.documents import parse_object, read_file, read_text
from tooltrace_pytest.extras.probes.findings import Finding, ProbeAnswer, tally
from tooltrace_pytest.extras.probes.network import OriginClient, http_url, without_secrets
from tooltrace_pytest.models.parts import text_in
from tooltrace_pytest.models.replies import Json

_WELL_KNOWN = "/.well-known/agent-card.json"
_FETCH_SECONDS = 15
_WORST_FIRST = ("refused", "invalid", "verified", "verified_sdk_form", "no_verifier", "no_key")
_VERIFIED = ("verified", "verified_sdk_form")


class CardReport(ProbeAnswer):
    source: str
    name: str | None
    version: str
    findings: list[Finding]
    signatures: list[Signature]
    has_keys: bool = Field(exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def conforms(self) -> bool:
        return not any(each.is_violation for each in self.findings)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def provenance(self) -> str:
        return min((each.status for each in self.signatures), key=_WORST_FIRST.index, default="unsigned")

    def lines(self) -> Iterator[str]:
        yield f"{self.name or self.source}: an A2A {self.version} card"
        yield f"conformance: {tally(self.findings)}"
        yield from (f"  {line}" for each in self.findings for line in each.lines())
        yield f"provenance: {self.provenance}"
        yield from (f"  {each.status} {each.kid or '-'} ({each.alg or '-'}): {each.detail}" for each in self.signatures)
        if self.provenance in _VERIFIED:
            yield "  This proves that a holder of your key signed the card."
            yield "  It does not prove that the card is current, or that the agent does what it says."
        else:
            yield "  Nothing proves who wrote this card."

    def notices(self) -> Iterator[str]:
        if self.has_keys and self.provenance in ("unsigned", "no_key", "no_verifier"):
            yield "you gave a key, and no signature was verified with it"

    def is_ok(self) -> bool:
        """With a key, an unsigned card fails too: otherwise removing the signature would get any card through."""
        is_trusted = self.provenance in _VERIFIED if self.has_keys else self.provenance not in ("refused", "invalid")
        return self.conforms and is_trusted


async def check_card(
    source: str,
    key_env: Iterable[str] = (),
    key_file: Iterable[str] = (),
    key: Iterable[str] = (),
    allow_private: bool = False,
) -> CardReport:
    texts = split_pairs(key, "--key", "KID=SECRET")
    for kid, holder in split_pairs(key_env, "--key-env", "KID=ENV_VAR").items():
        texts[kid] = secret_in_env(holder, "--key-env", kid)
    for kid, path in split_pairs(key_file, "--key-file", "KID=FILE").items():
        texts[kid] = read_text(Path(path)).rstrip("\r\n")
    keys = {kid: read_key(kid, text) for kid, text in texts.items()}
    source, card = await _load(source, allow_private)
    entries = signature_entries(card)
    name = text_in(card, "name")
    return CardReport(
        source=one_line(source, 1000),
        name=name and one_line(name, 200),
        version=version_of(card),
        findings=validate_card(card, [header_of(each) for each in entries]),
        signatures=[check_signature(card, each, keys) for each in entries],
        has_keys=bool(keys),
    )


async def _load(source: str, allow_private: bool) -> tuple[str, Json]:
    if "://" not in source:
        return source, parse_object(read_file(Path(source)), source)
    url = http_url(source)
    url = url.with_path(_WELL_KNOWN) if url.path == "/" else url
    async with aclosing(OriginClient(url, {}, allow_private=allow_private)) as client:
        return without_secrets(url), parse_object(await client.fetch(url, _FETCH_SECONDS), without_secrets(url))
