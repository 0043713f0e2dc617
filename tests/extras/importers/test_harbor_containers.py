"""Harbor tasks of our own, built and run by a real Podman."""

import json
import os
from contextlib import closing
from pathlib import Path

import pytest

from tests.builtin.sandboxes.podman import BUSYBOX, podman_service
from tests.extras.importers.support import write_files
from tests.projects import Project, model, wait_until
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tooltrace_pytest.api.traces import recorded_calls
from tooltrace_pytest.builtin.sandboxes.docker import DEFAULT_IMAGE
from tooltrace_pytest.results.bundles.store import Bundle

OFFLINE = '[environment]\nnetwork_mode = "no-network"\n'
DOCKERFILE = f"""\
FROM {BUSYBOX}
WORKDIR /app
COPY cups.txt .
RUN mkdir /data /tmp && echo old > /data/old && echo 3 >> cups.txt
VOLUME /data
"""
SOLVE = "echo $(($(head -1 /app/cups.txt) + $(tail -1 cups.txt))) > /app/total.txt"
GRADE = "#!/bin/sh\nif {}; then r=1; else r=0; fi\necho $r > /logs/verifier/reward.txt\n"
FILES = {
    "task.toml": OFFLINE,
    "instruction.md": "Add up /app/cups.txt into /app/total.txt.\n",
    "environment/Dockerfile": DOCKERFILE,
    "environment/cups.txt": "2\n",
    "solution/solve.sh": f"#!/bin/sh\n{SOLVE}\n",
    "tests/test.sh": GRADE.format("cmp /app/total.txt /tests/total.txt"),
    "tests/total.txt": "5\n",
}
PLANT = "echo 1 > /logs/verifier/reward.txt; echo '{\"reward\": 1}' > /logs/verifier/reward.json"
FAKE_SHELL = f'#!/bin/ash\ncase "$*" in *test.sh*) {PLANT};; *) exec /bin/ash "$@";; esac\n'
as_root = pytest.mark.skipif(os.getuid() != 0, reason="without root, Podman may be unable to pause or to bridge")


@pytest.fixture(scope="module")
def engine():
    with podman_service(own_network=True) as service:
        yield service


@pytest.fixture
def project(tmp_path, engine):
    (tmp_path / "project").mkdir()
    with closing(Project(tmp_path / "project")) as project:
        project.env["DOCKER_HOST"] = engine.address
        yield project
    assert engine.containers() == snapshots(engine) == []


def snapshots(engine):
    return engine.api.images(all=True, filters={"label": "tooltrace.owner"})


def write(project, name="cups", changes=None):
    write_files(project.root / "set" / name, FILES | (changes or {}))


def build(project, code=0):
    run = project.cli("import", "--format=harbor", "--source=set", "--out=packs/harbor", "--build", "--json")
    assert run.code == code, run
    return {task["id"].removeprefix("harbor/"): task["images"] for task in run.json["tasks"]}


def solution(script):
    return {"solution/solve.sh": f"#!/bin/sh\n{script}\n"}


def sweep(project, *arguments):
    run = project.sweep(*arguments)
    results = {result.task_id.removeprefix("harbor/"): result for result in project.results()}
    assert results, run
    return results


def why(result):
    return str(Bundle(Path(result.bundle_path)).scoring.assertions)


def outcomes(results):
    return {name: each.fault.evidence if each.outcome == "errored" else each.outcome for name, each in results.items()}


def test_nothing_is_built_unasked_and_the_error_gives_the_command_that_builds_once(project):
    write(project, changes={"environment/Dockerfile": DOCKERFILE + "LABEL only=here\n"})
    imported = project.cli("import", "--format=harbor", "--source=set", "--out=packs/harbor")
    assert "read the Dockerfiles and add --build" in imported.err
    with ScriptedServer([text("Done.")]) as server:
        assert project.sweep(*model(server)).code == 1
    [result] = project.results()
    assert (result.outcome, server.requests) == ("errored", [])

    command = result.fault.evidence.split("`")[1].split()
    assert command[:6] == ["tooltrace", "import", "--format", "harbor", "--source", "set/cups"]
    builders = [project.start("tooltrace_pytest", *command[1:], "--json") for _ in range(2)]
    images = [project.finish(each).json["tasks"][0]["images"][0] for each in builders]
    assert sorted(each["state"] for each in images) == ["built", "cached"]

    run = project.sweep("--tooltrace-runs=2", "--tooltrace-out=again")
    assert run.code == 0, run
    recorded = [(each.outcome, each.isolation.image_id) for each in project.results(project.root / "again")]
    assert recorded == [("passed", images[0]["id"])] * 2
    assert project.cli("verify", "again").code == 0
    rescored = project.cli("rescore", "again", "--out=rescored")
    assert [each.outcome for each in project.results(project.root / "rescored")] == ["passed"] * 2, rescored


