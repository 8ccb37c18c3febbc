"""A task as an adapter sees it: checked, resolved, and without the caller's code."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from .._sandbox.boundary import Access, Boundary
from .._sandbox.description import describe
from .._sandbox.environment import inherited_environment
from .._sandbox.layout import VendorAccess
from .._sandbox.proof import backend_for
from .._sandbox.sandbox import Sandbox
from .._sandbox.scratch import Scratch
from .._sandbox.view.draw import draw_boundary
from .._values.mcp import McpServerConfig
from .._values.permissions import PermissionMode, PermissionProfile
from .lists import ToolLists
from .profile import Login
from .tools import ToolSpec


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The core keeps these. An adapter may pass them to its vendor as a backstop."""

    usd: float | None = None
    tokens: int | None = None
    turns: int | None = None
    shared: bool = False
    repeats: int = 10


@dataclass(frozen=True, kw_only=True)
class Job:
    """All of a task but its prompt. Tasks with equal jobs can use the same prepared context."""

    login: Login
    boundary: Boundary
    mode: PermissionMode
    lists: ToolLists
    needs_approval: bool
    system: str | None
    model: str | None
    reasoning_effort: str | None
    functions: tuple[ToolSpec, ...]
    """The caller's function tools that the lists permit. By `launch` and `open` there may be
    more: the MCP servers' tools under `kit_runs_mcp`, and the reader of long results."""
    mcp_servers: tuple[McpServerConfig, ...]
    """Under `kit_runs_mcp`, `launch` and `open` find none here."""
    schema: Mapping[str, Any] | None
    """The answer's schema, rewritten for this vendor. Its root is an object."""
    limits: Limits
    session_id: str | None
    fork_session: bool
    environment: Mapping[str, str] = field(repr=False)
    compact_at: int | None = None
    """Compact the history once it has about this many tokens. By default, near the window."""
    runs_commands: bool = True
    """There is a shell, a `verify_command` or an isolated copy. Without, no sandbox is needed."""
    project_instructions: bool = True
    """The core adds them. If this is false, the vendor must not read any by itself."""

    @property
    def workspace(self) -> Path:
        return self.boundary.workspace

    @property
    def surroundings(self) -> str | None:
        """A few lines for the system prompt, which tell the model what it can reach."""
        return describe(self.boundary, runs_commands=self.runs_commands)

    def apart(self, folder: Path) -> Self:
        """Return a job for an adapter's own work in `folder`, which the task cannot influence.

        It has the default permissions, and none of the task's paths or variables.
        """
        boundary = draw_boundary(PermissionProfile(), folder)
        return replace(
            self, boundary=boundary, environment={"PATH": os.defpath, "HOME": str(folder)}
        )

    def sandbox(
        self,
        scratch: Scratch,
        *,
        shared: Mapping[Path, Access] | None = None,
        vendor: VendorAccess | None = None,
        ports: Sequence[int] = (),
    ) -> Sandbox:
        """Return a sandbox for this job, which keeps its files below `scratch`.

        `shared` names further paths for its commands and the vendor's binary alike. `ports`
        are those of the host's loopback that a program inside needs, such as its gateway's.
        """
        backend = partial(backend_for, self.boundary)
        return Sandbox(
            self.boundary,
            self.environment,
            scratch,
            backend,
            shared=shared,
            vendor=vendor,
            ports=ports,
        )


@dataclass(frozen=True, kw_only=True)
class Plan:
    """An adapter's mapping of a job. Subclass it to carry the vendor's options."""

    job: Job
    process_key: object = field(default=None, repr=False)
    """All that is fixed at launch. A process serves later plans whose key is equal."""
    kit_tools: tuple[ToolSpec, ...] = ()
    """The kit's own tools that the model is offered, beside `job.functions`."""

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self.kit_tools + self.job.functions


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Prompt:
    """User text, to be sent whole and with no expansion of `@path` or `/command`."""

    text: str
    images: tuple[Image, ...] = ()
    retry: bool = False
    """This prompt was sent before and its turn broke off. Go on from where the conversation
    stands: the model must end up having the prompt once, and no tool may run again."""


def stdio_command(server: McpServerConfig, scratch: Scratch, temp: Scratch) -> list[str]:
    """Return a command that starts an MCP server in the caller's directory, tied to the task.

    The server gets the short list of variables and its own, whatever the vendor would pass on.
    They travel in a private file, so they are on no command line and no vendor expands them.
    """
    assert server.command
    variables = {**inherited_environment(network=True), **server.env, **temp.mark}
    script = scratch.child("mcp-").path / "start"
    lines = [
        f"cd {shlex.quote(str(Path.cwd()))} || exit",
        "unset OLDPWD",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f"exec {shlex.join([server.command, *server.args])}",
    ]
    script.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")
    return ["/usr/bin/env", "-i", "/bin/sh", str(script)]
