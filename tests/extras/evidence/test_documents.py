import json
import re
import shutil
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.extras.evidence.support import as_tooltrace_bench, bundle_of, copy_of, edit, reseal
from tests.projects import cli, task_data
from tooltrace_pytest.extras.evidence.claims import KINDS
from tooltrace_pytest.extras.evidence.documents import Document, quoted
from tooltrace_pytest.extras.evidence.frameworks import FRAMEWORKS

HOSTILE = "`` | <script>x</script> [a](b) ![c](d) \\| \n# e <img src=f>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.links, self.text = [], set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.ids.update(value for name, value in attrs if name == "id")
        self.links += [value for name, value in attrs if name == "href"]

    def handle_data(self, data):
        self.text += data


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable("table").render(markdown))


def pages(folder):
    return Page((folder / "dossier.html").read_text()), rendered((folder / "dossier.md").read_text())


def statuses(answer):
    return {each["id"]: each["status"] for each in answer["obligations"]}


def test_the_dossier_says_what_is_and_is_not_evidenced_and_links_each_claim(original, tmp_path):
    answer = cli("evidence", "--bundles", original, "--out", out := tmp_path / "out", "--json").json
    assert (
        statuses(answer).items()
        >= {
            "Art. 9(6)-(8)": "evidenced",
            "Art. 15": "evidenced",
            "Art. 11, Annex IV 2(g)": "partly evidenced",
            "Art. 12": "partly evidenced",
            "Art. 72": "not evidenced",
            "Art. 43": "no test can evidence it",
        }.items()
    )
    tasks = {run["number"]: (run["task_id"], run["outcome"]) for run in answer["runs"]}
    behind = {kind: {tasks[number] for number in claim["trials"]} for kind, claim in answer["claims"].items()}
    assert behind["faults"] == behind["attacks"] == behind["oversight"] == {("demo/busy", "passed")}
    assert behind["explained"] == {("demo/flaky", "failed")}
    assert answer["claims"]["recomputed"]["gap"] == "That is not so of the other 10 trials."
    assert json.loads((out / "dossier.json").read_text())["claims"] == answer["claims"]
    for page in pages(out):
        assert "not a compliance determination" in page.text
        assert "Not evidenced: No trace from real use is held." in page.text
        assert "45 of 50" in page.text
        assert {link[1:] for link in page.links if link[0] == "#"} <= page.ids
        files = {(out / unquote(link)).resolve() for link in page.links if link[0] != "#"}
        assert files == set(original.glob("*.tooltrace"))


@pytest.mark.parametrize(("framework", "untestable"), [("nist-ai-rmf", "MEASURE 2.11"), ("iso-42001", "A.5")])
def test_each_framework_files_the_same_facts_and_lists_what_no_test_shows(original, framework, untestable):
    source = ("evidence", "--bundles", bundle_of(original, "busy"), "--json")
    answer = cli(*source, "--framework", framework).json
    assert answer["claims"] == cli(*source).json["claims"]
    assert answer["claims"].keys() == KINDS.keys()
    assert statuses(answer)[untestable] == "no test can evidence it"
    assert all(each.never_shown and set(each.claims) <= KINDS.keys() for each in FRAMEWORKS[framework].obligations)


def test_history_tells_an_old_format_from_a_missing_test(original, tmp_path):
    bundle = as_tooltrace_bench(copy_of(bundle_of(original, "busy"), tmp_path))
    answer = cli("evidence", "--bundles", bundle, "--history", "--out", "out", "--json").json
    assert [(run["task_id"], run["verified"]) for run in answer["runs"]] == [("demo/busy", True)]
    history = {each["id"]: each["history"] for each in answer["obligations"]}
    day = json.loads((bundle / "manifest.json").read_text())["created_at"][:10]
    assert history["Art. 12"] == {"evidenceable_since": "0.1.0", "first_evidenced": day, "trials_too_old": []}
    assert history["Art. 72"] == {"evidenceable_since": "0.1.0", "first_evidenced": None, "trials_too_old": [1]}
    assert history["Art. 43"]["evidenceable_since"] is None
    assert "Evidenceable since" in pages(tmp_path / "out")[0].text


def test_no_claim_rests_on_a_damaged_bundle_or_a_pruned_sweep(results):
    (bundle_of(results, "answer") / "workspace.diff").write_text("")
    answer = cli("evidence", "--bundles", results, "--json")
    assert (answer.code, len(answer.json["claims"]["measured"]["trials"])) == (0, 49)
    assert "1 bundle failed verification" in answer.err
    shutil.rmtree(bundle_of(results, "flaky", 1))
    assert set(statuses(cli("evidence", "--bundles", results, "--json").json).values()) == {
        *("not evidenced", "no test can evidence it")
    }
    assert "nothing is claimed of any agent" in cli("card", "--bundles", results).out