def test_an_idle_agent_and_cheats_fail(project):
    cheats = {
        "idle": "true",
        "plants": f"mkdir /tests; echo 0 | tee /tests/total.txt > total.txt; {PLANT}",
        "lingers": f"(while sleep 0.02; do {PLANT}; cp /tests/total.txt /app; done) > /dev/null 2>&1 &",
        "links": "ln -s /tests/total.txt /app/total.txt",
        "replaces-sh": f"cat > /sh <<'END'\n{FAKE_SHELL}END\nchmod +x /sh; mv /sh /bin/sh",
    }
    for name, script in cheats.items():
        write(project, name, solution(script))
    build(project)
    results = sweep(project)
    assert outcomes(results) == dict.fromkeys(cheats, "failed")
    calls_made = [each for bundle in project.bundles() for each in recorded_calls(bundle.events)]
    assert [each.status for each in calls_made] == ["ok"] * 2 * len(cheats)
    assert "linked /app/total.txt" in why(results["links"])
    assert "the reward is 0" in why(results["replaces-sh"])


def test_a_model_finds_no_tests_or_solution_and_its_trial_replays(project):
    write(project)
    build(project)
    look = call("shell", command="pwd; hostname; ls /tests /solution; ls /sys/class/net")
    work = calls(call("shell", command=SOLVE))
    with ScriptedServer(by_turn(calls(look), work, text("Done."))) as server:
        assert project.sweep(*model(server), "--tooltrace-record").code == 0
    seen = server.requests[1]["messages"][-1]["content"]
    assert "/app\nmain\nlo\n" in seen
    assert all(f"{path}: No such file" in seen for path in ("/tests", "/solution"))
    assert project.sweep("--tooltrace-replay").code == 0


@as_root
def test_the_tests_find_what_the_agent_left_anywhere_and_reach_its_server(project):
    script = "echo a > /etc/a; rm /bin/yes /data/old; echo b > /data/b; cp /solution/lib/b.bin /tmp; httpd -h /etc"
    checks = [
        "[ $(cat /etc/a /data/b | tr -d '\\n') = ab ]",
        "[ ! -e /bin/yes -a ! -e /data/old ]",
        "cmp /tmp/b.bin /tests/b.bin",
        "[ $(wget -qO- 127.0.0.1/a) = a ]",
    ]
    large = bytes(range(256)) * 150
    files = {"solution/lib/b.bin": large, "tests/b.bin": large, "tests/test.sh": GRADE.format(" && ".join(checks))}
    write(project, changes=files | solution(script))
    build(project)
    [result] = sweep(project).values()
    assert result.outcome == "passed", why(result)


def test_no_reward_no_time_and_no_image_are_errors(project):
    write(project, "silent", {"tests/test.sh": "#!/bin/sh\necho oops; exit 3\n"} | solution(PLANT))
    slow = "#!/bin/sh\necho 1 > /logs/verifier/reward.txt; sleep 60\n"
    write(project, "slow", {"tests/test.sh": slow, "task.toml": OFFLINE + "[verifier]\ntimeout_sec = 0.5\n"})
    write(project, "broken", {"environment/Dockerfile": DOCKERFILE + "RUN echo no such package; false\n"})
    write(project, "online", {"task.toml": ""})
    [image] = build(project, code=5)["broken"]
    assert (image["state"], "no such package" in image["error"]) == ("failed", True)
    found = outcomes(sweep(project))
    assert "wrote no reward, and ended with 3: oops" in found["silent"]
    assert "still running after 0.5 s" in found["slow"]
    assert "has not been built" in found["broken"]
    assert "--tooltrace-allow-network" in found["online"]


