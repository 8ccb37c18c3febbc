"""Ends an attempt's agent when its worker is frozen, since Temporal then starts a retry beside it.

A worker that is stopped, swapped out or stuck can end nothing itself. So each attempt has a small
process that expects a line with every heartbeat. The line names what to end if no other follows.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._core.footprint import Footprint, supervised_by
from .._core.stopping import Ended
from .._sandbox import reaper
from .._values.ending import failure
from .._values.result import ErrorKind

FROZEN = (
    "The worker did not run for about as long as heartbeat_timeout, so its agent was ended. "
    "The workspace may hold its edits. Look for what blocks the worker, or raise heartbeat_timeout."
)
_WATCH = """
import os, select, sys
said = b"[[], []]\\n"
while select.select([0], [], [], float(sys.argv[1]))[0]:
    if not (more := os.read(0, 65536)):
        sys.exit()
    said = b"".join((said + more).splitlines(True)[-2:])
import json, pathlib, runpy
folders, locks = json.loads(said.split(b"\\n")[-2])
for folder in folders:
    runpy.run_path(sys.argv[2])["end_processes"](pathlib.Path(folder))
for lock in locks:
    pathlib.Path(lock).unlink(missing_ok=True)
"""


class FreezeGuard:
    def __init__(self, patience: float | None) -> None:
        """`patience` is the seconds without a `feed` that count as frozen. None guards nothing."""
        self.tripped = False
        self._patience = patience
        self._footprints: set[Footprint] = set()
        self._feeding = threading.Lock()
        self._last_fed = time.monotonic()
        self._pipe: int | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Guard the runs that start in this block."""
        if self._patience is None:
            yield
            return
        with subprocess.Popen(
            [sys.executable, "-Pc", _WATCH, str(self._patience), reaper.__file__],
            stdin=subprocess.PIPE,
            cwd="/",
            env={name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ},
            start_new_session=True,  # Or Ctrl-Z would stop it too.
        ) as watcher:
            assert watcher.stdin
            self._pipe = watcher.stdin.fileno()
            os.set_blocking(self._pipe, False)
            try:
                with supervised_by(self._covering):
                    yield
            finally:
                with self._feeding:
                    self._pipe = None
                watcher.kill()

    def feed(self) -> None:
        """Call this from any thread. After a freeze it has no effect, so the watcher still acts."""
        with self._feeding:
            now, before = time.monotonic(), self._last_fed
            self._last_fed = now
            self.tripped |= self._patience is not None and now - before > self._patience
            if self._pipe is not None and not self.tripped:
                folders = [str(footprint.folder) for footprint in self._footprints]
                locks = [str(path) for one in self._footprints if (path := one.lock.path)]
                with suppress(OSError):
                    os.write(self._pipe, json.dumps([folders, locks]).encode() + b"\n")

    @contextmanager
    def _covering(self, footprint: Footprint) -> Iterator[None]:
        with self._feeding:
            self._footprints.add(footprint)
        try:
            self.feed()
            if self.tripped:  # The worker froze before this agent began.
                raise Ended(failure(ErrorKind.PROCESS, FROZEN))
            yield
        finally:
            with self._feeding:
                self._footprints.remove(footprint)
            self.feed()
