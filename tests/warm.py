"""Real pytest and `tooltrace` processes, forked from one that has done the slow imports already."""

import atexit
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile

_FORKS = multiprocessing.get_context("forkserver")
_LOADED_BY_MOST_SWEEPS = {
    "pytest_plugin": "startup items python_tasks.agent python_tasks.definition",
    "builtin": "agents.models agents.scripted programs.streaming programs.subprocess_agent sandboxes",
    "builtin.tools": "arithmetic code commands egress files git_tool search web",
    "builtin.scorers": "answers bfcl code data files git suites unchanged_files writes",
    "models": "transport",
    "results": "bundles.task_file calibrations matrix_text",
    "tasks": "loader",
}
_FORKS.set_forkserver_preload(
    ["pytest", "tooltrace_pytest.cli"]
    + [f"tooltrace_pytest.{place}.{name}" for place, names in _LOADED_BY_MOST_SWEEPS.items() for name in names.split()]
)


def run_module(module, arguments, cwd, env, seconds):
    """As `python -P -m` would. Returns the exit code, the output and the errors."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        process = _FORKS.Process(target=_become, args=(module, arguments, cwd, env, out.name, err.name))
        process.start()
        try:
            process.join(seconds)
            assert process.exitcode is not None, f"{module} {arguments} is still running"
        finally:
            if process.exitcode is None:
                os.killpg(process.pid, signal.SIGKILL)
        return process.exitcode, out.read(), err.read()


def _become(module, arguments, cwd, env, out, err):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for number, (path, mode) in enumerate([(os.devnull, "r"), (out, "a"), (err, "a")]):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    sys.argv = [module, *arguments]
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()
