"""Requests and replies as a tape holds them: without secrets, and without the paths of one machine or one trial."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tooltrace_pytest.results.bundles.redaction import REDACTED, Redactor

_SECRET = "<tooltrace secret {}>"


class StoredText:
    """`folders` are by the name that stands for each."""

    def __init__(self, folders: Mapping[str, Path], redactor: Redactor) -> None:
        named = {f"<tooltrace {name}>": str(path) for name, path in folders.items() if path.name}
        self._folders = sorted(named.items(), key=lambda each: -len(each[1]))
        self._redactor = redactor

    def of(self, text: str) -> str:
        self._redactor.learn_environment()
        return self._redactor.text(self._without_folders(text))

    def of_reply(self, reply: str, request: str) -> str | None:
        """A secret that it repeats from its request is stored as its place there. With any other, None."""
        reply = self._without_folders(reply)
        if (stored := self.of(reply)) != reply:
            for number, secret in sorted(enumerate(self._secrets_in(request)), key=lambda each: -len(each[1])):
                reply = reply.replace(secret, _SECRET.format(number)) if secret else reply
            stored = self.of(reply)
        return stored if stored.count(REDACTED) == reply.count(REDACTED) else None

    def restored(self, reply: str, request: str) -> str:
        """As the model would give it now."""
        for number, secret in enumerate(self._secrets_in(request) if _SECRET[:-3] in reply else ()):
            reply = reply.replace(_SECRET.format(number), secret)
        for name, path in self._folders:
            reply = reply.replace(name, path)
        return reply

    def _without_folders(self, text: str) -> str:
        for name, path in self._folders:
            text = re.sub(rf"{re.escape(path)}(?![\w-])", name, text) if path in text else text
        return text

    def _secrets_in(self, request: str) -> Iterator[str]:
        request = self._without_folders(request)
        first, *parts = self.of(request).split(REDACTED)
        start = len(first)
        for part in parts:
            if (end := request.find(part, start + 1) if part else len(request)) < 0:
                return
            yield request[start:end]
            start = end + len(part)
