"""One Codex thread, for the length of one task."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from openai_codex.errors import JsonRpcError
from openai_codex.models import JsonObject

from agent_runtime_kit.adapter import Answer, Host, Job, Prompt, Session, VendorError

from .client import AppServer, Untyped
from .failures import request_failure
from .gate import Gate
from .mcp_servers import McpServers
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
    _gate: Gate
    _servers: McpServers
    _link: Link
    _turn: Turn | None = None
    _turns_begun: int = 0

    @property
    def alive(self) -> bool:
        return self._server.alive and self._link.alive

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        network = "enabled" if self._job.boundary.network else "restricted"
        params: dict[str, Any] = {
            # A resume or a fork takes neither.
            "environments": environments(self._job),
            "sandboxPolicy": {"type": "externalSandbox", "networkAccess": network},
            "effort": self._job.reasoning_effort,
            "outputSchema": self._job.schema,
        }
        assert self.session.route
        turn = Turn(host, self._job, self.session.route, self._servers, self._link, self._tell)
        self._turn = turn
        self._turns_begun += 1
        try:
            with self._server.notices_to(turn.notified), self._gate.answered_by(turn):
                if self._job.session_id and self._turns_begun == 1:
                    items = withdrawing_instructions(instructions(self._job))
                    injection = {"threadId": self._thread_id, "items": items}
                    await self._server.request("thread/inject_items", injection, Untyped)
                await self._server.run_turn(self._thread_id, _input(prompt), params, turn.begin)
            return turn.answer()
        except JsonRpcError as error:
            raise request_failure(error) from error
        finally:
            self._turn = None
            turn.begin(None)

    async def steer(self, text: str) -> bool:
        with suppress(JsonRpcError, VendorError):
            if self._turn and (turn_id := await self._turn.id()):
                await self._server.call(lambda c: c.turn_steer(self._thread_id, turn_id, text))
                return True
        return False

    async def interrupt(self) -> None:
        # Either error means that the turn is over.
        with suppress(JsonRpcError, VendorError):
            if self._turn and (turn_id := await self._turn.id()):
                await self._server.call(lambda c: c.turn_interrupt(self._thread_id, turn_id))

    async def _tell(self, method: str) -> None:
        with suppress(JsonRpcError, VendorError):
            await self._server.request(method, {"threadId": self._thread_id}, Untyped)


def _input(prompt: Prompt) -> list[JsonObject]:
    items: list[JsonObject] = [{"type": "text", "text": prompt.text}]
    for image in prompt.images:
        data = base64.b64encode(image.data).decode()
        items.append({"type": "image", "url": f"data:{image.media_type};base64,{data}"})
    return items
