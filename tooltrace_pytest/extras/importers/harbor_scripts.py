"""Recognising the Dockerfiles and test scripts that need no container. Any other raises `NeedsImage`."""

import json
import posixpath
import re
from dataclasses import dataclass, field

from tooltrace_pytest.extras.importers.harbor_folder import HarborFolder

_PLAIN_BASE = re.compile(r"(docker\.io/)?(library/)?(ubuntu|debian|python|alpine)([:@]\S+)?")
_TEST_RUNNER = r"(pytest|pytest-json-ctrf|uv|pip|python3|python3-pip|python3-pytest|curl|ca-certificates)(==[\w.]+)?"
_ONLY_SETS_PYTEST_UP = re.compile(
    rf"""set\ [-+][a-z]+(\ pipefail)?
    | (DEBIAN_FRONTEND=\w+\ )?apt(-get)?\ (update|clean)(\ -\w+)*
    | ((DEBIAN_FRONTEND=\w+\ )?apt(-get)?|(uv\ |python3?\ -m\ )?pip3?)\ install(\ -[\w-]+|\ {_TEST_RUNNER})+
    | rm\ -rf\ /var/lib/apt/lists/\*
    | curl\ -\w+\ https://astral\.sh/uv/[\w./]+\ \|\ sh
    | (source|\.)\ \$HOME/\.local/bin/env
    | mkdir\ -p\ /logs/verifier""",
    re.VERBOSE,
)
_HARMLESS = re.compile(
    r"(LABEL|CMD|MAINTAINER|EXPOSE) .*|USER root|COPY --from=ghcr\.io/astral-sh/uv:.*"
    r"|ENV( (DEBIAN_FRONTEND|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|PIP_\w+)[= ]\S+)+"
)
_ROOT_GUARD = re.compile(r"if \[ \$PWD = / \]; then; echo [^;]*; exit 1; fi; ")
_REWARD = r"echo {}(?:\.0)? ?> ?/logs/verifier/reward\.txt"
_PYTEST = (
    r"(?:uvx(?P<uvx>(?: (?:-p|--python|-w|--with) [^ ;]+)*) |uv run |python3? -m )?pytest"
    r"(?P<arguments>(?: (?:-r\w+|-[vqsx]+|--tb=\w+|--ctrf [^ ;]+|-p no:cacheprovider|/tests[\w./-]*))+)"
)
_VERIFIER = re.compile(
    rf"(?:{_REWARD.format(0)}; )?(?:(?P<direct>if )?{_PYTEST}; "
    r"(?(direct)|(?:(?P<saved>\w+)=\$\?; )?if \[ \$(?:\?|(?P=saved)) -eq 0 \]; ))"
    rf"then; {_REWARD.format(1)}; else; {_REWARD.format(0)}; fi; (?:exit [$\w]+; )?"
)


class NeedsImage(Exception):
    """The task can run only in its own image."""


@dataclass
class ImageBuild:
    base: str = ""
    workdir: str = "/"
    copies: list[tuple[str, str]] = field(default_factory=list)
    """A pattern in the build context, and an absolute target."""

    def check_base(self) -> None:
        if not _PLAIN_BASE.fullmatch(self.base):
            raise NeedsImage


def read_dockerfile(text: str) -> ImageBuild:
    build = ImageBuild()
    for line in _logical_lines(text):
        word, _, rest = line.partition(" ")
        word = word.upper()
        if word == "FROM" and not build.base:
            build.base = next((each for each in rest.split() if not each.startswith("--")), "")
        elif word == "WORKDIR" and "$" not in rest:
            build.workdir = posixpath.normpath(posixpath.join(build.workdir, rest.strip('"')))
        elif word == "COPY" and len(paths := _copy_paths(rest)) > 1:
            build.copies += [(source, posixpath.join(build.workdir, paths[-1])) for source in paths[:-1]]
        elif not (
            _HARMLESS.fullmatch(f"{word} {rest}") or (word == "RUN" and not _other_commands(rest, build.workdir))
        ):
            raise NeedsImage
    build.check_base()
    return build


def graded_paths(folder: HarborFolder, workdir: str) -> list[str]:
    """The paths below tests/ whose passing is the whole reward."""
    script = folder.text("tests/test.sh") if folder.has("tests/test.sh") else ""
    commands = "".join(f"{each}; " for line in _logical_lines(script) for each in _other_commands(line, workdir))
    found = _VERIFIER.fullmatch(_ROOT_GUARD.sub("", commands))
    paths = re.findall(r" /tests(?:/(\S*))?(?= |$)", found["arguments"]) if found else []
    if not found or not paths or any(".." in path for path in paths):
        raise NeedsImage
    if not all(re.fullmatch(_TEST_RUNNER, each) for each in re.findall(r" (?:-w|--with) (\S+)", found["uvx"] or "")):
        raise NeedsImage
    if folder.has("tests/Dockerfile"):
        read_dockerfile(folder.text("tests/Dockerfile"))
    return paths


def _logical_lines(text: str) -> list[str]:
    """Without comments, continued lines joined, and single spaces."""
    kept = "\n".join(line.rstrip() for line in text.splitlines() if not line.lstrip().startswith("#"))
    return [" ".join(line.split()) for line in kept.replace("\\\n", " ").splitlines() if line.strip()]


def _other_commands(line: str, workdir: str) -> list[str]:
    """A line's commands, apart from those that only set pytest up."""
    unquoted = re.sub(r"""["']""", "", line)
    commands = (each.strip() for each in re.split(r";|&&|(?:(?<=^then)|(?<=^else)|(?<=; then)|(?<=; else)) ", unquoted))
    idle = ("", f"cd {workdir}", f"mkdir -p {workdir}")
    return [each for each in commands if each not in idle and not _ONLY_SETS_PYTEST_UP.fullmatch(each)]


def _copy_paths(arguments: str) -> list[str]:
    """Nothing, for a COPY with options, variables or a here-document."""
    if arguments.startswith("--") or re.search("[$<]", arguments):
        return []
    try:
        return [*map(str, json.loads(arguments))] if arguments.startswith("[") else arguments.split()
    except ValueError:
        return []
