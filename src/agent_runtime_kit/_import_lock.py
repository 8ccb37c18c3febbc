"""The kit's threads import other packages one at a time.

If one thread imports `package` while another imports `package.module`, each waits for the other.
Python breaks that deadlock by handing one of them a half-made module, and its import fails.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()
_PATIENCE = 20.0  # An adapter whose `load` hangs must not stop every other runtime.


@contextmanager
def import_lock() -> Iterator[None]:
    """Hold this around a lazy import on a thread. It can block, so never take it on a loop."""
    lock = _lock
    acquired = lock.acquire(timeout=_PATIENCE)
    try:
        yield
    finally:
        if acquired:
            lock.release()


def _renew() -> None:
    global _lock
    _lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew)
