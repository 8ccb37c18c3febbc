"""One exchange with the harness: from a user's message until all of its agents are idle again."""

import asyncio
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from google.antigravity import types
from google.antigravity.connections.connection import Connection
from websockets import ConnectionClosed

from agent_runtime_kit.adapter import (
    Amend,
    Answer,
    Compaction,
    Host,
    HttpRequest,
    HttpResponse,
    ModelReply,
    Notice,
    Route,
)

from . import wire, workarounds
from .commands import ending, is_awaited
from .failures import HarnessGone, gave_up
from .gate import Gate


class Turn:
    def __init__(self, connection: Connection, route: Route, gate: Gate, host: Host) -> None:
        self._connection, self._route, self._gate, self._host = connection, route, gate, host
        self._earlier = route.last_reply
        self._ended = asyncio.Event()
        self._may_pause = False

    async def run(self, content: types.Content) -> Answer:
        async with self._gate.opened(self._host):
            try:
                with suppress(types.AntigravityCancelledError):
                    await self._follow(content)
            except types.AntigravityExecutionError as error:
                reply = self._route.last_reply
                unusable = self._gate.end_reply(None, {}) or bool(reply and reply.empty)
                raise gave_up(error, after_bad_reply=unusable) from error
            except (types.AntigravityConnectionError, ConnectionClosed) as error:
                raise HarnessGone(f"Antigravity's harness has exited. {error}") from error
            finally:
                self._ended.set()
        return Answer(self._gate.submitted or self._text())

    def _text(self) -> str:
        reply = self._route.last_reply
        return reply.text if reply and reply is not self._earlier and not reply.tool_uses else ""

    async def intercept(self, request: HttpRequest, steering: list[types.Content]) -> Amend | None:
        if asked := wire.read_request(request):
            self._gate.end_reply(asked.agent_id, asked.results)
            # A summary cannot be cancelled. The harness would only ask for it again.
            if asked.is_main and not await self._goes_on(steering):
                return None
        return partial(self._amend, asked)

    async def _amend(
        self, asked: wire.AgentRequest | None, reply: ModelReply, response: HttpResponse
    ) -> HttpResponse:
        if asked and asked.compacts:
            if reply.failure and reply.failure.kind:  # The harness would end, and hide the kind.
                raise reply.failure
            self._host.report(Compaction(asked.agent_id))
        elif asked and not reply.failure:
            parts = wire.read_parts(response)
            for written in filter(None, (part.get("functionCall") for part in parts)):
                await self._gate.announce(written, asked.agent_id)
            return wire.whole_reply(parts, reply)
        elif asked and asked.agent_id:  # The harness would end the main agent too.
            return wire.whole_reply([{"text": f"I had to stop. {reply.failure}"}], reply)
        return response

    async def _goes_on(self, steering: list[types.Content]) -> bool:
        """Tell whether the main agent's call may start. If not, the exchange has ended."""
        running, delegates = self._gate.commands.values(), self._gate.delegates
        answered = self._gate.submitted is not None or (self._text() and not self._may_pause)
        if not answered and (running or delegates or not steering):
            self._may_pause = delegates or bool(steering) or any(map(is_awaited, running))
            while steering:  # A cancel would end the work under way, so this joins the call after.
                await workarounds.send(self._connection, steering.pop(0))
            return True
        await self.cancel()
        # A refusal that came sooner would end the harness's conversation for good.
        await self._ended.wait()
        return False

    async def cancel(self) -> None:
        self._gate.abandon_all()
        with suppress(ConnectionClosed):
            await self._connection.cancel()

    async def _follow(self, content: types.Content) -> None:
        await workarounds.send(self._connection, content)
        steps: Any = self._connection.receive_steps()
        async with aclosing(steps):
            async for step in steps:
                if ended := ending(self._gate.commands.values(), step):
                    self._gate.end(ended)
                elif step.source not in (types.StepSource.USER, types.StepSource.MODEL):
                    self._host.report(Notice(step.type.value.lower(), {"text": step.content}))
        if not self._connection.is_idle:
            raise HarnessGone("Antigravity's harness closed its connection.")