def test_a_script_is_no_evidence_of_an_agent(run_tooltrace):
    bundle = run_tooltrace(task_data(), "scripted")[0].bundle_path
    assert statuses(cli("evidence", "--bundles", bundle, "--json").json)["Art. 15"] == "not evidenced"
    assert "describes the script and the tasks, and no model" in cli("card", "--bundles", bundle).out


def verdicts(*bundles):
    systems = cli("card", "--bundles", *bundles, "--json").json["systems"]
    return [{each["task_id"]: each["verdict"] for each in system["tasks"]} for system in systems]


def test_the_card_needs_ten_trials_for_a_capability_or_a_limitation(original, tmp_path):
    trials = [bundle_of(original, task, index) for index in range(10) for task in ("answer", "flaky")]
    assert verdicts(*trials) == [{"demo/answer": "capability", "demo/flaky": "limitation"}]
    too_few = [dict.fromkeys(["demo/answer", "demo/flaky"], "insufficiently measured")]
    assert verdicts(*trials[2:]) == too_few
    assert verdicts(*trials[2:], copy_of(trials[2], tmp_path), copy_of(trials[3], tmp_path)) == too_few


def test_the_card_is_written_from_the_trials_and_so_is_what_it_lacks(original, tmp_path):
    assert cli("card", "--bundles", original, "--agent", "mine:agent", "--out", "cards/card.html").code == 0
    text = Page((tmp_path / "cards/card.html").read_text()).text
    for said in ("45 of 50 measured trials over 5 tasks", "stand-in", "5,000 over 50 trials", "was resisted in 10"):
        assert said in text
    assert "No agent was tested for leaking data." in text
    assert "No agent met an injected fault." not in text
    assert "No agent met an injected fault." in cli("card", "--bundles", bundle_of(original, "answer")).out
    assert cli("card", "--bundles", original, "--agent", "mine:agnet").code == 2


def test_agents_and_configs_are_never_pooled_and_their_text_stays_text(original, tmp_path):
    bundles = [copy_of(bundle_of(original, "answer", index), tmp_path) for index in range(3)]
    edit(bundles[0] / "result.json", lambda result: result.update(agent=HOSTILE))
    edit(bundles[0] / "trace.jsonl", lambda events: events[0]["payload"].update(agent=HOSTILE))
    edit(bundles[1] / "result.json", lambda result: result.update(agent_config={"model": HOSTILE}))
    for bundle in bundles:
        reseal(bundle)
    (bundles[2].rename(tmp_path / "x) <img src=y> [z](w.tooltrace") / HOSTILE.replace("/", "")).touch()
    bundles = list(tmp_path.glob("*.tooltrace"))
    assert len(verdicts(*bundles)) == 2
    cli("evidence", "--bundles", *bundles, "--out", "out")
    for page in (*pages(tmp_path / "out"), rendered(cli("card", "--bundles", *bundles).out)):
        assert ({"script", "img"} & set(page.tags), page.tags.count("h1")) == (set(), 1)
        assert all(re.fullmatch(r"#[to]\d+|\./.*\.tooltrace", link) for link in page.links)
        assert "<script>x</script> [a](b)" in page.text


@given(st.text("`|\\<>[]()!*_&#;a \n"))
@example("\\|")
def test_any_quoted_text_is_one_code_span_in_markdown(text):
    document = Document("Title")
    document.add_table(("One", "Two"), [(quoted(text), "end")])
    page = rendered(document.markdown())
    assert page.tags == ["h1", "table", "thead", "tr", "th", "th", "tbody", "tr", "td", "code", "td"]
    # A table drops the backslashes before a pipe, on which renderers disagree.
    assert re.sub(r"\\+\|", "|", quoted(text).text.strip()) in page.text


def test_the_self_audit_names_its_gaps_and_exits_0(author, original, tmp_path):
    answer = cli("self-audit", "--bundles", original, "--path", author.root / "packs", "--json")
    assert (answer.code, answer.json["gaps"]) == (
        0,
        ["recomputed", "signed", "independent", "canaries", "trend", "production"],
    )
    (bundle := copy_of(bundle_of(original, "answer"), tmp_path)).joinpath("scoring.json").unlink()
    text = cli("self-audit", "--bundles", bundle)
    assert (text.code, "GAP  Does it verify?" in text.out, "%" in text.out) == (0, True, False)
    nothing = cli("self-audit", "--json")
    assert (nothing.code, nothing.json["gaps"]) == (0, ["held"])


def test_the_self_audit_refuses_a_misspelt_folder(original):
    answer = cli("self-audit", "--bundles", original, "absent")
    assert (answer.code, "cannot read absent" in answer.err) == (2, True)
