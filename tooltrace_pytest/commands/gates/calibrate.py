"""`tooltrace calibrate`: measuring a judge against people's labels, and correcting the rate for its errors."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.python_tasks import TEST_PASSED
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.tasks import JUDGE
from tooltrace_pytest.api.text import counted, first_few, one_line, percent
from tooltrace_pytest.api.traces import recorded_answer
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.reports.viewer.labels import csv_line, label_of, read_label_rows, write_label_page
from tooltrace_pytest.results.bundles.store import Bundle, shown_path
from tooltrace_pytest.results.calibrations import CALIBRATION_FILE, JudgeAccuracy, Proportion, record_calibration
from tooltrace_pytest.results.loader import config_digest, find_bundles, verified_bundles
from tooltrace_pytest.results.stats.corrected_rate import Verdicts, corrected_rate
from tooltrace_pytest.results.trial_metrics import judged_by

_MOST_SHOWN = 10


class _Trial(NamedTuple):
    path: Path
    sweep: str
    agent: str
    started_at: str
    task_id: str
    passed: bool
    judges: tuple[tuple[str, str, str], ...]
    """Empty unless the outcome rests on the judge."""

    @property
    def id(self) -> str:
        return self.path.stem


class Disagreement(BaseModel):
    id: str
    task_id: str
    judge_passed: bool
    reason: str
    bundle: str


class CorrectedRate(BaseModel):
    rate: float
    ci95: tuple[float, float]


class Calibration(Answer):
    labels_file: str
    page: str | None = None
    """The page in which to label the sample, when that has just been written."""
    sampled: int
    labelled: int
    """0 when the sample has just been written. Then nothing below `judged` is measured."""
    success: Proportion
    """As the judge has it, over all measured trials."""
    judged: int
    """The trials whose outcome rests on the judge."""
    judge: JudgeAccuracy | None = None
    corrected: CorrectedRate | None = None
    wrong: list[Disagreement] = Field(default_factory=list)
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        if not (self.judge and self.corrected):
            yield f"wrote {self.sampled:,} of {counted(self.judged, 'judged trial')} to {self.labels_file}"
            yield f"Label each by whether it meets all its criteria: in a browser, with {self.page}, or in the file,"
            yield "by writing pass or fail under `label`. Then run this again."
            return
        yield f"judge {one_line(self.judge.model, 80)}, against {counted(self.labelled, 'label')} (95% intervals)"
        yield f"  agreement:          {self.judge.agreement}"
        yield f"  bad trials passed:  {self.judge.false_pass}"
        yield f"  good trials failed: {self.judge.false_fail}"
        yield f"success as judged:    {self.success}"
        yield f"success, corrected:   {percent(self.corrected.rate)} ({' to '.join(map(percent, self.corrected.ci95))})"
        wrong = [
            f"wrongly {'passed' if each.judge_passed else 'failed'} {each.id}: {one_line(each.reason, 120)}"
            for each in self.wrong
        ]
        yield from first_few(wrong, _MOST_SHOWN, "; --json lists them all")
        yield f"recorded in {CALIBRATION_FILE}"

    def notices(self) -> list[str]:
        return self.warnings


def calibrate(source: Path, labels: Path, sample: int, seed: int, sweep: str | None, agent: str | None) -> Calibration:
    damaged: list[Damage] = []
    bundles = verified_bundles(find_bundles([source]), damaged, whole=False)
    every = [_trial(each) for each in bundles if each.result.success is not None and not each.result.confirmation]
    given = _read_labels(labels, {each.id: each for each in every}, source) if labels.exists() else None
    trials = _population(every, given, sweep, agent, source)
    judged = [each for each in trials if each.judges]
    if len(judges := {f"{model} (prompt {prompt})" for each in judged for model, prompt, _ in each.judges}) > 1:
        raise UsageError(f"these trials had several judges, {', '.join(sorted(judges))}; measure one at a time")
    answer = Calibration(
        labels_file=str(labels),
        sampled=min(sample, len(judged)) if given is None else len(given),
        labelled=0,
        success=Proportion.from_counts(sum(each.passed for each in trials), len(trials)),
        judged=len(judged),
        warnings=[f"{counted(len(damaged), 'damaged bundle')} left out"] * bool(damaged),
    )
    if given is None:
        _write_sample(labels, random.Random(seed).sample(judged, answer.sampled))
        answer.page = f"{labels}.html"
        write_label_page(Path(answer.page), labels, judged[0].path.parent)
    else:
        _measure(answer, trials, given)
    return answer


def _trial(bundle: Bundle) -> _Trial:
    result = bundle.result
    return _Trial(
        bundle.path,
        result.sweep_id or "",
        f"{result.agent}@{config_digest(result)}",
        result.started_at or "",
        result.task_id,
        bool(result.success),
        judged_by(result) if _rests_on_the_judge(result, bundle) else (),
    )


def _rests_on_the_judge(result: EvalResult, bundle: Bundle) -> bool:
    """A test stops at the assert that fails, so one that the judge failed is taken to have had no other flaw."""
    verdicts = [each.score == 1 for each in result.judgements if each.decides]
    if not verdicts or all(verdicts) != result.success or result.finish_reason == "error":
        return False
    return all(each.score == 1 or each.type in (JUDGE, TEST_PASSED) for each in bundle.scoring.assertions)


def _population(
    every: list[_Trial], given: dict[str, bool | None] | None, sweep: str | None, agent: str | None, source: Path
) -> list[_Trial]:
    """The trials of one agent in one sweep: that of the labels, or else the one asked for, or the latest."""
    chosen = [each for each in every if each.judges and (given is None or each.id in given)]
    chosen = [each for each in chosen if sweep in (None, each.sweep)]
    names = sorted({each.agent for each in chosen})
    if not (chosen := [each for each in chosen if agent in (None, each.agent, each.agent.rpartition("@")[0])]):
        if names:
            raise UsageError(f"there is no agent {agent!r} in those trials; use one of {', '.join(names)}")
        where = f"the sweep {sweep}" if sweep else source
        raise UsageError(f"no trial in {where} rests on a judge; use `trial.judge` or a `judge` assertion")
    if given is None:
        latest = max(chosen, key=lambda each: each.started_at).sweep
        chosen = [each for each in chosen if each.sweep == latest]
    if len(groups := {(each.sweep, each.agent) for each in chosen}) > 1:
        choices = [f"--sweep {each[0]} --agent {each[1]}" for each in sorted(groups)]
        raise UsageError(
            f"a judge's errors differ from one agent to the next; choose {' or '.join(first_few(choices, 5))}"
        )
    return [each for each in every if (each.sweep, each.agent) in groups]


def _write_sample(file: Path, sample: Sequence[_Trial]) -> None:
    """In random order and without the judge's verdicts, which would sway whoever labels."""
    try:
        with file.open("x", encoding="utf-8-sig", newline="") as opened:
            opened.writelines(
                map(csv_line, [["id", "label", "criteria", "task", "text", "bundle"], *map(_row, sample)])
            )
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None


