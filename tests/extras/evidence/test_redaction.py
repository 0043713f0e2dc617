"""Every key here is made up, and joined from parts as the tests run, so that no scanner finds one in this file."""

import base64
import gzip
import hashlib
import json
import shutil
import uuid
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.extras.evidence.support import bundle_of, copy_of, edit, reseal
from tests.projects import cli, task_data
from tests.trial.support import check
from tooltrace_pytest.builtin.library import pytest_tooltrace_packs
from tooltrace_pytest.extras.evidence.secret_scan import scan_for_secrets
from tooltrace_pytest.results.bundles.redaction import REDACTED, Redactor

PREFIXES = {
    "OpenAI": "sk-proj-",
    "Anthropic": "sk-ant-api03-",
    "OpenRouter": "sk-or-v1-",
    "Cerebras": "csk-",
    "xAI": "xai-",
    "Perplexity": "pplx-",
    "NVIDIA": "nvapi-",
    "Groq": "gsk_",
    "Hugging Face": "hf_",
    "Replicate": "r8_",
    "Fireworks": "fw_",
    "Together": "tgp_v1_",
    "Google": "AIza",
    "Tavily": "tvly-",
    "LangSmith": "lsv2_pt_",
    "Pinecone": "pcsk_",
    "Stripe": "sk_live_",
    "GitHub": "ghp_",
    "GitLab": "glpat-",
    "PyPI": "pypi-AgE",
    "npm": "npm_",
    "Slack": "xoxb-",
    "DigitalOcean": "dop_v1_",
    "Shopify": "shpat_",
    "Linear": "lin_api_",
    "Notion": "ntn_",
    "Docker": "dckr_pat_",
    "Vault": "hvs.",
    "Grafana": "glsa_",
    "Sentry": "sntrys_",
}
PROVIDERS = [*PREFIXES, "AWS", "Databricks", "SendGrid"]
PLACES = ("prompt", "argument", "output", "old line", "new line", "binary", "config", "answer", "name")


def key(provider, place=""):
    digest = hashlib.sha512(f"{provider}{place}".encode())
    body = "7" + base64.b64encode(digest.digest(), b"Aa").decode()
    special = {
        "AWS": "AK" + "IA" + body[:16].upper(),
        "Databricks": "da" + "pi" + digest.hexdigest()[:32],
        "SendGrid": ".".join(["SG", body[:22], body[22:65]]),
    }
    return special.get(provider) or PREFIXES[provider] + body[:40]


def planted(place):
    return "\n".join(key(provider, place) for provider in PROVIDERS)


def leaky_agent(trial):
    trial.call("read_file", path="output.txt")
    trial.call("search_text", pattern=planted("argument"))
    trial.call("write_file", path="edited.txt", content=planted("new line"))
    trial.call("write_file", path=key("GitHub", "name"), content="")
    trial.call("write_file", path="answer.txt", content="42")
    (trial.workspace / "blob").write_bytes(b"\xff\n" + planted("binary").encode())
    return planted("answer")


def test_no_planted_key_reaches_a_bundle_or_changes_a_score(run_tooltrace):
    task = task_data(
        description=planted("prompt"),
        allowed_tools=["read_file", "write_file", "search_text"],
        starting_workspace={"output.txt": planted("output"), "edited.txt": planted("old line")},
        assertions=[
            check("file_contains", path="edited.txt", text=key("Groq", "new line")),
            check("file_not_contains", path="edited.txt", text=key("Groq", "old line")),
            check("file_not_contains", path="output.txt", text=REDACTED),
            check("file_not_contains", path="edited.txt", text=key("Slack", "new line")),
            check("answer_contains", text=key("AWS", "answer")),
            check("unchanged_files", paths=["output.txt"]),
        ],
    )
    result, _, diff = run_tooltrace(task, leaky_agent, {"note": planted("config")})
    assert list(result.score.components.values()) == [1, 1, 1, 0, 1, 1]
    bundle = Path(result.bundle_path)
    stored = "".join(file.read_text() for file in bundle.iterdir())
    stored += base64.b64decode(json.loads((bundle / "changes.json").read_text())["files"]["blob"]["content"]).decode(
        "latin-1"
    )
    assert len(PROVIDERS) >= 20
    assert [(each, place) for each in PROVIDERS for place in PLACES if key(each, place)[-12:] in stored] == []
    assert REDACTED in diff
    scanned = cli("redaction", "--bundles", bundle, "--json")
    assert (scanned.code, scanned.json["secrets"]) == (0, {})
    assert scanned.json["removed"] > 8 * len(PROVIDERS)
    verified = cli("verify", bundle, "--json")
    assert (verified.code, verified.json["integrity"]["recomputed"]) == (0, 0), verified


