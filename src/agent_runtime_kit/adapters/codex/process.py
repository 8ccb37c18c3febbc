"""Start Codex, and open a clean thread in it for each task."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin, urlsplit

import openai_codex
from openai_codex.errors import JsonRpcError
from openai_codex.generated import v2_all as v2

from agent_runtime_kit import AgentRuntimeUnavailableError, AvailabilityReason
from agent_runtime_kit.adapter import Job, Route, Scratch, Session, VendorError, import_in_thread

from . import drift, sandbox
from .client import AppServer, Untyped, app_server
from .connection import CodexConnection
from .endpoint import Provider, routed
from .failures import opening_failure
from .gate import Gate
from .login import CodexLogin
from .mcp_servers import McpServers
from .options import client_config, shell_policy
from .plan import FIXED_FEATURES, CodexPlan, instructions
from .profile import KIND
from .user_config import read_user_config
from .workarounds import MountPoints, hook_shell

_CLOSED = "thread/closed"
_UNLOAD_PATIENCE = 2.0


@asynccontextmanager
async def launch(plan: CodexPlan, scratch: Scratch) -> AsyncIterator["CodexProcess"]:
    drift.vet_client()
    login, gate, shell = plan.login, Gate(scratch.child("hooks-").path), hook_shell(scratch)
    route = Route(login.endpoint, before_call=gate.may_call_model)
    async with app_server(client_config(login, route, gate, shell, scratch)) as server:
        moved, headers = await _find_workspace(server, login)
        if moved:
            route = Route(replace(login.endpoint, url=moved), before_call=gate.may_call_model)
        if login.provider_id == "openai":
            headers["version"] = openai_codex.__version__
        with route:
            provider = routed(login.provider_id, login.provider, route, headers)
            yield CodexProcess(server, gate, scratch, route, *provider, shell is not None)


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
    _scratch: Scratch
    _route: Route
    _provider_id: str
    _provider: Provider
    _has_hook_shell: bool
    _holds_thread: bool = False

    @property
    def reusable(self) -> bool:
        return self._server.alive and not self._holds_thread

    @asynccontextmanager
    async def open(self, plan: CodexPlan, temp: Scratch) -> AsyncIterator[CodexConnection]:
        async with AsyncExitStack() as stack:
            try:
                async with drift.proving_sandbox(self._server, plan):
                    connection = await self._open(plan, temp, stack)
            except JsonRpcError as error:
                raise opening_failure(error, plan.job.session_id) from error
            yield connection

    async def _open(self, plan: CodexPlan, temp: Scratch, stack: AsyncExitStack) -> CodexConnection:
        job, server = plan.job, self._server
        dropped = drift.vet_thread(job)
        user = await read_user_config(server, job, self._gate.command)
        servers = McpServers(job, user.mcp_servers)

        def rules_now() -> sandbox.Rules:
            return sandbox.sandbox_rules(job.boundary, self._scratch, temp)

        def is_current() -> bool:
            """A thread that was prepared ahead is stale once a path of its rules comes or goes."""
            return rules_now() == rules

        rules = rules_now()
        sandbox.refuse_protected_links(rules)
        shared = [folder for folder in sandbox.writable(rules) if folder != temp.path]
        mount_points = MountPoints(shared, self._scratch)
        stack.callback(mount_points.release)
        kit = None
        if plan.tools:
            # Not Codex's `dynamicTools`: in 0.173 a running one blocks the interrupt, and a
            # resumed thread keeps its old ones.
            await import_in_thread("agent_runtime_kit.adapter.mcp")
            from agent_runtime_kit.adapter.mcp import serve_over_http, tool_server

            tools = tool_server(plan.tools, self._gate.call_tool, id_key="callId")
            kit = await stack.enter_async_context(serve_over_http(tools))
        private = self._scratch.child("thread-")
        stack.callback(private.remove)

        # A profile of the same name in the user's config would merge with ours.
        profile = f"task-{secrets.token_hex(4)}" if rules else ":danger-full-access"
        settings = {
            **plan.settings,
            **user.overrides,
            **sandbox.permission_settings(profile, rules, job.boundary, user.proxy),
            "model_providers": {self._provider_id: self._provider},
            "mcp_servers": servers.settings(kit, private, temp),
            "shell_environment_policy": shell_policy(job, temp),
        }
        thread = await self._start_thread(job, settings, mount_points, dropped)
        stack.push_async_callback(self._unload, thread.thread.id)

        posture = drift.check_thread(thread, job, self._provider_id, profile, rules)
        features = {**FIXED_FEATURES, **plan.features, "network_proxy": not job.boundary.network}
        await drift.check_features(server, thread.thread.id, features)
        if job.reasoning_effort:
            await drift.check_effort(server, thread.model, job.reasoning_effort)
        if job.mcp_servers:
            await self._list_tools(thread.thread.id, servers)
        session = Session(
            session_id=thread.thread.id,
            model=thread.model,
            permission_mode=posture,
            dropped_options=dropped,
            route=self._route,
        )
        return CodexConnection(
            session, thread.thread.id, job, server, self._gate, servers, mount_points, is_current
        )

    async def _start_thread(
        self, job: Job, settings: object, mount_points: MountPoints, dropped: Sequence[str]
    ) -> drift.OpenedThread:
        params: dict[str, Any] = {
            # Each turn names the workspace. A thread that began there would look into its .codex,
            # and start two sandboxes in every turn to do so.
            "cwd": str(sandbox.ROOT),
            "runtimeWorkspaceRoots": [str(job.workspace)],
            # Under any other policy an accepted command can leave the sandbox.
            "approvalPolicy": "never",
            "config": settings,
            "model": job.model,
            "modelProvider": self._provider_id,
            "developerInstructions": instructions(job),
        }
        if job.session_id is None:
            method, params["experimentalRawEvents"] = "thread/start", True
        else:
            method = "thread/fork" if job.fork_session else "thread/resume"
            params |= {"threadId": job.session_id, "excludeTurns": True}
        if job.session_id is None and self._has_hook_shell:
            # With an environment, Codex would now start a sandbox, only to look for skills.
            params["environments"] = []
        else:
            await mount_points.hold()
        self._holds_thread = True
        kept = {name: value for name, value in params.items() if name not in dropped}
        thread = await self._server.request(method, kept, drift.OpenedThread)
        mount_points.release()
        return thread

    async def _list_tools(self, thread_id: str, servers: McpServers) -> None:
        params = {"threadId": thread_id, "detail": "toolsAndAuthOnly"}
        reply = v2.ListMcpServerStatusResponse
        for status in (await self._server.request("mcpServerStatus/list", params, reply)).data:
            servers.learn(status.name, (tool.name for tool in status.tools.values()))

    async def _unload(self, thread_id: str) -> None:
        """End the thread's commands and MCP servers, and release its session."""
        closed = asyncio.Event()
        notices = self._server.notices_to(lambda n: closed.set() if n.method == _CLOSED else None)
        with notices, suppress(JsonRpcError, VendorError, TimeoutError):
            async with asyncio.timeout(_UNLOAD_PATIENCE):
                await self._server.request("thread/unsubscribe", {"threadId": thread_id}, Untyped)
                await closed.wait()
            self._holds_thread = False
