"""Sweeps on the server's disk. Each has a folder with a random name, so no caller's text is ever part of a path."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.extras.server.archives import MAX_NAME_BYTES
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.name_rules import Name
from tooltrace_pytest.extras.server.schemas import Timestamp
from tooltrace_pytest.extras.server.sweep_files import chosen_plan, files_of_sweep
from tooltrace_pytest.extras.server.tables import Sweep
from tooltrace_pytest.results.bundles.plans import Plan, find_plan, read_plans

MAX_TRIALS = 100_000


class ResultStore:
    def __init__(self, data: Path) -> None:
        self._kept = data / "results"
        self._scratch = data / "scratch"
        shutil.rmtree(self._scratch, ignore_errors=True)  # What a killed server was unpacking.
        for folder in (self._kept, self._scratch):
            folder.mkdir(exist_ok=True)

    def new_name(self) -> str:
        return secrets.token_hex(12)

    def path(self, name: str) -> Path:
        return self._kept / name

    def folder_of(self, sweep: Sweep) -> Path:
        if not sweep.folder:
            raise ApiError(404, f"only the figures of sweep {sweep.id} were imported; upload its archive")
        return self.path(sweep.folder)

    def remove(self, scope: Scope, *names: str | None) -> None:
        """Removes these folders once the transaction is committed."""
        scope.after_commit += [partial(shutil.rmtree, self.path(name), True) for name in names if name]

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            yield Path(folder)


def extract_sweep(unpacked: Path, sweep_id: str | None, into: Path) -> Plan:
    """Move one sweep's own files out of an uploaded folder, which may hold other things."""
    while len(inside := list(unpacked.iterdir())) == 1 and inside[0].is_dir():
        unpacked = inside[0]
    if not read_plans(unpacked):
        raise BundleError("the archive has no plan-*.json; pack a results folder with `tar -czf FILE -C FOLDER .`")
    _check_plan(plan := chosen_plan(unpacked, sweep_id))
    into.mkdir()
    for name in files_of_sweep(unpacked, plan):
        (unpacked / name).rename(into / name)
    return find_plan(into, plan.sweep_id)


def _check_plan(plan: Plan) -> None:
    if plan.shard and plan.shard[1] > 1:
        raise BundleError("this is one shard of a sweep; upload the whole, from `tooltrace merge --out`")
    if (
        not all(entry.runs > 0 for entry in plan.entries)
        or sum(entry.runs + entry.confirmations for entry in plan.entries) > MAX_TRIALS
    ):
        raise BundleError(f"a sweep may plan from 1 to {MAX_TRIALS:,} trials")
    if any(
        len(entry.bundle_name(entry.runs + entry.confirmations).encode()) > MAX_NAME_BYTES for entry in plan.entries
    ):
        raise BundleError("the plan names a trial that no bundle could be named for")
    try:
        TypeAdapter(tuple[Name, Timestamp]).validate_python((plan.sweep_id, plan.created_at))
    except ValueError:
        raise BundleError("the plan's sweep_id or created_at is not one that a sweep writes") from None
