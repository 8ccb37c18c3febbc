"""Slow imports, run so that they hold up neither the engine nor the caller's loop."""

import asyncio
import gc
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from .threads import in_thread

T = TypeVar("T")

_pauses: set[object] = set()
# Python 3.12 freezes a few hundred objects by itself. A program that freezes has many thousands.
_FROZEN_BY_PYTHON = 1000


def load_in_thread(load: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """Pause the garbage collector meanwhile: its passes over a new SDK stop all threads 50 ms."""

    def work() -> T:
        if not gc.isenabled() and not _pauses:
            return load(*args)
        _pauses.add(pause := object())
        gc.disable()
        try:
            return load(*args)
        finally:
            _pauses.discard(pause)
            if not _pauses:
                _resume()

    return in_thread(work)


def _resume() -> None:
    # This moves the new objects to the oldest generation, without the pass that they are due.
    if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
        gc.freeze()
        gc.unfreeze()
    gc.enable()


def _resume_in_child() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_resume_in_child)
