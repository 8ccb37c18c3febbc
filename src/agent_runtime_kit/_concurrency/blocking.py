"""Blocking code, called from an asyncio loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from .tasks import as_plain_error

T = TypeVar("T")


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Run blocking code on a thread of its own. Neither a cancel nor the program's exit waits.

    A pool of threads would let a few slow calls delay all others, such as the one that ends them.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(as_plain_error(error))

    threading.Thread(target=work, name="agent-runtime-call", daemon=True).start()
    return await asyncio.wrap_future(future)
