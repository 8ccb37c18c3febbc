"""Start Codex, and open a clean thread in it for each task."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import openai_codex
from openai_codex.errors import JsonRpcError
from openai_codex.generated import v2_all as v2

from agent_runtime_kit import AgentRuntimeUnavailableError, AvailabilityReason, McpServerConfig
from agent_runtime_kit.adapter import (
    KIT_SERVER,
    Job,
    Route,
    Scratch,
    Session,
    VendorError,
    import_in_thread,
)

from . import drift
from .client import AppServer, Untyped, app_server
from .connection import ENVIRONMENT, CodexConnection, environments
from .endpoint import Provider, routed
from .executor import executor
from .failures import opening_failure
from .gate import Gate
from .login import CodexLogin
from .mcp_servers import McpServers
from .options import client_config, shell_policy
from .plan import FIXED_FEATURES, CodexPlan, instructions
from .profile import KIND
from .relay import Relay
from .user_config import read_user_config

_CLOSED = "thread/closed"
_UNLOAD_PATIENCE = 2.0
# Under `never`, Codex 0.173 refuses every command with `rm -f`.
_ASK_US = {"granular": {"sandbox_approval": True, "rules": True, "mcp_elicitations": False}}


@asynccontextmanager
async def launch(plan: CodexPlan, scratch: Scratch) -> AsyncIterator["CodexProcess"]:
    drift.vet_client()
    login, gate, relay, own = plan.login, Gate(), Relay(), scratch.child("codex-")
    route = Route(login.endpoint, before_call=gate.may_call_model)
    async with AsyncExitStack() as stack:
        stack.callback((await gate.listen()).close)
        await stack.enter_async_context(relay.serving())
        server = await stack.enter_async_context(app_server(client_config(login, route, gate, own)))
        moved, headers = await _find_workspace(server, login)
        if moved:
            route = Route(replace(login.endpoint, url=moved), before_call=gate.may_call_model)
        if login.provider_id == "openai":
            headers["version"] = openai_codex.__version__
        with route:
            provider = routed(login.provider_id, login.provider, route, headers)
            yield CodexProcess(server, gate, relay, scratch, own.path, route, *provider)


async def _find_workspace(server: AppServer, login: CodexLogin) -> tuple[str, dict[str, str]]:
    """Return a ChatGPT login's URL and headers. Only Codex knows them, or what a keyring holds."""
    url = login.provider.get("base_url")
    may_move = not url or url.rstrip("/") == f"{login.chatgpt_url}/codex"
    if not login.is_saved or (login.secrets and not may_move):
        return "", {}
    try:
        reply = (await server.request("account/read", {}, Untyped)).root
    except JsonRpcError as error:
        raise opening_failure(error, None) from error
    if reply["account"] is None:
        raise AgentRuntimeUnavailableError(
            KIND, f"Codex finds no login. {login.fix}", AvailabilityReason.MISSING_CREDENTIALS
        )
    if reply["account"]["type"] != "chatgpt" or not may_move:
        return "", {}
    routing = reply.get("workspaceRouting") or {}
    usual: str = url or "https://chatgpt.com/backend-api/codex"
    region = routing.get("accountRoutingOverride", "NO_CONSTRAINT")
    headers = {} if region == "NO_CONSTRAINT" else {"x-openai-account-routing-override": region}
    return urljoin(routing.get("backendOrigin", usual), urlsplit(usual).path), headers


