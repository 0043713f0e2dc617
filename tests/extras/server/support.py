"""A real server on loopback, in this process, and clients for it."""

import http.client
import io
import itertools
import json
import re
import socket
import tarfile
import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from html import unescape
from pathlib import Path
from urllib.parse import urlencode

import pytest
from sqlalchemy import text

from tests.projects import wait_until
from tooltrace_pytest.extras.server.accounts import make_admin
from tooltrace_pytest.extras.server.csrf import new_form_key
from tooltrace_pytest.extras.server.database import open_database
from tooltrace_pytest.extras.server.history import index_older_sweeps
from tooltrace_pytest.extras.server.pack_listing import OfferedTask
from tooltrace_pytest.extras.server.server_commands import HttpServer
from tooltrace_pytest.extras.server.services import Services

SAMPLES = Path(__file__).parents[2] / "samples"
SWEEP_FOLDER, SWEEP_ID = SAMPLES / "format-1", "48aa357787cd"
BASELINE = (SAMPLES / "baseline-v1.json").read_bytes()
CATALOGUE = {
    "demo": [OfferedTask(id=f"demo/t{number:03}", allowed_tools=["read_file", "write_file"]) for number in (0, 1)],
    "private": [OfferedTask(id="private/one", allowed_tools=["shell"])],
}
_serials = itertools.count()


def by_default_on(database):
    """For a slow test. It runs on the other database with --heavy."""
    other = pytest.param("sqlite" if database == "postgresql" else "postgresql", marks=pytest.mark.heavy)
    return pytest.mark.parametrize("new_config", [database, other], indirect=True)


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]

    @property
    def text(self):
        """What a person would read on a page."""
        main = self.body.decode().partition("<main>")[2]
        return " ".join(unescape(re.sub(r"(?s)<(svg|datalist)\b.*?</\1>|<[^>]*>", " ", main)).split())


class Client:
    def __init__(self, port, token=None, workspace=None):
        self.port, self.token, self.workspace = port, token, workspace

    @contextmanager
    def open(self, method, path, body=None, headers=None):
        """A path without a leading slash is under the API's. A dict is sent as JSON."""
        headers = {**({"Authorization": f"Bearer {self.token}"} if self.token else {}), **(headers or {})}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            path = path if path.startswith("/") else f"/api/v1/{path}"
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            with connection.getresponse() as response:
                yield response

    def send(self, *request, **more):
        with self.open(*request, **more) as response:
            return Reply(response.status, response.headers, response.read())

    def ok(self, *request, **more):
        reply = self.send(*request, **more)
        assert 200 <= reply.status < 300, reply
        return reply.json if reply.body else None

    def get(self, path):
        return self.ok("GET", path)

    def listed(self, kind):
        return self.get(f"{kind}?limit=1000")[kind]

    def colleague(self, role, name=None):
        issued = self.ok("POST", "users", {"id": name or role, "role": role})
        return Client(self.port, issued["token"], self.workspace)

    def experiment_request(self, **changes):
        return {"workspace_id": self.workspace, "agent": "reference", "task_pack": "demo", **changes}

    def queue(self, **changes):
        return self.ok("POST", "experiments", self.experiment_request(**changes))["id"]

    def ended(self, experiment_id):
        wait_until(lambda: self.get(f"experiments/{experiment_id}")["finished_at"], 300, pause=0.2)
        return self.get(f"experiments/{experiment_id}")

    def set_policy(self, **policy):
        return self.ok("PATCH", "policies", {"policy": policy})

    def events(self, after=0):
        lines = self.send("GET", "events?follow=false", headers={"Last-Event-ID": str(after)}).body.splitlines()
        return [json.loads(line.removeprefix(b"data: ")) for line in lines if line.startswith(b"data: ")]

    def audited(self):
        """The actions, newest first."""
        return [entry["action"] for entry in self.get("audit?limit=1000")["entries"]]

    def cookie(self):
        reply = Client(self.port).send("POST", "/sign-in", f"token={self.token}")
        return {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}

    def visitor(self):
        return Visitor(self.port, self.cookie())

    def upload(self, folder, query=""):
        return self.send("POST", f"sweeps?{query}", archive_of(sweep_files(folder)))

    def page(self, path):
        reply = self.send("GET", path)
        assert reply.status == 200, reply.text
        return reply

    def links(self, path, pattern):
        """From the site's root."""
        found = re.findall(rf'href="[./]*({pattern}[^"]*)"', self.page(path).body.decode())
        return [f"/{unescape(each)}" for each in dict.fromkeys(found)]


class Visitor(Client):
    """A browser that is signed in."""

    def __init__(self, port, cookie):
        super().__init__(port)
        self._cookie = cookie

    def open(self, method, path, body=None, headers=None):
        return super().open(method, path, body, {**self._cookie, **(headers or {})})

    def form_key(self):
        return new_form_key(self._cookie["Cookie"].partition("=")[2])

    def submit(self, path, headers=None, **fields):
        return self.send("POST", path, urlencode({"form_key": self.form_key(), **fields}), headers)


@dataclass
class Running:
    services: Services
    port: int
    app: object

    @property
    def anyone(self):
        return Client(self.port)

    def admin(self, workspace=None):
        """Of a new workspace, unless one is named."""
        workspace = workspace or f"team-{next(_serials)}"
        return Client(self.port, make_admin(self.services.database, workspace, "root").token, workspace)

    def sql(self, statement, **values):
        with self.services.database.engine.begin() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else None


@contextmanager
def running(config, catalogue=CATALOGUE, *, working=False):
    """Unless `working`, experiments stay queued and webhooks unsent."""
    with ExitStack() as stack:
        services = Services(config, stack.enter_context(closing(open_database(config))), catalogue)
        index_older_sweeps(services.database, services.results)
        listening = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener = HttpServer(services)
        if working:
            stack.enter_context(services.working())
        (thread := threading.Thread(target=listener.run, args=([listening],))).start()
        try:
            wait_until(lambda: listener.started or not thread.is_alive())  # Its thread imports modules as it starts.
            assert listener.started
            yield Running(services, listening.getsockname()[1], listener.config.app)
        finally:
            listener.should_exit = True
            thread.join()


def sweep_files(folder=SWEEP_FOLDER):
    return {str(file.relative_to(folder)): file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file()}


def archive_of(files, *members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for member in members:
            tar.addfile(member)
    return packed.getvalue()


def fill(admin):
    """Gives a workspace one of everything, and returns their ids as the routes name them."""
    admin.set_policy(publication_requires_approval=False)
    admin.colleague("viewer", "only-here")
    asking = {"workspace_id": admin.workspace, "action": "only-here"}
    return {
        "webhook_id": admin.ok("POST", "webhooks", {"id": "chat"})["id"],
        "experiment_id": admin.queue(),
        "sweep_id": admin.ok("POST", "sweeps", archive_of(sweep_files()))["id"],
        "name": admin.ok("PUT", "baselines/only-here", BASELINE)["name"],
        "request_id": admin.ok("POST", "approvals", asking)["request_id"],
        "user_id": "only-here",
        "path": "index.json",
    }
