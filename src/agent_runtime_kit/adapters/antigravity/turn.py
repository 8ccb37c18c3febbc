"""One exchange with the harness: from a user's message until the harness is idle again."""

import asyncio
from contextlib import suppress

from google.antigravity import types
from google.antigravity.connections.connection import Connection
from websockets import ConnectionClosed

from agent_runtime_kit.adapter import Answer, Host, ModelReply, Notice, Route

from .failures import HarnessGone, gave_up
from .gate import Gate

_SPEAKERS = (types.StepSource.USER, types.StepSource.MODEL)


class Turn:
    def __init__(self, connection: Connection, route: Route, gate: Gate, host: Host) -> None:
        self._connection = connection
        self._route = route
        self._gate = gate
        self._host = host
        self._earlier = self._handled = route.last_reply
        self._ended = asyncio.Event()
        self._may_pause = False

    async def run(self, content: types.Content) -> Answer:
        with self._gate.opened(self._host):
            try:
                await self._follow(content)
            except types.AntigravityCancelledError:
                pass
            except (types.AntigravityConnectionError, ConnectionClosed) as error:
                raise HarnessGone(f"The harness has ended. {error}") from error
            finally:
                self._ended.set()
        return Answer(self._gate.submitted or self._answer())

    def _answer(self) -> str:
        """The latest reply's text, unless it calls a tool or only waits for a command."""
        reply = self._route.last_reply
        is_final = reply is not self._earlier and not self._may_pause
        return reply.text if reply and is_final and not reply.tool_uses else ""

    async def before_model_call(self, *, steered: bool) -> bool:
        """Tell whether the call may start. If not, the exchange has ended in its place."""
        await self._end_reply()
        if self._gate.submitted is None and not steered and not self._answer():
            self._may_pause = self._gate.commands.awaited
            return True
        await self.cancel()
        # A refusal that came sooner would end the harness's conversation for good.
        await self._ended.wait()
        return False

    async def cancel(self) -> None:
        with suppress(ConnectionClosed):
            await self._connection.cancel()

    async def _follow(self, content: types.Content) -> None:
        await self._connection.send(content)
        try:
            async for step in self._connection.receive_steps():
                if step.source is types.StepSource.SYSTEM and step.error:
                    self._gate.note_rejection(step.error)
                elif step.type is types.StepType.COMPACTION or step.source not in _SPEAKERS:
                    self._host.report(Notice(step.type.value.lower(), {"text": step.content}))
                elif step.status is types.StepStatus.DONE:
                    for call in step.tool_calls:
                        self._gate.note_step(call.args)
                    if self._gate.commands.running and self._answer():
                        await self.cancel()  # The harness would wait for them.
        except types.AntigravityExecutionError as error:
            raise gave_up(error, after_bad_reply=await self._end_reply()) from error
        if not self._connection.is_idle:
            raise HarnessGone("The harness closed its connection.")

    async def _end_reply(self) -> bool:
        """Close the record of the latest reply, and tell whether the harness could not use it."""
        reply = self._take_reply()
        return reply is not None and (await self._gate.end_reply(reply.tool_uses) or reply.empty)

    def _take_reply(self) -> ModelReply | None:
        before, self._handled = self._handled, self._route.last_reply
        return None if self._handled is before else self._handled
