"""When the suite runs as root, the same tests again as an ordinary user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.components import require

NOBODY = 65534
ROOT = Path(__file__).parents[3]


def opened_up(needed):
    """Options for a mount namespace in which any user can get to `needed`. The host's modes stay as they are."""
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    options = [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in sorted(needed):
        if not closed.isdisjoint(path.parents):
            options += [word for folder in path.parents[-2::-1] for word in ("--dir", folder)]
            options += ["--ro-bind", path, path]
    return options


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already run without root")
def test_bubblewrap_and_landlock_conform_without_root():
    require(shutil.which("bwrap") and shutil.which("setpriv"), "needs bubblewrap and setpriv")
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, ROOT)}
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.chown(home, NOBODY, NOBODY)
        command = ["bwrap", "--dev-bind", "/", "/", *opened_up(needed), "--die-with-parent", "--"]
        command += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]
        command += [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        command += [f"tests/builtin/sandboxes/test_{name}.py" for name in ("conformance", "isolation")]
        command += ["-k", "(bubblewrap or landlock or auto) and not real_toolchains"]
        env = {"PATH": os.defpath, "HOME": home, "TMPDIR": home, "CI": os.environ.get("CI", "")}
        finished = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    require("skipped" not in finished.stdout, "an ordinary user has no bubblewrap or no Landlock here")
