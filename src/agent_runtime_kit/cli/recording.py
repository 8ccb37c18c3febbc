"""The journal that `--journal` writes."""

from pathlib import Path

from rich.console import Console

from .._values.events import AgentEvent
from ..sinks.journal import JournalSink
from .errors import say


class StrictJournal(JournalSink):
    """The library only logs a sink's failure. A command that was told to record must fail."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._name = path
        self._first_failure: Exception | None = None

    async def emit(self, event: AgentEvent) -> None:
        try:
            await super().emit(event)
        except Exception as error:
            self._first_failure = self._first_failure or error

    def is_whole(self, console: Console) -> bool:
        """Tell whether every event was written, and say why if not."""
        if failure := self._first_failure:
            say(console, "error", f"the journal {self._name} is incomplete: {failure}")
        return failure is None
