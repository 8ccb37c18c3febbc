"""Read files that an agent may have written, without following a link or waiting on a pipe."""

import os
import stat
from pathlib import Path

from ..._sandbox.boundary import Access, Boundary

_MAX_SETTINGS_BYTES = 1_000_000


def read_file(path: str | Path, limit: int, folder: int | None = None) -> bytes | None:
    """Return a regular file's first `limit` bytes, or None if it is no such file or unreadable."""
    try:
        handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return None
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode):
            return None
        data, wanted = b"", min(limit, status.st_size)
        while len(data) < wanted and (more := os.read(handle, wanted - len(data))):
            data += more
        return data
    except OSError:
        return None
    finally:
        os.close(handle)


def read_visible(boundary: Boundary, path: Path, limit: int = _MAX_SETTINGS_BYTES) -> bytes:
    """Return one of git's files, or nothing if it is missing or hidden from the task."""
    if not os.path.lexists(path) or boundary.access(path) is Access.NONE:
        return b""
    return read_file(path, limit) or b""
