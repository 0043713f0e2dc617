"""The tutorial's package, installed as a wheel beside ours and our core dependencies, and nothing else."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from contextlib import chdir, closing
from importlib import metadata
from pathlib import Path

import pytest
from hatchling.build import build_wheel
from packaging.requirements import Requirement

from tests.projects import Project
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tooltrace_pytest import hookspecs

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs/examples/tooltrace-shop"
HOOKS = ROOT / "docs/examples/hooks"
PARTS = ["pack:shop", "sandbox:polite", "scorer:total_is", "tool:unit_price"]


def closure_of(requirements, found):
    for requirement in map(Requirement, requirements):
        is_core = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if is_core and (each := metadata.distribution(requirement.name)).name not in found:
            found[each.name] = each
            closure_of(each.requires or (), found)
    return found


class Installed(Project):
    def start(self, module, *arguments, **options):
        program = self.root.parent / "venv/bin" / {"tooltrace_pytest": "tooltrace"}.get(module, module)
        command = [program] if program.exists() else [program.with_name("python"), "-m", module]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        self.started.append(subprocess.Popen([*command, *arguments], cwd=self.root, env=self.env, **pipes))
        return self.started[-1]

    def run(self, module, *arguments):
        finished = self.finish(self.start(module, *arguments))
        assert finished.code == 0, finished
        return finished


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """To save downloads, the declared dependencies are links to our own copies."""
    folder = tmp_path_factory.mktemp("example")
    venv.create(folder / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder / "venv"}))
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for distribution in closure_of(declared, {}).values():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(distribution.locate_file(top))
    wheels = []
    for source in (ROOT, EXAMPLE):
        with chdir(source):
            wheels.append(folder / build_wheel(str(folder)))
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install"]
    subprocess.run([*pip, "-q", "--no-index", "--no-deps", "--no-compile", *wheels], check=True)
    shutil.copytree(EXAMPLE / "tests", folder / "project/tests")
    with closing(Installed(folder / "project")) as project:
        del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"], project.env["PYTEST_PLUGINS"]
        yield project


def test_its_kits_pass_and_pytest_uses_every_part(shop):
    model = by_turn(calls(call("write_file", path="total.txt", content="2.00")), text("Done."))
    shop.env["SHOP_API_KEY"] = "not-a-real-key"
    with ScriptedServer(model) as server:
        config = json.dumps({"by_agent": {"shop-small": {"base_url": server.url}}})
        chosen = ["pack=shop", "sandbox=polite", "agent=clerk,shop-small", f"agent-config={config}", "out=by-pytest"]
        shop.pytest(
            "-n2", "--junitxml=junit.xml", "--tooltrace-report=tally.txt", *(f"--tooltrace-{each}" for each in chosen)
        )
    counts = shop.junit_counts()
    assert (counts["tests"] - counts["skipped"] >= 35, counts["failures"], counts["errors"]) == (True, 0, 0)
    uses = [
        (each.success, use.source, use.version, use.parts)
        for each in shop.results(shop.root / "by-pytest")
        for use in each.plugins
    ]
    assert uses == [(True, "tooltrace-shop", "1.0.0", [who, *PARTS]) for who in ("agent:clerk", "model:shop-small")]
    assert (
        shop.root / "tally.txt"
    ).read_text() == "shop/price-order clerk passed 1\nshop/price-order shop-small passed 1\n"


def test_the_command_uses_every_part(shop):
    model = by_turn(calls(call("write_file", path="total.txt", content="1.00")), text("Done."))
    shop.env["SHOP_API_KEY"] = "not-a-real-key"
    trust = ["--trust=guarded", "--allow-plugin=tooltrace-shop"]
    with ScriptedServer(model) as server:
        config = json.dumps({"by_agent": {"shop-small": {"base_url": server.url}}})
        shop.cli(
            "benchmark", *trust, "--pack=shop", "--sandbox=polite", "--agent=clerk,shop-small", "--agent-config", config
        )
    assert [each.plugins[0].parts[1:] for each in shop.results()] == [PARTS] * 2
    tally = shop.cli("report", "--format=tally").out
    assert tally == "shop/price-order clerk passed 1\nshop/price-order shop-small failed 1\n"
    assert re.search(r"shop-small .* SHOP_API_KEY +tooltrace-shop 1\.0\.0", shop.cli("backends", "--no-probe").out)
    doctor = shop.cli("doctor", "--json", *trust).json
    assert all(any(each["source"] == "tooltrace-shop" for each in kind) for kind in doctor["registries"].values())
    assert not any(doctor["environment"]["extras"].values())


def test_the_hook_reference_runs(project):
    shutil.copytree(HOOKS, project.root, dirs_exist_ok=True)
    shutil.copytree(EXAMPLE / "tooltrace_shop", project.root / "tooltrace_shop")
    chosen = ["pack=extra", "agent=greeter", "sandbox=low-priority", "report=out.failures"]
    run = project.pytest(*(f"--tooltrace-{each}" for each in chosen))
    assert run.code == 0, run
    (result,) = project.results()
    assert (result.workspace_violations, result.isolation.sandbox, len(result.judgements)) == (1, "polite", 1)
    assert (project.root / "out.failures").read_text() == "0 failed"
    assert (project.root / "outcomes.log").read_text().startswith("extra/greet passed ")
    doctor = project.cli("doctor", "--json").json["registries"]
    assert [each["name"] for each in doctor["tools"] + doctor["models"]] == [
        "read_file",
        "shout",
        "write_file",
        "lab-7b",
    ]


def test_the_manual_names_every_hook_and_the_example_uses_it():
    hooks = [name for name in vars(hookspecs) if name.startswith("pytest_")]
    for file in (ROOT / "docs/plugins.md", HOOKS / "conftest.py"):
        assert [name for name in hooks if name not in file.read_text()] == []


def test_the_wheel_and_the_core_dependencies_run_the_demo(shop):
    assert "the gate named the task" in shop.cli("demo").out
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert len(closure_of(declared, {})) + 1 < 50
