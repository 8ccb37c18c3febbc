"""One Codex thread, for the length of one task."""

import asyncio
import base64
from dataclasses import dataclass

from openai_codex.models import JsonObject

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import Answer, Host, Job, Prompt, Session, VendorError

from .client import AppServer
from .gate import Gate
from .plan import instructions
from .relay import Link
from .turn import Turn
from .workarounds import withdrawing_instructions

ENVIRONMENT = "sandbox"


def environments(job: Job) -> list[dict[str, str]]:
    return [{"environmentId": ENVIRONMENT, "cwd": str(job.workspace)}]


@dataclass(eq=False, repr=False)
class CodexConnection:
    session: Session
    _thread_id: str
    _job: Job
    _server: AppServer
    _link: Link
    _gate: Gate
    _turn: Turn | None = None

    @property
    def alive(self) -> bool:
        return self._server.alive and self._link.alive

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        job, server, is_first = self._job, self._server, self._turn is None
        self._turn = turn = Turn(host, job, self._thread_id, server, self._link)
        with self._gate.answered_by(turn):
            if job.session_id and is_first:
                items = withdrawing_instructions(instructions(job))
                await server.ask("thread/inject_items", threadId=self._thread_id, items=items)
            is_new = is_first and not job.session_id
            outcome = await self._outlast_overflow(turn, _input(prompt), is_new)
            await self.interrupt()  # Subagents would go on without the main agent.
        if isinstance(outcome, VendorError):
            raise outcome
        return Answer(outcome)

    async def steer(self, text: str) -> bool:
        turn_id = (await self._running()).get(self._thread_id)
        params = {"threadId": self._thread_id, "input": _input(Prompt(text))}
        return await self._server.tell("turn/steer", expectedTurnId=turn_id, **params)

    async def interrupt(self) -> None:
        """Interrupt every agent. One may start another meanwhile, or finish by itself."""
        told: set[tuple[str, str]] = set()
        while turns := (await self._running()).items() - told:
            told |= turns
            tell = self._server.tell
            await asyncio.gather(*(tell("turn/interrupt", threadId=a, turnId=b) for a, b in turns))

    async def _running(self) -> dict[str, str]:
        if self._turn is None:
            return {}
        await self._turn.begun.wait()
        return self._turn.running

    async def _outlast_overflow(
        self, turn: Turn, items: list[JsonObject], is_new: bool
    ) -> str | VendorError:
        """An overflow ends Codex's turn. Compact, if there is history that it has not had yet."""
        route, tried_after = self.session.route, None if is_new else object()
        assert route
        while True:
            outcome = await turn.take("turn/start", input=items, **_turn_settings(self._job))
            kind = outcome.kind if isinstance(outcome, VendorError) else None
            if kind is not ErrorKind.CONTEXT_OVERFLOW or route.last_reply is tried_after:
                return outcome
            if isinstance(outcome := await turn.take("thread/compact/start"), VendorError):
                return outcome
            # Compaction may shorten a prompt, so one that the model has not read is sent again.
            tried_after, items = route.last_reply, [] if route.last_reply else items


def _turn_settings(job: Job) -> dict[str, object]:
    network = "enabled" if job.boundary.network else "restricted"
    return {
        # A resume or a fork takes neither.
        "environments": environments(job),
        "sandboxPolicy": {"type": "externalSandbox", "networkAccess": network},
        "effort": job.reasoning_effort,
        "outputSchema": job.schema,
    }


def _input(prompt: Prompt) -> list[JsonObject]:
    items: list[JsonObject] = [{"type": "text", "text": prompt.text}]
    for image in prompt.images:
        data = base64.b64encode(image.data).decode()
        items.append({"type": "image", "url": f"data:{image.media_type};base64,{data}"})
    return items
