"""A conversation on one harness."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from google.antigravity import types

from agent_runtime_kit.adapter import Amend, Answer, Host, HttpRequest, Prompt, Route, Session

from .client import start_client
from .confinement import Confinement
from .gate import Gate
from .options import agent_config
from .plan import AntigravityPlan
from .turn import Turn
from .workarounds import whole_content


class AntigravityConnection:
    def __init__(self, plan: AntigravityPlan, place: Confinement) -> None:
        self._plan, self._place, self._gate = plan, place, Gate(plan, place)
        self._route = Route(plan.login.endpoint, intercept=self._intercept)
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
        self._unsent = [whole_content(prompt, self._plan.job)]
        try:
            while True:
                self._turn = Turn(self._client, self._route, self._gate, host)
                answer = await self._turn.run(self._unsent.pop(0))
                if not self._unsent:
                    return answer
        finally:
            self._turn = None
            self._place.hold("exits", True)

    async def steer(self, text: str) -> bool:
        """The text is sent in place of the next model call, so that call has it."""
        if self._turn:
            self._unsent.append(whole_content(Prompt(text), self._plan.job))
        return self._turn is not None

    async def interrupt(self) -> None:
        self._unsent.clear()
        if self._turn:
            await self._turn.cancel()

    async def _intercept(self, request: HttpRequest) -> Amend | None:
        self._place.hold("exits", False)
        return await self._turn.intercept(request, self._unsent) if self._turn else None
