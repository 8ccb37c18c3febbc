"""A stored checkpoint, as a caller uses it."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from ..._sandbox.checkpoint_store import store_root
from ..._values.errors import CheckpointError
from ..._values.result import ArtifactRef, Restored
from . import ending, store
from .recording import HEARTBEAT
from .records import About, CheckpointState, Start
from .restoring import Direction, restore

_SLACK = 1.0  # Seconds that a dead run's commands and its last heartbeat may be late.
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True)
class Checkpoint:
    """What one run changed, stored so that any later program can undo or apply it.

    Its methods block, and raise `CheckpointError` if they cannot do all of their work.
    """

    _folder: Path
    _about: About

    @classmethod
    def open(cls, checkpoint_id: str) -> Self:
        """Find a checkpoint by its id, or by a start of it that no other has."""
        root, given = store_root(), checkpoint_id.strip().lower()
        if not re.fullmatch("[0-9a-f]{1,16}", given):
            raise CheckpointError(
                f"{checkpoint_id!r} is not a checkpoint's id. Use a result's checkpoint_id."
            )
        found = [path for path in store.folders(root, given) if (path / "about.json").exists()]
        if len(found) > 1:
            raise CheckpointError(f"Several checkpoints start with {given}. Give more of the id.")
        if not found:
            raise CheckpointError(
                f"There is no checkpoint {given} in {root}. It has expired, or its run was "
                "another user's or on another computer."
            )
        with _explained(found[0], "read"):
            return cls(found[0], About.read(found[0]))

    @classmethod
    def all(cls, folder: str | os.PathLike[str] | None = None) -> list[Self]:
        """Return the checkpoints of one working directory, or of all, the newest first."""
        workspace, found = folder and str(Path(folder).expanduser().resolve()), []
        for stored in store.folders(store_root()):
            with suppress(OSError, CheckpointError, *_DAMAGE):
                about = About.read(stored)
                if workspace in (None, about.workspace):
                    found.append(cls(stored, about))
        return sorted(found, key=lambda checkpoint: checkpoint.created, reverse=True)

    @classmethod
    def latest(cls, folder: str | os.PathLike[str] = ".") -> Self:
        """Return that of the last run, or applied attempt, that changed a working directory."""
        if found := [checkpoint for checkpoint in cls.all(folder) if checkpoint._about.wrote]:
            return max(found, key=cls._last_write)
        place = Path(folder).expanduser().resolve()
        raise CheckpointError(
            f"No run with a checkpoint has changed {place}. {_where_else(place, cls.all())}"
        )

    @property
    def id(self) -> str:
        """The `checkpoint_id` of its run's result."""
        return self._folder.name

    @property
    def task_id(self) -> str:
        """The id of the task that it was taken for."""
        return self._about.task_id

    @property
    def workspace(self) -> Path:
        """The task's working directory, with links resolved."""
        return Path(self._about.workspace)

    @property
    def isolated(self) -> bool:
        """Whether its run worked on a private copy."""
        return self._about.isolated

    @property
    def created(self) -> datetime:
        """When it was taken, in UTC."""
        return datetime.fromtimestamp(self._about.created, UTC)

    @property
    def last_active(self) -> datetime:
        """When its run last gave a sign of life, or it was last undone or applied."""
        with _explained(self._folder, "read"):
            return datetime.fromtimestamp((self._folder / "about.json").stat().st_mtime, UTC)

    @property
    def left_out(self) -> tuple[str, ...]:
        """The files that it does not hold, because they are too large or unreadable."""
        return tuple(self._about.left_out)

    @property
    def state(self) -> CheckpointState:
        """Where its run stands now, or what was last done with it."""
        with _explained(self._folder, "read"):
            if (state := About.read(self._folder).state) is CheckpointState.RUNNING:
                with suppress(BlockingIOError), store.locked(self._folder, 0):
                    state = About.read(self._folder).state
                    return CheckpointState.CRASHED if state is CheckpointState.RUNNING else state
            return state

    def artifacts(self) -> tuple[ArtifactRef, ...]:
        """Return the changed files with their diffs, as `track_changes` lists them."""
        with self._ended("read") as about:
            return ending.list_artifacts(self._folder, about)

    def undo(self, force: bool = False) -> Restored:
        """Put back all that the run changed, or that `apply` brought over.

        If any of it has changed since, nothing is done and `WorkspaceConflictError` names it.
        `force` overwrites such changes.
        """
        with self._ended("undone") as about:
            in_effect = CheckpointState.APPLIED if about.isolated else CheckpointState.ENDED
            if about.state is not in_effect:
                return Restored()
            restored = restore(self._folder, about, Direction.BACK, force)
            with suppress(OSError):  # A further undo would only find nothing to do.
                replace(about, state=CheckpointState.UNDONE, size=None).write(self._folder)
            return restored

    def apply(self, force: bool = False) -> Restored:
        """Bring an isolated run's changes to the real folder, as uncommitted edits.

        If one of those files has changed there since the run began, nothing is done and
        `WorkspaceConflictError` names it. `force` overwrites such changes.
        """
        if not self.isolated:
            raise CheckpointError(
                f"The run of checkpoint {self.id} was not isolated, so it has changed the folder "
                "itself. Set isolated=True to apply a run's changes later."
            )
        with self._ended("applied") as about:
            # Noted first, so that an apply that is killed halfway can be undone.
            applied = replace(about, state=CheckpointState.APPLIED, wrote=time.time(), size=None)
            applied.write(self._folder)
            try:
                restored = restore(self._folder, about, Direction.FORWARD, force)
            except Exception:
                with suppress(OSError):
                    about.write(self._folder)
                raise
            if about.state is CheckpointState.APPLIED and not restored.files:
                about.write(self._folder)  # It has not become the folder's last change.
            return restored

    def discard(self) -> None:
        """Delete it. The workspace stays as it is."""
        with _explained(self._folder, "discarded"), store.locked(self._folder):
            store.remove(self._folder)

    def _last_write(self) -> float:
        is_unfinished = self._about.state is CheckpointState.RUNNING
        return self.last_active.timestamp() if is_unfinished else self._about.wrote or 0

    @contextmanager
    def _ended(self, verb: str) -> Iterator[About]:
        folder = self._folder
        with _explained(folder, verb), store.locked(folder):
            if (about := About.read(folder)).state is CheckpointState.RUNNING:
                last_seen = (folder / "about.json").stat().st_mtime + HEARTBEAT + _SLACK
                about = ending.record_end(folder, about, Start.read(folder), int(last_seen * 1e9))
            yield about


