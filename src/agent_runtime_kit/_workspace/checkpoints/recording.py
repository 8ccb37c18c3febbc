"""A checkpoint while its run is going. All of this blocks."""

import os
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from ..._sandbox import reaper
from ..._sandbox.boundary import Boundary
from ..._values.result import ArtifactRef
from ..changes.artifacts import printable
from ..changes.snapshot import Survey
from ..changes.walk import Extent
from ..demand import Demand
from . import ending, store
from .copying import copy_workspace
from .git_keeping import GitKeeper
from .records import About, CheckpointState, Start

HEARTBEAT = 0.25
"""Seconds between a run's signs of life, which are the modification time of about.json."""
_TICK = 0.025  # Seconds until a fresh copy's change times can be told from later ones.


class Recording:
    """Takes a checkpoint, or continues the one that an earlier run left in the folder.

    If the demand is withdrawn meanwhile, it soon raises and leaves nothing.
    """

    _about: About
    _start: Start

    def __init__(self, folder: Path, boundary: Boundary, task_id: str, demand: Demand) -> None:
        self.folder = folder
        self._boundary = boundary
        self._task_id = task_id
        self._demand = demand
        store.make_store(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as held:
            held.enter_context(store.locked(folder))
            self.is_continued = (folder / "about.json").exists()
            if self.is_continued:
                self._continue()
            else:
                try:
                    self._take()
                except BaseException:
                    store.remove(self.folder)
                    raise
            ended = threading.Event()
            heart = threading.Thread(target=self._beat, args=[ended], daemon=True)
            heart.start()
            held.callback(heart.join)
            held.callback(ended.set)
            self._held = held.pop_all()

    @property
    def left_out(self) -> list[str]:
        return self._about.left_out

    def end(self) -> None:
        self._about = ending.record_end(self.folder, self._about, self._start)

    def artifacts(self) -> tuple[ArtifactRef, ...]:
        return ending.list_artifacts(self.folder, self._about)

    def release(self) -> None:
        with suppress(OSError):  # It only makes room.
            ending.release(self.folder, self._about)

    def discard(self) -> None:
        store.remove(self.folder)
        self.close()

    def close(self) -> None:
        self._held.close()

    def _take(self) -> None:
        folder, boundary = self.folder, self._boundary
        for leftover in folder.iterdir():  # Of a program that was killed while it took one.
            reaper.remove(leftover) if leftover.is_dir() else leftover.unlink()
        if boundary.isolated:
            copy_workspace(Extent.of(boundary, folder.parent), folder / "copy", self._demand.check)
            time.sleep(_TICK)
        keeper = GitKeeper(boundary, folder, self._demand)
        survey = Survey(boundary, folder, keeper.secure, self._demand)
        with (folder / "start.bin").open("wb", buffering=2**20) as copies:
            snapshot = survey.take(copies)
            copies.flush()
            if copies.tell():
                os.fsync(copies.fileno())
        self._start = Start(snapshot, keeper.repositories)
        self._start.write(folder)
        self._about = About(
            workspace=str(boundary.workspace),
            task_id=self._task_id,
            isolated=boundary.isolated,
            created=(now := time.time()),
            wrote=None if boundary.isolated else now,
            git=survey.git,
            left_out=sorted(map(printable, (*survey.left_out, *keeper.left_out))),
        )
        self._about.write(folder)

    def _continue(self) -> None:
        about, boundary = About.read(self.folder), self._boundary
        if (about.workspace, about.isolated) != (str(boundary.workspace), boundary.isolated):
            raise OSError(f"checkpoint {self.folder.name} belongs to another workspace")
        self._start = Start.read(self.folder)
        wrote = None if about.isolated else time.time()
        self._about = replace(about, state=CheckpointState.RUNNING, wrote=wrote)
        self._about.write(self.folder)

    def _beat(self, ended: threading.Event) -> None:
        while True:
            is_last = ended.wait(HEARTBEAT)
            with suppress(OSError):
                os.utime(self.folder / "about.json")
            if is_last:
                return
