"""A conversation on one harness."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from google.antigravity import types

from agent_runtime_kit.adapter import Answer, Host, Prompt, Route, Session, in_thread

from .client import start_client
from .confinement import Confinement
from .gate import Gate
from .options import agent_config
from .plan import AntigravityPlan
from .turn import Turn
from .workarounds import tidy_reply, whole_content


class AntigravityConnection:
    def __init__(self, plan: AntigravityPlan, place: Confinement, gate: Gate) -> None:
        self._plan, self._place, self._gate = plan, place, gate
        self._route = Route(plan.login.endpoint, before_call=self._before_call, amend=self._amend)
        self._turn: Turn | None = None
        self._unsent: list[types.Content] = []
        self.session = Session(
            session_id=place.session.folder.name,
            model=plan.model,
            permission_mode="allow_all, behind the kit's pre-tool hook",
            route=self._route,
            sandbox=place.sandbox,
        )

    @asynccontextmanager
    async def started(self) -> AsyncIterator[Self]:
        with self._route:
            config = agent_config(self._plan, self._place, self._route, self._gate)
            resumes = bool(self._plan.job.session_id)
            async with start_client(config, resumes=resumes) as (self._client, self._process):
                yield self

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        self._place.session.keep()
        self._unsent = [whole_content(prompt)]
        try:
            while True:
                self._turn = Turn(self._client, self._route, self._gate, host)
                answer = await self._turn.run(self._unsent.pop(0))
                if not self._unsent:
                    return answer
        finally:
            self._turn = None
            self._place.hold_exits(True)

    async def steer(self, text: str) -> bool:
        """The text is sent in place of the next model call, so that call has it."""
        if self._turn:
            self._unsent.append(whole_content(Prompt(text)))
        return self._turn is not None

    async def interrupt(self) -> None:
        self._unsent.clear()
        if self._turn:
            await self._turn.cancel()

    async def _amend(self, stream: bytes) -> bytes:
        uses = reply.tool_uses if (reply := self._route.last_reply) else ()
        return await in_thread(tidy_reply, stream, await self._gate.judge_unhooked(uses))

    async def _before_call(self) -> bool:
        self._place.hold_exits(False)
        return self._turn is not None and await self._turn.before_model_call(self._unsent)
