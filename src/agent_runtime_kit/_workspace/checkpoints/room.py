"""Room for an undo on a full disk, which is just where an edit is left half-written."""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..._values.errors import CheckpointError
from ..changes.files import Tree, chunks

_MARGIN = 1_000_000  # For the staging folders, git's index and partly used blocks.


def is_short(workspace: Path, needed: int, store: Path) -> bool:
    """Tell whether the workspace's disk lacks the room, and the store is on another."""
    is_apart = workspace.stat().st_dev != store.stat().st_dev
    return is_apart and shutil.disk_usage(workspace).free < needed + _MARGIN


@contextmanager
def moved_out(tree: Tree, paths: Collection[str], target: Path) -> Iterator[None]:
    """Move files that are about to be replaced to `target`, and bring them back on a failure."""
    with ExitStack() as reverse:
        for path in paths:
            if (status := tree.status(path)) and stat.S_ISREG(status.st_mode):
                (saved := target / path).parent.mkdir(parents=True, exist_ok=True)
                _write(saved, None, tree.content(path, status), status)
                with tree.opened(path.rpartition("/")[0]) as folder:
                    os.unlink(saved.name, dir_fd=folder)
                reverse.callback(_bring_back, tree, path, saved, status)
        yield
        reverse.pop_all()


def _bring_back(tree: Tree, path: str, saved: Path, status: os.stat_result) -> None:
    try:
        with tree.opened(path.rpartition("/")[0]) as folder:
            _write(saved.name, folder, chunks(saved, status.st_size), status)
    except OSError as error:
        raise CheckpointError(
            f"{path} was moved to {saved} to make room, and cannot be put back ({error}). "
            "Make room on the disk, and try again with force."
        ) from error
    saved.unlink()


def _write(
    name: str | Path, folder: int | None, content: Iterable[bytes], like: os.stat_result
) -> None:
    handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(handle, "wb") as file:  # noqa: PTH123
        file.writelines(content)
        file.flush()
        with suppress(PermissionError):
            os.fchown(handle, like.st_uid, like.st_gid)
        os.fchmod(handle, stat.S_IMODE(like.st_mode))
        os.utime(handle, ns=(like.st_atime_ns, like.st_mtime_ns))
        os.fsync(handle)
