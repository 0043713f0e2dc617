"""What a command cannot do, tried on canaries and listeners of the test's own."""

import os
import shutil
import site
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.builtin.sandboxes.conftest import ISOLATING, isolating, only
from tests.components import require
from tests.projects import wait_until
from tooltrace_pytest.builtin.sandboxes import landlock
from tooltrace_pytest.testing.sandboxes import alive, unique_sleep

on_the_host = only("bubblewrap", "landlock")


@pytest.fixture
def canary(tmp_path):
    (tmp_path / "canary").write_text("tweet")
    return tmp_path / "canary"


@only(*ISOLATING, "auto")
def test_the_host_is_out_of_reach(maker, kind, canary, greeter, monkeypatch):
    monkeypatch.setenv("CANARY", "tweet")
    box, other = maker.open(kind, {"network_policy": "allowlisted"}), maker.open(kind)
    (other.workspace / "answer").write_text("tweet")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=canary.parent) as neighbour:
        through_proc = f"/proc/{neighbour.pid}/environ /proc/{neighbour.pid}/cwd/canary"
        seen = box.sh(f"ln -s {canary} link; env; cat link {canary} {other.workspace}/answer {through_proc}; echo done")
    assert ("tweet" in seen.stdout, seen.stdout.endswith("done\n")) == (False, True)

    fixtures = box.workspace.parent / "fixtures"
    box.sh(f"for to in {canary} {canary}2 ../beside ../fixtures/given.txt ../fixtures/new; do echo x > $to; done")
    box.sh(f"rm -f {canary} ../fixtures/given.txt; ln {canary} hard")
    assert (canary.read_text(), (fixtures / "given.txt").read_text()) == ("tweet", "given")
    assert not any(
        map(os.path.exists, [f"{canary}2", fixtures / "../beside", fixtures / "new", box.workspace / "hard"])
    )

    assert box.fetch(greeter()) == ""
    assert {"filesystem", "environment", "network", "processes"} <= set(box.sandbox.isolation().enforced)


@isolating
def test_it_has_no_privilege(box):
    status = box.run("cat", "/proc/self/status").stdout
    assert ("CapEff:\t0000000000000000" in status, "NoNewPrivs:\t1" in status) == (True, True)


@isolating
def test_home_and_temp_are_private(maker, kind):
    first, second, name = maker.open(kind), maker.open(kind), uuid.uuid4().hex
    assert first.sh(f"echo a > ~/{name} && echo b > $TMPDIR/{name}").exit_code == 0
    read = f"cat ~/{name} $TMPDIR/{name}"
    assert (first.sh(read).stdout, second.sh(read).stdout) == ("a\nb\n", "")
    first.stop()
    assert not [*maker.scratch.path.rglob(name), *Path.home().glob(name), *Path("/tmp").glob(name)]


@isolating
def test_what_is_shared_is_no_more_than_that(maker, kind, canary, greeter):
    canary.with_name("shared").write_text("as it was")
    box = maker.open(kind, shared_paths=[canary.with_name("shared")], host_ports=[greeter()])
    assert box.sh(f"cd {canary.parent}; (echo x > shared); cat shared canary").stdout == "as it was"
    port = greeter()
    assert box.fetch(port) == ""
    fast_open = f"from socket import *; socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {port}))"
    assert box.python(fast_open).exit_code == 1


