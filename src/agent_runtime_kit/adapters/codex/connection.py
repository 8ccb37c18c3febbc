"""One Codex thread, for the length of one task."""

import asyncio
import base64
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from openai_codex.errors import JsonRpcError
from openai_codex.models import JsonObject

from ..._values.permissions import ToolCall
from ...adapter import Answer, Host, Job, Prompt, Session, ToolOutput, VendorError
from .failures import request_failure
from .hooks import Hooks
from .mcp_servers import McpServers
from .server import AppServer, Untyped
from .turn import Turn

_NEW_SYSTEM = (
    "A new task begins in this session. Instructions that the application gave for earlier tasks "
    "no longer apply."
)


class CodexConnection:
    session: Session
    """Set once the thread is open."""

    def __init__(
        self,
        server: AppServer,
        hooks: Hooks,
        job: Job,
        servers: McpServers,
        is_current: Callable[[], bool],
    ) -> None:
        self.cut_short = False
        """A command may have been running when a turn ended."""
        self._server = server
        self._hooks = hooks
        self._job = job
        self._servers = servers
        self._is_current = is_current
        self._turn: Turn | None = None
        self._prompt_recorded = False
        self._has_old_system = job.session_id is not None

    @property
    def alive(self) -> bool:
        return self._server.alive and self._is_current()

    @property
    def _thread_id(self) -> str:
        assert self.session.session_id
        return self.session.session_id

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        # A turn with no input goes on from where the thread stands.
        items = [] if prompt.retry and self._prompt_recorded else _input(prompt)
        params: dict[str, Any] = {
            "effort": self._job.reasoning_effort,
            "outputSchema": self._job.schema,
        }
        self._turn = turn = Turn(host, self._servers)
        self._server.on_notice = turn.notified
        try:
            await self._replace_system()
            with self._hooks.answered_by(turn.hook):
                await self._server.run_turn(
                    self._thread_id, items, params, turn.begin, turn.notified
                )
            return turn.answer()
        except JsonRpcError as error:
            raise request_failure(error) from error
        finally:
            self._turn = self._server.on_notice = None
            self._prompt_recorded = turn.prompt_recorded or not items
            self.cut_short |= turn.cut_short
            turn.begin(None)

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        if self._turn is None:
            return ToolOutput("No turn is running.", is_error=True)
        return await self._turn.host.call_tool(call)

    async def steer(self, text: str) -> bool:
        with suppress(JsonRpcError, VendorError):
            if turn_id := await self._turn_id():
                await self._server.call(lambda c: c.turn_steer(self._thread_id, turn_id, text))
                return True
        return False

    async def interrupt(self) -> None:
        # Either error means that the turn is over.
        with suppress(JsonRpcError, VendorError):
            if turn_id := await self._turn_id():
                await self._server.call(lambda c: c.turn_interrupt(self._thread_id, turn_id))

    async def _turn_id(self) -> str | None:
        return await asyncio.shield(self._turn.id) if self._turn else None

    async def _replace_system(self) -> None:
        """Codex 0.173 keeps a session's first developer message, whatever a resume passes."""
        if self._has_old_system:
            text = "\n\n".join(filter(None, (_NEW_SYSTEM, self._job.system)))
            content = [{"type": "input_text", "text": text}]
            items = [{"type": "message", "role": "developer", "content": content}]
            params = {"threadId": self._thread_id, "items": items}
            await self._server.request("thread/inject_items", params, Untyped)
            self._has_old_system = False


def _input(prompt: Prompt) -> list[JsonObject]:
    items: list[JsonObject] = [{"type": "text", "text": prompt.text}]
    for image in prompt.images:
        data = base64.b64encode(image.data).decode()
        items.append({"type": "image", "url": f"data:{image.media_type};base64,{data}"})
    return items
