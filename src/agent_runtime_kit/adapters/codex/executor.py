"""Codex's executor, which runs a task's commands and patches, and what Codex may ask of it."""

import asyncio
import base64
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from codex_cli_bin import bundled_package_dir  # type: ignore[import-untyped]

from agent_runtime_kit import FilesystemAccess, ToolKind
from agent_runtime_kit.adapter import Access, Boundary, Job, Sandbox, Scratch

from .gate import Gate
from .relay import MAX_MESSAGE, Link
from .workarounds import is_skill_lookup, shell_programs

_HANDSHAKE = ("initialize", "initialized", "environment/info", "environment/status")
_READS = ("fs/getMetadata", "fs/readFile")
_WRITES = ("fs/writeFile", "fs/createDirectory", "fs/remove")


@asynccontextmanager
async def executor(
    job: Job, gate: Gate, scratch: Scratch, hidden: Path
) -> AsyncIterator[tuple[Link, Sandbox]]:
    package = bundled_package_dir()
    programs = shell_programs(package, scratch)
    variables = {**job.environment, "PATH": f"{job.environment['PATH']}:{programs}"}
    # The package is read-only even in the workspace's .venv, because the host runs it too.
    sandbox = replace(job, boundary=_boundary(job, hidden), environment=variables).sandbox(
        scratch, shared=dict.fromkeys((package, programs), Access.READ)
    )
    argv = [f"{package}/bin/codex-exec-server", "--listen=stdio", "--concurrent-requests=32"]
    own = {"CODEX_HOME": str(programs), "PATH": os.defpath, "TOKIO_WORKER_THREADS": "1"}
    ours, theirs = socket.socketpair()
    with ours, theirs, Path(os.devnull).open("wb") as errors:
        streams = [theirs.fileno(), theirs.fileno(), errors.fileno()]
        async with sandbox, sandbox.started(argv, streams, own, standby=True):
            theirs.close()
            reader, writer = await asyncio.open_connection(sock=ours, limit=MAX_MESSAGE)
            try:
                yield Link(reader, writer, partial(_refusal, job, gate, {})), sandbox
            finally:
                writer.transport.abort()


def _boundary(job: Job, hidden: Path) -> Boundary:
    if not job.runs_commands:
        # This needs no sandbox: each path is checked, and no command can then swap a link.
        everything = ((Path("/"), Access.WRITE),)
        return Boundary(job.workspace, FilesystemAccess.FULL_ACCESS, True, everything)
    if job.boundary.confines and job.boundary.filesystem is FilesystemAccess.FULL_ACCESS:
        return job.boundary.with_rules({hidden: Access.NONE})
    return job.boundary


async def _refusal(
    job: Job, gate: Gate, owners: dict[str, str], method: str, params: dict[str, Any]
) -> str | None:
    """Refuse all that is not named here, such as `environmentConfig/read` and `http/request`."""
    if method == "process/start":
        owners[params["processId"]] = params["metadata"]["threadId"]
    if method == "process/write":
        # Codex 0.173 runs no hook for `write_stdin`, and ends a command that it cannot write to.
        text = base64.b64decode(params["chunk"]).decode(errors="replace")
        reason = await gate.permit_typing(owners[params["processId"]], params["processId"], text)
        return reason and f"{reason} The command was ended."
    has_shell = job.lists.permits("exec_command", ToolKind.SHELL)
    if method in _HANDSHAKE or (method.startswith("process/") and has_shell):
        return None
    if method not in (*_READS, *_WRITES) or is_skill_lookup(method, params):
        return f"{method} is not available."
    if job.runs_commands:
        return None
    if not params["path"].startswith("file:///"):
        return "Only local files can be reached."
    path = Path(unquote(params["path"].removeprefix("file://"), errors="surrogateescape"))
    # A link is removed where it lies, not where it leads.
    found = set(map(job.boundary.access, [path, path.parent] if method == "fs/remove" else [path]))
    allowed = {Access.WRITE, Access.READ} if method in _READS else {Access.WRITE}
    return None if found <= allowed else f"{path} is outside what this task may reach."
