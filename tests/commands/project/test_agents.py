from tooltrace_pytest.models.adapters import LOCAL_SERVERS


def test_agents_in_an_empty_project(project):
    listed = project.cli("agents")
    assert listed.code == 0, listed
    assert {"scripted", "anthropic", "gemini", "openai_responses", *LOCAL_SERVERS} <= set(listed.out.split())


def test_agents_with_a_broken_task(project_with_plugins):
    agents = {each["name"]: each for each in project_with_plugins.cli("agents", "--vision", "--json").json["agents"]}
    assert (agents["mine"]["source"], agents["mine"]["description"]) == ("conftest.py", "Does it my way.")
    assert [agents[name]["vision"] for name in ("mine", "scripted", "seeing", "ollama")] == [False, False, True, True]
    assert "inlineData" in project_with_plugins.cli("agents", "--vision").out
