"""Start Claude's binary, hold it to what was asked, and give each task a clean context."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from claude_agent_sdk import Message, SystemMessage

from agent_runtime_kit import (
    AgentRuntimeUnavailableError,
    AvailabilityReason,
    ErrorKind,
    UnsupportedTaskInputError,
)
from agent_runtime_kit.adapter import (
    Route,
    Sandbox,
    Scratch,
    Session,
    TaskOwner,
    VendorError,
    in_thread,
)
from agent_runtime_kit.adapter.mcp import bridged

from .calls import Calls, wire_name
from .client import Client
from .connection import ClaudeConnection
from .failures import process_failure, unknown_session
from .gate import Gate
from .hiding import hidden_on_host
from .home import Home
from .login import SAVED
from .options import model_name, sdk_options
from .plan import ClaudePlan
from .profile import KIND, PERMISSION_MODE
from .workarounds import check_hooks_are_on

_MCP_POLL_SECONDS = 0.02


@asynccontextmanager
async def launch(plan: ClaudePlan, scratch: Scratch) -> AsyncIterator["ClaudeProcess"]:
    if plan.job.session_id and not _is_uuid(plan.job.session_id):
        # The binary would take it for a title, a file or a URL.
        raise unknown_session(plan.job.session_id)
    async with AsyncExitStack() as held:
        process = ClaudeProcess(plan, held)
        await process.start(scratch)
        yield process


class ClaudeProcess:
    def __init__(self, plan: ClaudePlan, held: AsyncExitStack) -> None:
        self._plan = plan
        self._held = held
        self._client = Client()
        self._gate = Gate()
        self._route = held.enter_context(Route(plan.login.endpoint))
        self._sandbox: Sandbox | None = None
        self._session_id = (not plan.job.fork_session and plan.job.session_id) or str(uuid.uuid4())
        self._used = False

    @property
    def reusable(self) -> bool:
        if self._serves_one_task or self._client.interrupted:
            return False
        return self._client.alive and (self._sandbox is None or self._sandbox.alive)

    @property
    def _serves_one_task(self) -> bool:
        return bool(self._plan.job.session_id or self._plan.job.mcp_servers)

    async def start(self, scratch: Scratch) -> None:
        plan, job, held, tasks = self._plan, self._plan.job, self._held, TaskOwner()
        home = self._home = await in_thread(Home, plan, scratch)
        for session_id in {self._session_id, job.session_id or self._session_id}:
            home.store(session_id)
        held.callback(tasks.cancel)
        tasks.start(home.follow_tokens())
        if job.runs_commands:
            sandbox = job.sandbox(scratch, shared=home.shared, vendor=home.access)
            self._sandbox = await held.enter_async_context(sandbox)
            home.add_programs(sandbox)
        self._unsearchable = [] if self._sandbox else hidden_on_host(job.boundary)[1]
        servers = await held.enter_async_context(bridged(job.mcp_servers, scratch, scratch))
        options, self._dropped = sdk_options(
            plan,
            home,
            self._sandbox,
            self._route,
            servers,
            self._gate,
            self._session_id,
            self._client.stderr.append,
        )
        held.push_async_callback(self._client.close)
        await self._client.start(options, job.session_id)
        info = self._client.info
        check_hooks_are_on(info)
        _check_login(info, plan)
        self._mcp_tools = await self._await_mcp_servers() if plan.job.mcp_servers else {}
        models = {entry["value"]: entry.get("resolvedModel") for entry in info["models"]}
        model = models.get(model_name(plan)) or await self._probe()
        self._model = model.partition("[")[0]
        _check_effort(info, plan, self._model)

    @asynccontextmanager
    async def open(self, plan: ClaudePlan, temp: Scratch) -> AsyncIterator[ClaudeConnection]:
        if self._used:
            await self._clear()
        session = Session(
            session_id=self._session_id,
            model=self._model,
            permission_mode=PERMISSION_MODE,
            dropped_options=self._dropped,
            route=self._route,
            sandbox=self._sandbox,
        )
        calls = Calls(plan, self._unsearchable, self._mcp_tools)
        connection = ClaudeConnection(self._client, self._gate, calls, session)
        try:
            yield connection
        finally:
            self._used = connection.used
            if self._serves_one_task:
                await self._held.aclose()
            self._home.store(self._session_id)

    async def _clear(self) -> None:
        result = await self._client.ask("/clear", lambda message: None)
        if result.is_error or result.session_id == self._session_id:
            raise process_failure("it did not clear the last task's context.", self._client.stderr)
        await in_thread(self._home.forget, self._session_id)
        self._session_id = result.session_id
        self._home.store(self._session_id)

    async def _probe(self) -> str:
        """Learn the model's id from a message that starts no model call."""
        models: list[str] = []

        def read(message: Message) -> None:
            if isinstance(message, SystemMessage) and message.subtype == "init":
                models.append(message.data["model"])

        await self._client.ask([], read, shouldQuery=False)
        return models[0]

    async def _await_mcp_servers(self) -> dict[str, str]:
        """The binary would go on without a server that failed. Return the tools by wire name."""
        declared = [server.name for server in self._plan.job.mcp_servers]
        while True:
            try:
                status = await self._client.sdk.get_mcp_status()
            except Exception as error:
                raise process_failure(error, self._client.stderr) from error
            servers = {server["name"]: server for server in status["mcpServers"]}
            for name in declared:
                found = servers.get(name, {"name": name, "status": "failed"})
                if found["status"] not in ("pending", "connected"):
                    reason = found.get("error") or found["status"]
                    raise VendorError(ErrorKind.MCP, f"MCP server {name!r} did not start: {reason}")
            if all(servers[name]["status"] == "connected" for name in declared):
                tools = [
                    (n, tool["name"]) for n in declared for tool in servers[n].get("tools", ())
                ]
                return {wire_name(name, tool): f"{name}/{tool}" for name, tool in tools}
            await asyncio.sleep(_MCP_POLL_SECONDS)


def _check_login(info: Mapping[str, Any], plan: ClaudePlan) -> None:
    account = info["account"]
    signs = ("tokenSource", "apiKeySource", "subscriptionType", "email")
    if plan.login.source == SAVED and all(account.get(sign, "none") == "none" for sign in signs):
        raise AgentRuntimeUnavailableError(
            KIND,
            f"Claude's binary finds no login. {plan.job.login.fix}",
            AvailabilityReason.MISSING_CREDENTIALS,
        )


def _check_effort(info: Mapping[str, Any], plan: ClaudePlan, model: str) -> None:
    """The binary would drop or lower an effort that the model lacks, and not say so."""
    levels = [
        level
        for entry in info["models"]
        if entry.get("resolvedModel", "").partition("[")[0] == model
        for level in entry.get("supportedEffortLevels", ())
    ]
    if (effort := plan.job.reasoning_effort) and effort not in levels:
        fix = f"Use {', '.join(dict.fromkeys(levels))}." if levels else "Remove it."
        raise UnsupportedTaskInputError(
            KIND, "reasoning_effort", f"model {model!r} has no effort {effort!r}. {fix}"
        )


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False
