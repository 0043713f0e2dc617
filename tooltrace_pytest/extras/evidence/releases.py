"""Comparing the release that wrote a file with this one.

Scorers, statistics and built-in tasks are corrected between releases. So where today's code gives another result
from an earlier release's files, the files are whole, but what they say is not confirmed.
"""

from contextlib import suppress

from semantic_version import Version

from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.evidence.untrusted import safe_line

FIRST_RELEASE = "0.1.0"


def is_earlier(release: str | None) -> bool:
    """Whether it is an earlier release of ours. A version below the first release is not."""
    with suppress(ValueError):
        return bool(Version(FIRST_RELEASE) <= Version.coerce(release or "") < Version.coerce(FRAMEWORK_VERSION))
    return False


def upgrade_advice(release: str | None) -> list[str]:
    """A line that says to upgrade, if a later release wrote the file. It goes before the file's problems."""
    with suppress(ValueError):
        if Version.coerce(release or "").truncate() > Version.coerce(FRAMEWORK_VERSION):
            return [
                safe_line(f"tooltrace-pytest {release} wrote it, and this is {FRAMEWORK_VERSION}: upgrade to check it")
            ]
    return []


def as_difference(finding: str, release: str | None) -> str:
    writer = f"tooltrace-pytest {safe_line(release)}"
    return f"{safe_line(finding)}; {writer} wrote it, so verify with that release to settle this"
