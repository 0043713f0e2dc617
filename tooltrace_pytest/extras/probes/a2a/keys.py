"""Reading the user's verification keys. A key that the card itself names is never used."""

import json
import re
import warnings

from joserfc import jwk
from joserfc.errors import JoseError, SecurityWarning

from tooltrace_pytest.api.errors import UsageError

# Public keys in the shapes that people paste: PEM, OpenSSH, and the base64 body of a PEM.
_KEY_MATERIAL = re.compile(r"-----BEGIN |^(?:ssh-|ecdsa-sha2-)|^M[A-Za-z0-9+/\s]{3,40}(?:BgkqhkiG9w0|YHKoZIzj0|YDK2V)")


def read_key(kid: str, text: str) -> jwk.Key:
    """A PEM, a JWK, a JWK set or a secret. What looks like a public key is never taken for a secret."""
    stripped = text.strip().removeprefix("\ufeff")
    if not stripped.strip():  # Anyone could sign with it.
        raise UsageError(f"the key for {kid!r} is empty")
    try:
        with warnings.catch_warnings(action="ignore", category=SecurityWarning):
            if stripped.startswith(("{", "[")) or '"kty"' in stripped:
                document = json.loads(stripped)
                if "keys" in document:
                    (document,) = (each for each in document["keys"] if each.get("kid") == kid)
                return jwk.import_key(dict(document))
            if not _KEY_MATERIAL.search(stripped):
                return jwk.OctKey.import_key(text.encode(errors="surrogateescape"))
            key = jwk.import_key(stripped.replace("\\n", "\n"))  # As .env files hold a PEM.
            if not isinstance(key, jwk.OctKey):
                return key
    except (JoseError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise UsageError(f"the key for {kid!r} is not a whole PEM, a JWK, a JWK set with that kid, or a secret")
