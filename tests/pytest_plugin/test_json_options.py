"""A config that is given as JSON, or as @FILE."""

import pytest

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.pytest_plugin.json_options import read_config

CONFIG = '{\n  "model": "café"\n}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "agent.json").write_text(CONFIG, encoding=encoding, newline="\r\n")
    assert read_config("@agent.json", tmp_path, "the config") == {"model": "café"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"model": "x", "model": "y"}}', "the config: the key 'model' is given twice"),
        ('{"model": "x",}', "the config:1: not valid JSON: .*; remove the trailing comma"),
        ('{\n// Ours.\n"model": "x"}', "the config:2: not valid JSON: .*; JSON has no comments"),
        (f"```json\n{CONFIG}```", "remove the code fence"),
        ("agent.json", "to name a file, write @FILE"),
        ("@missing.json", "cannot read the config missing.json"),
        ("[]", "the config must be a JSON object"),
        pytest.param("[" * 100_000, "not UTF-8 JSON of a usable size", id="deep"),
        pytest.param(" " * 2**20 + "{}", "over the limit of 1 MiB", id="large"),
    ],
)
def test_a_slip_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_config(text, tmp_path, "the config")
