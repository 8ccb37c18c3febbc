"""Codex's hooks and its calls of the kit, passed to the turn that is running.

A hook runs outside the sandbox, so it is a line of shell over FIFOs in a hidden folder. A Python
script would start several times slower, from an interpreter that may lie in the workspace.
"""

import asyncio
import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import TaskOwner, ToolOutput

from .mcp_servers import FOREVER
from .turn import BEFORE_TOOL, Turn

AFTER_TOOL = "PostToolUse"
EVENTS = (BEFORE_TOOL, AFTER_TOOL)
# All tools but `Bash`, `apply_patch` and its capitalised aliases. A pattern cannot look ahead.
_WITHOUT_ITEMS = "^([b-z]|a[^p])"
# Without this, Codex 0.173 runs a call whose hook fails. The agent can cause that: a hook starts
# in the workspace, so it cannot start once the workspace is unreadable or gone.
FAIL_CLOSED = {"onFailure": "block"}

# Exit code 2 with some text denies the call. Any other but 0 is a failure of the hook.
_COMMAND = (
    'd={folder}; command -p cat >"$d/$$.in" && command -p mkfifo "$d/$$" && '
    '{{ echo $$ >"$d/calls" && read -r verdict; }} <>"$d/$$" || exit 1; '
    '[ "$verdict" = yes ] || {{ command -p cat "$d/$$.why" >&2; exit 2; }}'
)


class Gate:
    def __init__(self, folder: Path) -> None:
        self.command = _COMMAND.format(folder=shlex.quote(str(folder)))
        self.folder = folder
        self._turn: Turn | None = None
        os.mkfifo(folder / "calls")

    @property
    def settings(self) -> dict[str, Any]:
        hook = {"type": "command", "command": self.command, "timeout": FOREVER}
        return {
            f"hooks.{BEFORE_TOOL}": [{"hooks": [hook | FAIL_CLOSED]}],
            f"hooks.{AFTER_TOOL}": [{"hooks": [hook], "matcher": _WITHOUT_ITEMS}],
        }

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        if self._turn is None:
            return ToolOutput("No turn is running.", is_error=True)
        return await self._turn.host.call_tool(call)

    async def permit_typing(self, text: str) -> str | None:
        return await self._turn.permit_typing(text) if self._turn else "No turn is running."

    async def may_call_model(self) -> bool:
        return self._turn is not None and self._turn.may_call_model()

    @contextmanager
    def answered_by(self, turn: Turn) -> Iterator[None]:
        """Outside this block a hook waits, and so does the call behind it."""
        loop, answers = asyncio.get_running_loop(), TaskOwner()

        def receive() -> None:
            # A pipe takes each short line whole, and this reads all that it holds.
            for pid in os.read(calls, 1 << 20).decode().split():
                answers.start(self._answer(self.folder / pid, turn))

        calls = os.open(self.folder / "calls", os.O_RDWR | os.O_NONBLOCK)
        loop.add_reader(calls, receive)
        self._turn = turn
        try:
            yield
        finally:
            self._turn = None
            loop.remove_reader(calls)
            os.close(calls)
            answers.cancel()

    async def _answer(self, fifo: Path, turn: Turn) -> None:
        request = fifo.with_suffix(".in")
        try:
            reason = await turn.hook(json.loads(request.read_bytes()))
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            reason = f"The call was not understood: {error!r}"
        # On a full disk the hook still gets its verdict.
        with suppress(OSError):
            request.unlink()
            if reason is not None:
                fifo.with_suffix(".why").write_text(reason.strip() or "Denied.", "utf-8", "replace")
        # An interrupted hook is gone.
        with suppress(OSError):
            pipe = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
            with os.fdopen(pipe, "wb") as verdict:
                fifo.unlink()
                verdict.write(b"yes\n" if reason is None else b"no\n")
