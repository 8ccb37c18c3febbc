"""A sandbox proves itself on this machine before its first use."""

import os
import select
import shlex
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._values.permissions import FilesystemAccess
from .boundary import ROOT, Access, Boundary
from .bubblewrap import find_bubblewraps
from .seatbelt import Seatbelt
from .shell import Sandbox, run_command

WAYS_OUT = (
    "Install bubblewrap and allow user namespaces; or deny the shell with "
    "disallowed_tools=['shell'], and set no verify_command; or, if a container is your boundary, "
    "state filesystem='full-access' with network=True."
)
_PATIENCE = 20.0
_proven: dict[str | None, Sandbox] = {}  # By PATH.


class SandboxError(Exception):
    def __init__(self, problem: str) -> None:
        super().__init__(f"the shell cannot be confined here: {problem}. {WAYS_OUT}")


@dataclass(frozen=True)
class Probe:
    """A bash command to run inside `boundary`, and the evidence that it leaves."""

    boundary: Boundary
    listener: socket.socket

    @property
    def command(self) -> str:
        inside, outside = (shlex.quote(str(path)) for path in self._files)
        port = self.listener.getsockname()[1]
        return f"(: > {outside}); (: <> /dev/tcp/127.0.0.1/{port}); : > {inside}"

    @property
    def _files(self) -> tuple[Path, Path]:
        return self.boundary.workspace / "inside", self.boundary.workspace.parent / "outside"

    def problem(self, output: str) -> str | None:
        inside, outside = self._files
        if outside.exists():
            return "it let a write outside the workspace through"
        connections = select.poll()
        connections.register(self.listener, select.POLLIN)
        if connections.poll(0):
            return "it let a connection to the host through"
        return None if inside.exists() else f"it could not run a command ({output.strip()[-300:]})"


@contextmanager
def sandbox_probe() -> Iterator[Probe]:
    """Yield a self-test for a sandbox: run its `command` inside, then ask for its `problem`."""
    with tempfile.TemporaryDirectory() as top, socket.create_server(("127.0.0.1", 0)) as listener:
        workspace = Path(top).resolve() / "workspace"
        workspace.mkdir()
        rules = ((ROOT, Access.READ), (workspace, Access.WRITE))
        yield Probe(Boundary(workspace, FilesystemAccess.WORKSPACE_WRITE, False, rules), listener)


def find_sandboxes() -> list[Sandbox]:
    if sys.platform == "darwin":
        return [Seatbelt()]
    return [*find_bubblewraps()] if sys.platform == "linux" else []


async def proven_sandbox() -> Sandbox:
    """Return the first sandbox that passes the probe, or raise `SandboxError`."""
    path = os.environ.get("PATH")
    if path not in _proven:
        problems = []
        for sandbox in find_sandboxes():
            if not (problem := await _try(sandbox)):
                _proven[path] = sandbox
                break
            problems.append(f"{sandbox.program} failed its self-test: {problem}")
        else:
            raise SandboxError("; ".join(problems) or "bubblewrap (bwrap) was not found")
    return _proven[path]


async def _try(sandbox: Sandbox) -> str | None:
    with sandbox_probe() as trial:
        try:
            result = await run_command(trial.command, sandbox, trial.boundary, {}, _PATIENCE)
        except OSError as error:
            return f"it could not start ({error})"
        return trial.problem(result.output)
