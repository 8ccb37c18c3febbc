"""The most that a worker lets a task ask for."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._core.tools.command_lines import check_command
from .._sandbox.hosts import checked_hosts, parse_entries
from .._shell.rules import CommandRules
from .._values.errors import FieldError
from .._values.mcp import McpServerConfig
from .._values.permissions import (
    FilesystemAccess,
    PermissionMode,
    PermissionProfile,
    ToolCall,
    ToolKind,
)
from .._values.task import AgentTask
from .._workspace.project.skills import given_folders
from .hiding import Hiding

_MODES = ("strict", "cautious", "default", "permissive")
_FILESYSTEMS = ("read-only", "workspace-write", "full-access")


class Ceiling:
    """The most that a worker lets a task ask for. A task that asks for more is refused.

    By default that is the current directory, the default profile, no MCP server and no variable.
    """

    def __init__(
        self,
        folders: Sequence[str | Path] = (".",),
        permissions: PermissionProfile | None = None,
        *,
        mcp_servers: Sequence[McpServerConfig] = (),
        env: Sequence[str] = (),
    ) -> None:
        if isinstance(folders, str | Path) or isinstance(env, str) or not folders:
            raise ValueError("Give a ceiling's folders and env as lists, with at least one folder.")
        here, profile = Path.cwd(), permissions or PermissionProfile()
        self.folders = _resolved(here, folders)
        """The folders that tasks may work in. A task's relative paths start at the first."""
        self.permissions = dataclasses.replace(
            profile,
            writable_paths=_resolved(here, profile.writable_paths),
            readable_paths=_resolved(here, profile.readable_paths),
            allowed_hosts=checked_hosts(profile),
        )
        """The loosest profile that a task may have."""
        self._commands = CommandRules.of(profile)
        self._hiding = Hiding(profile.hidden_paths, here, self.folders)
        self.mcp_servers = {server.name: server for server in mcp_servers}
        """The servers that a workflow may ask for, by name."""
        self.env = frozenset(env)
        """The names of the variables that a task may set."""
        for folder in self.folders:
            if not folder.is_dir():
                raise ValueError(f"{str(folder)!r} is not a folder. Create it first.")
        if len(self.mcp_servers) < len(mcp_servers):
            raise ValueError("Two of the mcp_servers have the same name. Rename one.")

    def admit(
        self,
        task: AgentTask[Any],
        servers: Sequence[str] = (),
        *,
        vendor_tools: Mapping[str, ToolKind],
        private: Sequence[Path],
    ) -> AgentTask[Any]:
        """Return the task as it runs here, or raise `FieldError`.

        `private` are the stores that every confined task has hidden by default.
        """
        for name in servers:
            if name not in self.mcp_servers:
                raise _above("mcp_servers", f"has no server {name!r}", self.mcp_servers)
        # Variables such as LD_PRELOAD or BASH_ENV can act before a vendor's sandbox is up.
        for name in sorted(task.env.keys() - self.env):
            raise _above("env", f"lets no task set {name}", self.env)
        if task.verify_command:
            self._check_verify_command(task.verify_command, vendor_tools)

        top = self.folders[0]
        [workspace] = self._within(
            "working_directory", top, [task.working_directory or "."], private
        )
        self._check_paths(task.permissions, workspace, private)
        self._check_profile(task.permissions)
        self._check_hosts(task.permissions)
        self._check_commands(task.permissions, vendor_tools)
        asked, most = task.permissions, self.permissions
        return dataclasses.replace(
            task,
            working_directory=workspace,
            images=self._within("images", top, task.images, private),
            skills=self._skills(task.skills, private),
            mcp_servers=tuple(self.mcp_servers[name] for name in dict.fromkeys(servers)),
            permissions=dataclasses.replace(
                task.permissions,
                disallowed_tools=self._denied(task.permissions, servers),
                allowed_commands=asked.allowed_commands or most.allowed_commands,
                disallowed_commands=tuple(
                    dict.fromkeys((*asked.disallowed_commands, *most.disallowed_commands))
                ),
                hidden_paths=self._hiding.joined_with(task.permissions.hidden_paths),
            ),
        )

    def holds(self, path: Path, private: Sequence[Path] = (), extra: Sequence[Path] = ()) -> bool:
        """Tell whether a resolved path is one that tasks may use."""
        if self._hiding.matches(path):
            return False
        for step in (path, *path.parents):
            # In a task's own boundary, the paths that it names outrank a hidden parent.
            if step in self._hiding.paths:
                return False
            if step in self.folders or step in extra:
                return True
            if step in private:
                return False
        return False

    def _within(
        self,
        field: str,
        base: Path,
        paths: Sequence[str | Path],
        private: Sequence[Path],
        extra: Sequence[Path] = (),
    ) -> tuple[Path, ...]:
        try:
            resolved = _resolved(base, paths)
        except (ValueError, RuntimeError) as error:
            raise FieldError(field, f"a path is not usable ({error}). Correct it.") from None
        for given, path in zip(paths, resolved, strict=True):
            if not self.holds(path, private, extra):
                problem = f"keeps tasks out of {str(given)!r}, or of where it leads"
                raise _above(field, problem, (*self.folders, *extra))
        return resolved

    def _check_paths(
        self, asked: PermissionProfile, workspace: Path, private: Sequence[Path]
    ) -> None:
        most = self.permissions
        for paths, extra in (
            (asked.writable_paths, most.writable_paths),
            (asked.readable_paths, (*most.writable_paths, *most.readable_paths)),
        ):
            if most.effective_filesystem is FilesystemAccess.FULL_ACCESS:
                self._within("permissions", workspace, paths, (), [Path("/")])
                continue
            for path in self._within("permissions", workspace, paths, private, extra):
                if _is_shown_only_if_named(path) and path not in extra:
                    raise _above("permissions", f"keeps the secrets in {str(path)!r} from tasks")

    def _skills(self, asked: Sequence[Path], private: Sequence[Path]) -> tuple[Path, ...]:
        """The agent can read a skill's folder, and an earlier agent may have put a link there."""
        most, top = self.permissions, self.folders[0]
        readable = (*most.writable_paths, *most.readable_paths)
        folders = given_folders(self._within("skills", top, asked, private, readable))
        self._within("skills", top, [f"{folder}/SKILL.md" for folder in folders], private, readable)
        return self._within("skills", top, folders, private, readable)

    def _check_commands(
        self, asked: PermissionProfile, vendor_tools: Mapping[str, ToolKind]
    ) -> None:
        offered, wanted = self._commands.allowed, CommandRules.of(asked).allowed
        within = all(any(rule[: len(start)] == start for start in offered) for rule in wanted)
        if offered and not (within and (wanted or not _has_shell(asked, vendor_tools))):
            listed = self.permissions.allowed_commands
            raise _above("permissions", "needs allowed_commands within its own", listed)

    def _check_verify_command(self, line: str, vendor_tools: Mapping[str, ToolKind]) -> None:
        """A task's own lists and rules do not bind it, but the ceiling's must."""
        if not _has_shell(self.permissions, vendor_tools):
            raise _above("verify_command", "allows no shell")
        call = ToolCall("", "shell", ToolKind.SHELL, command=line)
        if self._commands and check_command(call, self._commands).refusal:
            listed = self.permissions.allowed_commands
            raise _above("verify_command", "has command rules that it does not pass", listed)

    def _check_hosts(self, asked: PermissionProfile) -> None:
        most = self.permissions
        offered = parse_entries(most.allowed_hosts)
        for entry in parse_entries(asked.allowed_hosts):
            if not (self._allows_network or entry.is_within(offered)):
                raise _above("permissions", f"lets no task reach {entry}", offered)

    @property
    def _allows_network(self) -> bool:
        return self.permissions.network and self.permissions.mode is not PermissionMode.STRICT

    def _check_profile(self, asked: PermissionProfile) -> None:
        most = self.permissions
        if _MODES.index(asked.mode) > _MODES.index(most.mode):
            raise _above("permissions", f"allows no mode above {most.mode}")
        files = most.effective_filesystem
        if _FILESYSTEMS.index(asked.effective_filesystem) > _FILESYSTEMS.index(files):
            raise _above("permissions", f"allows no filesystem above {files}")
        if asked.network and not self._allows_network:
            raise _above("permissions", "allows no network")
        listed = asked.allowed_tools and all(
            _covers(most.allowed_tools, entry) for entry in asked.allowed_tools
        )
        if most.allowed_tools and not listed:
            raise _above("permissions", "needs allowed_tools within its own", most.allowed_tools)

    def _denied(self, asked: PermissionProfile, servers: Sequence[str]) -> tuple[str, ...]:
        """Refuse a task that counts on a denied tool, and give any other the denials as well."""
        missing = [
            entry
            for entry in self.permissions.disallowed_tools
            if not _covers(asked.disallowed_tools, entry)
            and (not entry.startswith("mcp:") or _covers([f"mcp:{s}" for s in servers], entry))
        ]
        for entry in missing:
            if not asked.allowed_tools or _covers(asked.allowed_tools, entry):
                raise _above("permissions", f"needs {entry!r} in disallowed_tools")
        return (*asked.disallowed_tools, *missing)