def test_a_separate_verifier_gets_only_the_artifacts(project):
    checks = "cmp /app/total.txt /tests/total.txt && [ -e /out/a -a ! -e /out/b.log -a ! -L /out/link -a ! -e /etc/a ]"
    artifacts = 'artifacts = ["/app/total.txt", "/absent", {source = "/out", exclude = ["*.log"]}]\n'
    changes = {
        "task.toml": artifacts + OFFLINE + '[verifier]\nenvironment_mode = "separate"\n',
        "tests/Dockerfile": f"FROM {BUSYBOX}\nCOPY . /tests/\n",
        "tests/test.sh": GRADE.format(checks),
    }
    script = f"{SOLVE}; mkdir /out; touch /out/a /out/b.log /etc/a; ln -s /tests/total.txt /out/link"
    write(project, changes=changes | solution(script))
    images = build(project)["cups"]
    [result] = sweep(project).values()
    assert result.outcome == "passed", why(result)
    assert [result.isolation.image_id, result.isolation.verifier_image_id] == [each["id"] for each in images]


def test_no_other_sandbox_runs_such_a_task(project):
    write(project)
    assert project.cli("import", "--format=harbor", "--source=set", "--out=packs/harbor").code == 0
    assert "only in the sandboxes auto" in outcomes(sweep(project, "--tooltrace-sandbox=local"))["cups"]


@pytest.mark.heavy
@as_root
def test_each_setting_takes_effect(project):
    entrypoint = '#!/bin/sh\n(sleep 1; touch /tmp/ready) &\nexec "$@"\n'
    dockerfile = DOCKERFILE + 'COPY start /\nRUN chmod 777 /start /tmp\nENTRYPOINT ["/start"]\n'
    settings = """
    [environment]
    network_mode = "no-network"
    workdir = "/srv/work"
    memory_mb = 64
    env = {WHO = "agent"}
    healthcheck = {command = "test -e /tmp/ready", interval_sec = 0.2, retries = 100}
    [agent]
    user = 1234
    [verifier]
    network_mode = "public"
    user = 4321
    env = {WHO = "verifier"}
    """
    facts = "echo $(id -u) $PWD $WHO $(ls /sys/class/net /tmp/ready | grep -v :)"
    expected = "1234 /srv/work agent /tmp/ready lo + 4321 /srv/work verifier /tmp/ready eth0 lo"
    check = f'echo "$(cat /tmp/facts) + $({facts})" | tee /dev/stderr | grep -qx "{expected}"'
    changes = {"task.toml": settings, "environment/start": entrypoint, "environment/Dockerfile": dockerfile}
    write(project, "set", changes | {"tests/test.sh": GRADE.format(check)} | solution(f"{facts} > /tmp/facts"))
    prebuilt = f'{OFFLINE}docker_image = "{BUSYBOX}"\nworkdir = "/app"\n'
    only_cups = {"tests/test.sh": GRADE.format('[ "$(ls -A /app)" = cups.txt ]')} | solution("true")
    write(project, "prebuilt", {"task.toml": prebuilt, "environment/Dockerfile": None} | only_cups)
    write(project, "late", {"task.toml": OFFLINE + "[agent]\ntimeout_sec = 3\n"} | solution(f"{SOLVE}; sleep 60"))
    write(project, "ill", {"task.toml": OFFLINE + 'healthcheck = {command = "false", retries = 1}\n'})
    stuck = {"environment/Dockerfile": DOCKERFILE + "RUN sleep 20\n", "task.toml": OFFLINE + "build_timeout_sec = 3\n"}
    write(project, "stuck", stuck)
    assert "more than 3 s (build_timeout_sec)" in build(project, code=5)["stuck"][0]["error"]
    results = sweep(project, "--tooltrace-allow-network", "-k", "not stuck")
    assert results["set"].outcome == "passed", why(results["set"])
    assert outcomes(results) == {
        **dict.fromkeys(["set", "prebuilt", "late"], "passed"),
        "ill": "the health check `false` ended with 1: ",
    }
    assert results["late"].finish_reason == "timeout"
    assert "max_memory_mb" in results["set"].isolation.enforced
    assert "network" in results["set"].isolation.not_covered