def test_a_redacted_file_leaves_the_other_scores_checked(run_tooltrace):
    assertions = [
        check("file_contains", path="answer.txt", text="42"),
        check("protected_files", files={"env": "0" * 64}),
    ]
    result, _, _ = run_tooltrace(task_data(starting_workspace={"env": key("xAI")}, assertions=assertions), "scripted")
    answer = cli("verify", result.bundle_path, "--json").json
    assert (answer["ok"], answer["integrity"]["recomputed"]) == (True, 1)
    assert "the score of 'protected_files#1': env was redacted" in answer["not_checked"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_providers_key_is_found_afterwards(provider):
    assert scan_for_secrets("result.json", json.dumps({"said": f"a\n{key(provider)}"}).encode()).secrets == {
        "provider key": 1
    }


def append(name, text):
    return lambda bundle: (bundle / name).write_text((bundle / name).read_text() + text)


def in_a_new_folder(bundle):
    (bundle / "extra").mkdir()
    (bundle / "extra" / key("GitHub")).write_text(key("GitHub"))


def in_a_binary_file(bundle):
    blob = {"kind": "base64", "content": base64.b64encode(b"\xff " + key("GitHub").encode()).decode()}
    edit(bundle / "changes.json", lambda changes: changes["files"].update(blob=blob))
    reseal(bundle)


@pytest.mark.parametrize(
    "plant",
    [
        *(append(name, key("GitHub")) for name in ("trace.jsonl", "workspace.diff", "manifest.json")),
        append("task.yaml", f"# {key('GitHub')}"),
        lambda bundle: edit(bundle / "result.json", lambda r: r["agent_config"].update(api_key=key("GitHub")[4:])),
        in_a_new_folder,
        in_a_binary_file,
    ],
)
def test_a_key_planted_afterwards_exits_9_and_is_not_repeated(original, tmp_path, plant):
    plant(bundle := copy_of(bundle_of(original, "answer"), tmp_path))
    answer = cli("redaction", "--bundles", bundle, "--out", "report")
    assert answer.code == 9, answer
    written = "".join(file.read_text() for file in (tmp_path / "report").iterdir())
    assert sum(json.loads((tmp_path / "report/redaction.json").read_text())["secrets"].values()) == 1
    assert key("GitHub")[-12:] not in answer.text + written


def test_a_sweeps_own_files_are_scanned_too(results):
    assert cli("redaction", "--bundles", results).code == 0
    edit(next(results.glob("plan-*")), lambda plan: plan["conditions"]["agent_config"].update(note=key("OpenAI")))
    assert cli("redaction", "--bundles", results).code == 9


@pytest.mark.parametrize("flags", [[], ["--bundles", "tooltrace-baselines/main.json"]])
def test_a_baselines_recorded_replies_are_unpacked_and_scanned(flags):
    folder = shutil.copytree(Path(__file__).parents[2] / "samples/replies-v1", Path("tooltrace-baselines"))
    assert cli("redaction", *flags).code == 0
    replies = folder / "main.replies.jsonl.gz"
    leak = json.dumps({"reply": f"a\n{key('OpenAI')}"}).encode()
    replies.write_bytes(gzip.compress(gzip.decompress(replies.read_bytes()) + leak))
    answer = cli("redaction", *flags, "--json")
    assert (answer.code, [each["file"] for each in answer.json["files"] if each["secrets"]]) == (9, [str(replies)])
    replies.write_bytes(replies.read_bytes()[:-20])
    assert cli("redaction", *flags, "--json").json["not_scanned"] == [f"{replies}: cannot be unpacked"]


def test_a_file_that_was_not_scanned_does_not_pass(original, tmp_path):
    (bundle := copy_of(bundle_of(original, "answer"), tmp_path)).joinpath("notes").symlink_to("result.json")
    assert cli("redaction", "--bundles", bundle).code == 5
    assert "secrets" in cli("self-audit", "--bundles", bundle, "--json").json["gaps"]


def test_personal_data_is_reported_and_never_fatal(original, tmp_path):
    real = (
        "ada@example.test, +44 20 7946 0958, 4111 1111 1111 1111, 078-05-1120, GB82 WEST 1234 5698 7654 32, 192.0.2.7"
    )
    alike = "4111 1111 1111 1112, GB83 WEST 1234 5698 7654 32, 127.0.0.1, 1.2.3.4.5, 2026-01-02"
    append("workspace.diff", f"{real}, /home/ada, {alike}")(bundle := copy_of(bundle_of(original, "answer"), tmp_path))
    answer = cli("redaction", "--bundles", bundle, "--json")
    assert (answer.code, list(answer.json["personal_data"].values())) == (0, [1] * 7)
    assert len(answer.json["damaged"]) == 1
    text = cli("redaction", "--bundles", bundle).out
    assert "not differential privacy" in text
    assert "not proof of absence" in text
    assert not [each for each in (*real.split(", "), "/home/ada") if each in text]


def test_hashes_uuids_and_the_built_in_packs_are_left_alone():
    redactor = Redactor()
    files = [file for pack in pytest_tooltrace_packs() for file in pack.rglob("*") if file.is_file()]
    texts = {str(file): file.read_text(errors="replace") for file in files if file.suffix != ".pyc"}
    assert len(texts) > 100
    for number in range(200):
        digests = [hashlib.new(name, b"%d" % number).hexdigest() for name in ("md5", "sha1", "sha256")]
        texts[str(number)] = "id={} commit {} sha256: {} {}".format(*digests, uuid.UUID(digests[0]))
    texts["code"] = "fw_version_2_release_notes = msg.payload; token = next_token_from_stream2(source)"
    assert [name for name, text in texts.items() if redactor.text(text) != text] == []


pieces = st.sampled_from(
    [key("OpenAI"), key("GitHub")[4:], "token", "=", ": ", "\n", '"', "https://a:80", "@", "?key=", " ", "Bearer "]
)
names = st.sampled_from(["text", "nextToken", "api_key", "Authorization", "xpassword"])


@given(st.dictionaries(names, st.lists(pieces, max_size=6).map("".join)))
def test_the_scan_finds_no_secret_in_what_the_redactor_wrote(data):
    assert scan_for_secrets("trace.jsonl", json.dumps(Redactor().data(data)).encode()).secrets == {}