def _has_shell(profile: PermissionProfile, vendor_tools: Mapping[str, ToolKind]) -> bool:
    names = {"shell", *(name for name, kind in vendor_tools.items() if kind is ToolKind.SHELL)}
    allowed, denied = profile.allowed_tools, profile.disallowed_tools
    return names.isdisjoint(denied) and not (allowed and names.isdisjoint(allowed))


def _covers(entries: Sequence[str], entry: str) -> bool:
    return entry in entries or entry.partition("/")[0] in entries


def _is_shown_only_if_named(path: Path) -> bool:
    """A task that names an `.env` file or git's settings sees them whole, with their tokens."""
    if path.name == ".env" or path.name.startswith(".env."):
        return True
    return path.name in ("config", "config.worktree") and (path.parent / "HEAD").exists()


def _resolved(base: Path, paths: Iterable[str | Path]) -> tuple[Path, ...]:
    return tuple(Path(os.path.realpath(base / Path(path).expanduser())) for path in paths)


def _above(field: str, problem: str, offered: Iterable[object] = ()) -> FieldError:
    names = ", ".join(sorted(map(str, offered)))
    return FieldError(
        field,
        f"this worker {problem}{f' (it allows {names})' if names else ''}. "
        "Change the task, or raise the worker's ceiling.",
    )
