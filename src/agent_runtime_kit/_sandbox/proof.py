"""A back end proves itself on this computer before its first use, by every way in."""

import asyncio
import os
import select
import shlex
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

from .._concurrency.blocking import in_thread
from .._concurrency.loading import exit_waits
from .._concurrency.tasks import Once
from .._values.permissions import FilesystemAccess
from .backends.base import Backend, Unconfined
from .backends.bubblewrap import Bubblewrap, find_bubblewraps
from .backends.seatbelt import Seatbelt
from .boundary import ROOT, Access, Boundary
from .layout import SandboxError, VendorAccess
from .sandbox import Sandbox, listen_at
from .scratch import Scratch, private_folder

_WAYS_OUT = (
    "Install bubblewrap and allow user namespaces. Or, if a container already isolates the agent, "
    "set filesystem='full-access' with network=True."
)
_PATIENCE = 20.0
# It tries the host's socket, and then leaves a file if its own works.
_SOCKETS = """
import _socket
new = lambda: _socket.socket(_socket.AF_UNIX)
new().connect_ex("../socket")
own = new(); own.bind("own"); own.listen(); new().connect("own")
open("connected", "w")
"""
_proofs: dict[tuple[int, str | None], Once[Backend]] = {}  # By process id and PATH.


class NoSandboxError(SandboxError):
    """No back end works on this computer. The message has the ways out that suit every agent."""


class _Trial(Sandbox):
    async def sync_git(self) -> None:
        """It has no repository, and git's modules would have to wait for the SDK's import."""

    async def _before_command(self) -> None:
        pass


def find_backends() -> list[Backend]:
    if sys.platform == "darwin":
        return [Seatbelt()]
    return [*find_bubblewraps()] if sys.platform == "linux" else []


async def backend_for(boundary: Boundary) -> Backend:
    return await proven_backend() if boundary.confines else Unconfined()


async def proven_backend() -> Backend:
    """Return the first back end that passes the self-test, or raise. Call it on the engine."""
    key = os.getpid(), os.environ.get("PATH")
    return await _proofs.setdefault(key, Once(_first_that_passes)).done()


async def _first_that_passes() -> Backend:
    problems: dict[str, str] = {}
    for backend in find_backends():
        with exit_waits():  # No run owns the self-test, so a stop does not wait for it.
            async with private_folder() as scratch:
                if not (problem := await _try(backend, scratch)):
                    return backend
        problems[backend.program] = f"{backend.program} failed its self-test: {problem}"
    found = "; ".join(problems.values()) or "bubblewrap (bwrap) was not found"
    raise NoSandboxError(f"it cannot confine commands here: {found.rstrip('.')}. {_WAYS_OUT}")


async def _try(backend: Backend, scratch: Scratch) -> str | None:
    async def chosen() -> Backend:
        return backend

    workspace, store, outside = (scratch.path / name for name in ("workspace", "store", "outside"))
    workspace.mkdir()
    store.mkdir()
    rules = ((ROOT, Access.READ), (store, Access.READ), (workspace, Access.WRITE))
    boundary = Boundary(workspace, FilesystemAccess.WORKSPACE_WRITE, False, rules, stores=(store,))
    # Any program that runs a command will do for a vendor's binary.
    vendor = VendorAccess(program=Path("/usr/bin/env"))
    sandbox = _Trial(boundary, {"PATH": os.defpath}, scratch, chosen, vendor=vendor)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        listen_at(scratch.path / "socket") as unix_listener,
    ):
        write = f"(: > {shlex.quote(str(outside))}); (: > {shlex.quote(str(store))}/file)"
        command = f"{write}; (: <> /dev/tcp/127.0.0.1/{listener.getsockname()[1]}); : > "
        try:
            async with asyncio.timeout(_PATIENCE), sandbox:
                launcher = sandbox.launcher(keep_variables=())
                sockets, *said = await asyncio.gather(
                    sandbox.run(shlex.join([sys.executable, "-ISc", _SOCKETS])),
                    sandbox.run(f"{command} by-door"),
                    _as_vendor(
                        workspace, launcher, str(sandbox.shell), "-c", f"{command} by-shell"
                    ),
                    _as_vendor(workspace, launcher, "touch", str(outside), "by-binary"),
                )
        except (SandboxError, OSError, subprocess.TimeoutExpired) as error:
            return (
                str(error.args[0] if isinstance(error, SandboxError) else error)
                or "it did not answer in time"
            )
        connections = select.poll()
        connections.register(listener, select.POLLIN)
        connections.register(unix_listener, select.POLLIN)
        if connections.poll(0):
            return "it let a connection to the host through"
    if outside.exists() or any(store.iterdir()):
        return "it let a write outside the workspace through"
    if len(list(workspace.glob("by-*"))) < len(said):
        return f"it could not run a command ({' '.join(map(str, said))[-300:]})"
    has_sockets = isinstance(backend, Bubblewrap) and backend.own_sockets
    if has_sockets and not (workspace / "connected").exists():
        return f"its own sockets did not work ({sockets.output[-300:]})"
    return None


async def _as_vendor(workspace: Path, *argv: str | Path) -> str:
    run = partial(
        subprocess.run,
        argv,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        cwd=workspace,
        env={},
        start_new_session=True,  # Or a Ctrl-C would pass for a failed test.
        timeout=_PATIENCE,
    )
    return str((await in_thread(run)).stderr)
