"""Find what the user's own Codex set-up would add to a thread, and switch it off by name.

Codex 0.173 merges tables, so an empty one of ours would remove nothing.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from openai_codex.generated import v2_all as v2

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import Job

from . import gate
from .client import AppServer, Untyped
from .profile import KIND


@dataclass(frozen=True)
class UserConfig:
    mcp_servers: tuple[str, ...]
    proxy: Mapping[str, Any]
    overrides: Mapping[str, Any]


async def read_user_config(server: AppServer, job: Job, our_command: str) -> UserConfig:
    where = {"cwds": [str(job.workspace)]}
    reply, found, skills = await asyncio.gather(
        server.request("config/read", {}, Untyped),
        server.request("hooks/list", where, v2.HooksListResponse),
        server.request("skills/list", {**where, "forceReload": True}, v2.SkillsListResponse),
    )
    config = reply.root["config"]
    _check_fails_closed(config, our_command)
    proxy = (config.get("features") or {}).get("network_proxy")
    return UserConfig(
        mcp_servers=tuple(config.get("mcp_servers") or ()),
        proxy=proxy if isinstance(proxy, dict) else {},
        overrides={
            "hooks.state": _hook_states(found, job, our_command),
            # `$name` in a goal would pull a skill's text in.
            "skills.config": [
                {"path": skill.path.root, "enabled": False}
                for entry in skills.data
                for skill in entry.skills
            ],
        },
    )


def _hook_states(found: v2.HooksListResponse, job: Job, our_command: str) -> dict[str, Any]:
    """Trust the hooks of ours that the job needs, and turn off every other."""
    missing = {e.lower() for e in gate.EVENTS if e != gate.BEFORE_MODEL or job.limits.metered}
    states: dict[str, Any] = {}
    for listed in (hook for entry in found.data for hook in entry.hooks):
        hook = listed.model_dump(mode="json")
        event = hook["event_name"].lower()
        if hook.get("command") == our_command and event in missing:
            missing.remove(event)
            states[hook["key"]] = {"enabled": True, "trusted_hash": hook["current_hash"]}
        else:
            states[hook["key"]] = {"enabled": False}
    if missing:
        _refuse(f"does not list the kit's {min(missing)} hook")
    return states


def _check_fails_closed(config: Mapping[str, Any], our_command: str) -> None:
    """Codex ignores a key that it does not know, and then leaves it out of what it reports."""
    groups = (config.get("hooks") or {}).get(gate.BEFORE_TOOL, ())
    wanted = {"command": our_command, **gate.FAIL_CLOSED}
    if not any(wanted.items() <= hook.items() for group in groups for hook in group["hooks"]):
        _refuse("would run a tool call when the kit's hook fails")


def _refuse(problem: str) -> NoReturn:
    raise UnsupportedTaskInputError(
        KIND,
        "permissions",
        f"Codex {problem}. Allow hooks in Codex's managed requirements, and install a supported "
        "version of openai-codex.",
    )
