"""The `tooltrace` command. Each command imports its work only when it runs, so that help is quick."""

import click

from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.cli import (
    authoring,
    catalogue,
    evidence,
    faults,
    gates,
    governance,
    imports,
    probes,
    production,
    project,
    reports,
    serve,
    server,
    sweeps,
)
from tooltrace_pytest.cli.wrapper import Group

JOBS = {
    "Set up": [*project.COMMANDS, *catalogue.COMMANDS],
    "Run": sweeps.COMMANDS,
    "Find what breaks an agent": faults.COMMANDS,
    "Compare": gates.COMMANDS,
    "Write tasks": [*authoring.COMMANDS, *imports.COMMANDS],
    "Vouch for tasks": governance.COMMANDS,
    "Read results": [*reports.COMMANDS, *serve.COMMANDS],
    "Check and vouch for results": evidence.COMMANDS,
    "Watch production": production.COMMANDS,
    "Check what an agent depends on": probes.COMMANDS,
    "Share with a team": server.COMMANDS,
}


class _GroupedByJob(Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, commands in JOBS.items():
            with formatter.section(job):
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
