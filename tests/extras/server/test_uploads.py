"""Sweeps and baselines from CI, and the pages that show them."""

import gzip
import io
import json
import logging
import tarfile

import pytest

from tests.extras.server.support import BASELINE, SWEEP_FOLDER, SWEEP_ID, archive_of, sweep_files
from tooltrace_pytest.results.baselines import write_baseline
from tooltrace_pytest.results.stored_sides import load_side

FILES = sweep_files()
PLAN, REPORT = f"plan-{SWEEP_ID}.json", f"benchmark-{SWEEP_ID}.json"
[RESULT] = [name for name in FILES if name.endswith("/result.json")]
BUNDLE = RESULT.partition("/")[0]


def with_plan(**changes):
    return {**FILES, PLAN: json.dumps(json.loads(FILES[PLAN]) | changes).encode()}


def entry(name, kind=tarfile.REGTYPE, **attributes):
    member = tarfile.TarInfo(name)
    for key, value in {"type": kind, **attributes}.items():
        setattr(member, key, value)
    return member


def test_an_upload_comes_back_as_it_went_without_what_is_not_the_sweeps(admin):
    files = {f"ci/results/{name}": content for name, content in {**FILES, ".env": b"private"}.items()}
    stored = admin.ok("POST", "sweeps?label=main", archive_of(files))
    assert (stored["id"], stored["label"], stored["problems"]) == (SWEEP_ID, "main", [])
    [rate] = stored["rates"]
    assert (rate["passed"], rate["n"], rate["rate"], round(rate["ci_low"], 4), rate["ci_high"]) == (1, 1, 1, 0.2065, 1)
    assert admin.send("GET", f"sweeps/{SWEEP_ID}/report").body == FILES[REPORT]
    with tarfile.open(fileobj=io.BytesIO(admin.send("GET", f"sweeps/{SWEEP_ID}/archive").body)) as tar:
        assert {each.name[2:]: tar.extractfile(each).read() for each in tar if each.isfile()} == FILES


def test_figures_come_from_the_bundles_and_not_the_report(admin):
    stored = admin.ok("POST", "sweeps", archive_of({name: FILES[name] for name in (PLAN, REPORT)}))
    assert (stored["rates"][0]["n"], stored["rates"][0]["rate"]) == (0, None)
    assert stored["problems"]
    assert b"not measured" in admin.send("GET", "/").body
    assert admin.send("POST", "baselines", {"name": "main", "sweep_id": SWEEP_ID}).status == 400


def test_the_latest_sweep_is_taken_unless_one_is_named(admin):
    later = with_plan(sweep_id="later", created_at="2999-01-01T01:00:00+01:00")[PLAN]
    archive = archive_of({**FILES, "plan-later.json": later})
    assert admin.ok("POST", "sweeps", archive)["ran_at"] == "2999-01-01T00:00:00.000000+00:00"
    assert admin.get("sweeps/later/report")["summary"]["overall"]["passed"] == 1
    assert admin.ok("POST", f"sweeps?sweep_id={SWEEP_ID}", archive)["id"] == SWEEP_ID


ENTRY = json.loads(FILES[PLAN])["entries"][0]
REFUSED = {
    "no gzip": (b"plain text", "not a whole .tar.gz"),
    "empty": (b"", "not a whole .tar.gz"),
    "cut short": (archive_of(FILES)[:-900], "not a whole .tar.gz"),
    "no tar": (gzip.compress(b"x" * 2000), "not a whole .tar.gz"),
    "parent": (archive_of(FILES, entry("../escaped")), "leads out of the archive"),
    "absolute": (archive_of(FILES, entry("/dev/null/escaped")), "leads out of the archive"),
    "link": (archive_of(FILES, entry("link", tarfile.SYMTYPE, linkname="..")), "not a plain file"),
    "hard link": (archive_of(FILES, entry("link", tarfile.LNKTYPE, linkname=PLAN)), "not a plain file"),
    "pipe": (archive_of(FILES, entry("pipe", tarfile.FIFOTYPE)), "not a plain file"),
    "twice": (archive_of(FILES, entry(PLAN)), "one name twice"),
    "file as folder": (archive_of(FILES, entry(f"{PLAN}/a/b")), "one name twice"),
    "long name": (archive_of(FILES, entry("x" * 256)), "not a name from a results folder"),
    "deep": (archive_of(FILES, entry("a/" * 7 + "b")), "not a name from a results folder"),
    "long header": (archive_of(FILES, entry("a", pax_headers={"comment": "x" * 10**5})), "header is too long"),
    "no plan": (archive_of({"notes.txt": b""}), "has no plan-*.json"),
    "broken plan": (archive_of({**FILES, PLAN: b"{"}), f"{PLAN}: Invalid JSON"),
    "edited": (archive_of({**FILES, RESULT: FILES[RESULT] + b" "}), f"{BUNDLE}: result.json does not match its"),
    "lost file": (archive_of({k: v for k, v in FILES.items() if "trace" not in k.split("/")[-1]}), "trace.jsonl"),
    "other task": (archive_of(with_plan(entries=[ENTRY | {"fingerprint": "0"}])), "not the trial that the plan"),
    "shard": (archive_of(with_plan(shard=[0, 2])), "one shard of a sweep"),
    "endless": (archive_of(with_plan(entries=[ENTRY | {"runs": 10**15}])), "from 1 to 100,000 trials"),
    "long trial": (archive_of(with_plan(entries=[ENTRY | {"task_id": "x" * 300}])), "no bundle could be named"),
    "odd id": (archive_of(with_plan(sweep_id="<b>")), "sweep_id or created_at"),
    "odd time": (archive_of(with_plan(created_at="0001-01-01T00:00+05:00")), "sweep_id or created_at"),
}


