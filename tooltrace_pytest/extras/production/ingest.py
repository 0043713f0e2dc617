"""`tooltrace ingest`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.tasks import MAX_ID_LENGTH, TASK_ID
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.extras.production.bundling import Ingested, Ingestion
from tooltrace_pytest.extras.production.grading import Grader
from tooltrace_pytest.extras.production.ingest_summary import IngestAnswer, ScoredIngestAnswer, Tally
from tooltrace_pytest.extras.production.trace_file import TraceFile
from tooltrace_pytest.extras.production.traces import POLICY_SUFFIX
from tooltrace_pytest.extras.production.transcript import ANOMALIES
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.pytest_plugin.launch import Option
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import (
    Bundle,
    bundle_name,
    make_folder,
    replace_file,
    set_aside,
    write_bundle,
)
from tooltrace_pytest.results.loader import bundles_in
from tooltrace_pytest.trial.grading.verdict import trace_lines


class _BundleFolder:
    """Holds one bundle for each trace id, so that a growing file can be ingested again."""

    def __init__(self, path: Path) -> None:
        make_folder(path)
        self._path = path
        self._by_run_id = {each.stem.rpartition("-")[2]: each for each in bundles_in(path)}

    def store(self, name: str, run_id: str, files: Mapping[str, bytes]) -> Literal["new", "unchanged", "replaced"]:
        if old := self._by_run_id.get(run_id):
            if _has_same_files(Bundle(old), files):
                return "unchanged"
            set_aside(old)
        write_bundle(self._path, name, files, timestamp())
        return "replaced" if old else "new"


def _has_same_files(bundle: Bundle, files: Mapping[str, bytes]) -> bool:
    try:
        return all(bundle.read(name) == content for name, content in files.items())
    except BundleError:
        return False


def ingest(
    source: Path,
    format: str | None = None,
    *,
    out: Path | None = None,
    bundles: Path | None = None,
    task_id: str | None = None,
    agent: str | None = None,
    score_against: str | None = None,
    **options: Option,
) -> IngestAnswer | ScoredIngestAnswer:
    if task_id is not None:
        require_task_id(task_id)
    if out and out.resolve() == source.resolve():
        raise UsageError(f"--out would overwrite {source}")
    if out and out.resolve().parent == source.resolve():
        raise UsageError(f"--out is among the traces in {source}; put it elsewhere")
    file, tally = TraceFile(source, format), Tally()
    ingestion = Ingestion(file, task_id, agent, Grader(score_against, options, Redactor()) if score_against else None)

    def written() -> Iterator[Ingested]:
        folder = None
        for each in ingestion:
            name = bundle_name(each.result.task_id, each.result.agent, each.result.run_id) if bundles else None
            if bundles and name:
                folder = folder or _BundleFolder(bundles)
                tally.stored[folder.store(name, each.result.run_id, each.files(ingestion.redactor))] += 1
            tally.add(each, name)
            yield each

    if out:
        make_folder(out.parent)
        replace_file(out, (trace_lines(each.events) for each in written()))
    else:
        for _ in written():
            pass
    answer = IngestAnswer(
        task_id=_joined(row.task_id for row in tally.rows),
        format=format or _joined(row.format for row in tally.rows),
        agent=_joined(row.agent for row in tally.rows),
        events=tally.counts.total(),
        counts=tally.counts,
        failure_rule=tally.failure[0],
        failure_reason=tally.failure[1],
        out=out and str(out),
        bundles=bundles and str(bundles),
        traces=tally.rows,
        refused=file.problems,
        warnings=list(_warnings(file, ingestion, tally)),
    )
    if not score_against:
        return answer
    return ScoredIngestAnswer(
        **vars(answer),
        scored_against=score_against,
        score=tally.mean_score(),
        score_details={key: detail for key, (_, detail) in tally.worst.items()},
        skipped_assertions=list(tally.skipped),
        is_partial_score=bool(tally.skipped),
    )


def _joined(names: Iterable[str]) -> str:
    return one_line(", ".join(dict.fromkeys(names)), 2000)


def require_task_id(task_id: str) -> None:
    if len(task_id) > MAX_ID_LENGTH or not re.fullmatch(TASK_ID, task_id):
        raise UsageError(f"--task-id is pack/name, in lower case and at most {MAX_ID_LENGTH} long; found {task_id!r}")


def _warnings(file: TraceFile, ingestion: Ingestion, tally: Tally) -> Iterator[str]:
    if file.unrelated:
        yield f"left out {counted(file.unrelated, 'trace')} in which no model or tool has a part"
    if Path(f"{file.path}{POLICY_SUFFIX}").exists() and not tally.has_weights:
        yield f"{file.path} is a sample whose lines have no weights, so its rates are biased; run `sample` again"
    if ingestion.repeats:
        yield f"left out {counted(ingestion.repeats, 'exact repeat')} of a trace"
    if unchanged := tally.stored["unchanged"]:
        yield f"{counted(unchanged, 'trace')} had the same bundle already"
    if replaced := tally.stored["replaced"]:
        yield f"{counted(replaced, 'earlier bundle')} with the same trace id moved to superseded/"
    if crashed := sum(row.outcome == "errored" for row in tally.rows):
        yield f"a scorer crashed on {counted(crashed, 'trace')}; see `fault` in their bundles"
    for anomaly, count in Counter(each for row in tally.rows for each in row.anomalies).items():
        yield f"{anomaly} in {counted(count, 'trace')}: {ANOMALIES[anomaly]}"
