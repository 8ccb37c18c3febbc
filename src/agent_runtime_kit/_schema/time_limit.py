"""A bound on the work that one schema or answer can cause. A thread cannot be stopped from outside.

The clock is the thread's own processor time, so that a busy machine does not change a verdict.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_end: ContextVar[float] = ContextVar("end", default=math.inf)


class OutOfTime(Exception):
    """The check has no verdict. It is no `ValueError`, which a validator would take for one."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `OutOfTime` from the checks inside after `seconds`, or when an outer limit ends."""
    token = _end.set(min(_end.get(), time.thread_time() + seconds))
    try:
        yield
        if _end.get() == -math.inf:  # A type's own validator caught the exception.
            raise OutOfTime
    finally:
        _end.reset(token)


def time_left() -> float:
    """Return the seconds that are left, or raise `OutOfTime`."""
    if (left := _end.get() - time.thread_time()) <= 0:
        raise out_of_time()
    return left


def check_time() -> None:
    time_left()


def out_of_time() -> OutOfTime:
    """End the present limit, and return the exception to raise."""
    if _end.get() != math.inf:
        _end.set(-math.inf)
    return OutOfTime()
