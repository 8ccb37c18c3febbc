"""Asks the person at the terminal before each call."""

import asyncio
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from rich.text import Text

from .._values.permissions import ToolCall
from .exits import CommandError
from .progress import Progress
from .terminal import one_line, print_hanging, printable

_NO_TERMINAL = "cautious mode asks before every call, and there is no terminal to ask in. "
_LONGEST_REPLY = 4096
_ASKING = Text("? ", "bold cyan")


@contextmanager
def open_keyboard() -> Iterator[int]:
    """Return the terminal's input, also when the goal came through a pipe."""
    try:
        if not sys.stderr.isatty():
            raise OSError
        keyboard = io.FileIO(0, closefd=False) if os.isatty(0) else io.FileIO("/dev/tty")
    except OSError:
        raise CommandError(f"{_NO_TERMINAL}Run it in one, or use another --mode.") from None
    with keyboard:
        yield keyboard.fileno()


class Approver:
    def __init__(self, keyboard: int, progress: Progress, screen: asyncio.Lock) -> None:
        self._keyboard = keyboard
        self._progress = progress
        self._screen = screen

    async def ask(self, call: ToolCall) -> bool | str:
        async with self._screen:
            with self._progress.paused():
                self._describe(call)
                reply = await self._read_reply()
        if reply.lower() in ("y", "yes"):
            return True
        return False if reply.lower() in ("", "n", "no") else f"Denied by the user: {reply}"

    def _describe(self, call: ToolCall) -> None:
        """Show the whole call. What is cut off would be approved unseen."""
        console = self._progress.console
        tool = Text(one_line(call.tool_name), "bold")
        self._progress.line(*self._progress.story.nested(call.agent_id, _ASKING, tool))
        details = list(call.arguments.items())
        shown = [value for _, value in details]
        details += [("path", str(path)) for path in call.paths if str(path) not in shown]
        if call.command and call.command not in shown:
            details.append(("command", call.command))
        for name, value in details:
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            label = Text(f"  {one_line(name, 20)}: ", "dim")
            print_hanging(console, label, Text(printable(text).removesuffix("\n")))

    async def _read_reply(self) -> str:
        import termios

        # What was typed before the question is no answer to it.
        termios.tcflush(self._keyboard, termios.TCIFLUSH)
        console, typed = self._progress.console, b""
        question = Text.assemble(("  Allow? ", "bold"), ("[y/N, or say why not] ", "dim"))
        console.print(question, end="", soft_wrap=True)
        try:
            await anyio.wait_readable(self._keyboard)
            typed = os.read(self._keyboard, _LONGEST_REPLY)
        finally:
            if not typed.endswith(b"\n"):
                console.print()
        return typed.decode(errors="replace").strip()
