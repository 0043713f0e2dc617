"""A recorded run as a new case of a dataset."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.text import did_you_mean, one_line
from tooltrace_pytest.extras.production.promotion.dataset_files import append_case, existing_cases
from tooltrace_pytest.extras.production.promotion.faults import faults_of
from tooltrace_pytest.extras.production.readers.values import parse_if_json
from tooltrace_pytest.extras.production.recordings import load_recording
from tooltrace_pytest.results.bundles.redaction import REDACTED
from tooltrace_pytest.results.steps import user_replies
from tooltrace_pytest.tasks.case_faults import FAULTS_COLUMN, as_cell
from tooltrace_pytest.tasks.dataset_formats import column_key

_PROMPT_COLUMNS = ("prompt", "message", "objective", "input", "question", "query")


class AddedCase(Answer):
    dataset: str
    case_id: str
    row: dict[str, Any]
    warnings: list[str] = Field(exclude=True)

    def lines(self) -> Iterator[str]:
        faults = self.row.get(FAULTS_COLUMN)
        yield one_line(f"added the case {self.case_id} to {self.dataset}, with {faults or 'no fault'}", 1000)

    def notices(self) -> list[str]:
        return self.warnings


def add_case(
    trace: Path, dataset: Path, cells: Sequence[str] = (), prompt_column: str | None = None, trace_id: str | None = None
) -> AddedCase:
    """An expected value that is left empty could let any agent pass, so each that the other rows have is asked for."""
    others, warnings = existing_cases(dataset), list[str]()
    columns = {column_key(name): name for case in others for name in case}
    recording = load_recording(trace, trace_id, warnings)
    prompt_column = prompt_column or next((name for name in _PROMPT_COLUMNS if name in columns), None)
    if others and not prompt_column:
        raise UsageError(f"say with --prompt-column where the prompt goes; {dataset} has {', '.join(columns.values())}")
    prompt_key = column_key(prompt_column or "prompt")
    prompt = recording.prompt
    row: dict[str, Any] = {"id": recording.id, prompt_key: prompt, FAULTS_COLUMN: as_cell(faults_of(recording))}
    for name, is_pair, text in (cell.partition("=") for cell in cells):
        if not (is_pair and name.strip()):
            raise UsageError(f"--set takes COLUMN=VALUE; found {name + is_pair + text!r}")
        is_typed = any(not isinstance(case.get(name), str | None) for case in others)
        row[column_key(name)] = parse_if_json(text) if is_typed else text
    for key in row.keys() - {*columns, "id", FAULTS_COLUMN}:
        if hint := did_you_mean(key, columns.values(), likeness=0.8):
            raise UsageError(f"{dataset} has no column {key!r}{hint}")
    needed = [key for key in columns if all(case.get(key) not in (None, "") for case in others)]
    missing = [key for key in needed if key not in row] + [prompt_key] * (not row[prompt_key])
    if missing:
        flags = " ".join(f"--set {shlex.quote(f'{columns.get(key, key)}=VALUE')}" for key in missing)
        raise UsageError(f"the trace does not tell all that a row of {dataset} needs; add {flags}")
    row = {columns.get(key, key): value for key, value in row.items() if value not in (None, "")}
    warnings += ["the prompt holds a redacted secret; put a made-up value in its place"] * (REDACTED in prompt)
    warnings += ["the row holds only the user's first message"] * bool(user_replies(recording.events))
    return AddedCase(dataset=str(dataset), case_id=append_case(dataset, row).id, row=row, warnings=warnings)
