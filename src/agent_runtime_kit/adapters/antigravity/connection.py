"""A conversation: its tools, its session, and the harness that carries it at the moment."""

import re
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from google.antigravity import hooks, types
from google.antigravity.connections.connection import Connection

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind
from agent_runtime_kit.adapter import (
    Answer,
    Host,
    Prompt,
    Scratch,
    Session,
    ToolSpec,
    VendorError,
    import_in_thread,
)

from . import config
from .adapter import AntigravityPlan
from .failures import HarnessGone
from .harness import Harness
from .names import ANSWER_TOOL
from .profile import KIND
from .sessions import SessionFiles, session_files
from .tools import PythonTool, kit_tool
from .turn import Turn

# The harness silently cuts user text at about 192,000 bytes, and the SDK blanks these characters.
_MAX_TEXT = 128_000
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_ATTACHED = "My request is the attached text. Treat all of it as my own message."
_GO_ON = "The connection broke off. Go on with my request from where the conversation stands."
_ANSWER_DESCRIPTION = "Give the final answer, and end the task."


class Launcher:
    """The SDK fixes all options when a harness starts, so each one starts in `open`."""

    reusable = False

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    @asynccontextmanager
    async def open(self, plan: AntigravityPlan, temp: Scratch) -> AsyncIterator["Conversation"]:
        job = plan.job
        config.check_installation(job)
        tools = [kit_tool(spec) for spec in plan.tools]
        if job.schema is not None:
            tools.append(kit_tool(ToolSpec(ANSWER_TOOL, _ANSWER_DESCRIPTION, job.schema)))
        async with AsyncExitStack() as stack:
            files = stack.enter_context(session_files(job))
            if job.mcp_servers:
                await import_in_thread(f"{__package__}.mcp")
                from .mcp import mcp_tools

                found = await stack.enter_async_context(
                    mcp_tools(job.mcp_servers, self._scratch, temp)
                )
                tools += [t for t in found if job.lists.permits(t.spec.name, t.spec.kind)]
            conversation = Conversation(plan, self._scratch, files, tools)
            stack.push_async_callback(conversation.close)
            try:
                await conversation.start()
            except HarnessGone as error:
                if job.session_id:
                    raise
                raise AgentRuntimeUnavailableError(KIND, str(error)) from error
            yield conversation


class Conversation:
    # The SDK does not show whether its harness lives. `turn` replaces one that has died.
    alive = True

    def __init__(
        self, plan: AntigravityPlan, scratch: Scratch, files: SessionFiles, tools: list[PythonTool]
    ) -> None:
        self._plan = plan
        self._scratch = scratch
        self._files = files
        self._tools = {tool.wire_name: tool for tool in tools}
        self._harness: Harness | None = None
        self._turn: Turn | None = None
        self._steering: list[types.Content] = []
        self._running = self._interrupted = self._broken = False
        self.session = Session(
            session_id=files.folder.name,
            model=config.model_of(plan.job),
            permission_mode=config.POSTURE,
        )

    async def start(self) -> Connection:
        await self.close()
        tools = [tool.declare(self._run_tool) for tool in self._tools.values()]
        # The SDK copies its options deeply. A bound method would take this object along.
        tool_hooks = [
            hooks.pre_tool_call_decide(lambda request: self._before_tool(request)),
            hooks.post_tool_call(lambda result: self._after_tool(result)),
            hooks.on_tool_error(lambda error: self._after_tool_error(error)),
        ]
        options = config.agent_config(self._plan, self._scratch, self._files, tools, tool_hooks)
        self._harness = Harness(options)
        return await self._harness.connection()

    async def close(self) -> None:
        if self._harness:
            await self._harness.close()
            self._harness = None

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        content = _GO_ON if prompt.retry else _content(prompt)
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
            self._steering.append(_content(Prompt(text)))
        return self._running

    async def interrupt(self) -> None:
        self._interrupted = True
        if self._turn:
            await self._turn.stop()

    async def _exchange(self, content: types.Content, host: Host) -> Answer:
        # The harness ends its conversation after an error. A new one resumes the session.
        restarted = self._broken
        assert self._harness
        connection = await (self.start() if restarted else self._harness.connection())
        if self._interrupted:
            return Answer("")
        self._broken = True
        turn = self._turn = Turn(
            connection,
            host,
            self._plan.job.limits,
            self._tools,
            config.app_folder(self._scratch),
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


def _content(prompt: Prompt) -> types.Content:
    parts: list[types.ContentPrimitive] = [prompt.text]
    data = prompt.text.encode()
    if len(data) > _MAX_TEXT or _CONTROLS.search(prompt.text):
        parts = [_ATTACHED, types.Document(data=data, mime_type="text/plain")]
    return [*parts, *(types.Image(data=i.data, mime_type=i.media_type) for i in prompt.images)]
