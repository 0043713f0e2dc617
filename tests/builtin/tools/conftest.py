import asyncio
import inspect

import pytest

from tooltrace_pytest import SandboxSetup, TaskDefinition, ToolContext
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.builtin import tools
from tooltrace_pytest.builtin.sandboxes.local import LocalSandbox

TOOLS = {function.__name__: function for function in tools.pytest_tooltrace_tools()}


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    return folder


@pytest.fixture
def outside(tmp_path, workspace):
    """A folder beside the workspace, which the workspace's `way-out` links to."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "private.txt").write_text("private\n")
    (workspace / "way-out").symlink_to(folder)
    return folder


@pytest.fixture
def task():
    return TaskDefinition(
        id="tools/test",
        category="test",
        objective="Use a tool.",
        allowed_tools=list(TOOLS),
        assertions=[{"type": "file_exists", "params": {"path": "done"}}],
    )


@pytest.fixture
def call(task, workspace, tmp_path):
    """Call a tool by name, in a real local sandbox."""
    sandbox = LocalSandbox(SandboxSetup(task, workspace, fixtures=None, scratch=tmp_path))
    ctx = ToolContext(task, Workspace(workspace), sandbox)
    with asyncio.Runner() as loop:

        def call_tool(name, /, **args):
            result = TOOLS[name](ctx, **args)
            return loop.run(result) if inspect.iscoroutine(result) else result

        yield call_tool
        loop.run(sandbox.stop())
