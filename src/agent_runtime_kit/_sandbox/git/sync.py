"""What a sandbox does for git, on the engine. A task that calls no tool copies nothing."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..._concurrency.blocking import in_thread
from ..._concurrency.loading import import_in_thread
from ..._values.permissions import FilesystemAccess
from ..boundary import Boundary
from ..scratch import Scratch
from .places import Places
from .program import find_git
from .record import Record

if TYPE_CHECKING:
    from .private import PrivateGit


class GitSync:
    def __init__(
        self, boundary: Boundary, scratch: Scratch, record: Record, *, has_mounts: bool
    ) -> None:
        """Call this on a thread."""
        self._program = find_git(boundary)
        boundary = boundary if self._program else replace(boundary, repositories=())
        self._places = Places(boundary, scratch.path / "git", has_mounts)
        self._applies = boundary.filesystem is not FilesystemAccess.FULL_ACCESS
        self._will = scratch.will
        self._record = record
        self._private: PrivateGit | None = None
        self._turn = threading.Lock()
        self._has_ended = False
        self.has_begun = False
        self.shown = self._places.shown()
        """The task's boundary, with the private git folders in it."""

    def variables(self, readable: Path, given: Mapping[str, str]) -> dict[str, str]:
        return self._places.variables(readable, given) if self._applies else {}

    async def sync(self, python: Path) -> None:
        if self._applies:
            self.has_begun = True
            await import_in_thread(f"{__package__}.private")
            await in_thread(self._sync, python)

    async def end(self) -> None:
        if self.has_begun:
            await in_thread(self._end)

    def _sync(self, python: Path) -> None:
        with self._turn:
            if self._has_ended:
                return
            if self._private is None:
                from .private import PrivateGit

                self._private = PrivateGit(self._places, self._program, self._record)
                self._private.leave_will(self._will, python)
                self._private.fill()
            else:
                self._private.sync()

    def _end(self) -> None:
        with self._turn:
            self._has_ended = True
            if self._private:
                self._private.end()
                self._will.unlink(missing_ok=True)
