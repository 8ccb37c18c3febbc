"""Keeps a sink's blocking work off the caller's loop."""

from collections.abc import Callable

import anyio
import anyio.to_thread


async def offload(work: Callable[[], object]) -> None:
    # With a limiter of its own, a slow sink takes none of the threads that the caller counts on.
    limiter = anyio.CapacityLimiter(1)
    await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=limiter)
