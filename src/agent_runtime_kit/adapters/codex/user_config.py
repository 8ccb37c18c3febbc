"""Find what the user's own Codex set-up would add to a thread, and switch it off by name.

Codex 0.173 merges tables, so an empty one of ours would remove nothing.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

from . import gate
from .client import AppServer
from .drift import refuse


async def read_user_config(server: AppServer, our_command: str) -> dict[str, Any]:
    """Return the settings that turn off the user's hooks, skills and MCP servers."""
    reply, found, skills = await asyncio.gather(
        server.ask("config/read"),
        server.ask("hooks/list", cwds=["/"]),
        server.ask("skills/list", cwds=["/"], forceReload=True),
    )
    config = reply["config"]
    _check_fails_closed(config, our_command)
    # `$name` in a goal would pull a skill's text in.
    off = [{"path": s["path"], "enabled": False} for at in skills["data"] for s in at["skills"]]
    servers = {name: {"enabled": False} for name in config.get("mcp_servers") or ()}
    hooks = _hook_states(found, our_command)
    return {"hooks.state": hooks, "skills.config": off, "mcp_servers": servers}


def _hook_states(found: Mapping[str, Any], our_command: str) -> dict[str, Any]:
    """Trust our hooks, and turn off every other."""
    missing = {event.lower() for event in gate.EVENTS}
    states: dict[str, Any] = {}
    for hook in (hook for at in found["data"] for hook in at["hooks"]):
        event = hook["eventName"].lower()
        if hook.get("command") == our_command and event in missing:
            missing.remove(event)
            states[hook["key"]] = {"enabled": True, "trusted_hash": hook["currentHash"]}
        else:
            states[hook["key"]] = {"enabled": False}
    if missing:
        refuse("permissions", f"no {min(missing)} hook of the kit's")
    return states


def _check_fails_closed(config: Mapping[str, Any], our_command: str) -> None:
    """Codex ignores a key that it does not know, and then leaves it out of what it reports."""
    groups = (config.get("hooks") or {}).get(gate.BEFORE_TOOL, ())
    wanted = {"command": our_command, **gate.FAIL_CLOSED}
    if not any(wanted.items() <= hook.items() for group in groups for hook in group["hooks"]):
        refuse("permissions", "that a tool call runs when the kit's hook fails")
