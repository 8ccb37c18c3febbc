"""Keeps two runs, in any programs, from writing to one session at once."""

import hashlib
from contextlib import suppress
from pathlib import Path

from ..._concurrency.locks import FileLock
from ..._values.result import ErrorKind
from ..._values.updates import VendorError

# A run returns before its vendor has let go of the session, so the next one waits a moment.
_PATIENCE = 1.5


def lock_folder(data_dir: Path) -> Path:
    return data_dir / "agent-runtime-locks"


class SessionLock:
    """The lock of one run, on the session that it is in. Without a data folder there is none."""

    def __init__(self, data_dir: Path | None) -> None:
        self._data_dir = data_dir
        self._lock: FileLock | None = None

    @property
    def path(self) -> Path | None:
        """The file that is locked now. Whoever removes it frees the session."""
        lock = self._lock
        return lock.path if lock else None

    async def take(self, session_id: str, *, to_fork: bool) -> None:
        if path := self._path(session_id):
            self._lock = await FileLock.take(path, patience=_PATIENCE, shared=to_fork, create=True)
            if self._lock is None:
                raise VendorError(
                    ErrorKind.SESSION_BUSY,
                    f"Another run is using session {session_id!r}. Wait for it to end.",
                )

    def move_to(self, session_id: str) -> None:
        """Lock a new session. If it is a fork, the original is free again."""
        if (path := self._path(session_id)) and not (self._lock and self._lock.path == path):
            self.release()
            self._lock = FileLock.try_take(path, create=True)

    def release(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            with lock, suppress(OSError):
                if lock.is_last_holder():
                    lock.path.unlink()

    def _path(self, session_id: str) -> Path | None:
        name = hashlib.sha256(session_id.encode(errors="replace")).hexdigest()
        return self._data_dir and lock_folder(self._data_dir) / name
