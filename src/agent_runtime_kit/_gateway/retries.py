"""Whether to try a model call again, and after how long. It does no I/O."""

import random
import time
from collections.abc import Callable

from .._values.result import TRANSIENT, ErrorKind
from .._values.updates import VendorError

OUTAGE = 120.0
"""Seconds of failures that a run outlasts by default."""
LONGEST_NAMED_WAIT = 300.0
_LONGEST_BACKOFF = 30.0
# An endpoint that has never answered is more likely a wrong address than an outage.
_UNANSWERED = 2.5


class Retries:
    """Follows one spell of failures. `max_retries=None` goes by time."""

    def __init__(
        self,
        max_retries: int | None,
        first_delay: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.count = 0
        self._max_retries = max_retries
        self._first_delay = first_delay
        self._clock = clock
        self._began = 0.0

    def reset(self) -> None:
        self.count = 0

    def next_wait(
        self, error: VendorError, answered: bool, time_left: float | None
    ) -> float | None:
        """Return the seconds to wait, or None to give up.

        `answered` tells whether the endpoint has ever sent a reply, good or bad.
        """
        if error.kind not in TRANSIENT:
            return None
        if self.count == 0:
            self._began = self._clock()
        elapsed, named = self._clock() - self._began, error.retry_after
        backoff = min(self._first_delay * 2 ** min(self.count, 20), _LONGEST_BACKOFF)
        # The jitter keeps many runs from coming back at once.
        wait = max(backoff * random.uniform(0.75, 1.25), named or 0)
        if named and (named > LONGEST_NAMED_WAIT or (time_left is not None and named >= time_left)):
            return None
        if self._max_retries is not None:
            allowed = self.count < self._max_retries
        elif error.kind is ErrorKind.CONNECTION and not answered:
            allowed = elapsed + wait < _UNANSWERED
        else:
            allowed = elapsed < OUTAGE or bool(named and elapsed + named <= LONGEST_NAMED_WAIT)
        self.count += allowed
        return wait if allowed else None