def _where_else(folder: Path, checkpoints: Iterable[Checkpoint]) -> str:
    """Name the newest run that a caller who finds none in this folder may have meant."""
    for near in checkpoints:
        if near.workspace == folder and near.isolated:
            return f"Run {near.id} was isolated, and has not been applied."
        is_in_line = near.workspace in folder.parents or folder in near.workspace.parents
        if is_in_line and not near.isolated:
            return f"Run {near.id} worked in {near.workspace}. Go there, or give that id."
    return "Go to the run's working directory, or give its checkpoint's id."


def release(folder: Path) -> None:
    """No further run will continue it. One whose end is not recorded stays as it is."""
    with suppress(OSError), store.locked(folder):
        if (about := About.read(folder)).state is not CheckpointState.RUNNING:
            ending.release(folder, about)


@contextmanager
def _explained(folder: Path, verb: str) -> Iterator[None]:
    start = f"Checkpoint {folder.name} cannot be {verb}"
    try:
        yield
    except BlockingIOError:
        raise CheckpointError(f"{start} while its run is going. Wait, or stop the run.") from None
    except OSError as error:
        if not (folder / "about.json").exists():
            raise CheckpointError(f"{start}: it has expired, or was discarded.") from error
        message = f"{start}: {error}. Nothing was changed. Remove the cause and try again."
        raise CheckpointError(message) from error
    except _DAMAGE as error:
        raise CheckpointError(f"{start}: its files in {folder} are damaged.") from error
