"""A user's project in a temporary folder, driven through real pytest and `tooltrace` processes."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from xml.etree import ElementTree

import yaml
from click.testing import CliRunner

from tests.scripted_server import by_turn, call, calls, text
from tests.warm import run_module
from tooltrace_pytest.cli import main
from tooltrace_pytest.results.bundles.store import Bundle

WRITE_ANSWER = {"tool": "write_file", "args": {"path": "answer.txt", "content": "42"}}
ANSWER_IS_THERE = {"type": "file_contains", "params": {"path": "answer.txt", "text": "42"}}
SOLVING_MODEL = by_turn(calls(call("write_file", **WRITE_ANSWER["args"])), text("Done."))


def task_data(task_id="demo/answer", **fields):
    """A task that `WRITE_ANSWER` solves."""
    return {
        "id": task_id,
        "category": "demo",
        "objective": f"Write 42 to answer.txt. ({task_id})",
        "allowed_tools": ["read_file", "write_file", "shell"],
        "assertions": [ANSWER_IS_THERE],
        **fields,
        "metadata": {"scripted_script": [WRITE_ANSWER], **fields.get("metadata", {})},
    }


def model(server, prefix="--tooltrace-", **config):
    """The flags that choose a scripted server as the agent's model."""
    config = {"base_url": server.url, "backoff_seconds": 0.001, **config}
    return [f"{prefix}agent=openai_compat", f"{prefix}agent-config={json.dumps(config)}"]


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LC_", "LANG"))}


def wait_until(condition, seconds=60, pause=0.005):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(pause)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    def __repr__(self):
        return f"exit {self.code}\n{self.text}"


def cli(*arguments, typed=None):
    """The `tooltrace` command, in this process."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input=typed, catch_exceptions=False)
    return Finished(result.exit_code, result.stdout, result.stderr)


class Project:
    patience = 150
    """Seconds that a command may take."""

    def __init__(self, root):
        self.root = root
        self.results_folder = root / "tooltrace-results"
        self.temp = root.parent / f"{root.name}-temp"
        self.temp.mkdir()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        # Other installed plugins would only slow these runs down; a test that wants one names it.
        self.env |= {"TMPDIR": str(self.temp), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
        self.env |= {"PYTEST_PLUGINS": "tooltrace_pytest.plugin,xdist.plugin"}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.started = []
        self.write("pytest.ini", "[pytest]\n")

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(content))
        return file

    def task(self, task_id="demo/answer", **fields):
        return self.write(f"packs/{task_id}.yaml", yaml.safe_dump(task_data(task_id, **fields), sort_keys=False))

    def tasks(self, count, **fields):
        for number in range(count):
            self.task(f"demo/t{number:03}", **fields)

    def start(self, module, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.root, "env": self.env, "text": True, "start_new_session": True, **pipes, **options}
        self.started.append(subprocess.Popen([sys.executable, "-P", "-m", module, *map(str, arguments)], **options))
        return self.started[-1]

    def finish(self, process, typed=None):
        out, err = process.communicate(typed, timeout=self.patience)
        return Finished(process.returncode, out, err)

    def run(self, module, *arguments, typed=None, cold=False, **options):
        """`cold` is for a test of what gets imported. Otherwise most imports are done once for all tests."""
        cwd, env = options.get("cwd", self.root), options.get("env", self.env)
        if cold or typed or options.keys() - {"cwd", "env"} or _read_at_start(env) != _read_at_start(os.environ):
            return self.finish(self.start(module, *arguments, **options), typed)
        return Finished(*run_module(module, list(map(str, arguments)), cwd, dict(env), seconds=self.patience))

    def pytest(self, *arguments, **options):
        return self.run("pytest", *arguments, **options)

    def sweep(self, *arguments, **options):
        return self.pytest("-m", "tooltrace", "--junitxml=junit.xml", *arguments, **options)

    def cli(self, *arguments, **options):
        return self.run("tooltrace_pytest", *arguments, **options)

    def collected(self, *arguments, **options):
        lines = self.pytest("--collect-only", "-q", *arguments, **options).out.splitlines()
        return [line.partition("::")[2] for line in lines if "::" in line]

    def bundles(self, folder=None):
        return [Bundle(path) for path in sorted((folder or self.results_folder).glob("*.tooltrace"))]

    def results(self, folder=None):
        return [bundle.result for bundle in self.bundles(folder)]

    def report(self, folder=None):
        """The latest sweep's."""
        files = (folder or self.results_folder).glob("benchmark-*.json")
        return max((json.loads(file.read_text()) for file in files), key=lambda report: report["created_at"])

    def overall(self):
        return self.report()["summary"]["overall"]

    def junit(self):
        return ElementTree.parse(self.root / "junit.xml").find("testsuite")

    def junit_counts(self):
        return {name: int(self.junit().get(name)) for name in ("tests", "failures", "errors", "skipped")}

    def close(self):
        for process in self.started:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
