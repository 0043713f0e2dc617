"""Fixtures, hooks and other plugins around trials that have processes of their own."""

import pytest

from tests.pytest_plugin.executors.support import (
    FRESH,
    each_way,
    fork_and_fresh,
    logged,
    outcomes,
    sweep,
    write_agent,
)

SERVER = """
    import multiprocessing, pytest, socketserver

    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                self.wfile.write(line)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

    @pytest.fixture(scope="session")
    def address():
        log("fixture", "up")
        with Server(("127.0.0.1", 0), Echo) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield server.server_address
            server.shutdown()
        log("fixture", "down")

    def echoes(trial, connection):
        connection.sendall(mine := b"%d\\n" % trial.seed)
        time.sleep(0.02)
        answer(trial, connection.recv(100) == mine)
        return os.getpid()
"""


@fork_and_fresh
def test_a_session_fixture_is_set_up_and_torn_down_once_and_its_server_is_reached(project, way):
    factory = """
    @pytest.fixture(scope="session")
    def address():
        log("fixture", "up")
        with Server(("127.0.0.1", 0), Echo) as server:
            (process := multiprocessing.get_context("fork").Process(target=server.serve_forever)).start()
        yield server.server_address
        process.kill()
        log("fixture", "down")

    @pytest.fixture(scope="session")
    def tooltrace_agent(address):
        return lambda name, config: lambda trial: echoes(trial, socket.create_connection(address))
    """
    write_agent(project, SERVER + factory, "conftest.py")
    project.tasks(2)
    run = project.sweep("--tooltrace-runs=2", way)
    assert (outcomes(project), logged(project, "fixture")) == ({"passed": 4}, ["up", "down"]), run
    assert len({each.final_output for each in project.results()}) == 4


@pytest.mark.parametrize(("way", "processes"), [("-n0", 1), ("-n2", 2)])
def test_a_fixtures_connection_is_used_by_one_process(project, way, processes):
    factory = """
    @pytest.fixture(scope="session")
    def connection(address):
        with socket.create_connection(address) as connection:
            yield connection

    @pytest.fixture(scope="session")
    def tooltrace_agent(connection):
        log("pytest", os.getpid())
        return lambda name, config: lambda trial: echoes(trial, connection)
    """
    write_agent(project, SERVER + factory, "conftest.py")
    project.tasks(4)
    run = project.sweep("--tooltrace-runs=3", way)
    assert (run.code, outcomes(project)) == (0, {"passed": 12}), run
    assert {each.final_output for each in project.results()} == set(logged(project, "pytest"))
    assert sorted(logged(project, "fixture")) == ["down"] * processes + ["up"] * processes
    assert "those that use a connection of the fixture 'connection' in pytest's process" in run.out


@pytest.mark.parametrize("holder", ["fixture", "module"])
def test_an_open_sqlite_file_is_never_used_across_a_fork(project, holder):
    code = f"""
        import pytest
        connect = lambda: (sqlite3.connect("shop.db", isolation_level=None), os.getpid())
        at_import = connect() if {holder == "module"} else None

        @pytest.fixture(scope="session")
        def tooltrace_agent():
            database, opener = at_import or connect()

            def agent(trial):
                database.execute("create table if not exists refunds (seed)")
                database.execute("delete from refunds")
                database.execute("insert into refunds values (1)")
                time.sleep(0.05)
                answer(trial, opener == os.getpid() and len(database.execute("select * from refunds").fetchall()) == 1)

            return lambda name, config: agent
    """
    write_agent(project, code, "conftest.py")
    project.task()
    run = project.sweep("--tooltrace-runs=3")
    assert outcomes(project) == {"passed": 3}, run
    assert ("in pytest's process" if holder == "fixture" else "started a fresh interpreter") in run.out


