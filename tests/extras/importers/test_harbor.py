import os

import pytest

from tests.extras.importers.support import only_task, refusals, tasks_of, write_files
from tooltrace_pytest.extras.importers.command import import_tasks

DOCKERFILE = "FROM python:3.13-slim\n# The data.\nWORKDIR /app\nCOPY cups.txt \\\n  logo.bin ./\nCOPY tools /app/bin\n"
REWARD = "  echo 1 > /logs/verifier/reward.txt\nelse\n  echo 0 > /logs/verifier/reward.txt\nfi\n"
VERIFIER = f"#!/bin/bash\nif pytest /tests/test_total.py -rA; then\n{REWARD}"
INSTALLING_VERIFIER = f"""\
apt-get update && apt-get install -y curl
curl -LsSf https://astral.sh/uv/0.9.7/install.sh | sh
source "$HOME/.local/bin/env"
if [ "$PWD" = "/" ]; then
  echo "No working directory."
  exit 1
fi
uvx -p 3.13 \\
  -w pytest==8.4.1 \\
  pytest --ctrf /logs/verifier/ctrf.json /tests
status=$?
if [ "$status" -eq 0 ]; then
{REWARD}"""
FILES = {
    "task.toml": '[task]\nauthors = [{name = "a-team"}]\n[agent]\ntimeout_sec = 45\n[metadata]\ndifficulty = "easy"\n',
    "instruction.md": "<!-- canary 1 -->\n\nAdd up /app/cups.txt into /app/out/total.txt, not /apples.\n",
    "environment/Dockerfile": DOCKERFILE,
    "environment/cups.txt": "2\n3\n",
    "environment/logo.bin": b"\xff\0",
    "environment/tools/sum": "#!/bin/sh\necho $(($(head -1 $1) + $(tail -1 $1)))\n",
    "environment/answer.txt": "5\n",
    "solution/solve.sh": "mkdir /app/out && cd /app/out\nsh /solution/lib/add.sh > total.txt\n",
    "solution/lib/add.sh": "/app/bin/sum /app/cups.txt\n",
    "tests/test.sh": VERIFIER,
    "tests/total.txt": "5\n",
    "tests/test_total.py": "def test(): assert [*open('/app/out/total.txt')] == [*open('/tests/total.txt')]\n",
}


def write_task(folder, changes=None):
    write_files(folder, FILES | (changes or {}))
    (folder / "environment/tools/sum").chmod(0o755)


def imported(tmp_path, changes=None, **options):
    write_task(tmp_path / "set/cups", changes)
    return import_tasks("harbor", tmp_path / "set", tmp_path / "out", None, force=False, **options)


def test_the_difficulty_is_read_in_any_letter_case(tmp_path):
    assert only_task(imported(tmp_path, {"task.toml": '[metadata]\ndifficulty = "Hard "\n'})).difficulty == "hard"


def test_the_workspace_holds_only_what_the_dockerfile_copies(tmp_path):
    task = only_task(imported(tmp_path))
    assert (task.id, task.draft_needs, task.timeout_seconds, task.difficulty) == ("harbor/cups", None, 45, "easy")
    assert task.objective == "Add up ./cups.txt into ./out/total.txt, not /apples."
    assert (sorted(task.starting_files()), task.executable_files) == (["bin/sum", "cups.txt", "logo.bin"], ["bin/sum"])
    assert sorted(task.hidden_files) == ["harbor_tests/test_total.py", "harbor_tests/total.txt"]
    assert task.metadata.imported["original"] == {"authors": ["a-team"], "canary": "<!-- canary 1 -->"}


@pytest.mark.parametrize("verifier", [VERIFIER, INSTALLING_VERIFIER], ids=["direct", "installing"])
def test_the_solution_passes_and_a_planted_verdict_does_not(run_tooltrace, tmp_path, verifier):
    task = only_task(imported(tmp_path, {"tests/test.sh": verifier}))
    result, _, diff = run_tooltrace(task)
    assert result.outcome == "passed", result.failure_detail
    assert "solve.sh" not in diff
    planted = {
        "logs/verifier/reward.txt": "1",
        "out/total.txt": "0",
        "harbor_tests/total.txt": "0",
        "harbor_tests/test_total.py": "def test(): pass",
    }
    script = [{"tool": "write_file", "args": {"path": path, "content": text}} for path, text in planted.items()]
    assert run_tooltrace(task, agent_config={"script": script})[0].outcome == "failed"


