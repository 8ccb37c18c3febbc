"""Looks at the disk and notes what it saw, so that a conclusion can be reused while it holds."""

import os
import stat
import threading
import time
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MAX_LINKS = 40
_MAX_SETTINGS_BYTES = 1_000_000
_MAX_REMEMBERED = 64
# Searches of whole trees note only their top, so every conclusion also has an end.
_REMEMBERED_SECONDS = 60
# A second change within one tick of the file system's clock would leave the same time.
_TICK_NS = 20_000_000


class Disk:
    def __init__(self) -> None:
        self._modes: dict[str, int] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._began = time.time_ns()

    def mode(self, path: str) -> int:
        """Return the mode of the path itself, or 0 if there is none."""
        if path not in self._modes:
            self._modes[path] = _mode(path)
        return self._modes[path]

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self.mode(path))

    def follow(self, path: str, links: dict[str, str] | None = None) -> str:
        """Resolve a path, which may be missing, and add the links on the way to `links`."""
        reached, ahead, exists, followed = "", path.split("/")[::-1], True, 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                reached, exists = reached.rpartition("/")[0], True
            elif name not in ("", "."):
                step = f"{reached}/{name}"
                mode = self.mode(step) if exists else 0
                if stat.S_ISLNK(mode) and followed < _MAX_LINKS and (target := self._target(step)):
                    if links is not None:
                        links[step] = target
                    reached = "" if target.startswith("/") else reached
                    ahead += target.split("/")[::-1]
                    followed += 1
                else:
                    reached, exists = step, bool(mode)
        return reached or "/"

    def exists(self, resolved: str) -> bool:
        parent = resolved.rpartition("/")[0]
        if parent and not self.exists(parent):  # One note then serves all that would lie below.
            return False
        return bool(mode := self.mode(resolved)) and not stat.S_ISLNK(mode)

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        self._note(folder)
        try:
            with os.scandir(folder) as found:
                return sorted(found, key=lambda entry: entry.name)
        except OSError:
            return []

    def read(self, file: str, limit: int = _MAX_SETTINGS_BYTES) -> bytes | None:
        """Return a regular file's start. An agent may have put a pipe or a link in its place."""
        if not stat.S_ISREG(self.mode(file)):
            return None
        self._note(file)
        try:
            with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                return stream.read(min(limit, os.fstat(stream.fileno()).st_size))
        except OSError:
            return None

    def unchanged(self) -> bool:
        if not 0 <= time.time_ns() - self._began < _REMEMBERED_SECONDS * 10**9:
            return False
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp or (
                stamp and 0 <= self._began + _TICK_NS - stamp[1] < 2 * _TICK_NS
            ):
                return False
        return all(
            _mode(path) == mode if mode else not os.access(path, os.F_OK)
            for path, mode in self._modes.items()
            if path not in self._stamps
        )

    def _target(self, link: str) -> str | None:
        self._note(link)
        try:
            return os.readlink(link)
        except OSError:
            return None

    def _note(self, path: str) -> None:
        self._stamps.setdefault(path, _stamp(path))


class _Memory(Generic[T]):
    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.known: tuple[Disk, T] | None = None


def remembered(conclude: Callable[Concatenate[Disk, P], T]) -> Callable[P, T]:
    """Reuse a function's result while all that it saw is unchanged. Callers must not change it.

    Calls with the same arguments take turns, so a batch of tasks does the work once.
    """
    memories: dict[Hashable, _Memory[T]] = {}

    @wraps(conclude)
    def recall(*args: P.args, **kwargs: P.kwargs) -> T:
        key = (os.getpid(), args, *kwargs.items())  # A forked child may find a lock held.
        if len(memories) >= _MAX_REMEMBERED:
            memories.clear()
        memory = memories.setdefault(key, _Memory())
        with memory.turn:
            if not (memory.known and memory.known[0].unchanged()):
                memory.known = (disk := Disk()), conclude(disk, *args, **kwargs)
            return memory.known[1]

    return recall


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except (OSError, ValueError):
        return 0


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_ctime_ns
