"""Slow imports, run so that they hold up neither the engine nor the caller's loop."""

import asyncio
import atexit
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

from .threads import hush, in_thread

T = TypeVar("T")

_imported: set[str] = set()
_loads: set[threading.Event] = set()
_pauses: set[object] = set()
_PATIENCE_AT_EXIT = 10.0
# Python 3.12 freezes a few hundred objects by itself. A program that freezes has many thousands.
_FROZEN_BY_PYTHON = 1000


def load_in_thread(load: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    _loads.add(done := threading.Event())

    def work() -> T:
        try:
            with _collector_paused():
                return load(*args)
        finally:
            _loads.discard(done)
            done.set()

    loading = in_thread(work)
    # An import can fail because the program is ending, and then nobody waits for it.
    loading.add_done_callback(hush)
    return loading


async def import_in_thread(module: str) -> None:
    # Not `sys.modules`, which also lists a module that another thread has only begun.
    if module not in _imported:
        await load_in_thread(import_module, module)
        _imported.add(module)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The garbage collector's passes over a new SDK would stop all threads for 50 ms."""
    if not gc.isenabled() and not _pauses:
        yield
        return
    _pauses.add(pause := object())
    gc.disable()
    try:
        yield
    finally:
        _pauses.discard(pause)
        if not _pauses:
            # This moves the new objects to the oldest generation, without the pass that is due.
            if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@atexit.register
def _finish_loads() -> None:
    """A thread that Python ends inside an extension, such as pydantic's, aborts the program."""
    for done in list(_loads):
        done.wait(_PATIENCE_AT_EXIT)


def _forget_loads() -> None:
    _loads.clear()
    if _pauses:
        _pauses.clear()
        gc.enable()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_loads)
