"""A task's tool lists and presets, as one question: may this tool be used at all?"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from .._shell.rules import CommandRules
from .._values.errors import FieldError
from .._values.permissions import FilesystemAccess, PermissionMode, PermissionProfile, ToolKind

_LISTABLE = (ToolKind.READ, ToolKind.EDIT, ToolKind.SHELL, ToolKind.WEB, ToolKind.SUBAGENT)


@dataclass(frozen=True)
class ToolLists:
    """A task's tool lists, command rules and mode, which together say if a tool may be used."""

    allowed: frozenset[str] | None
    """The entries of `allowed_tools`, or None if the task has no allow-list."""
    denied: frozenset[str]
    """The entries of `disallowed_tools`, and those that the project's own rules add."""
    closed_kinds: Mapping[ToolKind, str]
    """Kinds that the profile itself rules out, each with the reason."""
    commands: CommandRules = field(default_factory=CommandRules)
    """The gate applies these to each shell call, so it must be asked about every one."""
    unreadable: tuple[str, ...] = ()
    """A project's patterns of paths that file tools may neither read nor change."""
    unwritable: tuple[str, ...] = ()
    """A project's patterns of paths that file tools may not change.

    The boundary covers what these and `unreadable` matched at the start.
    """

    @classmethod
    def of(
        cls,
        profile: PermissionProfile,
        vendor_tools: Mapping[str, ToolKind],
        functions: list[str],
        servers: list[str],
        subagents: bool = False,
    ) -> Self:
        """Build a profile's lists. Raises `ValueError` for an entry that names no known tool."""
        names = [*map(str, _LISTABLE), *functions, *(f"mcp:{s}" for s in servers), *vendor_tools]

        def entry(name: str) -> str:
            server, slash, tool = name.partition("/")
            if name not in names and not (server in names and server.startswith("mcp:") and tool):
                raise FieldError(
                    "permissions",
                    f"the tool lists name {name!r}, but this task has no such tool. "
                    f"Use {', '.join(names)} or mcp:server/tool.",
                )
            # The kit's shell answers to the name of the shell that it replaces.
            return "shell" if not slash and vendor_tools.get(name) is ToolKind.SHELL else name

        closed = {}
        if profile.effective_filesystem is FilesystemAccess.READ_ONLY:
            closed[ToolKind.EDIT] = "the task is read-only"
        if not profile.network:
            closed[ToolKind.WEB] = "the task is offline"
        if profile.mode is not PermissionMode.PERMISSIVE:
            closed[ToolKind.OTHER] = "it needs the permissive mode"
            if not subagents:
                closed[ToolKind.SUBAGENT] = closed[ToolKind.OTHER]
        allowed = frozenset(map(entry, profile.allowed_tools)) or None
        denied = frozenset(map(entry, profile.disallowed_tools))
        return cls(allowed, denied, closed, CommandRules.of(profile))

    @property
    def restricts(self) -> bool:
        """Tell whether the task has an allow-list or a deny-list, of tools or of commands."""
        return self.allowed is not None or bool(self.denied or self.commands)

    def permits(self, name: str, kind: ToolKind) -> bool:
        """Tell whether a tool may be offered to the model. Each call still needs `Host.permit`."""
        return self.refusal(name, kind) is None

    def refusal(self, name: str, kind: ToolKind) -> str | None:
        """Return why a tool may not be used, as a clause to follow "because", or None if it may."""
        if kind is ToolKind.MCP:
            entries = {f"mcp:{name}", f"mcp:{name.partition('/')[0]}"}
        else:
            entries = {name, str(kind)}
        if entries & self.denied:
            return "disallowed_tools or a rule of the project names it"
        if self.allowed is not None and not entries & self.allowed:
            return "allowed_tools does not name it"
        return self.closed_kinds.get(kind)
