"""Codex's notifications, hooks and calls of the kit, passed to the turn that is running.

A hook runs outside the sandbox, so it is a line of bash that asks over loopback. A Python script
would start several times slower, from an interpreter that may lie in the workspace.
"""

import asyncio
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from openai_codex.models import Notification

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import HttpRequest, ModelReply, TaskOwner, ToolOutput

from .plan import FOREVER
from .turn import AFTER_TOOL, Turn

BEFORE_TOOL = "PreToolUse"
EVENTS = (BEFORE_TOOL, AFTER_TOOL)
# All but the kit's, `Bash`, `apply_patch` and its capitalised aliases. It cannot look ahead.
_WITHOUT_ITEMS = "^([b-ln-z]|a[^p]|m[^c])"
# Without this, Codex 0.173 runs a call whose hook fails. The agent can cause that: a hook starts
# in the workspace, so it cannot start once the workspace is unreadable or gone.
FAIL_CLOSED = {"onFailure": "block"}

# Exit code 2 with some text denies the call. Any other but 0 is a failure of the hook.
_COMMAND = (
    'exec 3<>/dev/tcp/127.0.0.1/{} && (printf %s "$HOOK_TOKEN"; command -p cat; echo) >&3 && '
    'TMOUT=0 read -r word <&3 || exit 1; [ "$word" = yes ] || (command -p cat <&3 >&2; exit 2)'
)
_MAX_CALL = 256 << 20
_NO_TURN = "No turn is running."


class Gate:
    def __init__(self) -> None:
        self.command = ""
        """The hooks' line of bash. It is set once the gate listens."""
        self.token = secrets.token_urlsafe()
        self.thread_closed = asyncio.Event()
        self._turn: Turn | None = None
        self._answers = TaskOwner()

    async def listen(self) -> asyncio.Server:
        server = await asyncio.start_server(self._admit, "127.0.0.1", 0, limit=_MAX_CALL)
        self.command = _COMMAND.format(server.sockets[0].getsockname()[1])
        return server

    @property
    def settings(self) -> dict[str, Any]:
        hook = {"type": "command", "command": self.command, "timeout": FOREVER}
        return {
            f"hooks.{BEFORE_TOOL}": [{"hooks": [hook | FAIL_CLOSED]}],
            f"hooks.{AFTER_TOOL}": [{"hooks": [hook], "matcher": _WITHOUT_ITEMS}],
        }

    def notified(self, notification: Notification) -> None:
        if self._turn:
            self._turn.notified(notification)
        elif notification.method == "thread/closed":
            self.thread_closed.set()

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        if self._turn is None:
            return ToolOutput(_NO_TURN, is_error=True)
        return await self._turn.call_tool(call)

    async def permit_typing(self, thread_id: str, process: str, text: str) -> str | None:
        return await self._turn.permit_typing(thread_id, process, text) if self._turn else _NO_TURN

    async def may_call_model(self) -> bool:
        return self._turn is not None and self._turn.may_call_model()

    async def note_reply(self, request: HttpRequest, reply: ModelReply) -> None:
        if self._turn and (thread_id := request.headers.get("thread-id")):
            self._turn.note_reply(thread_id, reply)

    @contextmanager
    def answered_by(self, turn: Turn) -> Iterator[None]:
        self._turn = turn
        try:
            yield
        finally:
            self._turn = None
            self._answers.cancel()
            turn.begun.set()  # Those who wait to steer or interrupt it find nothing running.

    def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Take a hook's connection. If it closes without a verdict, the call is blocked."""
        answer = self._answers.start(self._answer(reader, writer))
        answer.add_done_callback(lambda _: writer.close())

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):  # An interrupted hook is gone.
            token = await reader.readexactly(len(self.token))
            if not (secrets.compare_digest(token, self.token.encode()) and (turn := self._turn)):
                return
            try:
                reason = await turn.hook(json.loads(await reader.readline()))
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                reason = f"The call was not understood: {error!r}"
            verdict = "yes\n" if reason is None else f"no\n{reason.strip() or 'Denied.'}"
            writer.write(verdict.encode(errors="replace"))
