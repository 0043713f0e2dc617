import pytest

CONFTEST = '''
    from tooltrace_pytest import Agent, Tool

    class Seeing(Agent):
        media_types = ("image/png",)
        async def run(self, trial): ...

    def mine(trial):
        """Does it my way."""

    class Lookup(Tool):
        name = "crm.lookup"
        parameters = {"type": "object", "properties": {"id": {"oneOf": [{"type": "string"}, {"type": "integer"}]}}}
        def run(self, args, ctx): ...

    class Loose(Tool):
        name = "loose"
        def run(self, args, ctx): ...

    def pytest_tooltrace_agents():
        return {"mine": mine, "seeing": Seeing}

    def pytest_tooltrace_tools():
        return [Lookup, Loose]
'''


@pytest.fixture
def project_with_plugins(project):
    project.write("conftest.py", CONFTEST)
    project.write("packs/broken.yaml", "id: [")
    return project
