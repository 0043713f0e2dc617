import json

from click.testing import CliRunner

from tooltrace_pytest.cli import main


def test_tools_ends_with_how_many_have_a_schema(project_with_plugins):
    count = len(project_with_plugins.cli("tools", "--json").json["tools"])
    assert project_with_plugins.cli("tools").out.splitlines()[-1] == f"{count - 1} of {count} tools declare a schema"


def test_a_dialect_says_what_it_narrows(project_with_plugins):
    (lookup,) = [
        each for each in json.loads(project_with_plugins.cli("tools", "--dialect=Gemini").out) if "crm" in each["name"]
    ]
    assert "oneOf" in lookup["description"]
    assert "oneOf" not in json.dumps(lookup["parameters"])
    assert "- crm.lookup:" in project_with_plugins.cli("tools", "--dialect=prompt", "--json").json["tools"]


def test_a_new_name_is_equivalent_and_a_dropped_rule_is_not(project_with_plugins):
    found = project_with_plugins.cli("tools", "--equivalence", "--json").json
    lookup = {each["dialect"]: each for each in found["differences"] if each["tool"] == "crm.lookup"}
    assert (lookup["openai"]["renamed_to"], lookup["openai"]["losses"]) == ("crm_lookup", [])
    assert found["equivalent_tools"]["gemini"] < found["equivalent_tools"]["openai"] == found["tools"]
    assert not found["equivalent"]


def test_seeds():
    agents = json.loads(CliRunner().invoke(main, ["tools", "--seeds", "--json"]).stdout)["agents"]
    assert {each["agent"] for each in agents if not each["passes_seed"]} == {"anthropic", "openai_responses"}
    assert "guarantees nothing" in CliRunner().invoke(main, ["tools", "--seeds"]).stdout
    assert CliRunner().invoke(main, ["tools", "--seeds", "--equivalence"]).exit_code == 2
