"""Finding the recorded reply to a request."""

import re
from collections.abc import Callable, Sequence

from tooltrace_pytest.api.results import Divergence
from tooltrace_pytest.results.bundles.tapes import Exchange
from tooltrace_pytest.trial.tapes.matching import Matcher, Request, with_todays_values

# Release 0.1.0 wrote its default for Anthropic into each request. Defaults are now added after the tape.
_OLD_DEFAULT = re.compile(r'^(\{"model":"[^"]*"),"max_tokens":2048(?=,)')


class Playback:
    """Gives each recorded reply once. They are found by content and not by position, since requests may overlap.

    `as_stored` is the stored form of a text today: the recording may have known fewer secrets and folders.
    """

    def __init__(self, exchanges: Sequence[Exchange], matcher: Matcher, as_stored: Callable[[str], str]) -> None:
        self.divergence: Divergence | None = None
        self.unplayed = dict(enumerate(exchanges))
        self._matcher = matcher
        self._as_stored = as_stored
        self._parsed: dict[tuple[int, bool], Request] = {}
        self._diverged: set[str] = set()

    def take(self, role: str, number: int, request: str, server: str) -> Exchange | None:
        """The exchange, as of today. Without one, the role has diverged. `number` counts its requests from 1."""
        left = [position for position, each in self.unplayed.items() if each.role == role]
        if role in self._diverged:  # What is left of another conversation does not wait on a reply that we lack.
            left = [each for rank, each in enumerate(left) if set(left[:rank]) <= set(self.unplayed[each].beside)]
        same_server = [each for each in left if not server or self.unplayed[each].server in ("", server)]
        for position in same_server:
            if self.unplayed[position].request == request:
                return self.unplayed.pop(position)
        asked = Request(request)
        for position in same_server:
            if (renamed := self._matcher.renamed(self._request(position, asked), asked)) is not None:
                found = self.unplayed.pop(position)
                return found._replace(request=request, reply=found.reply and with_todays_values(found.reply, renamed))
        if not self.divergence and left and not same_server:
            was = self.unplayed[left[0]].server
            self.divergence = Divergence(role=role, request=number, where="server", recorded=was, now=server)
        elif not self.divergence:
            candidates = [self._request(each, asked) for each in same_server]
            self.divergence = self._matcher.divergence(role, number, candidates, asked)
        self._diverged.add(role)
        return None

    def forget_divergence(self) -> None:
        self.divergence = None
        self._diverged.clear()

    def give_up(self, role: str, number: int) -> None:
        """For a request that was recorded without its reply."""
        self._diverged.add(role)
        self.divergence = self.divergence or Divergence(role=role, request=number, where="", recorded=None, now=None)

    def _request(self, position: int, asked: Request) -> Request:
        recorded = self.unplayed[position]
        may_have_old_default = not recorded.server and '"max_tokens"' not in asked.text
        if (key := (position, may_have_old_default)) not in self._parsed:
            text = _OLD_DEFAULT.sub(r"\1", recorded.request) if may_have_old_default else recorded.request
            self._parsed[key] = Request(self._as_stored(text))
        return self._parsed[key]
