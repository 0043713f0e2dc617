"""The `tooltrace` command. Each command imports its work only when it runs, so that help is quick."""

import click

from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.commands.authoring import cli as authoring
from tooltrace_pytest.commands.gates import cli as gates
from tooltrace_pytest.commands.project import cli as project
from tooltrace_pytest.commands.project import listings_cli as catalogue
from tooltrace_pytest.commands.reports import cli as reports
from tooltrace_pytest.commands.reports import serve_cli as serve
from tooltrace_pytest.commands.sweeps import cli as sweeps
from tooltrace_pytest.commands.sweeps import faults_cli as faults
from tooltrace_pytest.commands.wrapper import Group
from tooltrace_pytest.extras.evidence import cli as evidence
from tooltrace_pytest.extras.fleet.cli import fleet
from tooltrace_pytest.extras.governance import cli as governance
from tooltrace_pytest.extras.importers import cli as imports
from tooltrace_pytest.extras.platforms.cli import platforms
from tooltrace_pytest.extras.probes import cli as probes
from tooltrace_pytest.extras.production import cli as production
from tooltrace_pytest.extras.server import cli as server

JOBS = {
    "Set up": [*project.COMMANDS, *catalogue.COMMANDS],
    "Run": [*sweeps.COMMANDS, fleet],
    "Find what breaks an agent": faults.COMMANDS,
    "Compare": gates.COMMANDS,
    "Write tasks": [*authoring.COMMANDS, *imports.COMMANDS],
    "Maintain a task library": governance.COMMANDS,
    "Read results": [*reports.COMMANDS, platforms, *serve.COMMANDS],
    "Verify and sign results": evidence.COMMANDS,
    "Monitor production": production.COMMANDS,
    "Test MCP servers and A2A cards": probes.COMMANDS,
    "Share with a team": server.COMMANDS,
}
EVERYDAY = [
    "demo",
    "init",
    "doctor",
    "tasks",
    "run",
    "benchmark",
    "showdown",
    "baseline",
    "pr-report",
    "report",
    "blame",
    "serve",
]
"""The help shows these first, and leaves them out of their jobs."""


class _GroupedByJob(Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {"Everyday commands": [self.commands[name] for name in EVERYDAY]}
        sections |= {job: [each for each in commands if each.name not in EVERYDAY] for job, commands in JOBS.items()}
        for heading, commands in sections.items():
            with formatter.section(heading):
                formatter.write_dl([(str(each.name), each.get_short_help_str(70)) for each in commands])


@click.group(
    cls=_GroupedByJob,
    commands=[command for commands in JOBS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit codes: 0 ok, 2 usage, 3 task, 4 agent, 5 run failed, 8 regression, 9 secrets, 130 interrupted.",
)
@click.version_option(FRAMEWORK_VERSION, prog_name="tooltrace")
def main() -> None:
    """Measure how reliably a tool-using AI agent does its job."""
