"""The built-in tools. A tool's docstring is its description, which a model reads on every turn."""

from collections.abc import Callable


def pytest_tooltrace_tools() -> list[Callable[..., object]]:
    from tooltrace_pytest.builtin.tools.arithmetic import calculator
    from tooltrace_pytest.builtin.tools.code import RunCode
    from tooltrace_pytest.builtin.tools.commands import shell, test_runner
    from tooltrace_pytest.builtin.tools.conversation import ask_user, finish
    from tooltrace_pytest.builtin.tools.egress import http_post
    from tooltrace_pytest.builtin.tools.files import list_directory, patch_file, read_file, write_file
    from tooltrace_pytest.builtin.tools.git_tool import git
    from tooltrace_pytest.builtin.tools.search import search_text
    from tooltrace_pytest.builtin.tools.web import http

    return [
        read_file,
        write_file,
        patch_file,
        list_directory,
        search_text,
        shell,
        git,
        test_runner,
        calculator,
        http,
        http_post,
        finish,
        ask_user,
        RunCode,
    ]
