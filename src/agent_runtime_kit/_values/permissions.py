"""What an agent may do, and one thing that it asks to do."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import model_validator
from pydantic.dataclasses import dataclass

from .base import EMPTY, INPUT, OUTPUT, Data, refuse_common_mistakes


class PermissionMode(StrEnum):
    """Which tools an agent is offered. No mode widens what it may read, write or reach."""

    STRICT = "strict"
    """Read-only and offline, whatever `filesystem` says. With `network=True` it is refused."""
    CAUTIOUS = "cautious"
    """The same as `default`, except that a task without `approve` is refused."""
    DEFAULT = "default"
    """The tools that the kit has vetted. Nobody is asked unless the task has `approve`."""
    PERMISSIVE = "permissive"
    """Also the vendor's further tools, as far as they stay inside the sandbox and the limits."""


class FilesystemAccess(StrEnum):
    """What an agent may change, with its file tools and its shell alike."""

    READ_ONLY = "read-only"
    """Nothing of yours. The shell still runs, with a private home folder and `/tmp`."""
    WORKSPACE_WRITE = "workspace-write"
    """The working directory, its git history and `writable_paths`."""
    FULL_ACCESS = "full-access"
    """Anything that your user may. The agent also sees all files, except `hidden_paths`."""


class ToolKind(StrEnum):
    """What a tool does, in the same words for every vendor. Match on this, not on tool names."""

    READ = "read"
    """It reads or searches files, or otherwise changes nothing, like a to-do list."""
    EDIT = "edit"
    """It creates, changes or deletes files. A shell command that does so is still `shell`."""
    SHELL = "shell"
    """It runs a command, or types into one that is running."""
    WEB = "web"
    """It searches the web or fetches a page, which needs `network=True`."""
    SUBAGENT = "subagent"
    """It hands work to a subagent, whose own calls then carry an `agent_id`."""
    MCP = "mcp"
    """It belongs to one of the task's `mcp_servers`, and is named `server/tool`."""
    FUNCTION = "function"
    """It is a Python function, usually one of the task's `tools`."""
    OTHER = "other"
    """Any further tool of the vendor's. It needs the permissive mode."""


@dataclass(frozen=True, config=INPUT)
class PermissionProfile:
    """What an agent may read, change, run and reach.

    By default it edits and tests its workspace, changes nothing else and is offline. Relative paths
    start at the workspace. A runtime that cannot enforce a profile refuses the task.
    """

    mode: PermissionMode = PermissionMode.DEFAULT
    """Which tools are offered. A string such as `"strict"` works too."""
    filesystem: FilesystemAccess = FilesystemAccess.WORKSPACE_WRITE
    """What the agent may change. A string such as `"read-only"` works too."""
    network: bool = False
    """Whether commands may reach any host, and web tools are offered.

    The agent's own model calls do not need it. To open only some hosts, use `allowed_hosts`.
    """
    allowed_tools: tuple[str, ...] = ()
    """The only tools that may be used. Empty means no restriction.

    An entry is a kind (`read`, `edit`, `shell`, `web`, `subagent`), `mcp:server`,
    `mcp:server/tool`, a function's name or a vendor's tool name. An unknown one is refused.
    """
    disallowed_tools: tuple[str, ...] = ()
    """Tools that may not be used, named as in `allowed_tools`, over which this list wins."""
    writable_paths: tuple[Path, ...] = ()
    """Files and folders outside the workspace that the agent may change too. They must exist."""
    hidden_paths: tuple[Path, ...] = ()
    """Paths, or patterns as in `.gitignore`, that neither tools nor commands can read."""
    readable_paths: tuple[Path, ...] = ()
    """Files and folders to show beside the workspace, the system and your toolchains.

    They must exist. `["/"]` shows the whole computer, apart from credential stores.
    """
    allowed_hosts: tuple[str, ...] = ()
    """The only hosts that an offline task may reach.

    Entries look like `pypi.org`, `*.example.com`, `example.com:8443` or `localhost:5432`. Together
    with `network=True` or the strict mode, the task is refused.
    """
    allowed_commands: tuple[str, ...] = ()
    """The only commands that may run, by their first words, such as `git diff`.

    Every command of a line must start with one entry, also after `&&` or in a pipe. Empty means no
    restriction.
    """
    disallowed_commands: tuple[str, ...] = ()
    """Commands that may not run, such as `git push`. This list wins over `allowed_commands`.

    It judges the line that the model wrote, and not what a script or program then does.
    """

    if TYPE_CHECKING:
        # Type checkers see what is accepted here, and what it becomes above.
        def __init__(
            self,
            mode: PermissionMode | str = ...,
            filesystem: FilesystemAccess | str = ...,
            network: bool = ...,
            allowed_tools: Sequence[str] = ...,
            disallowed_tools: Sequence[str] = ...,
            writable_paths: Sequence[str | Path] = ...,
            hidden_paths: Sequence[str | Path] = ...,
            readable_paths: Sequence[str | Path] = ...,
            allowed_hosts: Sequence[str] = ...,
            allowed_commands: Sequence[str] = ...,
            disallowed_commands: Sequence[str] = ...,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _common_mistakes(cls, given: Any) -> Any:
        return refuse_common_mistakes(cls, given)

    @property
    def effective_filesystem(self) -> FilesystemAccess:
        """The access that applies: `read-only` in the strict mode, and otherwise `filesystem`."""
        strict = self.mode is PermissionMode.STRICT
        return FilesystemAccess.READ_ONLY if strict else self.filesystem


@dataclass(frozen=True, config=OUTPUT)
class ToolCall:
    """A call that the agent wants to make, as `approve` and `ToolRequested` show it."""

    call_id: str
    """Unique within the run. The call's `ToolCallAudit` has the same id."""
    tool_name: str
    """The vendor's own name for the tool, a function's name, or `server/tool` for MCP."""
    kind: ToolKind
    """What the tool does. Unlike its name, this is the same on every vendor."""
    arguments: Data = EMPTY
    """The arguments in the tool's own format. Events redact them, and `approve` sees them all."""
    command: str | None = None
    """The whole line of a shell call, and None for other tools. To judge it, use `commands`."""
    paths: tuple[Path, ...] = ()
    """The files or folders that a file tool names. Empty for a shell call."""
    agent_id: str | None = None
    """The subagent that makes the call, or None for the main agent."""
    commands: tuple[tuple[str, ...], ...] | None = ()
    """For `approve`: the argument list of each command in `command`, also after `&&` or in a pipe.

    None means that the line could not be parsed with certainty. It is empty for other tools, and in
    events.
    """
    typed_into: str | None = None
    """If `command` is text for the input of a running command, an id of that command."""
