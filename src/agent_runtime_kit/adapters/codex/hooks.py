"""Codex's hooks, answered by this process.

A hook runs outside the sandbox, so it is a line of shell over FIFOs in a hidden folder. A Python
script would start several times slower, from an interpreter that may lie in the workspace.
"""

import asyncio
import json
import os
import shlex
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

BEFORE_TOOL, AFTER_TOOL = "PreToolUse", "PostToolUse"
BEFORE_MODEL, AFTER_MODEL = "PreModelRequest", "PostModelRequest"
EVENTS = (BEFORE_TOOL, AFTER_TOOL, BEFORE_MODEL, AFTER_MODEL)
# Codex 0.173 lets a call through when its hook times out.
FOREVER = 10**9

Handler = Callable[[Mapping[str, Any]], Awaitable[str | None]]
"""Takes a hook's input. Returns None to go on, or the reason for a denial."""

# Only exit code 2 with some text denies a call, so every failure is turned into that.
_COMMAND = (
    'd={folder}; {{ command -p cat >"$d/$$.in" && command -p mkfifo "$d/$$" && '
    '{{ echo $$ >"$d/calls" && read -r verdict; }} <>"$d/$$" && [ "$verdict" = yes ]; }} || '
    '{{ command -p cat "$d/$$.why" >&2 || echo Denied. >&2; exit 2; }}'
)


class Hooks:
    def __init__(self, folder: Path) -> None:
        self.command = _COMMAND.format(folder=shlex.quote(str(folder)))
        self._folder = folder
        # A thread that starts with no environment runs its hooks as `$SHELL -lc`, which would
        # run the user's start-up files. This stands in, unless the file system forbids that.
        shell = folder / "shell"
        shell.write_text('#!/bin/sh\neval "$2"\n')
        shell.chmod(0o700)
        self.environment = {"SHELL": str(shell)} if os.access(shell, os.X_OK) else {}

    @property
    def settings(self) -> dict[str, Any]:
        hook = {"type": "command", "command": self.command, "timeout": FOREVER}
        return {f"hooks.{event}": [{"hooks": [hook]}] for event in EVENTS}

    @contextmanager
    def answered_by(self, handler: Handler) -> Iterator[None]:
        """Outside this block a hook waits, and so does the call behind it."""
        loop = asyncio.get_running_loop()
        answers: set[asyncio.Task[None]] = set()

        def receive() -> None:
            # A pipe takes each short line whole, and this reads all that it holds.
            for pid in os.read(calls, 1 << 20).decode().split():
                answer = loop.create_task(self._answer(self._folder / pid, handler))
                answers.add(answer)
                answer.add_done_callback(answers.discard)

        with suppress(FileExistsError):
            os.mkfifo(self._folder / "calls")
        calls = os.open(self._folder / "calls", os.O_RDWR | os.O_NONBLOCK)
        loop.add_reader(calls, receive)
        try:
            yield
        finally:
            loop.remove_reader(calls)
            os.close(calls)
            for answer in answers:
                answer.cancel()

    async def _answer(self, fifo: Path, handler: Handler) -> None:
        request = fifo.with_suffix(".in")
        try:
            reason = await handler(json.loads(request.read_bytes()))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            reason = f"The call was not understood: {error!r}"
        # An interrupted hook is gone.
        with suppress(OSError):
            request.unlink()
            if reason is not None:
                fifo.with_suffix(".why").write_text(reason.strip() or "Denied.", "utf-8", "replace")
            verdict = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
            try:
                fifo.unlink()
                os.write(verdict, b"yes\n" if reason is None else b"no\n")
            finally:
                os.close(verdict)
