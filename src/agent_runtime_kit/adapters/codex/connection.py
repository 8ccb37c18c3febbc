"""One Codex thread, for the length of one task."""

import asyncio
import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from openai_codex.errors import JsonRpcError
from openai_codex.models import JsonObject

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import (
    Answer,
    Host,
    Job,
    Prompt,
    Session,
    TaskOwner,
    ToolOutput,
    VendorError,
)

from .client import AppServer, Untyped
from .failures import request_failure
from .gate import BEFORE_TOOL, Hooks
from .mcp_servers import McpServers
from .plan import instructions
from .turn import Turn
from .workarounds import MountPoints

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
        mount_points: MountPoints,
        is_current: Callable[[], bool],
    ) -> None:
        self._server = server
        self._hooks = hooks
        self._job = job
        self._servers = servers
        self._mount_points = mount_points
        self._is_current = is_current
        self._turn: Turn | None = None
        self._prompt_recorded = self._cut_short = False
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
        workspace = str(self._job.workspace)
        params: dict[str, Any] = {
            "cwd": workspace,
            "environments": [
                {"environmentId": "local", "cwd": workspace, "runtimeWorkspaceRoots": [workspace]}
            ],
            "effort": self._job.reasoning_effort,
            "outputSchema": self._job.schema,
        }
        tasks = TaskOwner()
        self._turn = turn = Turn(host, self._servers, lambda: tasks.start(self.interrupt()))
        self._server.on_notice = turn.notified
        try:
            await self._replace_system()
            await self._mount_points.hold()
            with self._hooks.answered_by(self._answer_hook):
                await self._server.run_turn(
                    self._thread_id, items, params, turn.begin, turn.notified
                )
            return turn.answer()
        except JsonRpcError as error:
            raise request_failure(error) from error
        finally:
            tasks.cancel()
            self._turn = self._server.on_notice = None
            self._prompt_recorded = turn.prompt_recorded or not items
            self._cut_short |= turn.cut_short
            if not self._cut_short:
                self._mount_points.release()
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

    async def _answer_hook(self, hook: Mapping[str, Any]) -> str | None:
        assert self._turn
        if not (self._job.needs_approval and hook["hook_event_name"] == BEFORE_TOOL):
            return await self._turn.hook(hook)
        # Otherwise the model would be called again and again, to poll a script that waits.
        await self._tell("thread/increment_elicitation")
        refusal = await self._turn.hook(hook)
        await self._tell("thread/decrement_elicitation")
        return refusal

    async def _tell(self, method: str) -> None:
        with suppress(JsonRpcError, VendorError):
            await self._server.request(method, {"threadId": self._thread_id}, Untyped)

    async def _turn_id(self) -> str | None:
        return await asyncio.shield(self._turn.id) if self._turn else None

    async def _replace_system(self) -> None:
        """Codex 0.173 keeps a session's first developer message, whatever a resume passes."""
        if self._has_old_system:
            text = "\n\n".join(filter(None, (_NEW_SYSTEM, instructions(self._job))))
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
