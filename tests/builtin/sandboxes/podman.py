"""A Podman service of our own, with images made from this machine's files."""

import os
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import psutil

from tests.components import require
from tests.projects import wait_until
from tooltrace_pytest.builtin.sandboxes.docker import DEFAULT_IMAGE

BUSYBOX = "localhost/busybox:1"
SYSTEM_PYTHON = Path("/usr/bin/python3")


def is_installed():
    programs = ["podman", "runc", "busybox", "bwrap", *(["newuidmap"] if os.getuid() else [])]
    return all(map(shutil.which, programs)) and SYSTEM_PYTHON.exists()


class Podman:
    def __init__(self, folder):
        self.folder = folder
        self.address = f"unix://{folder}/socket"

    def containers(self):
        return self.api.containers(all=True)

    def import_image(self, name, files=()):
        busybox = shutil.which("busybox")
        with tarfile.open(self.folder / "image.tar", "w", dereference=True) as archive:
            archive.add(busybox, "bin/busybox")
            for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                archive.addfile(link)
            for file in files:
                archive.add(file, filter=lambda entry: None if re.search(r"/(test|config-.*)$", entry.name) else entry)
        self.api.import_image_from_file(str(self.folder / "image.tar"), repository=name)
        self.api.inspect_image(name)


def _python_files():
    library = Path("/usr/lib", SYSTEM_PYTHON.resolve().name)
    linked = subprocess.check_output(["ldd", SYSTEM_PYTHON, *library.glob("lib-dynload/_ctypes.*")], text=True)
    return [SYSTEM_PYTHON, library, *set(re.findall(r"(/\S+) \(0x", linked))]


@contextmanager
def podman_service(*, own_network=False):
    """It has `BUSYBOX`, and the system's Python under the default image's name, so nothing is ever pulled.

    With `own_network`, the bridges that root's Podman makes lead nowhere and end with it.
    """
    require(is_installed(), "needs podman, runc, busybox-static, bubblewrap, uidmap and the system's python3")
    folder = Path(tempfile.mkdtemp(prefix="podman-", dir="/tmp"))  # A socket's path must be short.
    podman = Podman(folder)
    (folder / "containers.conf").write_text('[engine]\nlock_type = "file"\n')  # By default, shared by all engines.
    places = [f"--{name}={folder / name}" for name in ("root", "runroot", "tmpdir", "network-config-dir")]
    command = ["podman", *places, "--cgroup-manager=cgroupfs", "--events-backend=file", "--runtime=runc"]
    command = [*_own_namespaces(own_network), *command, "system", "service", "--time=0", podman.address]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "CONTAINERS_CONF": str(folder / "containers.conf")}
    env["XDG_RUNTIME_DIR"] = str(folder)
    with open(folder / "log", "w") as log:
        # Each `conmon` inherits the working folder, and may drop a file named `oom` there.
        service = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        wait_until(lambda: _is_listening(folder / "socket") or service.poll() is not None)
        assert service.poll() is None, (folder / "log").read_text()
        with docker.APIClient(podman.address, version="auto") as podman.api:
            podman.import_image(BUSYBOX)
            podman.import_image(DEFAULT_IMAGE, _python_files())
            yield podman
            assert podman.containers() == []
    finally:
        service.kill()
        service.wait()
        wait_until(lambda: not _kill_all_in(folder))
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)  # An image's folders are read-only.
        shutil.rmtree(folder)


def _is_listening(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _own_namespaces(own_network):
    """Root's Podman mounts and writes outside the folders that it is given. Here, all of that ends with it."""
    if os.getuid():
        return []
    private = [word for path in ("/run", "/var/lib") for word in ("--tmpfs", path)]
    private += ["--unshare-net"] * own_network
    return ["bwrap", "--dev-bind", "/", "/", *private, "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--"]


def _kill_all_in(folder):
    """Podman leaves a `conmon` for each command, for five minutes. Ours work in our folder."""
    ours = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, FileNotFoundError):  # psutil 7.0 lets the latter out for a process that is ending.
            if process.cwd() == str(folder):
                ours.append(process)
                process.kill()
    return ours
