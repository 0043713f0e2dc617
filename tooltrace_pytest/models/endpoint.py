"""Where requests go: the URL, its credentials, and the proxy and certificates on the way."""

import base64
import hashlib
import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from tooltrace_pytest.api.errors import AgentError, MissingKey

if TYPE_CHECKING:
    from ssl import SSLContext

_SHORTEST_SECRET = 6  # Hiding the 1 of `?v=1` would garble every message.
_CHOOSES_A_MODEL = re.compile("model|deployment|version|beta|provider|engine|route|config|adapter|lora|target|preset")
_DESCRIBES_THE_CLIENT = re.compile("^x-stainless-|client|sdk|trace|session|request-id|api-key|token|secret")


class Endpoint:
    """One URL of a model server. The environment is read here, once, and not for each request."""

    def __init__(
        self,
        base_url: str,
        path: str,
        headers: Mapping[str, str],
        *,
        key_variable: str | None = None,
        key_header: str = "Authorization",
    ) -> None:
        if key_variable is not None and not re.fullmatch(r"[A-Za-z_]\w*", key_variable):
            raise AgentError("agent config: 'api_key_env' takes the name of a variable, not the key itself")
        self.headers = dict(headers)
        self._path, _, self._query = path.partition("?")
        self._unread_variable = key_variable
        self._key_header = key_header
        self._secrets: set[str] = set()
        self.set_base_url(base_url)

    def set_base_url(self, base_url: str) -> None:
        base = _split(base_url.strip(), "agent config: 'base_url'")
        address = base.netloc.rpartition("@")[2]
        # People paste the whole URL, or one that ends in the version with which the path begins.
        root = base.path.rstrip("/").removesuffix(self._path)
        if self._path.startswith("/v1/"):
            root = root.removesuffix("/v1")
        self.host = base.hostname or ""
        self.public_url = f"{base.scheme}://{address}{root}{self._path}"
        query = "&".join(filter(None, (base.query, self._query)))
        self.url = f"{self.public_url}?{query}" if query else self.public_url
        self.proxy = _proxy_for(base.scheme, self.host, address)

        basic = _basic_authorization(base)
        self.headers |= basic
        self._secrets |= {value.split()[-1] for value in basic.values()} | _secrets_in(base)
        if self.proxy:
            self._secrets |= _secrets_in(_split(self.proxy, f"the proxy for {base.scheme}"))

    def load_key(self) -> None:
        """Add the key to `headers`, if the config names one. Raises `AgentError`."""
        if (variable := self._unread_variable) is None:
            return
        key = os.environ.get(variable, "").strip()
        if not key:
            raise MissingKey(
                f"the environment variable {variable}, named by 'api_key_env', is unset or empty; "
                "set it, or set 'api_key_env' to null if the server needs no key"
            )
        if not (key.isascii() and key.isprintable()):
            raise AgentError(f"the environment variable {variable} holds characters that no API key has")
        self.headers[self._key_header] = f"Bearer {key}" if self._key_header == "Authorization" else key
        self._secrets.add(key)
        self._unread_variable = None

    def hide_secrets(self, text: str) -> str:
        """Servers and HTTP libraries both quote requests in their errors."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[REDACTED]")
        return text

    def ssl_context(self) -> "SSLContext | None":
        """A context that trusts the user's own authorities; None where the default will do."""
        variable = next(filter(os.environ.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")), None)
        if variable is None or not self.url.startswith("https:"):
            return None
        import ssl

        bundle = os.environ[variable]
        try:
            if os.path.isdir(bundle):
                return ssl.create_default_context(capath=bundle)
            return ssl.create_default_context(cafile=bundle)
        except OSError as error:
            raise AgentError(f"cannot load certificates from {variable}={bundle}: {error}") from None


def server_of(url: str, headers: Mapping[str, str]) -> str:
    """What a recorded reply is tied to: the address, and digests of the query and the headers that may choose a model.

    A server on this machine often takes any port that is free.
    """
    parts = urlsplit(url)
    address = "localhost" if parts.hostname in ("localhost", "127.0.0.1", "::1") else parts.netloc.rpartition("@")[2]
    named = {name.lower(): value for name, value in (*parse_qsl(parts.query), *headers.items())}
    chosen = sorted(name for name in named if _CHOOSES_A_MODEL.search(name) and not _DESCRIBES_THE_CLIENT.search(name))
    digests = (f"{name}#{hashlib.sha256(named[name].encode(errors='replace')).hexdigest()[:6]}" for name in chosen)
    return " ".join([address + parts.path, *digests])


def _split(url: str, source: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and host and b" " not in host and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise AgentError(f"{source} should be an http or https URL, such as http://localhost:8000/v1")


def _basic_authorization(url: SplitResult) -> dict[str, str]:
    if not (url.username or url.password):
        return {}
    pair = unquote(f"{url.username}:{url.password or ''}")
    return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _secrets_in(url: SplitResult) -> set[str]:
    values = [pair.split("=", 1)[-1] for pair in url.query.split("&")]
    written = {url.netloc.rpartition("@")[0], url.username or "", url.password or "", url.query, *values}
    return written | set(map(unquote, written))


def _proxy_for(scheme: str, host: str, address: str) -> str | None:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address) or _in_listed_network(host, proxies.get("no", "")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _in_listed_network(host: str, no_proxy: str) -> bool:
    """The standard library knows only names in NO_PROXY; people also list `10.0.0.0/8` and `::1`."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False