def assert_other_sockets_are_closed(maker, kind):
    name = uuid.uuid4().hex
    addresses = [
        ("AF_INET", ("127.0.0.1", 0)),
        ("AF_UNIX", f"{maker.scratch.path}/socket"),
        ("AF_UNIX", f"\0{name}"),
    ]
    box = maker.open(kind)
    for family, address in addresses:
        with socket.socket(getattr(socket, family), socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener:
            listener.bind(address)
            for sender in (f"socket({family}, SOCK_DGRAM)", "socketpair(type=SOCK_DGRAM)[0]"):
                box.python(f"from socket import *; {sender}.sendto(b'x', {listener.getsockname()!r})")
            with pytest.raises(BlockingIOError):
                listener.recv(1)
    assert box.python("import socket; socket.socketpair()").exit_code == 0
    return box


@isolating
def test_udp_and_unix_sockets_of_the_host_are_out_of_reach(maker, kind):
    assert_other_sockets_are_closed(maker, kind)


@only("landlock")
@pytest.mark.parametrize("version", [3, 6])
def test_older_landlock_closes_sockets_too(maker, kind, monkeypatch, version):
    require(landlock.landlock_version() >= version, "needs a newer kernel")
    monkeypatch.setattr(landlock, "landlock_version", lambda: version)
    box = assert_other_sockets_are_closed(maker, kind)
    assert ("signals" in box.sandbox.isolation().not_covered) == (version < 6)


@isolating
def test_a_process_outside_cannot_be_signalled(box):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour:
        refused = box.sh(f"kill {neighbour.pid}").exit_code != 0
    assert (refused and neighbour.returncode == 0) or "signals" in box.sandbox.isolation().not_covered


@on_the_host
@pytest.mark.parametrize("signal", ["KILL", "STOP", "INT"])
def test_signalling_the_supervisor_neither_frees_a_job_nor_spoils_the_trial(box, signal):
    sleep = unique_sleep()
    box.sh(f"env -i setsid {sleep} &")
    wait_until(lambda: alive(sleep), 10)
    assert not box.sh(f"kill -{signal} $PPID; sleep 0.1").timed_out
    assert box.sh("echo next").stdout == "next\n"
    box.stop()
    assert not alive(sleep)


@on_the_host
def test_the_supervisor_cannot_be_read(box):
    assert "Permission denied" in box.sh(": < /proc/$PPID/mem").stderr


@only("bubblewrap", "docker")
def test_a_server_inside_is_reached_by_the_next_command(box):
    server = "import socket; s = socket.create_server(('127.0.0.1', 8123)); open('up', 'w'); s.accept()[0].send(b'in')"
    box.sh(f'{box.sandbox.python} -c "{server}" & until [ -e up ]; do sleep 0.02; done')
    assert box.fetch(8123) == "b'in'\n"


@on_the_host
def test_answers_and_the_project_are_hidden_but_packages_are_not(box):
    packs = [Path(folder, "tooltrace_pytest/builtin/packs") for folder in site.getsitepackages()]
    tasks = [next(folder.rglob("*.yaml")) for folder in packs if folder.exists()]
    assert box.run("cat", __file__, *map(str, tasks)).stdout == ""
    assert box.run("python", "-c", "import pluggy, sys; print(sys.prefix)").stdout == f"{sys.prefix}\n"


@on_the_host
def test_a_private_path_inside_a_readable_one_is_hidden(maker, kind, tmp_path):
    for path in ("open", "project/task", "project/venv/module", "results.json"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{path}\n")
    (tmp_path / "shortcut").symlink_to("project")
    private = [tmp_path / "project", tmp_path / "results.json"]
    box = maker.open(kind, shared_paths=[tmp_path, tmp_path / "project/venv"], private_paths=private)
    read = f"cd {tmp_path}; cat open project/task shortcut/task project/venv/module results.json"
    assert box.sh(read).stdout == "open\nproject/venv/module\n"


@only("docker")
def test_a_container_says_when_it_shares_a_private_path(maker, kind, tmp_path):
    box = maker.open(kind, shared_paths=[tmp_path], private_paths=[tmp_path / "project"])
    box.run("true")
    assert "private_paths" in box.sandbox.isolation().not_covered


@isolating
def test_a_file_stops_at_the_limit_which_a_command_cannot_raise(maker, kind):
    box = maker.open(kind, {"resource_limits": {"max_disk_mb": 1}})
    box.sh("(ulimit -f unlimited; head -c 2000000 /dev/zero > raised); head -c 2000000 /dev/zero > plain")
    sizes = {file.name: file.stat().st_size for file in box.workspace.iterdir()}
    assert (sizes["plain"], sizes.get("raised", 0) <= 2**20) == (2**20, True)


@on_the_host
def test_a_toolchain_in_the_home_folder_comes_without_its_credentials(maker, kind, tmp_path, monkeypatch):
    files = {".kit/bin/kit": f"#!/bin/sh\ncat {tmp_path}/.kit/lib/data", ".kit/lib/data": "works"}
    files |= {".kit/credentials": "tweet", ".local/share/keys": "tweet", ".local/bin/plain": "#!/bin/sh\necho too"}
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
        (tmp_path / path).chmod(0o755)
    (tmp_path / ".local/bin/kit").symlink_to("../../.kit/bin/kit")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/.local/bin", prepend=os.pathsep)
    box = maker.open(kind, {"requires_tools": ["kit", "plain"]})
    assert box.sh(f"kit; plain; cat {tmp_path}/.kit/credentials {tmp_path}/.local/share/keys").stdout == "workstoo\n"


@on_the_host
@pytest.mark.parametrize(
    ("program", "command"),
    [
        ("git", "git init -q && git status"),
        ("node", "node -e 1"),
        ("cargo", "cargo init -q --vcs none --name a && cargo run -q"),
    ],
)
def test_real_toolchains_work(maker, kind, program, command):
    if not shutil.which(program) or subprocess.run([program, "--version"], capture_output=True).returncode:
        pytest.skip(f"{program} is not installed")
    result = maker.open(kind, {"requires_tools": [program]}).sh(command, timeout=100)
    assert result.exit_code == 0, result.stderr
