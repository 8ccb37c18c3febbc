"""What has happened to new files beside the hidden ones, from inotify, which does not say who."""

import ctypes
import os
import struct
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

_READ, _MODIFIED, _WRITTEN, _CLOSED_UNWRITTEN = 0x1, 0x2, 0x8, 0x10
_MOVED_FROM, _MOVED_TO, _CREATED, _DELETED = 0x40, 0x80, 0x100, 0x200
_FOLDER_GONE, _OVERFLOW = 0xC00, 0x4000
_NAMING = _MOVED_FROM | _MOVED_TO | _CREATED | _DELETED
# Without _MODIFIED between them, the kernel would merge two writes into one event.
_WANTED = _READ | _MODIFIED | _WRITTEN | _CLOSED_UNWRITTEN | _NAMING | _FOLDER_GONE
_EVENT = struct.Struct("iIII")
_BYTES_WAITING = 0x541B


@dataclass
class Trace:
    """The life of a file since it was made, under any of its names."""

    since: float
    """A time before it was made."""
    read: bool = False
    writes: int = 0


class Traces:
    """If inotify fails, as at its limit of instances, there just are no traces."""

    def __init__(self, targets: Collection[Path]) -> None:
        self._targets = targets
        self._ways = {way for target in targets for way in (target, *target.parents)}
        self._libc = ctypes.CDLL(None)
        self.descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, Path] = {}
        self._traces: dict[Path, Trace] = {}
        self._names: set[bytes] = set()
        self._moving: dict[int, Trace] = {}
        self._updated = time.monotonic()
        self._complete = self.descriptor >= 0

    def watch(self) -> None:
        """Watch each target's folder as it is now, or the nearest above it that exists."""
        self._folders = {}
        for folder in {target.parent for target in self._targets} if self._complete else ():
            for way in (folder, *folder.parents):
                if (
                    number := self._libc.inotify_add_watch(self.descriptor, bytes(way), _WANTED)
                ) > 0:
                    self._folders[number] = way
                    break

    def update(self) -> bool:
        """Take in the events so far, and tell whether a target may have been replaced."""
        since, self._updated, replaced = self._updated, time.monotonic(), False
        for number, event, cookie, name in self._events():
            if event & _OVERFLOW:
                self._complete, replaced = False, True
                for trace in self._traces.values():
                    trace.read, trace.writes = True, 2
            elif not (event & (_NAMING | _FOLDER_GONE) or name in self._names):
                continue  # Most are reads of old files, as of those in /etc by every program.
            elif self._complete and number in self._folders:
                self._names.add(name)
                path = self._folders[number] / os.fsdecode(name)
                replaced |= bool(event & (_NAMING | _FOLDER_GONE)) and path in self._ways
                self._note(path, event, cookie, since)
        return replaced

    def pending(self) -> list[Path]:
        return [path for path in self._targets if path in self._traces]

    def take(self, target: Path) -> Trace | None:
        return self._traces.pop(target, None)

    def close(self) -> None:
        """This takes the kernel some milliseconds."""
        if self.descriptor >= 0:
            os.close(self.descriptor)

    def _note(self, path: Path, event: int, cookie: int, since: float) -> None:
        trace = self._traces.get(path)
        if event & _CREATED:
            self._traces.setdefault(path, Trace(since))
        elif event & _MOVED_TO:
            moved = self._moving.pop(cookie, Trace(since, writes=1))
            if trace and path in self._targets:
                moved = Trace(
                    min(trace.since, moved.since),
                    trace.read or moved.read,
                    trace.writes + moved.writes,
                )
            self._traces[path] = moved
        elif trace and event & (_MOVED_FROM | _DELETED) and path not in self._targets:
            self._moving[cookie] = self._traces.pop(path)
        elif trace:
            # A target that moves away before it is covered can be read under its new name.
            trace.read |= bool(event & (_READ | _CLOSED_UNWRITTEN | _MOVED_FROM))
            trace.writes += bool(event & _WRITTEN)

    def _events(self) -> Iterator[tuple[int, int, int, bytes]]:
        if self.descriptor < 0:
            return
        waiting = ctypes.c_int()
        self._libc.ioctl(self.descriptor, _BYTES_WAITING, ctypes.byref(waiting))
        data, start = os.read(self.descriptor, waiting.value) if waiting else b"", 0
        while start < len(data):
            number, event, cookie, size = _EVENT.unpack_from(data, start)
            start += _EVENT.size + size
            yield number, event, cookie, data[start - size : start].rstrip(b"\0")
