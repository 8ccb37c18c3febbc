"""One exchange with the harness: from a user's message until the harness is idle again."""

import asyncio
from contextlib import suppress
from typing import Any

from google.antigravity import types
from google.antigravity.connections.connection import Connection
from websockets import ConnectionClosed

from agent_runtime_kit.adapter import Answer, Host, Notice, Route

from .commands import ending, holds_turn, is_awaited
from .failures import HarnessGone, gave_up
from .gate import Gate

_SPEAKERS = (types.StepSource.USER, types.StepSource.MODEL)


class Turn:
    def __init__(self, connection: Connection, route: Route, gate: Gate, host: Host) -> None:
        self._connection, self._route, self._gate, self._host = connection, route, gate, host
        self._earlier = self._handled = route.last_reply
        self._ended = asyncio.Event()
        self._may_pause = False

    async def run(self, content: types.Content) -> Answer:
        with self._gate.opened(self._host):
            try:
                with suppress(types.AntigravityCancelledError):
                    await self._follow(content)
            except (types.AntigravityConnectionError, ConnectionClosed) as error:
                raise HarnessGone(f"The harness has ended. {error}") from error
            finally:
                self._ended.set()
        return Answer(self._gate.submitted or self._text())

    def _text(self) -> str:
        reply = self._route.last_reply
        return reply.text if reply and reply is not self._earlier and not reply.tool_uses else ""

    @property
    def _answered(self) -> bool:
        return bool(self._text()) and not self._may_pause

    async def before_model_call(self, steering: list[types.Content]) -> bool:
        """Tell whether the call may start. If not, the exchange has ended in its place."""
        await self._end_reply()
        running = self._gate.commands.values()
        if self._gate.submitted is None and not self._answered and (running or not steering):
            self._may_pause = bool(steering) or any(map(is_awaited, running))
            while steering:  # A cancel would kill the commands, so this joins the call after.
                await self._connection.send(steering.pop(0))
            return True
        await self.cancel()
        # A refusal that came sooner would end the harness's conversation for good.
        await self._ended.wait()
        return False

    async def cancel(self) -> None:
        self._gate.abandon_commands()
        with suppress(ConnectionClosed):
            await self._connection.cancel()

    async def _follow(self, content: types.Content) -> None:
        await self._connection.send(content)
        steps: Any = self._connection.receive_steps()
        try:
            async for step in steps:
                if step.source is types.StepSource.SYSTEM and step.error:
                    self._gate.rejections.put_nowait(step.error)
                elif step.type is types.StepType.COMPACTION or step.source not in _SPEAKERS:
                    self._host.report(Notice(step.type.value.lower(), {"text": step.content}))
                elif step.status is types.StepStatus.DONE:
                    if ended := ending(self._gate.commands, step):
                        await self._gate.end(ended)
                    if self._answered and any(map(holds_turn, self._gate.commands.values())):
                        return  # The harness would wait for them, and a cancel would kill them.
        except types.AntigravityExecutionError as error:
            raise gave_up(error, after_bad_reply=await self._end_reply()) from error
        finally:
            await steps.aclose()
        if not self._connection.is_idle:
            raise HarnessGone("The harness closed its connection.")

    async def _end_reply(self) -> bool:
        """Close the record of the latest reply, and tell whether the harness could not use it."""
        before, reply = self._handled, self._route.last_reply
        self._handled = reply
        if reply is None or reply is before:
            return False
        return await self._gate.end_reply(reply.tool_uses) or reply.empty
