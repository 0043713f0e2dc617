"""The page: its styles and scripts joined into one file, under a policy that lets nothing else run or load."""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from pydantic_core import to_json

from tooltrace_pytest.api.text import printable

_STYLES = ("base.css", "views.css")
_SCRIPTS = (
    *("dom.js", "text.js", "data.js", "plots.js", "grid.js", "gate.js", "overview.js", "trials.js", "evidence.js"),
    *("trial.js", "pair.js", "compare.js", "matrix.js", "label.js"),
)
_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>tooltrace</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body{home}>
<header></header>
<main><h1>tooltrace</h1>{summary}<p>Loading. If nothing follows, scripts are blocked here: open a saved copy.</p></main>
<footer></footer>
{index}<script type="module" async>{script}</script>
"""


def as_json(data: Any) -> bytes:
    return to_json(data, inf_nan_mode="null")


def packed(key: str, data: Any) -> bytes:
    """An inert element. Its content is base64, so nothing in the data can end it."""
    content = base64.b64encode(gzip.compress(as_json(data), compresslevel=4, mtime=0))
    return b'<script type="application/gzip" id="%b">%b</script>\n' % (escape(key).encode(), content)


def page_chunks(
    summary: Iterable[str] = (), index: bytes = b"", transcripts: Iterable[bytes] = (), *, home: str | None = None
) -> Iterator[bytes]:
    """Without an `index`, the page asks its server. `summary` shows where scripts are blocked, as on some CI servers.

    The script comes before the transcripts, so that the overview need not wait for them. `home` is a link back.
    """
    style, script = _joined(*_STYLES), _joined(*_SCRIPTS, "app.js")
    policy = [
        "default-src 'none'",
        f"script-src {_hash(script)}",
        f"style-src {_hash(style)}",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
        *["connect-src 'self'"] * (not index),
    ]
    paragraphs = "".join(f"<p>{escape(printable(line))}</p>" for line in summary)
    parts = {"summary": paragraphs, "index": index.decode(), "home": f' data-home="{escape(home)}"' if home else ""}
    yield _PAGE.format(policy="; ".join(policy), style=style, script=script, **parts).encode()
    yield from transcripts
    yield b"</body>\n</html>\n"


@cache
def _joined(*names: str) -> str:
    return "\n".join((files(__package__) / "assets" / name).read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
