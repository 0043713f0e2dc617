"""Trials that share a database server take turns."""

import psycopg
import pytest

from tests.extras.server.postgres import postgres
from tests.pytest_plugin.executors.support import FRESH, each_way, logged, outcomes, write_agent
from tooltrace_pytest.host.databases import Database, database_at

CURE = "set tooltrace_parallel_database = postgresql in the ini file"
HEADER = """
    import psycopg, pytest
    URL = os.environ["SHOP_URL"]
    pytestmark = pytest.mark.tooltrace(runs=4)

    def refund(url):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("create table if not exists refunds (pid int)")
            connection.execute("insert into refunds values (%s)", [os.getpid()])
            time.sleep(0.1)
            assert connection.execute("select * from refunds").fetchall() == [(os.getpid(),)]

    def meet_the_others():
        log("started", "x")
        give_up = time.monotonic() + 20
        while os.path.getsize("started") < 8:
            assert time.monotonic() < give_up
            time.sleep(0.01)
"""
TRUNCATES = """
    @pytest.fixture(autouse=True)
    def empty_tables():
        with psycopg.connect(URL) as connection:
            connection.execute("drop table if exists refunds")

    def test_refund():
        refund(URL)
"""
MAKES_A_DATABASE = """
    @pytest.fixture
    def url():
        name = {name}
        with psycopg.connect(URL, dbname="postgres", autocommit=True) as admin:
            admin.execute("select 1 from pg_database where datname = %s", [name])
            admin.execute(f"DROP DATABASE IF EXISTS {{name.upper()}}")
            admin.execute(f'CREATE DATABASE "{{name}}"')
        yield psycopg.conninfo.make_conninfo(URL, dbname=name)
        with psycopg.connect(URL, dbname="postgres", autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {{name}}")
"""


@pytest.fixture(scope="module")
def new_database():
    with postgres() as new_database:
        yield new_database


@pytest.fixture
def sweep(project, new_database):
    project.env["SHOP_URL"] = new_database()

    def sweep(code, *options):
        write_agent(project, HEADER + code, "test_shop.py")
        return project.sweep(*options)

    return sweep


@each_way
def test_a_fixture_that_empties_tables_disturbs_no_other_trial(project, sweep, way):
    run = sweep(
        TRUNCATES.replace("def test", f"@pytest.mark.tooltrace(runs={2 if way == FRESH else 6})\n    def test"), way
    )
    assert (run.code, outcomes(project)) == (0, {"passed": 2 if way == FRESH else 6}), run
    assert way == FRESH or ("of the PostgreSQL server on port 5432 ran one at a time" in run.out and CURE in run.out)
    assert not (project.results_folder / "superseded").exists()


def test_data_in_the_maintenance_database_is_shared_like_any_other(project, sweep):
    project.env["SHOP_URL"] = psycopg.conninfo.make_conninfo(project.env["SHOP_URL"], dbname="postgres")
    run = sweep(TRUNCATES)
    assert (outcomes(project), "use the database 'postgres' of" in run.out) == ({"passed": 4}, True), run


def test_a_database_for_each_trial_stays_parallel(project, sweep):
    test = "\n    def test_refund(url):\n        refund(url)\n        meet_the_others()\n"
    run = sweep(MAKES_A_DATABASE.format(name="f'trial_{os.getpid()}'") + test)
    assert (outcomes(project), "one at a time" in run.out) == ({"passed": 4}, False), run


def test_a_database_that_each_trial_makes_under_one_name_is_shared(project, sweep):
    run = sweep(MAKES_A_DATABASE.format(name="'shop'") + "\n    def test_refund(url):\n        refund(url)\n")
    assert (outcomes(project), "use the database 'shop' of" in run.out) == ({"passed": 4}, True), run


def test_a_declared_kind_makes_nobody_wait(project, sweep):
    project.write("pytest.ini", "[pytest]\ntooltrace_parallel_database = redis, PostgreSQL")
    run = sweep("\n    def test_reads():\n        with psycopg.connect(URL):\n            meet_the_others()\n")
    assert (outcomes(project), "one at a time" in run.out) == ({"passed": 4}, False), run


def test_a_misspelt_kind_is_refused(project):
    run = project.sweep("--tooltrace-parallel-database=postgres")
    assert (run.code, "did you mean 'postgresql'" in run.text) == (4, True), run


def test_a_plain_socket_takes_the_whole_server(project, sweep):
    code = """
    def test_alone():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(URL.partition("host=")[2] + "/.s.PGSQL.5432")
            log("flight", 1), time.sleep(0.1), log("flight", -1)

    def test_named():
        with psycopg.connect(URL):
            log("flight", 1), time.sleep(0.1), log("flight", -1)
    """
    run = sweep(code)
    assert (run.code, logged(project, "flight")) == (0, ["1", "-1"] * 8), run
    assert "trials that use the PostgreSQL server on port 5432 ran one at a time" in run.out


def test_a_wait_for_a_turn_does_not_spend_a_drivers_own_timeout(project, sweep):
    code = """
    def test_refund():
        async def connect():
            async with asyncio.timeout(1), await psycopg.AsyncConnection.connect(URL) as connection:
                await connection.execute("select 1")

        asyncio.run(connect())
        time.sleep(0.6)
    """
    run = sweep(code)
    assert (outcomes(project), CURE in run.out) == ({"passed": 4}, True), run


@pytest.mark.parametrize(
    ("module", "address", "database"),
    [
        ("my_app", ("127.0.0.1", 6379), Database("redis", 6379)),
        ("my_app", ("::1", 27017, 0, 0), Database("mongodb", 27017)),
        ("my_app", "/run/mysqld/mysqld.sock", Database("mysql", 3306, None, "/run/mysqld/mysqld.sock")),
        ("my_app", b"/tmp/.s.PGSQL.5544", Database("postgresql", 5544, None, "/tmp/.s.PGSQL.5544")),
        ("redis.asyncio.connection", ("127.0.0.1", 49153), Database("redis", 49153)),
        ("httpcore", ("127.0.0.1", 443), None),
        ("httpcore", ("127.0.0.1", 11434), None),
        ("my_app", "/run/docker.sock", None),
    ],
)
def test_a_database_is_known_by_its_driver_its_port_or_its_socket(module, address, database):
    caller = eval("__import__('sys')._getframe()", {"__name__": module})
    assert database_at(address, caller) == database
