"""Slow imports, run so that they hold up neither the engine nor the caller's loop."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, TypeVar

from .._import_lock import import_lock
from .blocking import in_thread

T = TypeVar("T")

_imported: set[str] = set()
_loads: set[threading.Event] = set()
_PATIENCE_AT_EXIT = 10.0


@contextmanager
def exit_waits() -> Iterator[None]:
    """Keep the program from exiting in the middle of this block, for a few seconds."""
    _loads.add(done := threading.Event())
    try:
        yield
    finally:
        _loads.discard(done)
        done.set()


async def finish_in_thread(function: Callable[..., T], *args: Any) -> T:
    """Like `in_thread`, but the program's exit waits for it."""
    waiting = ExitStack()
    waiting.enter_context(exit_waits())

    def work() -> T:
        with waiting:
            return function(*args)

    return await in_thread(work)


async def load_in_thread(load: Callable[..., T], *args: Any) -> T:
    """Run code that imports and waits for nothing else. Such loads take turns."""
    return await finish_in_thread(import_lock()(load), *args)


async def import_in_thread(module: str) -> None:
    """Import a module on a thread, so that an `import` of it on the loop is instant."""
    # Not `sys.modules`, which also lists a module that another thread has only begun.
    if module not in _imported:
        await load_in_thread(import_module, module)
        _imported.add(module)


@atexit.register
def _finish_loads() -> None:
    """A thread that Python ends inside an extension, such as pydantic's, aborts the program."""
    for done in list(_loads):
        done.wait(_PATIENCE_AT_EXIT)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_loads.clear)
