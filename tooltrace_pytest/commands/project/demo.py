"""`tooltrace demo`."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.results.bundles.store import make_folder, replace_file

PROJECT = Path(__file__).with_name("demo_project")
_FILES = ("support.py", "test_support.py", "conftest.py", "pytest.ini")
_PROGRAMS = {"pytest": [sys.executable, "-m", "pytest"], "tooltrace": [sys.executable, "-m", "tooltrace_pytest"]}


class DemoStep(BaseModel):
    title: str
    command: str
    expected_exit_code: int = 0
    exit_code: int | None = None
    """Null if an earlier step went wrong."""
    output: str = ""


_STEPS = (
    DemoStep(title="Measure the agent. Each of its 3 tests runs 10 times.", command="pytest -q -m tooltrace"),
    DemoStep(title="Record that as the baseline.", command="tooltrace baseline --name main"),
    DemoStep(title="Someone shortens the prompt.", command="sed -i.bak 's/ Never refund an order twice.//' support.py"),
    DemoStep(
        title="Compare with the baseline, as CI would.",
        command="pytest -q -m tooltrace --tooltrace-baseline main --tooltrace-report report.html",
        expected_exit_code=1,
    ),
)


class Demo(Answer):
    dir: Path
    steps: list[DemoStep]
    ok: bool | None
    """Each step ended as expected, and the gate named the task that the change broke. Null if none ran."""

    def lines(self) -> Iterator[str]:
        yield f"Wrote an agent, its tests and a scripted stand-in for its model to {self.dir}"
        yield "No real model runs, and nothing leaves this machine."
        for number, step in enumerate(self.steps, 1):
            if step.exit_code is not None:
                yield from ("", f"# {number}. {step.title}", f"$ {step.command}", *step.output.splitlines())
        if self.ok:
            yield from ("", "That build is red, as it should be: the gate named the task that the change broke.")
            yield f"Open {self.dir / 'report.html'} for the transcripts, and copy from test_support.py beside it."

    def notices(self) -> list[str]:
        return ["the demo went wrong; `tooltrace doctor` checks this installation"] if self.ok is False else []

    def exit_code(self) -> int:
        return ToolTraceError.exit_code if self.ok is False else 0


def demo(folder: Path | None, *, run: bool) -> Demo:
    root = (folder or Path(tempfile.mkdtemp(prefix="tooltrace_demo_"))).resolve()
    make_folder(root)
    if any(not each.name.startswith(".") for each in root.iterdir()):  # Or it would run a project's own tasks.
        raise UsageError(f"{folder} is not empty; name a new folder, or none for a temporary one")
    for name in _FILES:
        replace_file(root / name, [(PROJECT / name).read_bytes()])
    if not run:
        return Demo(dir=root, steps=[], ok=None)
    steps = [step.model_copy() for step in _STEPS]
    for step in steps:
        step.exit_code, step.output = _run(step.command, root)
        if step.exit_code != step.expected_exit_code:
            return Demo(dir=root, steps=steps, ok=False)
    return Demo(dir=root, steps=steps, ok="test_never_refunds_twice: regressed" in steps[-1].output)


def _run(command: str, root: Path) -> tuple[int, str]:
    program, *arguments = shlex.split(command)
    # The caller's options are for another project, and so is the summary of a CI job that runs the demo.
    env = {name: value for name, value in os.environ.items() if name not in ("PYTEST_ADDOPTS", "GITHUB_STEP_SUMMARY")}
    done = subprocess.run(
        [*_PROGRAMS.get(program, [program]), *arguments],
        cwd=root,
        env=env | {"PY_COLORS": "0"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    return done.returncode, done.stdout
