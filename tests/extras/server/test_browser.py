"""The pages in real Chromium, and with --heavy behind a real nginx. A console error fails a test."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.components import require
from tests.extras.server.histories import id_of
from tests.extras.server.support import by_default_on, running
from tests.extras.server.test_client import stand_in
from tests.extras.server.test_commands import MANUAL
from tests.extras.server.test_experiments import Model, settings_for
from tests.machines import free_port
from tests.projects import wait_until
from tests.reports.viewer.support import QUIET_CHROMIUM
from tests.scripted_server import ScriptedServer

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)
pytestmark = by_default_on("sqlite")


@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium"), "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.fixture
def page(browser):
    with browser.new_context(ignore_https_errors=True) as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
    assert [each for each in problems if not re.search("status of 40[14]", each)] == []


def sign_in(page, token, address=None):
    if address:
        page.goto(address)
    page.get_by_label("Your token").fill(token)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()


def site_of(server):
    return f"http://127.0.0.1:{server.port}"


def trial_link(site, folder):
    return f"{site}/sweeps/{id_of(folder)}/#/trial/{min(folder.glob('*.tooltrace')).stem}"


def go(page, name):
    page.get_by_role("navigation", name="Site").get_by_role("link", name=name).click()


def test_each_agents_link_opens_its_own_results(server, admin, sweeps, page):
    admin.upload(sweeps / "two", "label=pr")
    sign_in(page, admin.token, site_of(server))
    for agent, verdict, rate in (("temperature:0", "green", "100%"), ("temperature:1", "red", "50%")):
        card = page.locator("section", has_text=agent)
        expect(card.locator(".badge")).to_have_text(verdict)
        card.locator("svg a").first.click()
        expect(page.locator(".tiles").first).to_contain_text(rate)
        own = f"{agent}] is green" if verdict == "green" else "under the minimum"
        expect(page.locator("h1")).to_contain_text(agent)
        expect(page.locator(".banner").first).to_contain_text(own)
        badges = ["The whole build: Red", "This agent alone: Green"] if verdict == "green" else ["Red"]
        expect(page.locator(".banner .badge")).to_have_text(badges)
        expect(page.locator(".banner .badge.good")).to_have_count(len(badges) - 1)
        page.get_by_role("link", name="tooltrace").click()


@pytest.mark.heavy
def test_a_task_that_broke_leads_to_its_trials_and_to_the_two_sweeps_side_by_side(server, admin, sweeps, page):
    for name in ("good", "regressed"):
        admin.upload(sweeps / name, "label=main")
    sign_in(page, admin.token, f"{site_of(server)}/tasks")
    page.get_by_role("link", name="demo/t001").click()
    page.locator("tbody a").first.click()
    expect(page.locator("main table")).to_contain_text("demo/t001")
    expect(page.locator("main table")).not_to_contain_text("demo/t000")
    page.go_back()
    page.get_by_role("link", name="Compare the two").click()
    page.get_by_role("link", name="side by side").click()
    expect(page.locator("h1")).to_contain_text(re.compile("regress", re.I))
    page.get_by_role("link", name="tooltrace").click()
    expect(page.locator("h1")).to_have_text("History")


def test_a_trials_link_opens_after_signing_in_and_from_another_site(server, admin, sweeps, page):
    admin.upload(sweeps / "good")
    page.goto(link := trial_link(site_of(server), sweeps / "good"))
    sign_in(page, "ttk_mistyped")
    sign_in(page, admin.token)
    expect(page.locator("h1")).to_contain_text("demo/t000")
    assert page.url == link

    forged = f'<form method="post" action="{site_of(server)}/users/root/token"><button>Prize</button></form>'
    with stand_in(200, f'<a href="{link}">Results</a>{forged}'.encode(), **{"Content-Type": "text/html"}) as (ci, _):
        page.goto(elsewhere := ci.replace("127.0.0.1", "localhost"))
        page.get_by_role("link").click()
        expect(page.locator("h1")).to_contain_text("demo/t000")
        page.goto(elsewhere)
        page.get_by_role("button").click()
        expect(page.locator("h1")).to_have_text("Sign in")
    assert admin.audited().count("token.issued") == 1


def test_an_ended_sign_in_a_missing_slash_and_a_removed_sweep(server, admin, sweeps, page):
    sweep = admin.upload(sweeps / "good").json["id"]
    link = trial_link(site_of(server), sweeps / "good")
    sign_in(page, admin.token, link.replace("/#", "#"))
    expect(page.locator("h1")).to_contain_text("demo/t000")
    assert page.url == link

    page.goto(f"{site_of(server)}/sweeps/{sweep}")
    expect(page.locator(".tiles").first).to_be_visible()
    server.sql("UPDATE sign_ins SET expires_at = '2020' WHERE workspace_id = :own", own=admin.workspace)
    page.evaluate("hash => { location.hash = hash }", link.partition("#")[2])
    page.get_by_role("link", name="Sign in again").first.click()
    sign_in(page, admin.token)
    expect(page.locator("h1")).to_contain_text("demo/t000")

    admin.ok("DELETE", f"sweeps/{sweep}")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("It was removed")


@pytest.mark.heavy
def test_an_experiment_is_started_once_followed_and_cancelled(new_config, project, page):
    with (
        ScriptedServer(model := Model(answered=1)) as provider,
        running(new_config(**settings_for(project, provider)), working=True) as server,
    ):
        sign_in(page, (admin := server.admin()).colleague("runner").token, site_of(server))
        go(page, "Experiments")
        with server.services.database.changing(admin.workspace, "root"):  # Keeps the first click waiting.
            page.evaluate(
                """() => [0, 200].map((ms) => setTimeout(() => document.querySelector('.primary').click(), ms))"""
            )
            wait_until(lambda: server.services.database.engine.pool.checkedout() >= 3)
        expect(page.locator(".banner")).to_contain_text("1 of 10 trials finished")
        assert len(admin.listed("experiments")) == 1
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator(".banner .badge")).to_have_text("cancelled")
        expect(page.locator("table")).to_contain_text("9 of 10 trials not measured")
        model.release.set()


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), pytest.param(1280, "light", marks=pytest.mark.heavy)])
def test_every_page_fits_and_has_no_serious_axe_finding(server, sweeps, page, width, scheme):
    axe = Path(os.environ.get("TOOLTRACE_TEST_NODE_MODULES", "node_modules"), "axe-core/axe.min.js")
    require(axe.exists(), "TOOLTRACE_TEST_NODE_MODULES names no folder that holds axe-core")
    admin = server.admin().colleague("admin", "a.very.long.name." * 4 + "@example.com")
    good, regressed = (
        admin.upload(sweeps / name, f"label=main&commit={'a' * 40}").json["id"] for name in ("good", "regressed")
    )
    first, waiting = (admin.ok("POST", "baselines", {"name": "main", "sweep_id": each}) for each in (good, regressed))
    admin.ok("POST", f"approvals/{first['request_id']}/decide", {"approve": True})
    paths = ["/tasks", "/experiments", "/baselines", "/baselines/main", "/approvals", "/users", "/policy", "/audit"]
    paths += [f"/experiments/{admin.queue()}?refresh=off", f"/approvals/{waiting['request_id']}", "/sweeps/gone"]
    paths += [f"/compare?baseline={good}&current={regressed}", *admin.links("/tasks", "series/")[:2], "/sign-in", "/"]
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    sign_in(page, admin.token, site_of(server))
    for path in paths:
        page.goto(site_of(server) + path)
        page.evaluate(axe.read_text())
        found = page.evaluate("axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
        serious = {each["id"]: each["nodes"][0]["html"] for each in found if each["impact"] in ("serious", "critical")}
        assert serious == {}, path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    rate, logo = page.locator("td b").first.bounding_box(), page.locator(".brand").bounding_box()
    assert rate["x"] + rate["width"] < width
    assert logo["height"] < 50 < logo["width"]  # On one line.


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(folder, upstream):
    """With the manual's own lines. Yields its origin."""
    require(program := shutil.which("nginx"), "nginx is not on PATH")
    certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run(["openssl", *certificate.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
    [location] = re.findall(r"(?s)```text\n(.*?)```", MANUAL)
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"""user {folder.owner()} {folder.group()}; daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary} server {{
            listen 127.0.0.1:{(port := free_port())} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
            {location.replace("8737", str(upstream))}
        }} }}"""
    )
    process = subprocess.Popen([program, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"])
    try:
        wait_until(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None
        yield f"https://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


@pytest.mark.heavy
def test_everything_works_behind_a_proxy_with_tls_and_a_prefix(server, admin, sweeps, project, page, tmp_path):
    with nginx(tmp_path, server.port) as origin:
        site, requested = f"{origin}/tooltrace", []
        page.on("request", lambda request: requested.append(request.url))
        project.env |= {"TOOLTRACE_SERVER": site, "TOOLTRACE_SERVER_TOKEN": admin.colleague("runner").token}
        assert "certificate verify failed" in project.cli("upload", sweeps / "good").err
        project.env["SSL_CERT_FILE"] = str(tmp_path / "cert.pem")
        links = [project.cli("upload", sweeps / name, "--label=main").out.strip() for name in ("good", "regressed")]
        published = project.cli("publish", "release/1", f"--from={sweeps}/tooltrace-baselines/main.json", "--json").json

        sign_in(page, admin.token, link := trial_link(site, sweeps / "good"))
        expect(page.locator("h1")).to_contain_text("demo/t000")
        assert (page.url, link.startswith(links[0])) == (link, True)
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["path"], cookie["sameSite"]) == (True, "/tooltrace", "Lax")
        page.goto(published["url"])
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("link", name="the current release/1").click()
        expect(page.locator("h1")).to_have_text("Baseline release/1")
        assert project.cli("pr-report", f"--baseline={page.url}", f"--current={sweeps}/regressed").code == 8

        go(page, "Tasks")
        page.get_by_role("link", name="demo/t001").click()
        page.get_by_role("link", name="Compare the two").click()
        expect(page.locator(".banner .badge")).to_have_text("red")
        go(page, "Users")
        page.get_by_label("Name").fill("ann")
        page.get_by_role("button", name="Add").click()
        expect(page.locator(".secret")).to_contain_text("ttk_")
        for address in (site, f"{site}/experiments/", f"{site}/audit", links[1].removesuffix("/")):
            assert page.goto(address).status == 200
        page.goto(f"{site}/policy")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
        assert (page.context.cookies(), [url for url in requested if not url.startswith(site)]) == ([], [])
