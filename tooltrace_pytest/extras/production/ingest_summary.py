"""What `tooltrace ingest` reports: a row for each trace, and the totals."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.results import Outcome, Score, TokenUsage
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.extras.production.bundling import Ingested
from tooltrace_pytest.extras.production.problems import Problems
from tooltrace_pytest.results.stats.intervals import mean

_MOST_ROWS = 20


class TraceRow(BaseModel):
    trace_id: str
    task_id: str
    format: str
    agent: str
    outcome: Outcome
    score: float | None
    steps: int
    model_calls: int | None
    tool_calls: int
    failed_tool_calls: int
    tokens: TokenUsage | None
    weight: float
    anomalies: list[str]
    bundle: str | None = None


class IngestAnswer(Answer):
    task_id: str
    """Several are separated by commas, as in `format` and `agent`."""
    format: str
    agent: str
    events: int
    counts: dict[str, int]
    failure_rule: str
    failure_reason: str
    """Of the first trace that shows a failure, as `failure_rule` is."""
    out: str | None
    bundles: str | None
    traces: list[TraceRow]
    refused: Problems
    warnings: list[str] = Field(exclude=True)

    def lines(self) -> Iterator[str]:
        outcomes = ", ".join(f"{n:,} {name}" for name, n in Counter(row.outcome for row in self.traces).items())
        yield f"{counted(len(self.traces), 'trace')} in {self.format}, {counted(self.events, 'event')}: {outcomes}"
        headings = ("trace", "agent", "outcome", "steps", "calls", "failed", "tokens")
        yield from table([headings, *map(_cells, self.traces[:_MOST_ROWS])])
        if len(self.traces) > _MOST_ROWS:
            yield f"and {len(self.traces) - _MOST_ROWS:,} more"
        written = [f"{what} in {where}" for what, where in (("events", self.out), ("bundles", self.bundles)) if where]
        yield ", ".join(written) or "nothing was written: give --out FILE or --bundles DIR"

    def notices(self) -> list[str]:
        return [*self.refused.lines(), *self.warnings]

    def exit_code(self) -> int:
        return self.refused.exit_code()


class ScoredIngestAnswer(IngestAnswer):
    scored_against: str
    score: Score
    """The mean over the traces."""
    score_details: dict[str, str]
    """Each from the first trace that did worst on it."""
    skipped_assertions: list[str]
    is_partial_score: bool

    def lines(self) -> Iterator[str]:
        yield from super().lines()
        total = "none" if self.score.total is None else f"{self.score.total:g}"
        yield f"{'partial score' if self.is_partial_score else 'score'} against {self.scored_against}: {total}"
        for key, score in self.score.components.items():
            yield one_line(f"  {score:g}  {key}: {self.score_details[key]}", 200)
        yield from (one_line(f"  skipped  {key}", 200) for key in self.skipped_assertions)
        if self.is_partial_score:
            yield "The trace cannot answer the skipped assertions, so a partial score is never a pass."


def _cells(row: TraceRow) -> tuple[str, ...]:
    tokens = row.tokens.total_tokens if row.tokens else None
    counts = (
        "-" if each is None else f"{each:,}" for each in (row.steps, row.tool_calls, row.failed_tool_calls, tokens)
    )
    return one_line(row.trace_id, 40), one_line(row.agent, 30), row.outcome, *counts


class Tally:
    """What the answer needs of each trace, so that the traces themselves need not be held."""

    def __init__(self) -> None:
        self.rows: list[TraceRow] = []
        self.counts: Counter[str] = Counter()
        self.stored: Counter[str] = Counter()
        self.failure = ("no_failure", "none")
        self.has_weights = False
        self.scores: list[Score] = []
        self.worst: dict[str, tuple[float, str]] = {}
        self.skipped: dict[str, None] = {}

    def add(self, each: Ingested, bundle: str | None) -> None:
        result, origin = each.result, each.origin
        row = TraceRow(
            **result.model_dump(include={"agent", "outcome", "steps", "tool_calls", "failed_tool_calls", "anomalies"}),
            trace_id=origin.trace_id,
            task_id=result.task_id,
            format=origin.format,
            score=result.score.total,
            model_calls=result.usage.model_calls,
            tokens=result.usage.tokens,
            weight=origin.sampling.weight if origin.sampling else 1,
            bundle=bundle,
        )
        self.rows.append(row)
        self.has_weights |= origin.sampling is not None
        self.counts.update(kind for _, kind, _ in each.events)
        if self.failure[1] == "none":
            self.failure = (result.failure_detail or "").partition(":")[0], result.failure_reason or "none"
        self.scores += [result.score] * (result.score.total is not None)
        self.skipped |= dict.fromkeys(origin.skipped_assertions)
        for key, score in result.score.components.items():
            if key not in self.worst or score < self.worst[key][0]:
                self.worst[key] = score, each.scoring.details[key]

    def mean_score(self) -> Score:
        def rounded(values: Iterable[float | None]) -> float:
            return round(mean([each for each in values if each is not None]) or 0, 6)

        return Score(
            total=rounded(each.total for each in self.scores) if self.scores else None,
            components={key: rounded(each.components.get(key) for each in self.scores) for key in self.worst},
            weights={key: weight for each in self.scores for key, weight in each.weights.items()},
        )
