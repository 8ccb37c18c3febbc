"""The most that a worker lets a task ask for."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._values.errors import FieldError
from .._values.mcp import McpServerConfig
from .._values.permissions import FilesystemAccess, PermissionMode, PermissionProfile, ToolKind
from .._values.task import AgentTask

_MODES = ("strict", "cautious", "default", "permissive")
_FILESYSTEMS = ("read-only", "workspace-write", "full-access")


class Ceiling:
    """By default: the current directory, the default profile, no MCP server and no variable.

    A task's relative paths start at the first folder. `env` lists the names that a task may set.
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
        self.permissions = dataclasses.replace(
            profile,
            writable_paths=_resolved(here, profile.writable_paths),
            hidden_paths=_resolved(here, profile.hidden_paths),
        )
        self.mcp_servers = {server.name: server for server in mcp_servers}
        self.env = frozenset(env)
        for folder in self.folders:
            if not folder.is_dir():
                raise ValueError(f"{str(folder)!r} is no folder. Create it first.")
        if len(self.mcp_servers) < len(mcp_servers):
            raise ValueError("Two of the mcp_servers have one name. Rename one.")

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
        if task.verify_command and not self._allows_shell(vendor_tools):
            raise _above("verify_command", "allows no shell")

        top = self.folders[0]
        [workspace] = self._within(
            "working_directory", top, [task.working_directory or "."], private
        )
        if self.permissions.effective_filesystem is not FilesystemAccess.FULL_ACCESS:
            extra = self.permissions.writable_paths
            self._within("permissions", workspace, task.permissions.writable_paths, private, extra)
        self._check_profile(task.permissions)
        return dataclasses.replace(
            task,
            working_directory=workspace,
            images=self._within("images", top, task.images, private),
            mcp_servers=tuple(self.mcp_servers[name] for name in dict.fromkeys(servers)),
            permissions=dataclasses.replace(
                task.permissions,
                disallowed_tools=self._denied(task.permissions, servers),
                hidden_paths=(*task.permissions.hidden_paths, *self.permissions.hidden_paths),
            ),
        )

    def holds(self, path: Path, private: Sequence[Path] = (), extra: Sequence[Path] = ()) -> bool:
        """Tell whether a resolved path is one that tasks may use."""
        for step in (path, *path.parents):
            # In a task's own boundary, its workspace and writable paths outrank a hidden parent.
            if step in self.permissions.hidden_paths:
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

    def _check_profile(self, asked: PermissionProfile) -> None:
        most = self.permissions
        if _MODES.index(asked.mode) > _MODES.index(most.mode):
            raise _above("permissions", f"allows no mode above {most.mode}")
        files = most.effective_filesystem
        if _FILESYSTEMS.index(asked.effective_filesystem) > _FILESYSTEMS.index(files):
            raise _above("permissions", f"allows no filesystem above {files}")
        if asked.network and (not most.network or most.mode is PermissionMode.STRICT):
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

    def _allows_shell(self, vendor_tools: Mapping[str, ToolKind]) -> bool:
        names = {"shell", *(name for name, kind in vendor_tools.items() if kind is ToolKind.SHELL)}
        allowed, denied = self.permissions.allowed_tools, self.permissions.disallowed_tools
        return names.isdisjoint(denied) and not (allowed and names.isdisjoint(allowed))


def _covers(entries: Sequence[str], entry: str) -> bool:
    return entry in entries or entry.partition("/")[0] in entries


def _resolved(base: Path, paths: Iterable[str | Path]) -> tuple[Path, ...]:
    return tuple(Path(os.path.realpath(base / Path(path).expanduser())) for path in paths)


def _above(field: str, problem: str, offered: Iterable[object] = ()) -> FieldError:
    names = ", ".join(sorted(map(str, offered)))
    return FieldError(
        field,
        f"this worker {problem}{f' (it allows {names})' if names else ''}. "
        "Change the task, or raise the worker's ceiling.",
    )
