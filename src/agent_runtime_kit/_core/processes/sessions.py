"""Keeps two runs, in any processes, from writing to one session at once."""

import asyncio
import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from ..._values.result import ErrorKind
from ..._values.updates import VendorError

if sys.platform != "win32":  # Where only the fake runs.
    import fcntl

# A run returns before its vendor has let go of the session, so the next one waits a moment.
_PATIENCE = 1.5
_POLL = 0.005


def lock_folder(data_dir: Path) -> Path:
    return data_dir / "agent-runtime-locks"


class SessionLock:
    """A lock on a file, which the kernel frees if the program dies."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor: int | None = descriptor

    @classmethod
    def try_take(cls, data_dir: Path, session_id: str, *, shared: bool = False) -> Self | None:
        name = hashlib.sha256(session_id.encode(errors="replace")).hexdigest()
        path = lock_folder(data_dir) / name
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            # The last holder may have removed the file between our open and our lock.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return cls(path, descriptor)
        os.close(descriptor)
        return None

    @classmethod
    async def take(cls, data_dir: Path, session_id: str, *, shared: bool) -> Self:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _PATIENCE
        while not (lock := cls.try_take(data_dir, session_id, shared=shared)):
            if loop.time() > deadline:
                raise VendorError(
                    ErrorKind.SESSION_BUSY,
                    f"Another run is using session {session_id!r}. Wait for it to end.",
                )
            await asyncio.sleep(_POLL)
        return lock

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._path.unlink()
            # Closing alone would leave the lock with any forked child.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
