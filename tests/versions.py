"""Runs the core tests on the lowest versions that pyproject.toml allows, or on the newest Python.

`python -m tests.versions lowest|newest [PYTEST ARGUMENTS]`. It installs packages, so no other test starts it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
TEST_TOOLS = ["pytest-timeout", "numpy", "anthropic", "google-genai", "openai"]
CORE = [
    "tests/api/test_text.py",
    "tests/tasks/test_format.py",
    "tests/models/test_adapters.py",
    "tests/models/test_provider_table.py::test_the_table_has_every_value_that_the_installed_sdks_list",
    "tests/results/bundles",
    "tests/trial/tapes/test_replay.py",
    "tests/pytest_plugin/executors/test_state.py",
    "tests/pytest_plugin/test_ini_values.py",
    "tests/pytest_plugin/test_stale_results.py",
    "tests/surface/test_released_files.py",
]


def lowest_pins(requirements):
    for each in map(Requirement, requirements):
        [floor] = [spec.version for spec in each.specifier if spec.operator == ">="]
        yield f"{each.name}=={floor}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", choices=["lowest", "newest"])
    options, arguments = parser.parse_known_args()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    is_lowest = options.versions == "lowest"
    python = f"python={project['requires-python'].removeprefix('>=')}" if is_lowest else "python"
    pins = list(lowest_pins(project["dependencies"])) if is_lowest else []
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    with tempfile.TemporaryDirectory() as folder:
        programs = Path(folder, "env/bin")
        env["PATH"] = f"{programs}{os.pathsep}{env['PATH']}"
        for command in (
            ["micromamba", "create", "-y", "-q", "-p", programs.parent, "-c", "conda-forge", python, "pip"],
            [programs / "python", "-m", "pip", "install", "-q", "--no-compile", "-e", ROOT, *TEST_TOOLS, *pins],
            [programs / "python", "-m", "pytest", "--timeout=120", *(arguments or CORE)],
        ):
            if code := subprocess.run(command, cwd=ROOT, env=env).returncode:
                return code
    return 0


if __name__ == "__main__":
    sys.exit(main())
