"""A run as it goes: finished lines scroll up, and the line in progress and a status stay below."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from .._values import events
from .._values.permissions import ToolCall
from .._values.result import AgentResult
from .._values.usage import Usage
from . import wording
from .story import Story
from .terminal import print_hanging, printable

_LONGEST_OPEN_LINE = 4_000
_MOST_OPEN_CALLS = 5


class Progress:
    def __init__(self, console: Console, workspace: Path, *, indent: str = "") -> None:
        self.console = console
        self.story = Story(workspace.resolve())
        self._indent = indent
        self._began = time.monotonic()
        self._activity = "starting"
        self._usage = Usage()
        self._open_line = ""
        self._message: list[str] = []
        self._spinner = Spinner("dots", style="cyan")
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self.console.is_interactive:
            self._live = Live(
                self,
                console=self.console,
                transient=True,
                refresh_per_second=10,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._close_line()
        if self._live:
            self._live.stop()
            self._live = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_live = self._live is not None
        self.__exit__()
        try:
            yield
        finally:
            if was_live:
                self.__enter__()

    def stopping(self) -> None:
        self._activity = "stopping"

    def has_shown(self, answer: str) -> bool:
        return "".join(self._message).strip().endswith(answer.strip())

    def show(self, event: events.AgentEvent) -> None:
        self._activity = "thinking" if isinstance(event, events.ReasoningDelta) else "working"
        match event:
            case events.OutputDelta(text=text):
                self._write(text)
            case events.UsageUpdated(total=total):
                self._usage = total
            case events.ToolRequested(call=ToolCall(agent_id=None)) | events.Retrying(main=True):
                self._close_message()
            case events.VendorTurn() if wording.notice_line(event):
                self._close_message()
            case events.Verified() | events.Compacted(agent_id=None):
                self._close_line()
        if line := self.story.line(event):
            self.line(*line)

    def conclude(self, result: AgentResult[Any]) -> None:
        for change in result.artifacts:
            self.line(Text("  "), wording.change_line(change))
        for remark in wording.remarks(result):
            self.line(wording.NOTE, Text(remark))
        self.line(wording.GOOD if result.is_success else wording.BAD, wording.ending_line(result))

    def line(self, mark: Text, body: Text) -> None:
        print_hanging(self.console, Text(self._indent) + mark, body)

    def _write(self, text: str) -> None:
        self._message.append(text)
        lines, newline, self._open_line = (self._open_line + text).rpartition("\n")
        if newline:
            self._print(lines.removesuffix("\r"))
        if len(self._open_line) > _LONGEST_OPEN_LINE:
            self._close_line()

    def _close_line(self) -> None:
        line, self._open_line = self._open_line, ""
        if line:
            self._print(line)

    def _close_message(self) -> None:
        self._close_line()
        self._message = []

    def _print(self, text: str) -> None:
        if self._indent:
            self.line(Text(), Text(printable(text)))
        else:
            # The terminal wraps it, so that a copy holds the model's own line breaks.
            self.console.print(Text(printable(text)), soft_wrap=True)

    def __rich__(self) -> RenderableType:
        """Return the rows that stay below. Rich also calls this from a thread of its own."""
        rows: list[Text] = []
        if line := self._open_line:
            room = max(1, self.console.height - _MOST_OPEN_CALLS - 2)
            text = Text(self._indent + printable(line))
            rows += list(text.wrap(self.console, self.console.width, overflow="fold"))[-room:]
        for call in list(self.story.open_calls.values())[:_MOST_OPEN_CALLS]:
            rows.append(Text.assemble(self._indent, *self.story.open_line(Text("· "), call)))
        elapsed = time.monotonic() - self._began
        status = [self._activity, wording.seconds(elapsed), *wording.spending(self._usage)]
        frame = self._spinner.render(elapsed)
        assert isinstance(frame, Text)
        rows.append(Text.assemble(self._indent, frame, (f" {wording.dotted(status)}", "dim")))
        # With no room for the echo of Ctrl-C, the row would wrap and stay behind.
        rows[-1].truncate(self.console.width - len("^C "), overflow="ellipsis")
        for row in rows:
            row.no_wrap, row.overflow = True, "ellipsis"
        return Group(*rows)
