"""A boundary as a permission profile of Codex's sandbox."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import Access, Boundary, Scratch

from .profile import KIND
from .workarounds import PROTECTED

Rules = dict[Path, Access]

ROOT = Path("/")
_ACCESS = {Access.WRITE: "write", Access.READ: "read", Access.NONE: "deny"}


def sandbox_rules(boundary: Boundary, scratch: Scratch, temp: Scratch) -> Rules:
    """Return the fewest rules that mean the same today."""
    if not boundary.confines:
        return {}
    # Without any `deny` entry, an allow-rule in CODEX_HOME would run commands unsandboxed.
    asked = {**dict(boundary.with_temp(temp.path).rules), scratch.path: Access.NONE}
    # Codex would put a stand-in at a missing path, which git then sees.
    present = {path: access for path, access in asked.items() if os.path.lexists(path)}
    _open_ways(present)
    restricted = [path for path, access in present.items() if access is not Access.WRITE]
    rules: Rules = {ROOT: present.pop(ROOT)}
    for path in sorted(present):
        above = next(parent for parent in path.parents if parent in rules)
        # Codex follows a link in a `write` rule, so none may lie where the agent can put a link:
        # only at the top of a mount, or on the way to a restricted path, which is mounted whole.
        pins = present[path] is Access.WRITE and any(p.is_relative_to(path) for p in restricted)
        if present[path] is not rules[above] or pins:
            rules[path] = present[path]
    for folder in writable(rules):
        for path in (folder / name for name in PROTECTED):
            if path not in rules and (_is_real_folder(path) or _cannot_be_made(path)):
                rules[path] = Access.WRITE
    return rules


def _open_ways(rules: Rules) -> None:
    """Codex 0.173 shows no read-only path inside a denied folder, so deny all beside it instead."""
    for path in sorted(path for path, access in rules.items() if access is Access.READ):
        while path != ROOT:
            above = next(parent for parent in path.parents if parent in rules)
            if rules[above] is not Access.NONE:
                break
            for entry in above.iterdir():
                # A link's target has its own rule, and denying a link breaks every command.
                if not entry.is_symlink():
                    rules.setdefault(entry, Access.NONE)
            del rules[above]


def _is_real_folder(path: Path) -> bool:
    """An empty one may be another command's mount point, which is about to go."""
    try:
        return not path.is_symlink() and any(path.iterdir())
    except OSError:
        return False


def _cannot_be_made(path: Path) -> bool:
    """No mount point can be made there, which would fail every command, and no link either."""
    if not path.parent.is_dir():
        return True
    if os.path.lexists(path) or os.access(path.parent, os.W_OK):
        return False
    return os.getuid() == 0 or path.parent.stat().st_uid != os.getuid()


def writable(rules: Rules) -> list[Path]:
    return [path for path, access in rules.items() if access is Access.WRITE]


def refuse_protected_links(rules: Rules) -> None:
    """Codex 0.173 would fail every command, and a `write` rule for a link is a way out."""
    for path in (folder / name for folder in writable(rules) for name in PROTECTED):
        if path.is_symlink():
            raise UnsupportedTaskInputError(
                KIND,
                "permissions",
                f"Codex's sandbox cannot start, because {path} is a link. Replace it with a real "
                "folder, or make the task read-only.",
            )


def filesystem_table(rules: Rules, workspace: Path) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for path, access in rules.items():
        entries, name = table, ":root" if path == ROOT else str(path)
        if _is_pattern(name) and path.is_relative_to(workspace):
            entries = table.setdefault(":workspace_roots", {})
            name = str(path.relative_to(workspace))
        if _is_pattern(name):
            raise UnsupportedTaskInputError(
                KIND,
                "permissions",
                f"Codex's sandbox cannot name {str(path)!r}, because it has *, ?, [ or ] in it. "
                "Rename it, or name a folder above it.",
            )
        entries[name] = _ACCESS[access]
    return table


def _is_pattern(name: str) -> bool:
    """Codex 0.173 reads such a name as a glob, so a rule would miss its own path."""
    return not set("*?[]").isdisjoint(name)


def permission_settings(
    profile: str, rules: Rules, boundary: Boundary, users_proxy: Mapping[str, Any]
) -> dict[str, Any]:
    if not rules:
        return {"default_permissions": profile, "features.network_proxy": {"enabled": False}}
    network, filesystem = boundary.network, filesystem_table(rules, boundary.workspace)
    # Plain "no network" also forbids the sandbox's own loopback, so that asyncio hangs. A proxy
    # that allows no host does not. The user's own proxy settings merge into it.
    closed = {
        "allow_local_binding": True,
        "dangerously_allow_all_unix_sockets": False,
        "dangerously_allow_non_loopback_proxy": False,
        "domains": dict.fromkeys(users_proxy.get("domains", ()), "deny"),
        "unix_sockets": dict.fromkeys(users_proxy.get("unix_sockets", ()), "deny"),
    }
    proxy = {} if network else closed
    return {
        "default_permissions": profile,
        "permissions": {profile: {"filesystem": filesystem, "network": {"enabled": True, **proxy}}},
        "features.network_proxy": {"enabled": not network, **proxy},
    }
