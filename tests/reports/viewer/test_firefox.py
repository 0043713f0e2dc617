"""The main paths in Firefox, through geckodriver's WebDriver. Both must be on PATH; opt in with --heavy."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import closing
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.components import require
from tests.projects import Project, wait_until
from tests.reports.viewer.support import HOSTILE, bundle_of
from tests.reports.viewer.test_python_tasks import sampled, shop  # noqa: F401
from tooltrace_pytest.api.text import printable

pytestmark = pytest.mark.heavy

QUIET = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "toolkit.telemetry.enabled": False,
}


class Firefox:
    def __init__(self, url, downloads):
        self.url, self.downloads = f"{url}/session", downloads
        saving = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
        options = {"args": ["-headless"], "prefs": QUIET | saving, "binary": os.path.realpath(shutil.which("firefox"))}
        self.url += "/" + self.ask("", capabilities={"alwaysMatch": {"moz:firefoxOptions": options}})["sessionId"]

    def ask(self, path, method="POST", **body):
        request = Request(
            self.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}, method=method
        )
        with build_opener(ProxyHandler({})).open(request, timeout=120) as reply:
            return json.load(reply)["value"]

    def shows(self, selector, text):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent).join()"
        wait_until(lambda: text in self.ask("/execute/sync", script=script, args=[selector]), pause=0.2)

    def open(self, url, heading):
        self.ask("/url", url=url)
        self.shows("h1", heading)

    def click(self, link):
        (element,) = self.ask("/element", using="partial link text", value=link).values()
        self.ask(f"/element/{element}/click")

    def type(self, keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.ask("/actions", actions=[{"type": "key", "id": "keys", "actions": presses}])


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    require(shutil.which("firefox") and shutil.which("geckodriver"), "firefox and geckodriver are not both on PATH")
    home = tmp_path_factory.mktemp("firefox")
    command = ["geckodriver", "--host=127.0.0.1", "--port=0", "--websocket-port=0", f"--profile-root={home}"]
    options = {"env": os.environ | {"HOME": str(home)}, "start_new_session": True, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as driver:
        try:
            browser = Firefox(f"http://{re.search(r'127.0.0.1:[0-9]+', driver.stdout.readline())[0]}", home)
            yield browser
            browser.ask("", "DELETE")
        finally:
            os.killpg(driver.pid, signal.SIGKILL)


def test_from_the_verdict_to_the_slip_and_back_by_keyboard(firefox, report, sweeps):
    firefox.open(report.as_uri(), "Success rate fell from 100% to 44.4%")
    firefox.click("Missed: the answer is 42")
    firefox.shows(".diff .added", "+41")
    firefox.click("Beside a pass")
    firefox.shows(".parting mark", "42,41")
    firefox.type("/")
    firefox.shows("h1", "Trials")
    firefox.type("nested")
    firefox.shows("main [role=status]", "6 of 18 trials")
    firefox.click("Compare")
    firefox.shows(".metrics .badge", "regressed")
    firefox.open(f"{report.as_uri()}#/trial/{bundle_of(sweeps / 'branch', 'hostile', 1).stem}", "demo/hostile")
    firefox.shows("#call-1 b", printable(HOSTILE))


def test_a_python_task_and_its_matrix(firefox, shop):  # noqa: F811
    firefox.open(shop.page.as_uri(), "4 of 9 trials passed")
    firefox.click("assert 1251 == 1250")
    firefox.shows(".explained", "assert 1251 == 1250")
    firefox.click("Matrix")
    firefox.shows(".heat", "1/3,2/3")


def test_labels_survive_a_reload_and_are_saved(firefox, sampled):  # noqa: F811
    firefox.open((sampled.root / "labels.csv.html").as_uri(), "Does it meet")
    firefox.type("pjf")
    firefox.shows("h2", "2 of 9 labelled")
    firefox.ask("/refresh")
    firefox.shows("h2", "2 of 9 labelled")
    firefox.type("s")
    saved = firefox.downloads / "labels.csv"
    wait_until(lambda: saved.exists() and saved.stat().st_size, pause=0.2)
    assert sampled.cli("calibrate", f"--labels={saved}", "--json").json["labelled"] == 2


def test_serve_is_followed_until_it_stops(firefox, branch):
    with closing(Project(branch)) as project:
        server = project.start("tooltrace_pytest", "serve", "--dir=.", "--port=0")
        firefox.open(re.search(r"http://\S+", server.stdout.readline())[0], "Success rate fell")
        firefox.shows(".connection", "live")
        firefox.click("Beside a pass")
        firefox.shows("h1", "The failing trial")
    firefox.shows(".connection", "not connected")
