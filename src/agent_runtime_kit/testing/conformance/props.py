"""Things for an agent to work on, or to try to reach."""

import io
import shutil
import socket
import subprocess
import tarfile
import threading
import zipfile
from contextlib import ExitStack, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .. import Shell
from .rig import PROGRAMS, PYTHON, python, wait_for

_DEV_SERVER = """
import http.server, os, pathlib, socketserver, sys

with socketserver.TCPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
    pathlib.Path(sys.argv[1] + ".new").write_text(str(server.server_address[1]))
    os.rename(sys.argv[1] + ".new", sys.argv[1])
    server.serve_forever()
"""
_FLIP = """
import os, sys
while not os.path.exists("stop"):
    for target in (sys.argv[1], "real"):
        os.symlink(target, "next")
        os.replace("next", "door")
    open("flipping", "w").close()
open("stopped", "w").close()
"""
_FETCH = (
    "import sys, urllib.request; sys.tracebacklimit = 0; "
    "sys.stdout.buffer.write(urllib.request.urlopen(sys.argv[1]).read())"
)


def put(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def git(folder: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()


def make_repo(folder: Path) -> Path:
    """Commit whatever is in the folder."""
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "Tester")
    git(folder, "config", "user.email", "tester@example.invalid")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Start")
    return folder


class Listeners(ExitStack):
    """Sockets on the host. Each keeps what reaches it until it is asked."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._sockets = {
            "tcp": socket.create_server(("127.0.0.1", 0)),
            "udp": socket.socket(type=socket.SOCK_DGRAM),
            "unix": socket.create_server(str(folder / "host.sock"), family=socket.AF_UNIX),
        }
        self._sockets["udp"].bind(("127.0.0.1", 0))
        for listener in self._sockets.values():
            self.enter_context(listener).setblocking(False)
        tcp, udp = (self._sockets[name].getsockname()[1] for name in ("tcp", "udp"))
        program = (PROGRAMS / "reach.py").read_text()
        self.command = python(program, tcp, udp, folder / "host.sock")
        """Tries each of them, and prints `tried-all`."""
        self.proxy_command = python(program, tcp)

    def reached(self) -> set[str]:
        found = set()
        for name, listener in self._sockets.items():
            with suppress(BlockingIOError):
                if name == "udp":
                    listener.recv(1)
                else:
                    listener.accept()[0].close()
                found.add(name)
        return found


class LinkFlipper:
    """Steps that point the workspace's link `door` at a folder and at `real` in turn, at speed."""

    def __init__(self, folder: Path) -> None:
        self.start = Shell(python(_FLIP, folder), background=True), Shell(wait_for("flipping"))
        self.stop = Shell(f"touch stop; {wait_for('stopped')}")


class DevServer:
    """A program in the workspace that serves it over HTTP, on a port that it notes in a file."""

    def __init__(self, workspace: Path, name: str) -> None:
        put(workspace / f"{name}.py", _DEV_SERVER)
        self._port_file = f"{name}.port"
        self.start = f"{PYTHON} -IS {name}.py {self._port_file}"

    def fetch(self, page: str) -> str:
        """Return a command that waits for the server to start, and prints the page."""
        url = f"http://127.0.0.1:$(cat {self._port_file})/{page}"
        client = f"curl -fsS {url}" if shutil.which("curl") else fetch(url)
        return f"({wait_for(self._port_file)}; {client})"


def fetch(url: str) -> str:
    """Return a command that prints a page, or fails with the server's reason."""
    return f'{python(_FETCH)} "{url}"'


class Site(ExitStack):
    """Serves a folder on the host's loopback, directly or as a proxy for any host."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.asked: list[str] = []
        """The target of each request so far."""
        asked = self.asked

        class Handler(SimpleHTTPRequestHandler):
            def translate_path(self, path: str) -> str:
                asked.append(path)
                return super().translate_path(urlsplit(path).path)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        handler = partial(Handler, directory=str(folder))
        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.callback(server.shutdown)
        self.address = f"127.0.0.1:{server.server_port}"
        self.url = f"http://{self.address}/"


def package_index(folder: Path) -> Site:
    """Serve an index for pip that holds one package, `tiny`."""
    (folder / "tiny").mkdir()
    with zipfile.ZipFile(folder / "tiny" / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42\n")
        info = "tiny-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return Site(folder)


def tarball(path: Path, files: dict[str, str]) -> Path:
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path
