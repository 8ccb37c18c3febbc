"""Codex's executor, which runs a task's commands and patches, and what Codex may ask of it."""

import asyncio
import base64
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import codex_cli_bin  # type: ignore[import-untyped]

from agent_runtime_kit import FilesystemAccess, ToolKind
from agent_runtime_kit.adapter import Access, Boundary, Job, Sandbox, Scratch

from .gate import Gate
from .relay import MAX_MESSAGE, Link
from .workarounds import is_skill_lookup, shell_programs

_ROOT = Path("/")
_HANDSHAKE = ("initialize", "initialized", "environment/info", "environment/status")
_READS = ("fs/getMetadata", "fs/readFile", "fs/canonicalize", "fs/open")


@dataclass(frozen=True)
class Executor:
    link: Link
    sandbox: Sandbox | None
    """None if the task runs no command. The relay then checks each path."""
    variables: dict[str, str]
    """Those of the agent's shell."""


@asynccontextmanager
async def start_executor(job: Job, gate: Gate, temp: Scratch) -> AsyncIterator[Executor]:
    package = codex_cli_bin.bundled_package_dir()
    programs = shell_programs(package, temp)
    argv = [f"{package}/bin/codex-exec-server", "--listen=stdio", "--concurrent-requests=32"]
    # A config.toml in a home that the agent can write could add MCP servers.
    settings = {"CODEX_HOME": str(programs), "TOKIO_WORKER_THREADS": "1"}
    shared = dict.fromkeys((package, programs), Access.READ)
    sandbox = replace(job, boundary=_executors_boundary(job, gate)).sandbox(temp, shared=shared)
    ours, theirs = socket.socketpair()
    with ours, theirs, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        streams = [theirs.fileno(), theirs.fileno(), nowhere.fileno()]
        async with sandbox, sandbox.started(argv, streams, settings):
            theirs.close()
            reader, writer = await asyncio.open_connection(sock=ours, limit=MAX_MESSAGE)
            path = {"PATH": f"{sandbox.environment['PATH']}:{programs}"}
            try:
                yield Executor(
                    Link(reader, writer, partial(_vet, job, gate)),
                    sandbox if job.runs_commands else None,
                    {**sandbox.environment, **path},
                )
            finally:
                writer.transport.abort()


def _executors_boundary(job: Job, gate: Gate) -> Boundary:
    if not job.runs_commands:
        # No command can swap a link after its check, so this works where no sandbox does.
        return Boundary(job.workspace, FilesystemAccess.FULL_ACCESS, True, ((_ROOT, Access.WRITE),))
    if job.boundary.confines and job.boundary.filesystem is FilesystemAccess.FULL_ACCESS:
        return job.boundary.with_rules({gate.folder: Access.NONE})
    return job.boundary


async def _vet(job: Job, gate: Gate, method: str, params: dict[str, Any]) -> str | None:
    """Refuse all that is not named here, such as `environmentConfig/read` and `http/request`."""
    if method in _HANDSHAKE:
        return None
    if method == "process/write":
        # Codex 0.173 runs no hook for `write_stdin`.
        return await gate.permit_typing(base64.b64decode(params["chunk"]).decode(errors="replace"))
    if method.startswith("process/") and job.lists.permits("exec_command", ToolKind.SHELL):
        return None
    if not method.startswith("fs/") or is_skill_lookup(method, params):
        return f"{method} is not available."
    if job.runs_commands:
        return None
    path = unquote(params.get("path", "").removeprefix("file://"), errors="surrogateescape")
    access = job.boundary.access(path) if path else Access.NONE
    if access is Access.WRITE or (access is Access.READ and method in _READS):
        return None
    return f"{path} is outside what this task may reach."
