"""Ctrl-C and its kin stop a run in order, so that it still has a result and a record."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from .._concurrency.tasks import TaskOwner

_PATIENCE = 1.0


@contextmanager
def on_interrupt(stop: Callable[[], Coroutine[Any, Any, object]]) -> Iterator[list[int]]:
    """Call `stop` at the first signal, and list the exit code that it calls for.

    If that takes long, a further signal ends this program at once.
    """
    loop, codes = asyncio.get_running_loop(), list[int]()
    # An ignored signal, as under nohup, stays ignored.
    watched = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) is not signal.SIG_IGN
    ]

    def let_signals_kill() -> None:
        for number in watched:
            signal.signal(number, signal.SIG_DFL)

    def handle(number: int) -> None:
        if not codes:
            codes.append(128 + number)
            TaskOwner().start(stop())
            # Not at once: timeout(1) and other wrappers deliver one signal twice.
            loop.call_later(_PATIENCE, let_signals_kill)

    for number in watched:
        loop.add_signal_handler(number, handle, number)
    try:
        yield codes
    finally:
        for number in watched:
            loop.remove_signal_handler(number)
