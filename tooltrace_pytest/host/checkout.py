"""Which commit a project is at."""

import subprocess
from pathlib import Path


def checkout_of(folder: Path) -> str | None:
    """Such as `main@1a2b3c4d`, or the commit alone if no branch is checked out. None outside a git repository."""
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return None
    try:
        command = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=5)
        commit, branch = done.stdout.decode(errors="replace").splitlines()
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
    return commit[:8] if branch == "HEAD" else f"{branch}@{commit[:8]}"
