"""What one trial keeps in memory never reaches another."""

import pytest

from tests.projects import SOLVING_MODEL, model
from tests.pytest_plugin.executors.support import FRESH, each_way, logged, outcomes, size, sweep, write_agent
from tests.scripted_server import ScriptedServer
from tests.trial.faults.support import SHOP


@each_way
def test_f1_a_list_the_environment_the_seed_and_the_folder(project, way):
    code = """
        history = []

        def agent(trial):
            mine = str(trial.seed)
            history.append(mine)
            os.environ["MINE"] = mine
            random.seed(mine)
            os.chdir(trial.workspace)
            time.sleep(0.03)
            held = history == [mine], os.environ["MINE"] == mine, random.random() == random.Random(mine).random()
            answer(trial, all(held) and Path.cwd() == trial.workspace)
    """
    run = sweep(project, code, way, **size(way))
    assert outcomes(project) == {"passed": 4 if way == FRESH else 40}, run
    assert run.code == 0
    assert "one at a time" not in run.out


@each_way
def test_f3_a_plain_function_runs_on_the_main_thread(project, way):
    code = """
        database = sqlite3.connect(":memory:")

        def agent(trial):
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            database.execute("create table notes (text)")
            answer(trial)
    """
    run = sweep(project, code, way, **size(way))
    assert outcomes(project) == {"passed": 4 if way == FRESH else 40}, run
    assert {each.finish_reason for each in project.results()} == {"finished"}


@pytest.mark.parametrize("agent", ["plain", "awaiting", "scripted"])
def test_so_do_plain_tools_and_scorers_and_they_see_the_agents_memory(project, agent):
    code = """
        database = sqlite3.connect(":memory:")
        database.execute("create table notes (text)")

        def note():
            database.execute("insert into notes values ('x')")

        def noted_twice():
            return database.execute("select count(*) from notes").fetchone() == (2,)

        def plain(trial):
            trial.call("note"), trial.call("note")

        async def awaiting(trial):
            await trial.acall("note"), await trial.acall("note")
            signal.signal(signal.SIGALRM, signal.SIG_IGN)

        pytest_tooltrace_tools = lambda: [note]
        pytest_tooltrace_scorers = lambda: [noted_twice]
        pytest_tooltrace_agents = lambda: [plain, awaiting]
    """
    write_agent(project, code, "conftest.py")
    script = {"scripted_script": [{"tool": "note"}] * 2}
    project.task(allowed_tools=["note"], assertions=[{"type": "noted_twice"}], metadata=script)
    run = project.sweep(f"--tooltrace-agent={agent}", "--tooltrace-runs=6")
    assert [(each.outcome, each.finish_reason) for each in project.results()] == [("passed", "finished")] * 6, run


@pytest.mark.parametrize(
    ("mark", "options", "shares_a_process"),
    [("", [], False), ("@shares_no_state", [], True), ("", ["--tooltrace-executor=shared"], True)],
)
def test_only_code_that_says_so_shares_pytests_process(project, mark, options, shares_a_process):
    code = f"""
        from tooltrace_pytest import shares_no_state
        importer = os.getpid()

        {mark}
        def agent(trial):
            return f"{{os.getpid()}} {{os.getpid() == importer}}"
    """
    sweep(project, code, *options)
    answers = {each.final_output for each in project.results()}
    assert [each.split()[1] for each in answers] == (["True"] if shares_a_process else ["False"] * 4)


def test_a_built_in_agent_on_built_in_tools_starts_no_process(project):
    project.tasks(2)
    project.write("conftest.py", "import os\nos.register_at_fork(before=lambda: open('forked', 'w').close())")
    with ScriptedServer(SOLVING_MODEL) as server:
        assert project.sweep(*model(server)).code == 0
    assert not (project.root / "forked").exists()


def test_a_seeded_agent_does_the_same_wherever_it_runs(project):
    code = """
        def agent(trial):
            chance = random.Random(trial.seed)
            for _ in range(chance.randrange(1, 3)):
                trial.call("charge", order="A7", cents=chance.choice([4200, 4200, 42]))
            trial.call(chance.choice(["send_receipt", "no_such_tool"]), order="A7")
            if chance.random() < 0.3:
                raise KeyError("unlucky")
            return str(chance.random())
    """
    write_agent(project, code)
    project.task(**{**SHOP, "perturbations": [{"kind": "lost_reply", "params": {"tool": "charge"}}]})
    seen = {}
    for executor in ("shared", "auto", "fresh"):
        options = [f"--tooltrace-executor={executor}", f"--tooltrace-out={executor}", "--tooltrace-seed=3"]
        project.sweep("--tooltrace-agent=my_app:agent", "--tooltrace-runs=6", *options)
        seen[executor] = [
            (
                bundle.result.model_dump(include={"outcome", "score", "finish_detail", "failure_detail", "recovered"}),
                [
                    (each.type, each.payload | dict.fromkeys(("duration_ms", "run_id", "rerun")))
                    for each in bundle.events
                ],
                bundle.diff,
            )
            for bundle in project.bundles(project.root / executor)
        ]
    assert seen["shared"] == seen["auto"] == seen["fresh"]
    assert len({repr(each[0]) for each in seen["auto"]}) > 2


@pytest.mark.parametrize(
    ("generator", "reason"),
    [
        ("import numpy.random as chance", None),
        ("chance = random.Random()", "the same numbers from my_app.chance"),
    ],
)
def test_trials_draw_different_random_numbers(project, generator, reason):
    run = sweep(project, f"{generator}\ndef agent(trial): return chance.random()", tasks=1, runs=3)
    assert len({each.final_output for each in project.results()}) == 3
    assert reason in run.out if reason else "fresh interpreter" not in run.out


def test_an_agent_whose_import_starts_a_thread_gets_fresh_interpreters(project):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1, "lookup")
        pool.submit(int).result()

        def agent(trial):
            answer(trial, pool.submit(int, "42").result() == 42)
    """
    run = sweep(project, code, tasks=1)
    assert outcomes(project) == {"passed": 2}
    assert "since a fork would lose the thread 'lookup_0'" in run.out


def test_a_module_that_the_agent_imports_late_is_imported_by_each_trial(project):
    write_agent(project, "log('imports', os.getpid())", "late.py")
    sweep(project, "def agent(trial):\n    import late", "--tooltrace-concurrency=1")
    assert len(set(logged(project, "imports"))) == 4


def test_a_model_that_an_installed_package_builds_on_first_use_is_built_once_for_later_trials(project):
    project.write("site-packages/sdk.py", "import pydantic\nclass Reply(pydantic.BaseModel, defer_build=True): n: int")
    agent = """
        sys.path.append(str(Path(__file__).with_name("site-packages")))
        from sdk import Reply

        def agent(trial):
            log("built", Reply.__pydantic_complete__)
            answer(trial, Reply(n="42").n == 42)
    """
    sweep(project, agent, "--tooltrace-concurrency=1")
    assert (logged(project, "built"), outcomes(project)) == (["False", "True", "True", "True"], {"passed": 4})


def test_a_file_that_was_opened_at_import_keeps_a_position_for_each_trial(project):
    project.write("facts.txt", "42")
    sweep(project, "facts = open('facts.txt', 'rb', 0)\ndef agent(trial): answer(trial, facts.read() == b'42')")
    assert outcomes(project) == {"passed": 4}