@pytest.mark.parametrize(("archive", "reason"), REFUSED.values(), ids=REFUSED)
def test_a_bad_archive_is_refused_and_leaves_nothing(server, admin, archive, reason, monkeypatch):
    monkeypatch.chdir((data := server.services.config.data).parent)  # As by default, so paths may be relative.
    before = set(data.glob("*/*"))
    status, error = admin.send("POST", "sweeps", archive).refusal
    assert status == 400
    assert reason in error
    assert "scratch" not in error
    assert (set(data.glob("*/*")), admin.listed("sweeps")) == (before, [])


@pytest.mark.parametrize("limit", ["upload_bytes", "unpacked_bytes", "upload_files"])
def test_an_archive_past_a_limit_is_refused(server, admin, monkeypatch, limit):
    monkeypatch.setattr(server.services.config.limits, limit, 9)
    status, error = admin.send("POST", "sweeps", archive_of(FILES)).refusal
    assert (status, " 9 " in error) == (413, True)


def test_a_file_that_would_expand_too_far_is_refused_by_its_header(admin):
    assert admin.send("POST", "sweeps", gzip.compress(entry("zeros", size=2**30).tobuf())).status == 413


def test_a_baseline_from_a_sweep_is_the_file_that_the_command_writes(admin, tmp_path):
    admin.set_policy(publication_requires_approval=False)
    admin.ok("POST", "sweeps", archive_of(FILES))
    admin.ok("PUT", "baselines/main", b"\xef\xbb\xbf" + BASELINE.replace(b"\n", b"\r\n"))
    assert admin.send("GET", "baselines/main").body == BASELINE
    admin.ok("POST", "baselines", {"name": "main", "sweep_id": SWEEP_ID})
    write_baseline(tmp_path / "main.json", [load_side(str(SWEEP_FOLDER), tmp_path)])
    assert admin.send("GET", "baselines/main").body == (tmp_path / "main.json").read_bytes()


def test_a_sweep_that_its_gate_or_tests_made_red_is_red_here_too(admin):
    report = {**json.loads(FILES[REPORT]), "verdict": {"status": "red", "reasons": ["1 task regressed: demo/answer"]}}
    uploaded = admin.ok("POST", "sweeps", archive_of({**FILES, REPORT: json.dumps(report).encode()}))
    assert uploaded["problems"] == ["1 task regressed: demo/answer"]


def test_what_is_no_baseline_is_refused(admin):
    for name, body in (("main", b"{}"), ("main", b"\xff"), ("main", FILES[REPORT]), ("a/../b", BASELINE)):
        assert admin.send("PUT", f"baselines/{name}", body).status == 400


def test_signing_in_gives_a_cookie_that_scripts_and_other_sites_forms_cannot_use(server, admin, caplog):
    caplog.set_level(logging.INFO)
    browser, form = server.anyone, f"token={admin.token}"
    sent_to = browser.send("GET", f"/sweeps/{SWEEP_ID}/?token={admin.token}").headers["Location"]
    assert sent_to == f"../../sign-in?next=sweeps%2F{SWEEP_ID}%2F"
    assert browser.send("POST", "/sign-in", "token=ttk_wrong").status == 401
    assert browser.send("POST", "/sign-in", form, {"Sec-Fetch-Site": "cross-site"}).status == 403
    cookie = browser.send("POST", "/sign-in", form).headers["Set-Cookie"]
    assert cookie.split("; ")[1:] == ["HttpOnly", "Max-Age=43200", "SameSite=lax"]
    assert "Secure" in browser.send("POST", "/sign-in", form, {"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]
    assert "303 POST /sign-in" in caplog.text
    assert admin.token not in caplog.text + cookie


@pytest.mark.parametrize("ending", ["sign-out", "new token", "age"])
def test_a_sign_in_ends(server, admin, ending):
    cookie = admin.cookie()
    assert server.anyone.send("GET", "/", headers=cookie).status == 200
    if ending == "sign-out":
        server.anyone.send("POST", "/sign-out", headers=cookie)
    elif ending == "new token":
        admin.ok("POST", "users/root/token")
    else:
        server.sql("UPDATE sign_ins SET expires_at = '2020' WHERE workspace_id = :own", own=admin.workspace)
    assert server.anyone.send("GET", "/", headers=cookie).status == 303


def test_the_history_leads_to_each_sweeps_viewer(server, admin):
    admin.ok("POST", "sweeps?label=main", archive_of(FILES))
    odd = with_plan(sweep_id="odd", entries=[ENTRY | {"agent": "<script>\0"}])[PLAN]
    admin.ok("POST", "sweeps", archive_of({"plan-odd.json": odd}))
    cookie = admin.cookie()

    def page(path):
        return server.anyone.send("GET", path, headers=cookie)

    history = page("/").body.decode()
    assert f'<a href="./sweeps/{SWEEP_ID}/#/?group={SWEEP_ID}%3Asample%3Aagent"' in history
    assert "100% 20.7% to 100%" in page("/").text
    assert ("&lt;script&gt;" in history, "<script" in history) == (True, False)
    assert page(f"/sweeps/{SWEEP_ID}/").headers.get_content_type() == "text/html"
    assert b"demo/answer" in page(f"/sweeps/{SWEEP_ID}/index.json").body
    assert b"write_file" in page(f"/sweeps/{SWEEP_ID}/trials/{BUNDLE.removesuffix('.tooltrace')}.json").body
    assert page(f"/sweeps/{SWEEP_ID}/..%2F..%2Fserver.db").status == 404
    assert page(f"/sweeps/{SWEEP_ID}/trials/{'x' * 300}.json").status == 404
