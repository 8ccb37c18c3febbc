"""A task's MCP servers, as Codex's settings, and their tools' names on the way back."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from agent_runtime_kit import McpServerConfig
from agent_runtime_kit.adapter import KIT_SERVER, Job

FOREVER = 10**9
_EVERY_SERVER = {
    # Otherwise a server that is broken or slow is silently absent.
    "required": True,
    # The hook has asked already.
    "default_tools_approval_mode": "approve",
    # In code mode JavaScript would round large integers, and the model is not shown deferred tools.
    "omit_tools_from": ["code_mode", "deferred"],
    "startup_timeout_sec": 60,
    "tool_timeout_sec": FOREVER,
}


class McpServers:
    def __init__(self, job: Job, users_servers: Collection[str]) -> None:
        self._job = job
        self._users_servers = users_servers
        self._tools: dict[str, str] = {}
        # Codex merges servers of one name, so ours step aside from those in the user's config.
        self._aliases: dict[str, str] = {}
        for name in (KIT_SERVER, *(server.name for server in job.mcp_servers)):
            alias = name
            while _identifier(alias) in map(_identifier, (*users_servers, *self._aliases.values())):
                alias += "2"
            self._aliases[name] = alias

    def settings(self, servers: Mapping[str, McpServerConfig]) -> dict[str, Any]:
        """Take servers with a URL. Without a local environment, Codex can start none itself."""
        ours = {
            name: {"url": server.url, "http_headers": dict(server.headers), **self._offer(name)}
            for name, server in servers.items()
        }
        return {
            **{name: {"enabled": False} for name in self._users_servers},
            **{self._aliases[name]: entry | _EVERY_SERVER for name, entry in ours.items()},
        }

    def learn(self, alias: str, tools: Iterable[str]) -> None:
        """Note a server's tools, because Codex shows them to hooks under rewritten names."""
        for tool in tools:
            self._tools[f"mcp__{_identifier(alias)}__{_identifier(tool)}"] = self.name(alias, tool)

    def name(self, alias: str, tool: str) -> str:
        """Return `server/tool`, with the task's name for the server."""
        names = {_identifier(known): name for name, known in self._aliases.items()}
        return f"{names.get(_identifier(alias), alias)}/{tool}"

    def find(self, wire_name: str) -> str | None:
        """Return `server/tool` for a tool that is on offer, if the name leaves no doubt."""
        if wire_name in self._tools:
            return self._tools[wire_name]
        # Codex cuts a long name and ends it with a hash.
        stem = re.sub(r"_[0-9a-f]{12}$", "", wire_name)
        found = [name for known, name in self._tools.items() if known.startswith(stem)]
        return found[0] if stem != wire_name and len(found) == 1 else None

    def is_kit(self, wire_name: str) -> bool:
        return wire_name.startswith(f"mcp__{self._aliases[KIT_SERVER]}__")

    def _offer(self, server: str) -> dict[str, list[str]]:
        lists, whole = self._job.lists, f"mcp:{server}"

        def tools(entries: frozenset[str]) -> list[str]:
            return [entry.partition("/")[2] for entry in entries if entry.startswith(f"{whole}/")]

        if server == KIT_SERVER:
            return {}
        if whole in lists.denied:
            return {"enabled_tools": []}
        offer = {"disabled_tools": tools(lists.denied)}
        if lists.allowed is not None and whole not in lists.allowed:
            offer["enabled_tools"] = tools(lists.allowed)
        return offer


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)
