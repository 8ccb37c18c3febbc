"""A minimal agent over the Anthropic Messages format, as a runtime of agent-runtime-kit."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Unpack

import httpx2

from agent_runtime_kit.adapter import (
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    AdapterProfile,
    AdapterRuntime,
    Job,
    Login,
    Plan,
    RuntimeOptions,
    Scratch,
)

from .conversation import Conversation
from .tools import OWN_TOOLS

PROFILE = AdapterProfile(
    kind="x-tiny-agent",
    # A task that sets any other field is refused by the kit.
    fields=frozenset(
        {
            *("system", "model", "working_directory", "permissions", "approve", "env", "tools"),
            *("budget_usd", "budget_tokens", "max_turns", "shared_budget"),
        }
    ),
    provider="anthropic",
    tools={tool.name: tool.kind for tool in OWN_TOOLS},
)


class TinyAgentRuntime(AdapterRuntime):
    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str = "https://api.anthropic.com",
        **options: Unpack[RuntimeOptions],
    ) -> None:
        super().__init__(TinyAdapter(api_key, base_url), **options)


class TinyAdapter:
    profile = PROFILE

    def __init__(self, api_key: str | None, base_url: str) -> None:
        self._api_key = api_key
        self._base_url = base_url

    def login(self) -> Login:
        source = "ANTHROPIC_API_KEY" if self._api_key is None else "api_key"
        key = os.environ.get(source) if self._api_key is None else self._api_key
        if not key:
            return Login(source=None, fix="Set ANTHROPIC_API_KEY, or pass api_key.")
        return Login(source=source, secrets=(key,))

    def plan(self, job: Job) -> Plan:
        kit_tools = (SHELL_TOOL, READ_TOOL, SEARCH_TOOL)
        permitted = tuple(tool for tool in kit_tools if job.lists.permits(tool.name, tool.kind))
        return Plan(job=job, process_key=job.login, kit_tools=permitted)

    def load(self) -> None:
        """There is no slow SDK to import."""

    @asynccontextmanager
    async def launch(self, plan: Plan, scratch: Scratch) -> AsyncIterator["Client"]:
        headers = {"x-api-key": plan.job.login.secrets[0], "anthropic-version": "2023-06-01"}
        # The kit has the deadline and the stall limit.
        async with httpx2.AsyncClient(
            base_url=self._base_url, headers=headers, timeout=None
        ) as http:
            yield Client(http)


@dataclass
class Client:
    """Where other adapters have a process, this one has a pool of connections."""

    http: httpx2.AsyncClient
    reusable = True

    @asynccontextmanager
    async def open(self, plan: Plan, temp: Scratch) -> AsyncIterator[Conversation]:
        yield Conversation(self.http, plan)
