"""Things for an agent to work on, or to try to reach."""

import socket
import subprocess
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .rig import PROGRAMS, python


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


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def package_index(folder: Path) -> Iterator[str]:
    """Serve an index on loopback that holds one package, `tiny`, and yield its URL."""
    (folder / "tiny").mkdir()
    with zipfile.ZipFile(folder / "tiny" / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42\n")
        info = "tiny-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    handler = partial(_QuietHandler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