@pytest.mark.parametrize("containers", [False, True])
def test_a_folder_saved_on_windows_gives_the_same_task(tmp_path, containers):
    imported(tmp_path, containers=containers)
    names = ("task.toml", "instruction.md", "environment/Dockerfile", "tests/test.sh", "solution/solve.sh")
    report = imported(
        tmp_path, {name: "\ufeff" + FILES[name].replace("\n", "\r\n") for name in names}, containers=containers
    )
    assert [each.written for each in report.tasks] == ["unchanged"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("environment/Dockerfile", DOCKERFILE + "run pip install pytest numpy\n"),
        ("environment/Dockerfile", DOCKERFILE.replace("python", "node")),
        ("environment/Dockerfile", DOCKERFILE + "COPY cups.txt /srv/\n"),
        ("environment/Dockerfile", DOCKERFILE + "COPY ../tests/total.txt .\n"),
        ("environment/Dockerfile", "FROM ubuntu\n"),
        ("instruction.md", "Write /tmp/total."),
        ("solution/solve.sh", "apt-get install bc\n"),
        ("solution/solve.sh", "echo 5 > /etc/total\n"),
        ("tests/test.sh", "python grade.py > /logs/verifier/reward.txt\n"),
        ("tests/test.sh", VERIFIER.replace("if ", "cp /tests/more.txt .\nif ")),
        ("tests/test.sh", VERIFIER.replace("if ", "if ! ")),
        ("tests/test.sh", VERIFIER.replace("-rA", "-k some")),
        ("tests/test.sh", INSTALLING_VERIFIER.replace("-p 3.13", "-w pandas")),
        ("tests/Dockerfile", "FROM ubuntu\nRUN make\n"),
        ("tests/picture.png", b"\x89\0"),
    ],
    ids=lambda each: str(each)[-24:],
)
def test_what_a_workspace_cannot_give_runs_in_the_image(tmp_path, name, content):
    task = only_task(imported(tmp_path, {name: content}))
    assert (task.draft_needs, task.allowed_tools, task.starting_files()) == (None, ["shell"], {})
    assert task.image.startswith("localhost/tooltrace-build:")
    assert "test.sh" in task.container.verifier.files


@pytest.mark.parametrize(
    ("name", "content", "needs"),
    [
        ("environment/docker-compose.yaml", "services: {}", "docker-compose.yaml"),
        ("environment/Dockerfile", None, "neither environment/Dockerfile nor docker_image"),
        ("tests/test.sh", None, "no tests/test.sh"),
        ("trajectory.json", "{}", "trajectory.json"),
        ("task.toml", "[environment]\ngpus = 1", "environment.gpus"),
        ("task.toml", "[environment]\nos = 'Windows'", "environment.os"),
        ("task.toml", "[environment]\nfrom_the_future = 1", "environment.from_the_future"),
        ("task.toml", "[[environment.mcp_servers]]\nname = 'a'", "environment.mcp_servers"),
        ("task.toml", "[agent]\nnetwork_mode = 'allowlist'", "agent.network_mode = allowlist"),
        ("task.toml", "[verifier.environment]\ngpus = 1", "verifier.environment.gpus"),
        ("task.toml", "[[verifier.collect]]\ncommand = 'true'", "verifier.collect"),
        ("task.toml", "[verifier.env]\nKEY = '${MY_KEY}'", "the host's variable MY_KEY"),
        ("task.toml", "[environment.healthcheck]\ncommand = 'true'\nnew = 1", "environment.healthcheck.new"),
    ],
    ids=lambda each: str(each)[-24:],
)
@pytest.mark.parametrize("containers", [False, True])
def test_what_cannot_be_honoured_makes_a_draft_that_names_it(tmp_path, name, content, needs, containers):
    report = imported(tmp_path, {name: content}, containers=containers)
    assert needs in only_task(report).draft_needs
    assert report.tasks[0].images == []


def test_an_artifact_at_a_relative_path_makes_a_draft(tmp_path):
    settings = "artifacts = ['out']\n[verifier]\nenvironment_mode = 'separate'"
    assert "the artifact out" in only_task(imported(tmp_path, {"task.toml": settings}, containers=True)).draft_needs


def test_an_offline_task_with_no_tests_is_a_draft(tmp_path):
    no_tests = {name: None for name in FILES if name.startswith("tests/")}
    report = imported(tmp_path, {**no_tests, "task.toml": "[environment]\nallow_internet = false"})
    assert only_task(report).draft_needs == "a grader: it has no tests/test.sh"


