"""Commands that set a project up and check this machine."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.commands.options import FOLDER, trust_choice
from tooltrace_pytest.commands.wrapper import command

if TYPE_CHECKING:
    from pathlib import Path

    from tooltrace_pytest.api.answers import Answer

_CI_SYSTEMS = click.Choice(["github", "gitlab", "jenkins", "circleci"])


@command("demo my-demo")
@click.argument("folder", metavar="[DIR]", type=FOLDER, required=False)
@click.option("--no-run", is_flag=True, help="Only write the files.")
def demo(folder: Path | None, no_run: bool) -> Answer:
    """Watch the gate catch a bad change, with no model or key.

    It writes a small agent, its tests and a scripted stand-in for its model to DIR, by default a temporary folder.
    Then it measures the agent, records a baseline, breaks one task and runs the gate, and shows each command.
    Exits 5 unless the gate names that task.
    """
    from tooltrace_pytest.commands.project.demo import demo

    return demo(folder, run=not no_run)


@command("init --agent my_app:agent --ci gitlab")
@click.option("--agent", metavar="NAME", help="A registered agent or module:callable. [default: scripted]")
@click.option("--command", metavar="CMD", help="The command of a subprocess or streaming agent.")
@click.option("--agent-config", metavar="JSON", help="The agent's config: a JSON object, or @FILE.")
@click.option("--dir", "folder", type=FOLDER, default=".", help="The project.")
@click.option("--task", metavar="ID", help="The task of the first run. [default: the example]")
@click.option("--ci", type=_CI_SYSTEMS, help="The system to write a pipeline for. [default: github]")
@click.option("--install-from", metavar="SOURCE", help="The git URL or path for CI to install. [default: this copy's]")
@click.option(
    "--shards", type=click.IntRange(2, 50), metavar="N", default=2, show_default=True, help="Parallel jobs in CI."
)
@click.option(
    "--runs",
    type=click.IntRange(1, 1000),
    metavar="N",
    default=10,
    show_default=True,
    help="Trials of each task in CI.",
)
@click.option("--no-ci", is_flag=True, help="Write no pipeline.")
@click.option("--no-examples", is_flag=True, help="Write no example tasks, for a project that has its own.")
@click.option("--no-run", is_flag=True, help="Run no task.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
@trust_choice
def init(ci: str | None, no_ci: bool, no_run: bool, trust: object, allow_plugin: object, **options: Any) -> Answer:
    """Write an agent config, example tasks and a CI pipeline.

    It runs one task, and writes no credential. A first run that fails is a measurement, and exits 0.
    """
    from tooltrace_pytest.commands.project.init import init

    if ci and no_ci:
        raise UsageError("give --ci or --no-ci, not both")
    return init(ci=None if no_ci else ci or "github", run=not no_run, **options)


@command("self-test --sandbox landlock")
@click.option("--sandbox", metavar="NAME", help="The sandbox to prove. [default: the project's, else auto]")
@click.option("--image", metavar="IMAGE", help="The container image to prove it with.")
@trust_choice
def self_test(**options: Any) -> Answer:
    """Prove the sandbox and the harness on this machine.

    Two scripted trials reach for a canary file, a variable and a loopback listener made for
    the purpose. Clean-up, scoring, timers and bundles are checked too. Exits 5 unless all hold.
    """
    from tooltrace_pytest.commands.project.self_test import self_test

    return self_test(options)


@command("doctor --trust guarded --allow-plugin my-plugin")
@trust_choice
def doctor(**options: Any) -> Answer:
    """Show the environment, the registries and the plugins.

    It also says which sandboxes work. Exits 5 if a plugin failed to load, its sandbox does not work, or two
    names clash.
    """
    from tooltrace_pytest.commands.project.doctor import doctor

    return doctor(options)


COMMANDS = [demo, init, doctor, self_test]