def test_a_pool_that_a_fixture_has_used_reconnects_in_each_trial(project):
    code = """
        import http.server, multiprocessing, pytest, urllib3

        class Page(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            def do_GET(self):
                self.send_response(204), self.end_headers()

        @pytest.fixture(scope="session")
        def tooltrace_agent():
            with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
                multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
            pool = urllib3.HTTPConnectionPool(*server.server_address, retries=False)
            pool.request("GET", "/")
            return lambda name, config: lambda trial: answer(trial, pool.request("GET", "/").status == 204)
    """
    write_agent(project, code, "conftest.py")
    project.task()
    run = project.sweep("--tooltrace-runs=3")
    assert outcomes(project) == {"passed": 3}
    assert "one at a time" not in run.out


def test_an_event_loop_made_at_import_is_not_shared(project):
    code = """
        loop = asyncio.new_event_loop()
        def agent(trial):
            answer(trial, loop.run_until_complete(asyncio.to_thread(bool, 1)))
    """
    run = sweep(project, code, tasks=1)
    assert outcomes(project) == {"passed": 2}
    assert "forks cannot share an event loop" in run.out


def test_a_fresh_interpreter_sets_up_again_a_fixture_that_patches(project):
    code = """
        import my_app, pytest

        @pytest.fixture(scope="session", autouse=True)
        def fake_client():
            my_app.client = "fake"
            return "a plain value"
    """
    write_agent(project, code, "conftest.py")
    project.write("pytest.ini", "[pytest]\npythonpath = .")
    run = sweep(project, "client = 'real'\ndef agent(trial): answer(trial, client == 'fake')", FRESH, tasks=1, runs=1)
    assert outcomes(project) == {"passed": 1}
    assert "it set these fixtures up again, as their values are not plain data: fake_client" in run.out


@each_way
def test_function_scoped_fixtures_are_each_trials_own_and_tasks_still_overlap(project, way):
    code = """
        import pytest

        @pytest.fixture
        def tooltrace_agent(request, tmp_path):
            def agent(trial):
                is_fresh = not any(tmp_path.iterdir())
                (tmp_path / "used").touch()
                log("started", "x")
                while os.path.getsize("started") < 8:
                    time.sleep(0.01)
                answer(trial, is_fresh and request.node.name.startswith(trial.task.id))

            yield lambda name, config: agent
            log("teardowns", any(tmp_path.iterdir()))
    """
    write_agent(project, code, "conftest.py")
    project.tasks(2, timeout_seconds=20)
    run = project.sweep("--tooltrace-runs=2", way)
    assert (outcomes(project), logged(project, "teardowns").count("True")) == ({"passed": 4}, 4), run
    assert "one at a time" not in run.out


@pytest.mark.parametrize("phase", ["setup", "teardown"])
def test_a_fixture_that_breaks_in_one_trial_errors_that_trial(project, phase):
    code = f"""
        import pytest
        main = os.getpid()

        @pytest.fixture(autouse=True)
        def flaky(request):
            breaks = os.getpid() != main and "t001" in request.node.name
            assert not (breaks and {phase == "setup"}), "no database"
            yield
            assert not breaks, "no database"
    """
    write_agent(project, code, "conftest.py")
    run = sweep(project, "def agent(trial): answer(trial)", runs=1)
    sound, broken = project.results()
    assert (run.code, sound.outcome, broken.outcome, broken.fault.party) == (1, "passed", "errored", "fixture")
    assert "no database" in broken.fault.evidence


def test_trial_finished_runs_in_pytests_process(project):
    code = """
        seen = []
        pytest_tooltrace_trial_finished = lambda result: seen.append(os.path.isdir(result.bundle_path))
        pytest_unconfigure = lambda: print("seen", seen)
    """
    write_agent(project, code, "conftest.py")
    assert "seen [True, True, True, True]" in sweep(project, "def agent(trial): pass").out


