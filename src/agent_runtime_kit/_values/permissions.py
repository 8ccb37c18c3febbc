"""What an agent may do, and one thing that it asks to do."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import model_validator
from pydantic.dataclasses import dataclass

from .base import EMPTY, INPUT, OUTPUT, Data, refuse_unknown_fields


class PermissionMode(StrEnum):
    STRICT = "strict"
    CAUTIOUS = "cautious"
    DEFAULT = "default"
    PERMISSIVE = "permissive"


class FilesystemAccess(StrEnum):
    READ_ONLY = "read-only"
    WORKSPACE_WRITE = "workspace-write"
    FULL_ACCESS = "full-access"


class ToolKind(StrEnum):
    READ = "read"
    EDIT = "edit"
    SHELL = "shell"
    WEB = "web"
    SUBAGENT = "subagent"
    MCP = "mcp"
    FUNCTION = "function"
    OTHER = "other"


@dataclass(frozen=True, config=INPUT)
class PermissionProfile:
    """By default the agent edits and tests its workspace, changes nothing else and is offline."""

    mode: PermissionMode = PermissionMode.DEFAULT
    filesystem: FilesystemAccess = FilesystemAccess.WORKSPACE_WRITE
    network: bool = False
    allowed_tools: tuple[str, ...] = ()
    disallowed_tools: tuple[str, ...] = ()
    writable_paths: tuple[Path, ...] = ()
    hidden_paths: tuple[Path, ...] = ()
    readable_paths: tuple[Path, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    allowed_commands: tuple[str, ...] = ()
    """Leading words, such as `git diff`. Every command of a line must start with one entry."""
    disallowed_commands: tuple[str, ...] = ()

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
    def _known_fields(cls, given: Any) -> Any:
        return refuse_unknown_fields(cls, given)

    @property
    def effective_filesystem(self) -> FilesystemAccess:
        strict = self.mode is PermissionMode.STRICT
        return FilesystemAccess.READ_ONLY if strict else self.filesystem


@dataclass(frozen=True, config=OUTPUT)
class ToolCall:
    """A call that the agent wants to make. An MCP tool is named `server/tool`."""

    call_id: str
    tool_name: str
    kind: ToolKind
    arguments: Data = EMPTY
    command: str | None = None
    paths: tuple[Path, ...] = ()
    agent_id: str | None = None
    """The subagent that makes the call, or None for the main agent."""
    commands: tuple[tuple[str, ...], ...] | None = ()
    """For `approve`: the argument list of each command in `command`, or None if not certain."""
    typed_into: str | None = None
    """If `command` is text for the input of a running command, an id of that command."""
