"""An objective reaches the program byte for byte, however its placeholder was quoted."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builtin.sandboxes.conftest import every_sandbox
from tooltrace_pytest import AgentError
from tooltrace_pytest.builtin.programs.placeholders import with_variables

AWKWARD = """ -n it's "so"  `touch ran` $(touch ran) ${HOME} $1 * \\n \\ {task_id} {{x}} ; # é 🙂\n\tEOF\nend """
COMMANDS = {
    "printf %s {objective}": "@",
    "printf %s '{objective}'": "@",
    'printf %s "{objective}"': "@",
    "printf %s --task={objective}!": "--task=@!",
    """printf %s "it's {objective}" 'a "{objective}" b'""": """it's @a "@" b""",
    'printf %s "\\"{objective}\\""': '"@"',
    "printf %s \\'{objective} '\\'{objective}": "'@\\@",
    'printf %s "$(printf %s. {objective})" "$(printf %s. \'{objective}\')"': "@.@.",
    'printf %s "`printf %s. {objective}`" "({objective})"': "@.(@)",
    "# it's {objective}\nprintf %s {objective} a#'{objective}'": "@a#@",
    'printf %s " #{objective}" "<<x" {objective}': " #@<<x@",
    "cat <<EOF; printf %s '{objective}'\nit's {objective}\nEOF\nprintf %s {objective}": "it's @\n@@",
    "(printf %s $((1 + 1)) {objective})": "2@",
    "printf %s '{{objective}}' '{other}' ${{UNSET-x}} '{{{objective}}}'": "{objective}{other}x{@}",
}


def shell_output(command, objective, shell="sh"):
    env = {"PATH": os.defpath, "TOOLTRACE_OBJECTIVE": objective}
    return subprocess.run([shell, "-c", with_variables(command)], env=env, capture_output=True, check=True).stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_way_of_quoting(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shell in filter(shutil.which, ("sh", "bash")):
        assert shell_output(command, AWKWARD, shell) == COMMANDS[command].replace("@", AWKWARD).encode()
    assert list(tmp_path.iterdir()) == []


@settings(max_examples=40)
@given(st.sampled_from(list(COMMANDS)), st.text("'\"`$(){}\\ \n*#;é", min_size=1))
def test_any_text(command, objective):
    assert shell_output(command, objective) == COMMANDS[command].replace("@", objective).encode()


@given(st.lists(st.sampled_from([*"'\"`$()\\ \n#{}x", "<<", "<<x", "{objective}"])).map("".join))
def test_any_command_is_translated_or_refused(command):
    try:
        assert "\0" not in with_variables(command)
    except AgentError:
        assert "<<" in command


def test_a_misspelt_placeholder_is_refused_and_other_braces_stay():
    with pytest.raises(AgentError, match="did you mean 'objective'"):
        with_variables("echo {objectve}")
    assert with_variables("awk '{print}' ${PROMPT} {{objectve}}") == "awk '{print}' ${PROMPT} {objectve}"


def test_a_place_where_no_variable_is_read_is_refused():
    with pytest.raises(AgentError, match="write <<EOF"):
        with_variables("cat <<'EOF'\n{objective}\nEOF")


@every_sandbox
def test_the_objective_reaches_the_agent_byte_for_byte(launch, kind):
    command = """printf '%s|' {objective} "{objective}" '{objective}' {task_id} | od -An -v -tx1"""
    unharmed = {"type": "file_not_exists", "params": {"path": "ran"}}
    result = launch(command, {"objective": AWKWARD, "sandbox": kind, "assertions": [unharmed]}).result
    assert bytes.fromhex(result.final_output) == f"{AWKWARD}|{AWKWARD}|{AWKWARD}|models/copy-the-day|".encode()
    assert (result.outcome, result.isolation.sandbox) == ("passed", kind)
