"""The fenced blocks of the manual, and the comment above each that says how it is tested.

<!-- save as: PATH -->     It is added to that file of the page's project, for the commands after it.
<!-- run by: NAME -->      The test of that name, or that script, runs it.
<!-- not run: REASON -->   It cannot run in CI, and is only parsed.

With no comment, commands are run, YAML is loaded as a task or a part of one, and anything else must be a verbatim
part of a file in docs/examples.
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
EXAMPLES = DOCS / "examples"
_FENCED = re.compile(
    r"(?:^ *<!-- (?P<mark>save as|run by|not run): (?P<detail>\S[^\n]*?) -->\n+)?"
    r"^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Command:
    line: str
    shown: str
    """The output that the page shows, in which `...` stands for anything."""

    @property
    def exit_code(self):
        said = re.search(r"#.*\bexits (\d+)$", self.line)
        return int(said[1]) if said else 0

    @property
    def serves(self):
        return bool(re.search(r"#.*until Ctrl-C", self.line))


@dataclass
class Block:
    place: str
    language: str
    text: str
    mark: str | None
    detail: str | None

    @property
    def is_shell(self):
        return self.language in ("console", "sh")

    def commands(self):
        joined = self.text.replace("\\\n", "")
        if self.language == "sh":
            return [Command(line, "") for line in joined.splitlines() if line.strip() and not line.startswith("#")]
        before, *entries = re.split(r"(?m)^\$ ", joined)
        assert not before, f"{self.place}: a console block starts with `$ `"
        return [Command(*entry.split("\n", 1)) for entry in entries]


def blocks_in(text, name):
    return [
        Block(
            f"{name}:{text.count(chr(10), 0, found.start('fence')) + 1}",
            found["language"].strip(),
            textwrap.dedent(found["text"]),
            found["mark"],
            found["detail"],
        )
        for found in _FENCED.finditer(text)
    ]


def blocks_of(page):
    return blocks_in(page.read_text(), page.name)


def prose_of(page):
    return _FENCED.sub("", page.read_text())


def shows(shown, output):
    """Whether `output` is what the page shows, but for the width of its gaps."""

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    parts = [
        "(?:.*\n)*?" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n" for line in lines(shown)
    ]
    return bool(re.fullmatch("".join(parts), "".join(line + "\n" for line in lines(output))))
