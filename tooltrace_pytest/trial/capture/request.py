"""A request that was recognised as a model call."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import SplitResult, parse_qsl

from tooltrace_pytest.api.defaults import PLACEHOLDER_KEY
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.models.endpoint import server_of
from tooltrace_pytest.models.gateway_formats import Format
from tooltrace_pytest.models.replies import Json
from tooltrace_pytest.models.request_reading import Prompt

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
_SHORTEST_SECRET = 6
_MAX_EVIDENCE_CHARACTERS = 1000


@dataclass(frozen=True)
class ModelRequest:
    url: SplitResult
    headers: Mapping[str, str]
    """Their names are in lower case."""
    content: bytes
    body: Json
    form: Format
    model: str | None

    @cached_property
    def prompt(self) -> Prompt:
        return self.form.read_prompt(self.body)

    @cached_property
    def system_label(self) -> str | None:
        system = self.prompt.system
        return hashlib.sha256(system.encode(errors="replace")).hexdigest()[:6] if system else None

    @property
    def host(self) -> str:
        return self.url.hostname or ""

    @property
    def public_url(self) -> str:
        return f"{self.url.scheme}://{self.url.netloc.rpartition('@')[2]}{self.url.path}"

    @property
    def is_streamed(self) -> bool:
        return self.body.get("stream") is True or ":stream" in self.url.path or self.url.path.endswith("-stream")

    @property
    def is_signed(self) -> bool:
        """The server would refuse any change to its body."""
        return self.headers.get("authorization", "").startswith("AWS4-")

    @property
    def server(self) -> str:
        return server_of(self.url.geturl(), self.headers)

    @property
    def lacks_key(self) -> bool:
        """It carries our placeholder, to a server that is not on this machine and so will want a real one."""
        has_placeholder = any(PLACEHOLDER_KEY in self.headers.get(name, "") for name in _KEY_HEADERS)
        return has_placeholder and not self.server.startswith("localhost/")

    def without_secrets(self, text: str) -> str:
        """Servers and HTTP libraries both quote requests in their errors."""
        keys = [self.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS]
        for secret in (*keys, self.url.password or "", dict(parse_qsl(self.url.query)).get("key", "")):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[REDACTED]")
        return text

    def evidence(self, text: str) -> str:
        return clip(self.without_secrets(text), _MAX_EVIDENCE_CHARACTERS)
