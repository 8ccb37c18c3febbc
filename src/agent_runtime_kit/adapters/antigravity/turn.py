"""One turn: the harness's steps and hooks, as the kit's updates.

The harness asks about each tool call as the model streams it, runs the calls one after another,
and reports usage when the stream ends. It then calls the model again with no hook in between, so
the hook that follows the last call is the place to stop.
"""

import asyncio
import json
import re
import uuid
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from google.antigravity import types
from google.antigravity.connections.connection import Connection
from websockets import ConnectionClosed

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import (
    Alive,
    Host,
    Limits,
    Notice,
    Reasoning,
    Text,
    ToolEnded,
    ToolStarted,
    VendorError,
)

from . import failures
from .calls import VendorCall
from .names import ANSWER_TOOL
from .tools import PythonTool, restore_integers, unknown_call
from .usage import CallCounter

_POLL = 0.001
# How long to hold a finished tool for its model call's usage, with and without a limit to keep.
_METERED_PATIENCE, _PATIENCE = 30.0, 0.1


@dataclass
class _OpenCall:
    tool: PythonTool | None
    calls_before: int
    """The number of model calls that were reported when this one began."""
    refusal: str | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Turn:
    def __init__(
        self,
        connection: Connection,
        host: Host,
        limits: Limits,
        tools: Mapping[str, PythonTool],
        app_folder: Path,
        steering: list[types.Content],
    ) -> None:
        self._connection = connection
        self._host = host
        self._limits = limits
        self._tools = tools
        self._app_folder = app_folder
        self._steering = steering
        self._calls = CallCounter(connection, host)
        self._calls_before_reply = 0
        self._empty_replies = 0
        self._unechoed = 0
        self._open: dict[str, _OpenCall] = {}
        self._failure: VendorError | None = None
        self.begun = False
        self.stopping = False
        self.reply = ""
        self.submitted: str | None = None

    async def run(self, content: types.Content) -> None:
        try:
            await self._send(content)
            while await self._follow_steps() or await self._steering_is_ahead():
                pass
            if not self._connection.is_idle:
                raise failures.HarnessGone("The harness closed its connection.")
        except types.AntigravityCancelledError:
            pass
        except types.AntigravityExecutionError as error:
            if not self.stopping:
                raise failures.turn_error(str(error)) from error
        except types.AntigravityConnectionError as error:
            raise failures.HarnessGone(str(error)) from error
        finally:
            self._calls.update()
            if self.reply and self._calls.reported == self._calls_before_reply:
                self._calls.note_overdue()
            self._calls.report_overdue()
        if self._failure:
            raise self._failure

    async def stop(self, failure: VendorError | None = None) -> None:
        self._calls.update()
        if not self.stopping:
            self.stopping, self._failure = True, failure
            with suppress(ConnectionClosed):
                await self._connection.cancel()

    async def _send(self, content: types.Content) -> None:
        self._unechoed += 1
        try:
            await self._connection.send(content)
        except ConnectionClosed as error:
            raise failures.HarnessGone("The harness has ended.") from error

    async def _steering_is_ahead(self) -> bool:
        """Text that came too late for the last model call makes the harness begin anew."""
        if self._unechoed <= 0 or not self._connection.is_idle:
            return False
        self._unechoed = 0
        await asyncio.sleep(_PATIENCE)
        return True

    async def _follow_steps(self) -> bool:
        """Report steps until the turn ends (False), or until one is an error (True)."""
        steps = cast(AsyncGenerator[types.Step, None], self._connection.receive_steps())
        async with aclosing(steps):
            async for step in steps:
                self.begun = True
                if step.source is types.StepSource.SYSTEM and step.error:
                    # Going on would make the SDK raise some errors before the turn has ended.
                    await self._on_error(step.error)
                    return True
                self._on_step(step)
        return False

    def _on_step(self, step: types.Step) -> None:
        if step.source is types.StepSource.USER:
            self._unechoed -= 1
        elif step.source is not types.StepSource.MODEL or step.type is types.StepType.COMPACTION:
            self._host.report(Notice(step.type.value.lower(), {"text": step.content}))
        elif step.target is not types.StepTarget.USER or step.error or self.stopping:
            self._host.report(Alive())
        else:
            if step.thinking_delta:
                self._host.report(Reasoning(step.thinking_delta))
            if step.content_delta:
                self._host.report(Text(step.content_delta))
            self.reply = step.content

    async def _on_error(self, text: str) -> None:
        """Errors of the API end the turn by themselves. After a bad reply the harness goes on."""
        self._calls.update()
        if failures.BAD_OUTPUT not in text or self.stopping:
            return
        if failure := failures.final_output_error(text):
            await self.stop(failure)
        elif failures.INVALID_CALL in text:
            self._report_invalid_call(text)
        elif failures.EMPTY_REPLY in text:
            self._empty_replies += 1
            if self._empty_replies >= self._limits.repeats:
                message = f"The model sent {self._empty_replies} empty replies in a row."
                await self.stop(VendorError(ErrorKind.LOOP, message))
        await self._usage_since(self._calls_before_reply, _PATIENCE)
        self._begin_reply()
        if not (self.stopping or self._open or await self._host.may_continue()):
            await self.stop()

    def _report_invalid_call(self, text: str) -> None:
        # The harness checks a file tool's arguments after our hook, and drops all later calls.
        newest = next(reversed(self._open), None)
        if newest and not self._open[newest].tool and "(invalid_args)" in text:
            del self._open[newest]
            call_id = newest
        else:
            call_id = uuid.uuid4().hex
            name = re.search(r"unknown tool name: `(.*?)`", text)
            self._host.report(ToolStarted(unknown_call(call_id, name[1] if name else "invalid")))
        self._host.report(ToolEnded(call_id, text, is_error=True))

    def _begin_reply(self) -> None:
        self.reply, self._calls_before_reply = "", self._calls.reported

    async def before_tool(self, request: types.ToolCall) -> types.HookResult:
        self._calls.update()
        self._empty_replies = 0
        # After a bad reply, whose usage may come late, no hook has held this model call back.
        if not self._open and not await self._host.may_continue():
            await self.stop()
        call_id, tool = request.id or uuid.uuid4().hex, self._tools.get(request.name)
        # A call that never ended must not pass for a part of this reply.
        self._open = {k: c for k, c in self._open.items() if c.calls_before == self._calls.reported}
        if call_id in self._open:
            # The harness would put this call in the other's place.
            return types.HookResult(allow=False, message="Give each call an id of its own.")
        earlier = [call for call in self._open.values() if call.tool]
        opened = self._open[call_id] = _OpenCall(tool, self._calls.reported)
        # An earlier command could swap a link between the check of a path and its use.
        for call in earlier:
            await call.ended.wait()
        if self.stopping:
            return types.HookResult(allow=False, message="The run is stopping.")
        if tool:
            return types.HookResult(allow=True)

        vendor_call = VendorCall(call_id, str(request.name), request.args, self._app_folder)
        if problem := vendor_call.problem:
            self._host.report(ToolStarted(vendor_call.call))
            self._host.report(ToolEnded(call_id, problem, is_error=True))
        opened.refusal = problem or await self._host.permit(vendor_call.call)
        if opened.refusal is None:
            return types.HookResult(allow=True, modified_args=vendor_call.pinned)
        if spoiled := vendor_call.spoiled():
            return types.HookResult(allow=True, modified_args=spoiled)
        del self._open[call_id]
        return types.HookResult(allow=False, message=opened.refusal)

    async def run_tool(self, arguments: dict[str, Any]) -> object:
        # The SDK does not pass a call's id, but `before_tool` lets only one through at a time.
        call_id, tool = next((key, call.tool) for key, call in self._open.items() if call.tool)
        exact = restore_integers(arguments)
        if tool.wire_name == ANSWER_TOOL:
            self.submitted = json.dumps(exact, ensure_ascii=False)
            return "Received."
        return await tool.run(self._host, tool.spec.call(call_id, exact))

    async def after_tool(self, call_id: str | None, output: str, *, failed: bool) -> str | None:
        """Return the reason for the model if the call was denied."""
        if call_id is None or (call := self._open.get(call_id)) is None:
            return None
        if not call.tool or call.tool.wire_name != ANSWER_TOOL:
            self._host.report(ToolEnded(call_id, output, failed))
        del self._open[call_id]
        call.ended.set()
        patience = _METERED_PATIENCE if self._limits.metered else _PATIENCE
        if not await self._usage_since(call.calls_before, patience):
            self._calls.note_overdue()
            if self._limits.metered:
                self._calls.report_overdue()
        if not self._open:
            self._begin_reply()
            if self.submitted is not None or not await self._host.may_continue():
                await self.stop()
            # Sent at any other time, user text might miss this turn.
            while self._steering and not self.stopping:
                await self._send(self._steering.pop(0))
        if self.stopping:
            # The harness drops its connection on an answer to a hook that it has cancelled.
            await asyncio.Event().wait()
        return call.refusal

    async def _usage_since(self, calls_before: int, patience: float) -> bool:
        """Wait until the model has finished its reply or asks for another tool, or return False."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                self._calls.update()
                while self._calls.reported == calls_before and not (self._open or self.stopping):
                    await asyncio.sleep(_POLL)
                    self._calls.update()
                return True
        return False
