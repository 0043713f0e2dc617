"""A Harbor task as one for any sandbox: its image is only a few files, and pytest alone decides its reward."""

import posixpath
import re
import shlex
from typing import Any

from tooltrace_pytest.extras.importers.harbor_config import Config, Environment, unsupported_features
from tooltrace_pytest.extras.importers.harbor_folder import HarborFolder, text_and_binary
from tooltrace_pytest.extras.importers.harbor_scripts import ImageBuild, NeedsImage, graded_paths, read_dockerfile
from tooltrace_pytest.extras.importers.tasks import WORKSPACE_TOOLS

_TESTS = "harbor_tests"
_SOLUTION = ".harbor_solution"
_MAX_STEPS = 200
_PATH_START = r"(?<![\w./:~})*$-])"
_PATH_END = r"(?![\w-]|\.\w)"
_SYSTEM_FOLDERS = "app|data|etc|home|input|logs|mnt|opt|output|results|root|srv|usr/local|var|workspace"
_DOWNLOADS = re.compile(r"(?m)^[^#\n]*?\b(apt(-get)? |apk add|(pip3?|npm|conda) install|curl |wget |git clone|uvx? )")


def workspace_fields(folder: HarborFolder, config: Config, objective: str) -> dict[str, Any]:
    build = _read_image_build(folder, config.environment)
    workdir = posixpath.normpath(config.environment.workdir or build.workdir)
    has_variables = config.environment.env or config.verifier.env or config.solution.env
    if unsupported_features(folder, config) or has_variables or config.environment.healthcheck or workdir == "/":
        raise NeedsImage
    places = {"/tests": f"./{_TESTS}/", workdir: "./"}

    objective = _rewrite_paths(objective, places)
    workspace, executable = _workspace(folder, build, workdir)
    text, binary = _rewritten(workspace, places)
    test_paths = graded_paths(folder, workdir)
    tests, test_data = _rewritten(folder.files_below("tests", but=("test.sh", "Dockerfile")), places)
    if test_data or _names_system_folder(objective, also="|tmp") or _names_system_folder("\n".join(tests.values())):
        raise NeedsImage
    script = _solution_script(folder, workdir)

    seconds = config.verifier.timeout_sec or 600
    executable += [f"{_TESTS}/{name}" for name in tests if folder.is_executable(f"tests/{name}")]
    return {
        "objective": objective,
        "allowed_tools": WORKSPACE_TOOLS,
        "requires_tools": ["bash"],
        "timeout_seconds": config.agent.timeout_sec,
        "max_steps": max(_MAX_STEPS, len(script) + 1),
        "starting_workspace": text,
        "binary_files": binary,
        "executable_files": executable,
        "hidden_files": {f"{_TESTS}/{name}": content for name, content in tests.items()},
        "assertions": [
            {
                "type": "tests_pass",
                "params": {"path": posixpath.normpath(f"{_TESTS}/{each}"), "timeout_seconds": seconds},
            }
            for each in test_paths
        ],
        "metadata": {"scripted_script": script} if script else {},
        "dropped": [
            f"The image{build.base and f' ({build.base})'}, root's rights, the network and the resource limits. "
            "Commands run in our sandbox, with the programs that it has.",
            f"Absolute paths. In all text, {workdir} became the workspace and /tests became {_TESTS}/ in it.",
            "tests/test.sh and its reward file. pytest's result for each test decides, in a fresh sandbox, "
            "so nothing outside the workspace and no process of the agent's is left for the tests.",
            f"The freedom to take any number of steps: the limit is {_MAX_STEPS}.",
            *(
                []
                if script
                else ["The reference solution: solution/solve.sh is missing, or has files that are not text."]
            ),
        ],
    }


def _read_image_build(folder: HarborFolder, environment: Environment) -> ImageBuild:
    if any(folder.has(f"environment/{name}") for name in ("docker-compose.yml", ".dockerignore")):
        raise NeedsImage
    if folder.has("environment/Dockerfile"):
        return read_dockerfile(folder.text("environment/Dockerfile"))
    # Harbor then uploads the folder to the working directory of a ready-made image.
    copies = [(".", environment.workdir or "/")] * folder.has("environment")
    build = ImageBuild(environment.docker_image or "", copies=copies)
    build.check_base()
    return build


def _workspace(folder: HarborFolder, build: ImageBuild, workdir: str) -> tuple[dict[str, bytes], list[str]]:
    """Only what the Dockerfile copies: the rest of its context may hold the answer."""
    sources: dict[str, str] = {}
    for pattern, target in build.copies:
        copied = folder.resolve_copy("environment", pattern, target, folders={workdir})
        if not copied or not all(place.startswith(f"{workdir}/") for place in copied):
            raise NeedsImage
        sources |= {posixpath.relpath(place, workdir): source for place, source in copied.items()}
    executable = [name for name, source in sources.items() if folder.is_executable(source)]
    return {name: folder.content(source) for name, source in sources.items()}, executable


def _solution_script(folder: HarborFolder, workdir: str) -> list[dict[str, Any]]:
    """The calls that run solve.sh. It may change folder, so its paths are made absolute during the trial."""
    files, binary = _rewritten(folder.files_below("solution"), {"/solution": "@solution@/", workdir: "@workspace@/"})
    if binary or "solve.sh" not in files:
        return []
    if _DOWNLOADS.search(files["solve.sh"]) or _names_system_folder("\n".join(files.values()).replace("@/", "@")):
        raise NeedsImage
    command = f"""\
set -e
to=$(mktemp -d)
for file in {shlex.join(files)}; do
  mkdir -p "$(dirname "$to/$file")"
  sed "s|@workspace@|$PWD|g; s|@solution@|$to|g" "{_SOLUTION}/$file" > "$to/$file"
  chmod +x "$to/$file"
done
rm -r {_SOLUTION}
bash "$to/solve.sh"
"""
    writes = [{"path": f"{_SOLUTION}/{name}", "content": content} for name, content in files.items()]
    run = {"tool": "shell", "args": {"command": command, "timeout_seconds": 3600}}
    return [*({"tool": "write_file", "args": each} for each in writes), run]


def _rewritten(files: dict[str, bytes], places: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    text, binary = text_and_binary(files)
    return {name: _rewrite_paths(content, places) for name, content in text.items()}, binary


def _rewrite_paths(text: str, places: dict[str, str]) -> str:
    names = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    return re.sub(f"{_PATH_START}({names}){_PATH_END}/?", lambda found: places[found[1]], text)


def _names_system_folder(text: str, also: str = "") -> bool:
    return bool(re.search(f"{_PATH_START}/(?:{_SYSTEM_FOLDERS}{also}){_PATH_END}", text))
