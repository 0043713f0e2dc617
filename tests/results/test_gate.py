"""The report of a sweep that was held against a baseline."""

import json
from pathlib import Path

from tests.surface.test_samples import assert_opens_whole
from tooltrace_pytest.results.gate import GatedReport
from tooltrace_pytest.results.loader import report_head

SAMPLE = Path(__file__).parents[1] / "samples/gated-report-v1.json"


def test_the_frozen_gated_report_opens_whole_without_its_results():
    head = report_head(SAMPLE)
    assert json.loads(SAMPLE.read_text()).keys() - json.loads(head).keys() == {"results"}
    report = GatedReport.model_validate_json(head)
    assert_opens_whole(report, SAMPLE)
    assert (report.stopped.reason, report.gate.verdict, report.gate.current_runs) == ("decided", "regressed", 3)
