"""Start Codex, and open a clean thread in it for each task."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import openai_codex

from agent_runtime_kit import AgentRuntimeUnavailableError, AvailabilityReason
from agent_runtime_kit.adapter import (
    KIT_SERVER,
    Job,
    Route,
    Scratch,
    Session,
    TaskOwner,
    VendorError,
    import_in_thread,
    in_thread,
)

from . import drift
from .client import AppServer, start_server
from .connection import ENVIRONMENT, CodexConnection, environments
from .endpoint import Provider, routed
from .executor import executor
from .failures import while_opening
from .gate import Gate
from .images import copy_images, showing_images
from .login import CodexLogin
from .options import client_config, shell_policy
from .plan import FIXED_FEATURES, FOREVER, CodexPlan, instructions
from .profile import KIND
from .relay import Relay
from .user_config import read_user_config

_UNLOAD_PATIENCE = 2.0
_ENDING_PATIENCE = 4.0
# Room for the longest result that the core passes on. Codex's limit depends on the model.
_RESULT_TOKENS = 10_000
# Under `never`, Codex 0.173 refuses every command with `rm -f`.
_ASK_US = {"granular": {"sandbox_approval": True, "rules": True, "mcp_elicitations": False}}


@asynccontextmanager
async def launch(plan: CodexPlan, scratch: Scratch) -> AsyncIterator["CodexProcess"]:
    drift.vet_client()
    login, gate, relay, own = plan.login, Gate(), Relay(), scratch.child("codex-")
    route = Route(login.endpoint, before_call=gate.may_call_model, on_reply=gate.note_reply)
    async with AsyncExitStack() as stack:
        stack.callback((await gate.listen()).close)
        await stack.enter_async_context(await relay.listen())
        if not login.is_saved:  # Its address is final, so the gateway can load while Codex starts.
            stack.enter_context(route)
        server = await start_server(client_config(login, route, gate, own), gate.notified, stack)
        headers = await _follow_workspace(server, login, route)
        if login.provider_id == "openai":
            headers["version"] = openai_codex.__version__
        if login.is_saved:
            stack.enter_context(route)
        provider = routed(login.provider_id, login.provider, route, headers)
        process = CodexProcess(server, gate, relay, scratch, own.path, route, *provider)
        stack.push_async_callback(process.endings.wait, _ENDING_PATIENCE)
        yield process


async def _follow_workspace(server: AppServer, login: CodexLogin, route: Route) -> dict[str, str]:
    """Aim the route at a ChatGPT workspace's host and return its headers. Only Codex knows them."""
    url = login.provider.get("base_url")
    may_move = not url or url.rstrip("/") == f"{login.chatgpt_url}/codex"
    if not login.is_saved or (login.secrets and not may_move):
        return {}
    with while_opening():
        reply = await server.ask("account/read")
    if reply["account"] is None:
        message = f"Codex finds no login. {login.fix}"
        raise AgentRuntimeUnavailableError(KIND, message, AvailabilityReason.MISSING_CREDENTIALS)
    if reply["account"]["type"] != "chatgpt" or not may_move:
        return {}
    routing = reply.get("workspaceRouting") or {}
    usual: str = url or "https://chatgpt.com/backend-api/codex"
    moved = urljoin(routing.get("backendOrigin", usual), urlsplit(usual).path)
    route.endpoint = replace(login.endpoint, url=moved)
    region = routing.get("accountRoutingOverride", "NO_CONSTRAINT")
    return {} if region == "NO_CONSTRAINT" else {"x-openai-account-routing-override": region}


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
    endings: TaskOwner = field(default_factory=TaskOwner)
    """Those of sandboxes that no tool has used."""

    @property
    def reusable(self) -> bool:
        return self._server.alive

    @asynccontextmanager
    async def open(self, plan: CodexPlan, temp: Scratch) -> AsyncIterator[CodexConnection]:
        async with AsyncExitStack() as confined:
            async with AsyncExitStack() as stack:
                with while_opening(plan.job.session_id):
                    connection = await self._open(plan, confined, stack)
                yield connection
            # The core has ended a sandbox that a tool has used. No task need wait for any other.
            if (sandbox := connection.session.sandbox) and sandbox.alive:
                self.endings.start(confined.pop_all().aclose())

    async def _open(
        self, plan: CodexPlan, confined: AsyncExitStack, stack: AsyncExitStack
    ) -> CodexConnection:
        server, private = self._server, self._scratch.child("thread-")
        confined.callback(private.remove)
        job = showing_images(plan.job, private)
        dropped = drift.vet_thread(job)
        await drift.check_no_local_environment(server, job)
        meanwhile = TaskOwner(lambda error: None)  # We await its result.
        stack.callback(meanwhile.cancel)
        user_config = meanwhile.start(read_user_config(server, self._gate.command))
        starting = executor(job, self._gate, private, hidden=self._own_folder)
        link, sandbox = await confined.enter_async_context(starting)
        await server.ask("environment/add", environmentId=ENVIRONMENT, **self._relay.offer(link))
        settings = plan.settings | await user_config
        settings["model_providers"] = {self._provider_id: self._provider}
        settings["shell_environment_policy"] = shell_policy(sandbox.environment)
        kit = KIT_SERVER
        while kit in settings["mcp_servers"]:  # Codex merges servers of one name.
            kit += "2"
        if plan.tools:
            settings["mcp_servers"][kit] = await self._serve_tools(plan, stack)
        await server.ask("environment/info", environmentId=ENVIRONMENT)
        stack.push_async_callback(self._unload)
        thread = await self._start_thread(job, settings, dropped)
        thread_id = thread["thread"]["id"]

        await drift.check_features(server, thread_id, FIXED_FEATURES | plan.settings)
        if job.reasoning_effort:
            await drift.check_effort(server, thread["model"], job.reasoning_effort)
        if job.session_id:
            await in_thread(copy_images, job, job.session_id)
        session = Session(
            session_id=thread_id,
            model=thread["model"],
            permission_mode="externalSandbox",
            dropped_options=dropped,
            route=self._route,
            sandbox=sandbox if job.runs_commands else None,
        )
        return CodexConnection(session, thread_id, job, server, link, self._gate)

    async def _serve_tools(self, plan: CodexPlan, stack: AsyncExitStack) -> dict[str, Any]:
        """Return the settings of an MCP server with the task's tools.

        Not Codex's `dynamicTools`: in 0.173 a running one blocks the interrupt, and a resumed
        thread keeps its old ones.
        """
        await import_in_thread("agent_runtime_kit.adapter.mcp")
        from agent_runtime_kit.adapter.mcp import serve_over_http, tool_server

        tools = tool_server(plan.tools, self._gate.call_tool, id_key="callId", agent_key="threadId")
        address = await stack.enter_async_context(serve_over_http(tools))
        return {
            "url": address.url,
            "http_headers": dict(address.headers),
            # Otherwise a server that is slow to answer is silently absent.
            "required": True,
            # The core asks when the call arrives.
            "default_tools_approval_mode": "approve",
            # JavaScript would round large integers, and the model is not shown deferred tools.
            "omit_tools_from": ["code_mode", "deferred"],
            "tool_timeout_sec": FOREVER,
            "tools": {tool.name: {"output_token_limit": _RESULT_TOKENS} for tool in plan.tools},
        }

    async def _start_thread(
        self, job: Job, settings: object, dropped: Sequence[str]
    ) -> dict[str, Any]:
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
        thread = await self._server.ask(method, **kept)
        drift.check_thread(thread, params)
        return thread

    async def _unload(self) -> None:
        """Free the memory and the sessions of the task's thread and its subagents'."""
        server, closed = self._server, self._gate.thread_closed
        with suppress(VendorError, TimeoutError):
            async with asyncio.timeout(_UNLOAD_PATIENCE):
                while loaded := (await server.ask("thread/loaded/list"))["data"]:
                    closed.clear()
                    await server.ask("thread/unsubscribe", threadId=loaded[0])
                    await closed.wait()
                return
        await in_thread(server.close)  # That frees them too, and no task reuses the process.
