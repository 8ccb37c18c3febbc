"""Start Codex, and open a clean thread in it for each task."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from openai_codex.errors import JsonRpcError
from openai_codex.generated import v2_all as v2

from agent_runtime_kit import AgentRuntimeUnavailableError, AvailabilityReason
from agent_runtime_kit.adapter import Scratch, Session, VendorError, import_in_thread

from . import drift, sandbox
from .client import AppServer, Untyped, app_server
from .connection import CodexConnection
from .failures import opening_failure
from .gate import Hooks
from .login import CodexLogin
from .mcp_servers import McpServers
from .options import client_config, shell_policy
from .plan import FIXED_FEATURES, CodexPlan, instructions
from .profile import KIND
from .proof import proving_sandbox
from .user_config import read_user_config
from .workarounds import MountPoints, hook_shell

_UNLOAD_PATIENCE = 2.0


@asynccontextmanager
async def launch(plan: CodexPlan, scratch: Scratch) -> AsyncIterator["CodexProcess"]:
    drift.vet_client()
    hooks, shell = Hooks(scratch.child("hooks-").path), hook_shell(scratch)
    async with app_server(client_config(plan.login, hooks, shell, scratch)) as server:
        yield CodexProcess(server, hooks, scratch, has_hook_shell=shell is not None)


class CodexProcess:
    def __init__(
        self, server: AppServer, hooks: Hooks, scratch: Scratch, *, has_hook_shell: bool
    ) -> None:
        self._server = server
        self._hooks = hooks
        self._scratch = scratch
        self._has_hook_shell = has_hook_shell
        self._holds_thread = False

    @property
    def reusable(self) -> bool:
        return self._server.alive and not self._holds_thread

    @asynccontextmanager
    async def open(self, plan: CodexPlan, temp: Scratch) -> AsyncIterator[CodexConnection]:
        async with AsyncExitStack() as stack:
            try:
                async with proving_sandbox(self._server, plan):
                    connection = await self._open(plan, temp, stack)
            except JsonRpcError as error:
                raise opening_failure(error, plan.job.session_id) from error
            yield connection

    async def _open(self, plan: CodexPlan, temp: Scratch, stack: AsyncExitStack) -> CodexConnection:
        job, server = plan.job, self._server
        dropped = drift.vet_thread(job)
        if plan.login.is_saved and not plan.login.secrets:
            await self._check_login(plan.login)
        user = await read_user_config(server, job, self._hooks.command)
        servers = McpServers(job, user.mcp_servers)

        def rules_now() -> sandbox.Rules:
            return sandbox.sandbox_rules(job.boundary, self._scratch, temp)

        # A thread that was prepared ahead is stale once a path of its rules has come or gone.
        rules = rules_now()
        sandbox.refuse_protected_links(rules)
        shared = [folder for folder in sandbox.writable(rules) if folder != temp.path]
        mount_points = MountPoints(shared, self._scratch)
        stack.callback(mount_points.release)
        connection = CodexConnection(
            server, self._hooks, job, servers, mount_points, lambda: rules_now() == rules
        )
        kit = None
        if plan.tools:
            # Not Codex's `dynamicTools`: in 0.173 a running one blocks the interrupt, and a
            # resumed thread keeps its old ones.
            await import_in_thread("agent_runtime_kit.adapter.mcp")
            from agent_runtime_kit.adapter.mcp import serve_over_http, tool_server

            tools = tool_server(plan.tools, connection.call_tool, id_key="callId")
            kit = await stack.enter_async_context(serve_over_http(tools))
        private = self._scratch.child("thread-")
        stack.callback(private.remove)

        # A profile of the same name in the user's config would merge with ours.
        profile = f"task-{secrets.token_hex(4)}" if rules else ":danger-full-access"
        settings = {
            **plan.settings,
            **user.overrides,
            **sandbox.permission_settings(profile, rules, job.boundary, user.proxy),
            "mcp_servers": servers.settings(kit, private, temp),
            "shell_environment_policy": shell_policy(job, temp),
        }
        thread = await self._start_thread(plan, settings, dropped, mount_points)
        stack.push_async_callback(self._unload, thread.thread.id)

        posture = drift.check_thread(thread, job, profile, rules)
        features = {**FIXED_FEATURES, **plan.features, "network_proxy": not job.boundary.network}
        await drift.check_features(server, thread.thread.id, features)
        if job.reasoning_effort:
            await drift.check_effort(server, thread.model, job.reasoning_effort)
        if job.mcp_servers:
            await self._list_tools(thread.thread.id, servers)
        connection.session = Session(
            session_id=thread.thread.id,
            model=thread.model,
            permission_mode=posture,
            dropped_options=dropped,
        )
        return connection

    async def _check_login(self, login: CodexLogin) -> None:
        """Only Codex can tell whether a login that is in no file, as in a keyring, is there."""
        reply = await self._server.call(lambda codex: codex.account_read())
        if reply.account is None:
            raise AgentRuntimeUnavailableError(
                KIND, f"Codex finds no login. {login.fix}", AvailabilityReason.MISSING_CREDENTIALS
            )

    async def _start_thread(
        self,
        plan: CodexPlan,
        settings: Mapping[str, Any],
        dropped: tuple[str, ...],
        mount_points: MountPoints,
    ) -> drift.OpenedThread:
        job = plan.job
        params: dict[str, Any] = {
            # Each turn names the workspace. A thread that began there would look into its .codex,
            # and start two sandboxes in every turn to do so.
            "cwd": str(sandbox.ROOT),
            "runtimeWorkspaceRoots": [str(job.workspace)],
            # Under any other policy an accepted command can leave the sandbox.
            "approvalPolicy": "never",
            "config": settings,
            "model": job.model,
            "modelProvider": plan.login.provider_id,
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
        listing = await self._server.request(
            "mcpServerStatus/list", params, v2.ListMcpServerStatusResponse
        )
        for status in listing.data:
            servers.learn(status.name, (tool.name for tool in status.tools.values()))

    async def _unload(self, thread_id: str) -> None:
        """End the thread's commands and MCP servers, and release its session."""
        closed = asyncio.Event()
        self._server.on_notice = lambda n: closed.set() if n.method == "thread/closed" else None
        with suppress(JsonRpcError, VendorError, TimeoutError):
            async with asyncio.timeout(_UNLOAD_PATIENCE):
                await self._server.request("thread/unsubscribe", {"threadId": thread_id}, Untyped)
                await closed.wait()
            self._holds_thread = False
