"""The clocks of a run: its `timeout` and its `stall_timeout`."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._values.ending import Ending
from .._values.result import ErrorKind, FinishReason
from .._values.task import AgentTask
from .accounting.ledger import Ledger
from .stopping import Stop


class Watchdog:
    def __init__(self, task: AgentTask[Any], ledger: Ledger, stop: Stop) -> None:
        self.deadline: float | None = None
        """By `time.monotonic`."""
        self._task = task
        self._ledger = ledger
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self._silent_since = 0.0

    @property
    def time_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - self._loop.time()

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Count the task's `timeout` from now."""
        self._ledger.restart_clock()
        if self._task.timeout is None:
            yield
            return
        self.deadline = self._loop.time() + self._task.timeout
        timer = self._loop.call_at(self.deadline, self._time_out)
        try:
            yield
        finally:
            timer.cancel()

    @contextmanager
    def listening(self, awaits_model: Callable[[], bool]) -> Iterator[None]:
        """Stop the run after `stall_timeout` of silence, while it is the model's move."""
        limit = self._task.stall_timeout
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            silence = self._loop.time() - self._silent_since if awaits_model() else 0
            if silence >= limit:
                message = f"The model sent nothing for {limit:g} seconds (stall_timeout)."
                self._stop.request(Ending(FinishReason.TIMED_OUT, ErrorKind.CONNECTION, message))
            else:
                timer = self._loop.call_later(limit - silence, check)

        self.heard()
        timer = self._loop.call_later(limit, check)
        try:
            yield
        finally:
            timer.cancel()

    def heard(self, *, excused_for: float = 0.0) -> None:
        """Start the silence anew: now, or after a wait of our own choosing."""
        self._silent_since = max(self._silent_since, self._loop.time() + excused_for)

    def _time_out(self) -> None:
        message = f"The run reached its timeout of {self._task.timeout:g} seconds."
        self._stop.request(Ending(FinishReason.TIMED_OUT, self._ledger.retrying, message))