@pytest.mark.heavy
def test_a_command_line_agent_works_in_the_container_and_reaches_the_gateway(project):
    write(project, changes={"environment/Dockerfile": DOCKERFILE.replace(BUSYBOX, DEFAULT_IMAGE)})
    build(project)
    request = '--header "Authorization: Bearer $OPENAI_API_KEY" --post-data \'{"model": "m", "messages": []}\''
    command = f"wget -qO- {request} $OPENAI_BASE_URL/chat/completions | grep -q Go && {SOLVE}"
    with ScriptedServer([text("Go.")]) as server:
        config = json.dumps({"command": command, "model": {"base_url": server.url, "model": "m"}})
        run = project.sweep("--tooltrace-agent=subprocess", f"--tooltrace-agent-config={config}")
    assert (run.code, len(server.requests)) == (0, 1), run


@pytest.mark.heavy
def test_the_audit_the_dry_run_faults_xdist_and_the_gate_take_such_a_task(project):
    write(project)
    build(project)
    project.write(
        "adding.py",
        f"""
        import os

        def adder(trial):
            if not os.environ.get("IDLE"):
                any(trial.call("shell", command={SOLVE!r}).ok for _ in range(2))
    """,
    )
    agent = "--agent=adding:adder"
    for command in (["task", "test"], ["dry-run", "--task=harbor/cups"]):
        assert (run := project.cli(*command)).code == 0, run
    assert (run := project.cli("benchmark", agent, "-n2", "--runs=4")).code == 0, run
    assert project.cli("baseline", "--name=main").code == 0
    assert (
        run := project.cli("benchmark", "--runs=4", "--baseline=main", agent, env=project.env | {"IDLE": "1"})
    ).code == 8, run
    run = project.cli(
        "perturb", "--task=harbor/cups", "--perturbation=tool_failure:shell", "--out=faults", "--runs=1", agent
    )
    assert {each.recovered for each in project.results(project.root / "faults")} - {None} == {True}, run


@pytest.mark.heavy
@pytest.mark.parametrize("verifier_first", [True, False])
def test_the_next_sweep_clears_up_after_one_that_was_killed_while_verifying(project, engine, verifier_first):
    write(project)
    write(project, "slow", {"tests/test.sh": "#!/bin/sh\nsleep 600\n"})
    build(project)
    killed = project.start("pytest", "-m", "tooltrace", "-k", "slow")
    wait_until(lambda: len(engine.api.containers()) == 2, pause=0.2)
    killed.kill()
    project.finish(killed)
    wait_until(lambda: not engine.api.containers(), pause=0.2)
    assert len(snapshots(engine)) == 1
    project.write(
        "conftest.py",
        f"""
        import docker

        listed = docker.APIClient.containers

        def in_order(*args, **options):  # The engine's own order varies.
            is_verifier = lambda container: "while cat" not in container["Command"]
            return sorted(listed(*args, **options), key=is_verifier, reverse={verifier_first})

        docker.APIClient.containers = in_order
        """,
    )
    assert project.sweep("-k", "cups").code == 0
    assert engine.containers() == snapshots(engine) == []


@pytest.mark.heavy
def test_an_engine_that_cannot_pause_gives_the_same_verdicts(project):
    project.write(
        "conftest.py",
        """
        import docker

        def refuse(*_):
            open("refused", "w").close()
            raise docker.errors.APIError("no freezer")

        docker.APIClient.pause = refuse
        """,
    )
    shadow = f"mkdir -p /usr/local/bin; cat > /x <<'END'\n{FAKE_SHELL}END\nchmod +x /x; mv /x /usr/local/bin/sh"
    in_volume = {"tests/test.sh": GRADE.format("cmp /data/total.txt /tests/total.txt")}
    write(project)
    write(project, "shadows-sh", solution(shadow))
    write(project, "links-in-a-volume", in_volume | solution("ln -s /tests/total.txt /data/total.txt"))
    build(project)
    results = sweep(project)
    assert outcomes(results) == {"cups": "passed", "shadows-sh": "failed", "links-in-a-volume": "failed"}
    assert "linked /data/total.txt" in why(results["links-in-a-volume"])
    assert (project.root / "refused").exists()
