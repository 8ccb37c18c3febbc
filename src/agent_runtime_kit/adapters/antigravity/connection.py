"""A conversation: its tools, its session, and the harness that carries it at the moment."""

import sqlite3
from contextlib import AsyncExitStack
from typing import Any

from google.antigravity import hooks, types
from google.antigravity.connections.connection import Connection

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import Answer, Host, Prompt, Scratch, Session, VendorError

from . import options
from .client import Client, start_client
from .failures import HarnessGone
from .plan import AntigravityPlan
from .sessions import SessionFiles
from .tools import PythonTool
from .turn import Turn
from .workarounds import whole_content

_GO_ON = "The connection broke off. Go on with my request from where the conversation stands."


class AntigravityConnection:
    def __init__(
        self, plan: AntigravityPlan, scratch: Scratch, files: SessionFiles, tools: list[PythonTool]
    ) -> None:
        self._plan = plan
        self._scratch = scratch
        self._files = files
        self._tools = {tool.wire_name: tool for tool in tools}
        self._client: Client | None = None
        self._stack = AsyncExitStack()
        self._turn: Turn | None = None
        self._steering: list[types.Content] = []
        self._running = self._interrupted = self._broken = False
        self.session = Session(
            session_id=files.folder.name,
            model=plan.model,
            permission_mode=options.POSTURE,
        )

    @property
    def alive(self) -> bool:
        return self._client is not None and self._client.process.poll() is None

    async def start(self) -> Connection:
        await self.close()
        tools = [tool.declare(self._run_tool) for tool in self._tools.values()]
        # The SDK copies its options deeply. A bound method would take this object along.
        tool_hooks = [
            hooks.pre_tool_call_decide(lambda request: self._before_tool(request)),
            hooks.post_tool_call(lambda result: self._after_tool(result)),
            hooks.on_tool_error(lambda error: self._after_tool_error(error)),
        ]
        config = options.agent_config(self._plan, self._scratch, self._files, tools, tool_hooks)
        self._client = await self._stack.enter_async_context(start_client(config))
        return self._client.connection

    async def close(self) -> None:
        await self._stack.aclose()

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        content = _GO_ON if prompt.retry else whole_content(prompt)
        self._files.keep()
        self._running = True
        try:
            answer = await self._exchange(content, host)
            while self._steering and not self._interrupted and await host.may_continue():
                answer = await self._exchange(self._steering.pop(0), host)
            return answer
        finally:
            self._running = False

    async def steer(self, text: str) -> bool:
        if self._running:
            self._steering.append(whole_content(Prompt(text)))
        return self._running

    async def interrupt(self) -> None:
        self._interrupted = True
        if self._turn:
            await self._turn.stop()

    async def _exchange(self, content: types.Content, host: Host) -> Answer:
        # The harness ends its conversation after an error. A new one resumes the session.
        restarted = self._broken
        assert self._client
        connection = await self.start() if restarted else self._client.connection
        if self._interrupted:
            return Answer("")
        self._broken = True
        turn = self._turn = Turn(
            connection,
            host,
            self._plan.job.limits,
            self._tools,
            options.app_folder(self._scratch),
            self._steering,
        )
        try:
            await turn.run(content)
        except HarnessGone:
            if turn.begun or restarted:
                raise
            return await self._exchange(content, host)
        finally:
            self._turn = None
        self._broken = False
        if turn.submitted is not None:
            return Answer(turn.submitted)
        if turn.stopping or not turn.reply:
            return Answer("")
        self._check_ending()
        return Answer(turn.reply)

    def _check_ending(self) -> None:
        try:
            cut = self._files.last_reply_was_cut()
        except (sqlite3.Error, KeyError, TypeError) as error:
            raise VendorError(
                ErrorKind.UNKNOWN,
                f"The harness's record of the reply cannot be read: {error!r}. "
                "Install a supported version of the SDK.",
            ) from error
        if cut:
            raise VendorError(ErrorKind.CONNECTION, "The reply ended with no known finish reason.")

    async def _before_tool(self, request: types.ToolCall) -> types.HookResult:
        if self._turn is None:
            return types.HookResult(allow=False, message="No task is running.")
        return await self._turn.before_tool(request)

    async def _run_tool(self, arguments: dict[str, Any]) -> object:
        assert self._turn
        return await self._turn.run_tool(arguments)

    async def _after_tool(self, result: types.ToolResult) -> None:
        if self._turn:
            output = result.error or str(result.result)
            await self._turn.after_tool(result.id, output, failed=bool(result.error))

    async def _after_tool_error(self, error: types.ToolExecutionError) -> str | None:
        if self._turn is None:
            return None
        return await self._turn.after_tool(error.call_id, str(error), failed=True)
