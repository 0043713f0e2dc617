"""How long the team server's pages take with 100 sweeps stored, and with 10,000.

    python -m tests.benchmarks.server_pages [--postgresql] [--sweeps 10000] [--requests 40]

Each sweep has 20 tasks. A third are labelled `main`, and each of the rest shares a pull request's label with three
others, so that series pile up too. Their rows are written as an upload writes them. They have no files, which these
pages do not read. Requests go to the two servers in turn, over loopback, and the figure is the median.
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.extras.server.histories import add_rows
from tests.extras.server.postgres import postgres
from tests.extras.server.support import running
from tooltrace_pytest.extras.server.config import Config

_TASKS = 20


def pages_of(server, sweeps):
    admin = server.admin()
    for start in range(0, sweeps, 100):
        with server.services.database.changing(admin.workspace, "ci") as scope:
            for number in range(start, start + 100):
                passes = {f"demo/t{task:02}": 0 if task == 0 else 5 - (number % task == 1) for task in range(_TASKS)}
                add_rows(scope, number, "main" if (sweeps - number) % 3 == 1 else f"pr-{number // 6}", passes)
    if server.services.database.engine.name == "postgresql":
        server.sql("ANALYZE")  # As its autovacuum would have by now.
    series = admin.links("/?label=main", "series/")[0]
    paths = {
        "the history": "/",
        "the history of one label": "/?label=main",
        "a task's page": f"{series}/task?id=demo/t05",
        "that of a task that never passed": f"{series}/task?id=demo/t00",
        "the tasks of a series": f"/tasks?series={series.rpartition('/')[2]}",
    }
    return admin.visitor(), paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--sweeps", type=int, default=10_000)
    parser.add_argument("--requests", type=int, default=40)
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        new_database, sites = given.postgresql and stack.enter_context(postgres()), []
        for sweeps in (100, given.sweeps):
            config = Config(data=folder / str(sweeps), limits={"requests_per_minute": 10**6})
            if new_database:
                config.database_url_env = "BENCHMARK_DATABASE"
                os.environ["BENCHMARK_DATABASE"] = new_database()
            sites.append(pages_of(stack.enter_context(running(config)), sweeps))
        for name in sites[0][1]:
            times = [[], []]
            for _ in range(given.requests):
                for own, (visitor, paths) in zip(times, sites, strict=True):
                    started = time.perf_counter()
                    visitor.page(paths[name])
                    own.append(time.perf_counter() - started)
            few, many = (1000 * statistics.median(own) for own in times)
            print(f"{name}: {few:.1f} ms with 100 sweeps, {many:.1f} ms with {given.sweeps:,}: {many / few:.2f} times")


if __name__ == "__main__":
    main()