def _row(trial: _Trial) -> list[str]:
    events = Bundle(trial.path).events
    asked = [each.payload for each in events if each.type == "judgement"]
    texts = [str(each.get("text") or recorded_answer(events) or "") for each in asked]
    prompt = next((str(each.payload.get("prompt")) for each in events if each.type == "task_start"), "")
    criteria = " | ".join(str(each.get("name")) for each in asked)
    return [trial.id, "", criteria, prompt, " | ".join(dict.fromkeys(texts)), shown_path(trial.path)]


def _read_labels(file: Path, trials: dict[str, _Trial], source: Path) -> dict[str, bool | None]:
    """None for a row that has no label yet."""
    labels: dict[str, bool | None] = {}
    for row in read_label_rows(file):
        if row.id not in trials:
            raise UsageError(f"{row.place}: {source} has no measured trial {one_line(row.id, 200)!r}")
        if not trials[row.id].judges:
            raise UsageError(f"{row.place}: the outcome of {row.id} did not rest on a judge; remove the row")
        labels[row.id] = label_of(row)
    return labels


def _measure(answer: Calibration, trials: list[_Trial], given: dict[str, bool | None]) -> None:
    judged = [each for each in trials if each.judges]
    labelled = [(each, is_good) for each in judged if (is_good := given.get(each.id)) is not None]
    passed, failed = (
        Verdicts(
            sum(each.passed == verdict for each in judged),
            len(labels := [is_good for each, is_good in labelled if each.passed == verdict]),
            sum(labels),
        )
        for verdict in (True, False)
    )
    others = [each.passed for each in trials if not each.judges]
    if (corrected := corrected_rate(passed, failed, sum(others), len(others) - sum(others))) is None:
        raise UsageError(f"{answer.labels_file} has no label yet; write pass or fail in its `label` column")
    good = passed.good + failed.good
    model, prompt, _ = judged[0].judges[0]
    answer.labelled, answer.corrected = len(labelled), CorrectedRate(rate=corrected[0], ci95=corrected[1])
    answer.judge = JudgeAccuracy(
        model=model,
        prompt=prompt,
        criteria=sorted({criterion for each in judged for *_, criterion in each.judges}),
        measured_at=timestamp(),
        agreement=Proportion.from_counts(passed.good + failed.labelled - failed.good, len(labelled)),
        false_pass=Proportion.from_counts(passed.labelled - passed.good, len(labelled) - good),
        false_fail=Proportion.from_counts(failed.good, good),
    )
    answer.wrong = [_disagreement(each) for each, is_good in labelled if each.passed != is_good]
    if blank := sum(each is None for each in given.values()):
        answer.warnings.append(f"{counted(blank, 'row')} without a label; skipping the hard ones flatters the judge")
    record_calibration(Path(), answer.judge)


def _disagreement(trial: _Trial) -> Disagreement:
    judgements = Bundle(trial.path).result.judgements
    reasons = [each.reply or "" for each in judgements if each.decides and (each.score == 1) == trial.passed]
    bundle = shown_path(trial.path)
    return Disagreement(
        id=trial.id, task_id=trial.task_id, judge_passed=trial.passed, reason="\n".join(reasons), bundle=bundle
    )