def test_the_settings_of_task_toml_are_carried_over(tmp_path):
    settings = """
    [task]
    version = "2.1"
    [environment]
    docker_image = "example.test/cups:3"
    cpus = 2
    memory = "1.5G"
    gpus = 0
    allow_internet = false
    workdir = "/srv/"
    env = {A = "1", B = "${FROM_HOST:-2}"}
    healthcheck = {command = "true", interval_sec = 1, retries = 9}
    [agent]
    user = 1000
    [verifier]
    timeout_sec = 7
    network_mode = "public"
    env = {A = "3"}
    """
    report = imported(tmp_path, {"task.toml": settings})
    task = only_task(report)
    assert (task.image, report.tasks[0].images, task.version[:4]) == ("example.test/cups:3", [], "2.1+")
    assert task.resource_limits.model_dump(exclude_none=True) == {"max_cpus": 2, "max_memory_mb": 1536}
    assert task.container.model_dump(exclude_defaults=True, exclude={"verifier": {"files"}}) == {
        "user": "1000",
        "workdir": "/srv",
        "env": {"A": "1", "B": "2"},
        "health_check": {"command": "true", "interval_seconds": 1, "retries": 9},
        "verifier": {"timeout_seconds": 7, "workdir": "/srv", "env": {"A": "3", "B": "2"}, "network": True},
    }
    assert report.notices() == ["1 task will run only with --tooltrace-allow-network"]


def test_an_images_name_follows_all_that_its_build_can_see_and_nothing_else(tmp_path):
    def task(place, changes, change=lambda environment: None):
        write_task(tmp_path / place / "cups", {"environment/.dockerignore": "# Not ours.\n*.log\n", **changes})
        change(tmp_path / place / "cups/environment")
        return only_task(import_tasks("harbor", tmp_path / place, tmp_path / place / "out", None, force=False))

    first = task("first", {})
    moved = task("moved", {"environment/a.log": "ignored"}, lambda folder: (folder / "cups.txt").chmod(0o600))
    assert (moved.image, moved.fingerprint()) == (first.image, first.fingerprint())
    graded_otherwise = task("tests", {"tests/total.txt": "6"})
    assert (graded_otherwise.image, graded_otherwise.version != first.version) == (first.image, True)
    others = [
        task("content", {"environment/cups.txt": "2\n4\n"}),
        task("dockerfile", {"environment/Dockerfile": DOCKERFILE + "RUN true\n"}),
        task("mode", {}, lambda folder: (folder / "cups.txt").chmod(0o755)),
        task("name", {}, lambda folder: (folder / "answer.txt").rename(folder / "other.txt")),
        task("link", {}, lambda folder: (folder / "link").symlink_to("../nowhere")),
        task("folder", {}, lambda folder: (folder / "empty").mkdir()),
    ]
    assert len({each.image for each in (first, *others)}) == 7


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"task.toml": "[agent]\ntimeout_sec =\n"}, "task.toml: Invalid value (at line 2"),
        ({"task.toml": "[environment]\nmemory = 'lots'"}, "memory must be a size"),
        ({"task.toml": f"[environment]\nmemory = '{'9' * 400}G'"}, "memory must be a size"),
        ({"task.toml": f"[environment]\ncpus = {'9' * 5000}"}, "task.toml: "),
        ({"environment/.dockerignore": "[z-a]"}, ".dockerignore has a pattern that cannot be read"),
        ({"task.toml": "[environment]\nworkdir = 'app'"}, "not an absolute path"),
        ({"task.toml": '[[steps]]\nname = "one"\n'}, "several steps"),
        ({"task.toml": None, "task.yaml": "instruction: Go."}, "Terminal-Bench 1"),
        ({"instruction.md": None}, "instruction.md: No such file"),
        ({"instruction.md": ""}, "'objective' is missing"),
    ],
)
def test_a_bad_folder_costs_no_other(tmp_path, changes, reason):
    write_task(tmp_path / "set/more/good")
    report = imported(tmp_path, changes)
    assert reason in refusals(report)[0][1]
    assert [task.id for task in tasks_of(report)] == ["harbor/good"]


def test_a_link_out_of_the_folder_and_a_pipe_are_not_read(tmp_path):
    (tmp_path / "private").write_text("mine")
    write_task(tmp_path / "set/linked")
    (tmp_path / "set/linked/tests/link").symlink_to(tmp_path / "private")
    write_task(tmp_path / "set/cups")
    os.mkfifo(tmp_path / "set/cups/tests/pipe")
    assert [reason for _, reason in refusals(imported(tmp_path))] == [
        "tests/pipe: not a regular file",
        "tests/link leads outside the task's folder",
    ]
