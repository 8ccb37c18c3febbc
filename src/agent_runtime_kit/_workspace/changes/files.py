"""Read files that an agent may have written, without following a link or waiting on a pipe."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._sandbox.boundary import Access, Boundary

CHUNK = 2**20
FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
"""Flags that open a folder, and no link to one."""
PASSING = FOLDER | getattr(os, "O_PATH", 0)
"""The same for a folder that is only passed through, which needs no right to list it."""
_MAX_SETTINGS_BYTES = 1_000_000


def chunks(path: str | Path, limit: int, folder: int | None = None) -> Iterator[bytes]:
    """Yield a regular file's first `limit` bytes. Raise `OSError` for anything else."""
    handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(handle).st_mode):
            raise OSError(f"{path} is not a regular file.")
        while limit and (data := os.read(handle, min(limit, CHUNK))):
            limit -= len(data)
            yield data
    finally:
        os.close(handle)


def read_file(path: str | Path, limit: int = _MAX_SETTINGS_BYTES) -> bytes | None:
    """Return a regular file's first `limit` bytes, or None if it is no such file or unreadable."""
    try:
        return b"".join(chunks(path, limit))
    except OSError:
        return None


def read_visible(boundary: Boundary, path: Path, limit: int = _MAX_SETTINGS_BYTES) -> bytes:
    """Return one of git's files, or nothing if it is missing or hidden from the task."""
    if not os.path.lexists(path) or boundary.access(path) is Access.NONE:
        return b""
    return read_file(path, limit) or b""


class Tree:
    """The files below a folder, reached through no link. Close it after use.

    With `unlock`, a folder of this user's that denies them access is opened until then.
    """

    def __init__(self, root: Path, *, unlock: bool = False) -> None:
        self.root = root
        self.modes: dict[str, int] = {}
        """The modes that `close` gives to folders."""
        self._unlocks = unlock and os.geteuid() != 0
        self._last: tuple[str, int] | None = None

    @contextmanager
    def opened(self, folder: str, *, create: bool = False) -> Iterator[int]:
        self.unlock("", str(self.root), None)
        handle, reached = os.open(self.root, PASSING), ""
        try:
            for name in filter(None, folder.split("/")):
                reached = f"{reached}/{name}" if reached else name
                if create and not os.access(name, os.F_OK, dir_fd=handle):
                    os.mkdir(name, dir_fd=handle)
                self.unlock(reached, name, handle)
                outer, handle = handle, os.open(name, PASSING, dir_fd=handle)
                os.close(outer)
            yield handle
        finally:
            os.close(handle)

    def unlock(self, path: str, name: str, parent: int | None) -> None:
        if self._unlocks:
            status = os.lstat(name, dir_fd=parent)
            mode = stat.S_IMODE(status.st_mode)
            is_own_folder = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
            if is_own_folder and mode & stat.S_IRWXU != stat.S_IRWXU:
                os.chmod(name, mode | stat.S_IRWXU, dir_fd=parent)
                self.modes.setdefault(path, mode)

    def status(self, path: str) -> os.stat_result | None:
        try:
            folder, name = self._locate(path)
            return os.lstat(name, dir_fd=folder)
        except OSError:
            return None

    def content(self, path: str, status: os.stat_result) -> Iterator[bytes]:
        """Yield a file's bytes, or the name of a link's target."""
        folder, name = self._locate(path)
        if stat.S_ISLNK(status.st_mode):
            yield os.fsencode(os.readlink(name, dir_fd=folder))
        else:
            yield from chunks(name, status.st_size, folder)

    def close(self) -> None:
        self._unlocks = False
        for path in sorted(self.modes, reverse=True):
            if (status := self.status(path)) and stat.S_ISDIR(status.st_mode):
                folder, name = self._locate(path)
                os.chmod(name, self.modes[path], dir_fd=folder)
            self.forget()
        self.modes.clear()
        self.forget()

    def forget(self) -> None:
        """Call this after folders have moved."""
        if self._last:
            os.close(self._last[1])
            self._last = None

    def _locate(self, path: str) -> tuple[int | None, str]:
        if not path:
            return None, str(self.root)
        folder, _, name = path.rpartition("/")
        if not self._last or self._last[0] != folder:
            self.forget()
            with self.opened(folder) as handle:
                self._last = folder, os.dup(handle)
        return self._last[1], name