@dataclass(eq=False, repr=False)
class CodexProcess:
    _server: AppServer
    _gate: Gate
    _relay: Relay
    _scratch: Scratch
    _own_folder: Path
    _route: Route
    _provider_id: str
    _provider: Provider
    _failed_to_unload: bool = False

    @property
    def reusable(self) -> bool:
        return self._server.alive and not self._failed_to_unload

    @asynccontextmanager
    async def open(self, plan: CodexPlan, temp: Scratch) -> AsyncIterator[CodexConnection]:
        async with AsyncExitStack() as stack:
            try:
                connection = await self._open(plan, temp, stack)
            except JsonRpcError as error:
                raise opening_failure(error, plan.job.session_id) from error
            yield connection

    async def _open(self, plan: CodexPlan, temp: Scratch, stack: AsyncExitStack) -> CodexConnection:
        job, server = plan.job, self._server
        dropped = drift.vet_thread(job)
        await drift.check_no_local_environment(server, job)
        private = self._scratch.child("thread-")
        stack.callback(private.remove)
        starting = executor(job, self._gate, private, hidden=self._own_folder)
        link, sandbox = await stack.enter_async_context(starting)
        address = {"environmentId": ENVIRONMENT, **self._relay.offer(link)}
        await server.request("environment/add", address, Untyped)
        users_servers, switched_off = await read_user_config(server, self._gate.command)
        servers = McpServers(job, users_servers)
        settings = {
            **plan.settings,
            **switched_off,
            "model_providers": {self._provider_id: self._provider},
            "mcp_servers": servers.settings(await self._serve_tools(plan, private, temp, stack)),
            "shell_environment_policy": shell_policy(sandbox.environment),
        }
        await server.request("environment/info", {"environmentId": ENVIRONMENT}, Untyped)
        thread = await self._start_thread(job, settings, dropped)
        stack.push_async_callback(self._unload, thread.thread.id)

        drift.check_thread(thread, job, self._provider_id)
        features = {**FIXED_FEATURES, **plan.features}
        await drift.check_features(server, thread.thread.id, features)
        if job.reasoning_effort:
            await drift.check_effort(server, thread.model, job.reasoning_effort)
        if job.mcp_servers:
            await self._list_tools(thread.thread.id, servers)
        session = Session(
            session_id=thread.thread.id,
            model=thread.model,
            permission_mode="externalSandbox",
            dropped_options=dropped,
            route=self._route,
            sandbox=sandbox if job.runs_commands else None,
        )
        return CodexConnection(session, thread.thread.id, job, server, self._gate, servers, link)

    async def _serve_tools(
        self, plan: CodexPlan, private: Scratch, temp: Scratch, stack: AsyncExitStack
    ) -> dict[str, McpServerConfig]:
        """Return the task's MCP servers and the kit's own, each with a URL."""
        if not (plan.tools or plan.job.mcp_servers):
            return {}
        await import_in_thread("agent_runtime_kit.adapter.mcp")
        from agent_runtime_kit.adapter.mcp import bridged, serve_over_http, tool_server

        given = await stack.enter_async_context(bridged(plan.job.mcp_servers, private, temp))
        servers = {server.name: server for server in given}
        if plan.tools:
            # Not Codex's `dynamicTools`: in 0.173 a running one blocks the interrupt, and a
            # resumed thread keeps its old ones.
            tools = tool_server(plan.tools, self._gate.call_tool, id_key="callId")
            servers[KIT_SERVER] = await stack.enter_async_context(serve_over_http(tools))
        return servers

    async def _start_thread(
        self, job: Job, settings: object, dropped: Sequence[str]
    ) -> v2.ThreadStartResponse:
        params: dict[str, Any] = {
            # A thread that began in the workspace would look into its .codex, on the host.
            "cwd": "/",
            "sandbox": "danger-full-access",
            "approvalPolicy": _ASK_US,
            "approvalsReviewer": "user",
            "config": settings,
            "model": job.model,
            "modelProvider": self._provider_id,
            "developerInstructions": instructions(job),
        }
        if job.session_id is None:
            method = "thread/start"
            params |= {"environments": environments(job), "experimentalRawEvents": True}
            params["historyMode"] = "legacy"  # The other writes a database in each turn.
        else:
            method = "thread/fork" if job.fork_session else "thread/resume"
            params |= {"threadId": job.session_id, "excludeTurns": True}
        kept = {name: value for name, value in params.items() if name not in dropped}
        return await self._server.request(method, kept, v2.ThreadStartResponse)

    async def _list_tools(self, thread_id: str, servers: McpServers) -> None:
        params = {"threadId": thread_id, "detail": "toolsAndAuthOnly"}
        reply = v2.ListMcpServerStatusResponse
        for status in (await self._server.request("mcpServerStatus/list", params, reply)).data:
            servers.learn(status.name, (tool.name for tool in status.tools.values()))

    async def _unload(self, thread_id: str) -> None:
        """Free the thread's memory, and release its session."""
        closed = asyncio.Event()
        notices = self._server.notices_to(lambda n: closed.set() if n.method == _CLOSED else None)
        with notices, suppress(JsonRpcError, VendorError, TimeoutError):
            async with asyncio.timeout(_UNLOAD_PATIENCE):
                await self._server.request("thread/unsubscribe", {"threadId": thread_id}, Untyped)
                await closed.wait()
        self._failed_to_unload = not closed.is_set()
