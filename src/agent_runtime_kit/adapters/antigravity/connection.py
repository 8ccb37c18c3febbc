"""A conversation on one harness."""

from google.antigravity import types

from agent_runtime_kit.adapter import Answer, Host, Prompt, Route, Session, in_thread

from .client import Client
from .gate import Gate
from .options import POSTURE
from .sessions import SessionFiles
from .turn import Turn
from .workarounds import tidy_reply, whole_content


class AntigravityConnection:
    def __init__(
        self, client: Client, route: Route, gate: Gate, files: SessionFiles, model: str
    ) -> None:
        self.session = Session(
            session_id=files.folder.name,
            model=model,
            permission_mode=POSTURE,
            route=route,
            sandbox=gate.sandbox,
        )
        self._client = client
        self._route = route
        self._gate = gate
        self._files = files
        self._turn: Turn | None = None
        self._unsent: list[types.Content] = []

    @property
    def alive(self) -> bool:
        return self._client.process.poll() is None

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        self._files.keep()
        self._unsent = [whole_content(prompt)]
        try:
            while True:
                self._turn = Turn(self._client.connection, self._route, self._gate, host)
                answer = await self._turn.run(self._unsent.pop(0))
                if not self._unsent:
                    return answer
        finally:
            self._turn = None

    async def steer(self, text: str) -> bool:
        """The text is sent in place of the next model call, so that call has it."""
        if self._turn:
            self._unsent.append(whole_content(Prompt(text)))
        return self._turn is not None

    async def interrupt(self) -> None:
        self._unsent.clear()
        if self._turn:
            await self._turn.cancel()

    async def amend(self, stream: bytes) -> bytes:
        uses = reply.tool_uses if (reply := self._route.last_reply) else ()
        return await in_thread(tidy_reply, stream, await self._gate.judge_unhooked(uses))

    async def before_model_call(self) -> bool:
        turn = self._turn
        return turn is not None and await turn.before_model_call(steered=bool(self._unsent))
