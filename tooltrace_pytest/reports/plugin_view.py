"""The `Report` that a plugin is given. Its summaries hold what the JSON has, and none of our own classes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from tooltrace_pytest.api.reports import Damage, SweepSummary
from tooltrace_pytest.reports.stored import StoredReport


class Block(BaseModel, extra="allow"):
    """A JSON object whose keys are attributes."""


class PluginView:
    def __init__(self, report: StoredReport) -> None:
        self._report = report
        self.trials, self.payload, self.baseline = report.trials, report.payload, report.baseline

    @cached_property
    def summaries(self) -> list[SweepSummary]:
        return [SweepSummary(**_fields(each)) for each in self._report.summaries]

    @property
    def damaged(self) -> list[Damage]:
        return list(self._report.damaged)


def _fields(model: BaseModel) -> dict[str, Any]:
    return {key: _plain(getattr(model, key)) for key in model.model_dump()}


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return Block(**_fields(value))
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value