@fork_and_fresh
def test_what_a_trial_prints_and_logs_goes_to_its_own_item(project, way):
    code = """
        import logging
        def agent(trial):
            print("printed by", trial.task.id)
            os.system(f"echo echoed by {trial.task.id} >&2")
            logging.warning("logged by %s", trial.task.id)
    """
    sweep(project, code, way, "-o", "junit_logging=all", runs=1)
    cases = project.junit().findall("testcase")
    for case, own, other in zip(cases, ("t000", "t001"), ("t001", "t000"), strict=True):
        shown = case.findtext("system-out") + case.findtext("system-err")
        assert [shown.count(f"{verb} by demo/{own}") for verb in ("printed", "echoed", "logged")] == [1, 1, 1]
        assert other not in shown


@fork_and_fresh
def test_s_shows_prints_as_they_come(project, way):
    run = sweep(project, "def agent(trial):\n    print('thinking')\n    answer(trial)", way, "-s", runs=1)
    assert (run.code, run.out.count("thinking")) == (0, 2)


@fork_and_fresh
@pytest.mark.parametrize(("line", "options"), [("raise KeyError(secret)", ["--pdb"]), ("breakpoint(); pass", [])])
def test_the_debugger_opens_once_in_the_trials_process(project, way, line, options):
    project.task(timeout_seconds=30)
    write_agent(project, f"def agent(trial):\n    secret = 6 * 7\n    {line}")
    run = project.pytest("--tooltrace-agent=my_app:agent", way, *options, typed="p secret + 1000\nc\n")
    assert ("1042" in run.out, run.out.count("(Pdb)"), run.code) == (True, 2, 1), run
    assert outcomes(project) == {"failed": 1}


@each_way
def test_f7_pytest_timeouts_limit_is_each_trials(project, way):
    code = """
        def agent(trial):
            time.sleep(600 if trial.task.id.endswith('1') and not trial.index else 0.4)
            answer(trial)
    """
    options = ["-ppytest_timeout", "--timeout=1", "--tooltrace-concurrency=2", way]
    runs = 2 if way == FRESH else 6
    run = sweep(project, code, *options, runs=runs)
    assert outcomes(project) == {"passed": 2 * runs - 1, "failed": 1}
    assert ("1 failed, 1 passed" in run.out, "over 1 s" in run.out) == (True, True), run


@pytest.mark.parametrize("way", ["-n0", "-n2"])
@pytest.mark.parametrize("option", ["--reruns=3", "--force-reruns=3"])
def test_f7_reruns_are_off_for_tasks(project, way, option):
    run = sweep(project, "def agent(trial): pass", "-ppytest_rerunfailures", option, way)
    assert "tasks were not rerun" in run.out
    assert ("2 failed" in (last := run.out.splitlines()[-1]), "rerun" in last) == (True, False), run


def test_fewer_trials_start_when_memory_is_short(project):
    project.write(
        "conftest.py", "from tooltrace_pytest.host import memory\nmemory.available_memory = lambda: 80 * 2**20"
    )
    code = """
        def agent(trial):
            log("flight", 1), time.sleep(0.1), log("flight", -1)
            answer(trial)
    """
    run = sweep(project, code, runs=4)
    changes = list(map(int, logged(project, "flight")))
    assert (run.code, max(sum(changes[:end]) for end in range(16)) <= 2) == (0, True)
    assert "memory was short, so fewer trials ran at once" in run.out


def test_trials_that_exhaust_memory_together_start_again_with_fewer(project):
    scarce = "memory.available_memory = lambda: 2**30 * (len(glob.glob('hungry/*')) < 3)"
    project.write("conftest.py", f"import glob\nfrom tooltrace_pytest.host import memory\n{scarce}")
    code = """
        def agent(trial):
            os.system(f"mkdir -p hungry; touch hungry/{os.getpid()}")
            try:
                time.sleep(1)
            finally:
                os.system(f"rm hungry/{os.getpid()}")
            answer(trial)
    """
    run = sweep(project, code)
    assert outcomes(project) == {"passed": 4}
    assert "memory ran short, so the trials in flight started again" in run.out
