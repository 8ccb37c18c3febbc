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
    """The task's limits. The core enforces them, and an adapter may pass them on as a backstop."""

    usd: float | None = None
    """The task's `budget_usd`, or None for no limit."""
    tokens: int | None = None
    """The task's `budget_tokens`, or None for no limit."""
    turns: int | None = None
    """The task's `max_turns`: the most model calls, or None for no limit."""
    shared: bool = False
    """Whether the task also draws on a `SharedBudget`, which may end it sooner."""
    repeats: int = 10
    """The task's `max_repeats`: how many equal calls or empty replies in a row end the run."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """All of a task but its prompt. Tasks with equal jobs can use the same prepared context."""

    login: Login
    """What `Adapter.login` returned for this task."""
    boundary: Boundary
    """The task's permissions, resolved to the paths and hosts that the agent may use."""
    mode: PermissionMode
    """The task's permission mode. `boundary` and `lists` already reflect it."""
    lists: ToolLists
    """Says which of the vendor's tools to offer to the model."""
    needs_approval: bool
    """The task has `approve`, so every tool call must wait for `Host.permit`."""
    system: str | None
    """Text to add to the vendor's own system prompt, not to replace it with."""
    model: str | None
    """The task's model, else the runtime's `default_model`. None means the vendor's default."""
    reasoning_effort: str | None
    """One of the profile's `reasoning_efforts`, or None for the vendor's default."""
    functions: tuple[ToolSpec, ...]
    """The caller's function tools that the lists permit. By `launch` and `open` there may be
    more: the MCP servers' tools under `kit_runs_mcp`, and the reader of long results."""
    mcp_servers: tuple[McpServerConfig, ...]
    """Under `kit_runs_mcp`, `launch` and `open` find none here."""
    schema: Mapping[str, Any] | None
    """The answer's schema, rewritten for this vendor. Its root is an object."""
    limits: Limits
    """The task's budgets, which the core enforces."""
    session_id: str | None
    """The session that `Process.open` must resume, or None for a new conversation."""
    fork_session: bool
    """Resume a copy of `session_id` under a new id, and leave the original as it is."""
    environment: Mapping[str, str] = field(repr=False)
    """All variables of the agent's commands, with the task's `env` and no vendor's key."""
    compact_at: int | None = None
    """Compact the history once it has about this many tokens. By default, near the window."""
    runs_commands: bool = True
    """There is a shell, a `verify_command` or an isolated copy. Without, no sandbox is needed."""
    project_instructions: bool = True
    """The core adds them. If this is false, the vendor must not read any by itself."""

    @property
    def workspace(self) -> Path:
        """The task's working directory, as an absolute path with its links resolved."""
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
    """The job that was passed to `Adapter.plan`."""
    process_key: object = field(default=None, repr=False)
    """All that is fixed at launch. A process serves later plans whose key is equal."""
    kit_tools: tuple[ToolSpec, ...] = ()
    """The kit's own tools that the model is offered, beside `job.functions`."""

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        """All tools to offer to the model whose calls go to `Host.call_tool`."""
        return self.kit_tools + self.job.functions


@dataclass(frozen=True)
class Image:
    """An image that goes to the model with a prompt. The core has checked its format and size."""

    media_type: str
    """`image/png`, `image/jpeg` or `image/webp`."""
    data: bytes = field(repr=False)
    """The bytes of the image file, not encoded as base64."""


@dataclass(frozen=True)
class Prompt:
    """The user's message for one turn: the goal, steering text, or a request for a repair."""

    text: str
    """Send it whole, and do not let the vendor expand an `@path` or a `/command` in it."""
    images: tuple[Image, ...] = ()
    """The task's images, which come with the goal and with no later prompt."""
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
