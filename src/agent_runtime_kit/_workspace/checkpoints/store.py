"""The user's checkpoints: who is using one, and when it goes."""

import fcntl
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..._sandbox import reaper
from ..._sandbox.checkpoint_store import new_checkpoint_id
from ..._values.errors import CheckpointError
from .records import About

MAX_AGE = 14 * 24 * 3600
MAX_SIZE = 5_000_000_000
_PRUNE_EVERY = 600
_PRUNE_AT_SIZE = 10_000_000
_LOCK_PATIENCE = 0.5
_REMOVAL_PATIENCE = 0.25
_REMOVE = '(rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }) &'


def make_store(root: Path) -> None:
    root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    root.mkdir(mode=0o700, exist_ok=True)
    if not _is_private(root):
        raise PermissionError(f"{root} belongs to another user")


def folders(root: Path, start: str = "") -> list[Path]:
    """The store may be a folder that the user has other things in."""
    found = root.glob(start + "[0-9a-f]" * (16 - len(start))) if _is_private(root) else ()
    return [path for path in found if path.is_dir() and path.lstat().st_uid == os.geteuid()]


@contextmanager
def locked(folder: Path, patience: float | None = _LOCK_PATIENCE) -> Iterator[None]:
    """Hold a folder, or raise `BlockingIOError`. The lock ends with this program."""
    handle, began = os.open(folder, os.O_RDONLY), time.monotonic()
    try:
        while not _try_lock(handle):
            if patience is not None and time.monotonic() - began >= patience:
                raise BlockingIOError(f"{folder} is in use")
            time.sleep(0.01)
        try:
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(handle, fcntl.LOCK_UN)  # A forked child may still have it open.
    finally:
        os.close(handle)


def remove(folder: Path) -> None:
    (folder / "about.json").unlink(missing_ok=True)  # So that no half of it is ever used.
    remove_copy(folder / "copy")
    reaper.remove(folder)


def remove_copy(copy: Path) -> None:
    """Removing a large one can take longer than the run, so no result waits for that."""
    with suppress(OSError, subprocess.TimeoutExpired):
        # Should this be cut short, `prune` takes the folder for an abandoned checkpoint.
        trash = copy.rename(copy.parent.with_name(new_checkpoint_id()))
        with subprocess.Popen(
            ["/bin/sh", "-c", _REMOVE, "sh", trash],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        ) as removal:
            removal.communicate(timeout=_REMOVAL_PATIENCE)
    reaper.remove(copy)


def size_of(folder: Path) -> int:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(status.st_size for status in map(os.lstat, paths))


def prune(newest: Path, size: int) -> None:
    """Remove the checkpoints that are too old, and the oldest of those that are too many."""
    marker, now = newest.with_name("pruned"), time.time()
    with suppress(FileNotFoundError):
        if size < _PRUNE_AT_SIZE and now - marker.stat().st_mtime < _PRUNE_EVERY:
            return
    marker.touch()
    others = {}
    for folder in folders(newest.parent):
        with suppress(OSError):
            others[folder] = folder.stat().st_mtime
    others.pop(newest, None)
    for folder in sorted(others, key=others.__getitem__, reverse=True):
        with suppress(OSError), locked(folder, 0):
            age, own_size = now - others[folder], _stored_size(folder)
            is_abandoned = own_size is None and age > _PRUNE_EVERY
            if is_abandoned or age > MAX_AGE or size + (own_size or 0) > MAX_SIZE:
                remove(folder)
            else:
                size += own_size or 0


def _is_private(root: Path) -> bool:
    """Whoever can put a checkpoint there could have an undo write any file."""
    try:
        return {root.stat().st_uid, root.parent.stat().st_uid} <= {os.geteuid(), 0}
    except OSError:
        return False


def _stored_size(folder: Path) -> int | None:
    """None if its start was never completed."""
    try:
        return About.read(folder).size or size_of(folder)
    except FileNotFoundError:
        return None
    except (CheckpointError, ValueError, LookupError, TypeError):
        return size_of(folder)


def _try_lock(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # Some network file systems lock no folder.
        pass
    return True
