"""Locks between programs, on a file or a folder. The kernel frees them if the program dies."""

import asyncio
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

if sys.platform != "win32":  # Where no vendor runs.
    import fcntl

_POLL = 0.005


class FileLock:
    """A lock between programs that is held now. Get one from `take` or `try_take`.

    `release` frees it, and so does leaving a `with` block, or the end of the program.
    """

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        """The file or folder that is locked."""
        self._descriptor: int | None = descriptor

    @classmethod
    def try_take(cls, path: Path, *, shared: bool = False, create: bool = False) -> Self | None:
        """Return None if another holds the lock. With `create`, a missing file is made."""
        # Over NFS an exclusive lock needs a file that is open for writing.
        flags = os.O_RDONLY if path.is_dir() else os.O_RDWR | (os.O_CREAT if create else 0)
        with ExitStack() as unless_taken, suppress(BlockingIOError):
            descriptor = os.open(path, flags, 0o600)
            unless_taken.callback(os.close, descriptor)
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            # The last holder may have removed the file between our open and our lock.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.stat()):
                    unless_taken.pop_all()
                    return cls(path, descriptor)
        return None

    @classmethod
    async def take(
        cls, path: Path, *, patience: float, shared: bool = False, create: bool = False
    ) -> Self | None:
        """Return None if another still holds the lock after `patience` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not (lock := cls.try_take(path, shared=shared, create=create)):
                    await asyncio.sleep(_POLL)
                return lock
        return None

    def is_last_holder(self) -> bool:
        """Make the lock exclusive, to tidy up before its release. On False it is lost."""
        if self._descriptor is not None:
            with suppress(OSError):
                # Or two holders who leave at once would each see the other.
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        return False

    def release(self) -> None:
        """Free the lock for others. A second call does nothing."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            # Closing alone would leave the lock with any forked child.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.release()
