"""No request gives a 500."""

import json
import subprocess
import sys

import pytest

from tests.extras.server.support import archive_of, by_default_on, fill, sweep_files


def asking(admin, value):
    return f'{{"workspace_id": "{admin.workspace}", "action": "ship", "payload": {{"a": {value}}}}}'.encode()


@pytest.mark.parametrize(
    "value",
    [
        r'"\u0000"',
        r'{"\u0000": 1}',
        r'"\ud800"',
        "1e999",
        "NaN",
        str(2**63),
        "9" * 5000,
        "[" * 40 + "]" * 40,
        "[" * 10**5,
    ],
    ids=lambda value: value[:12],
)
def test_what_a_database_cannot_store_is_refused(admin, value):
    status, error = admin.send("POST", "approvals", asking(admin, value)).refusal
    assert (status, error.partition(":")[0]) == (400, "the body is not usable JSON")


def test_odd_text_is_kept_as_it_came(admin):
    text = "'; DROP TABLE users; -- \u202e \U0001f600 \r\n <b> %s \\u0000"
    admin.ok("POST", "approvals", b"\xef\xbb\xbf" + asking(admin, json.dumps(text)))
    assert admin.listed("approvals")[0]["payload"] == {"a": text}


def test_a_bad_url_or_header_is_refused(admin):
    for path, status in {
        "experiments/%00": 400,
        "experiments/%ED%A0%80": 404,
        "experiments?limit=%00": 400,
        f"experiments?offset={2**63}": 400,
        f"users?limit={'9' * 5000}": 400,
        "nothing": 404,
        "import": 405,
    }.items():
        assert admin.send("GET", path).refusal[0] == status
    assert admin.send("GET", "events", headers={"Last-Event-ID": str(2**63)}).status == 400
    assert admin.send("GET", "users", headers={"Authorization": "Bearer \xff"}).status == 401


def test_a_json_body_stops_at_a_megabyte_whether_or_not_it_says_its_length(admin):
    body = asking(admin, "1").ljust(10**6)
    assert admin.send("POST", "approvals", body).status == 201
    assert admin.send("POST", "approvals", headers={"Content-Length": str(10**6 + 1)}).status == 413
    assert admin.send("POST", "approvals", iter([body, b" "])).status == 413


def test_metrics_count_by_route_and_name_no_workspace(server, admin):
    experiment = admin.queue()
    admin.get(f"experiments/{experiment}")
    text = server.anyone.send("GET", "/metrics").body.decode()
    assert 'requests_total{method="GET",route="/api/v1/experiments/{experiment_id}",status="200"}' in text
    [(queued,)] = server.sql("SELECT count(*) FROM experiments WHERE status = 'queued'")
    assert f'tooltrace_experiments{{status="queued"}} {queued}.0' in text
    assert all(line.startswith(("#", "tooltrace_")) for line in text.splitlines())
    assert [word for word in (admin.workspace, experiment) if word in text] == []


# Real ids take it past the 404s. The routes that remove things get none, so that they last.
SCHEMATHESIS = """
[[operations]]
exclude-method = "DELETE"
[operations.parameters]
follow = false
experiment_id = "{experiment_id}"
request_id = "{request_id}"
user_id = "{user_id}"
webhook_id = "{webhook_id}"
"path.sweep_id" = "{sweep_id}"
"path.name" = "{name}"
"body.sweep_id" = "{sweep_id}"
"body.dry_run" = true
"body.workspace_id" = "{workspace}"
"""


@by_default_on("postgresql")
@pytest.mark.parametrize(
    ("phases", "examples"), [("fuzzing", 4), pytest.param("coverage,fuzzing,stateful", 40, marks=pytest.mark.heavy)]
)
def test_schemathesis_finds_no_server_error(server, tmp_path, phases, examples):
    admin = server.admin()
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS.format(workspace=admin.workspace, **fill(admin)))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"http://127.0.0.1:{server.port}/openapi.json"]
    command += [f"--header=Authorization: Bearer {admin.token}", f"--phases={phases}", f"--max-examples={examples}"]
    command += ["--checks=not_a_server_error,response_schema_conformance", "--generation-deterministic"]
    command += ["--suppress-health-check=all", "--request-timeout=120", "--max-redirects=0", "--no-color"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"NO_PROXY": "*"})
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    operations = sum(map(len, admin.get("/openapi.json")["paths"].values()))
    assert f"Tested: {operations - 1}" in run.stdout  # All but the description itself.


def test_a_misspelt_parameter_and_a_bad_name_are_named_in_words(admin):
    sweep = archive_of(sweep_files())
    for request, reason in {
        ("POST", "sweeps?lable=main", sweep): "unknown query parameter 'lable'; did you mean 'label'?",
        ("GET", "sweeps?page=2"): "unknown query parameter 'page'; it takes limit, offset",
        ("POST", "sweeps?label=my+branch", sweep): "query.label: takes 1 to 200 letters, digits",
        ("POST", "sweeps?commit=%3Cb%3E", sweep): "query.commit: takes 1 to 80 letters",
        ("POST", "users", '{"id": "Ann Lee", "role": "viewer"}'): "body.id: takes 1 to 100 letters",
        ("POST", "users", '{"id": "Root", "role": "viewer"}'): "there is already a user root",
    }.items():
        assert admin.send(*request).refusal[1].startswith(reason)
    assert admin.listed("sweeps") == []
    assert "did you mean 'label'?" in admin.send("GET", "/?lable=main").text
    assert admin.send("GET", "/?utm_source=ci").status == 200
