"""Copies of whole folders: an isolated task's workspace, and a spare of a git folder."""

import os
import shutil
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from ..changes.files import CHUNK, Tree
from ..changes.walk import MAX_DEPTH, STAGING, Extent

_THREADS = 4
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def copy_workspace(extent: Extent, copy: Path, proceed: Callable[[], None]) -> None:
    """Copy all that the task can change. Times are kept, so that no build starts anew."""
    real = Tree(Path(extent.workspace))
    folders: list[tuple[str, os.stat_result]] = []

    def fill(folder: str) -> list[tuple[str, bool]]:
        proceed()
        inner, visible = [], shown[folder]
        with suppress(PermissionError, FileNotFoundError), real.opened(folder) as passing:
            source = os.open(".", os.O_RDONLY, dir_fd=passing)
            try:
                folders.append((folder, os.fstat(source)))
                for name in os.listdir(source):  # noqa: PTH208
                    path = f"{folder}/{name}" if folder else name
                    is_shown = extent.visible.get(path, visible)
                    is_ours = name == ".git" or name.startswith(STAGING)
                    is_wanted = (is_shown or path in extent.ways) and not is_ours
                    if is_wanted and _copy(name, source, f"{copy}/{path}", is_shown):
                        inner.append((path, is_shown))
            finally:
                os.close(source)
        return inner

    copy.mkdir()
    shown = {"": extent.visible[""]}
    with closing(real), ThreadPoolExecutor(_THREADS) as pool:
        for _ in range(MAX_DEPTH + 1):
            shown = dict(inner for found in pool.map(fill, [*shown]) for inner in found)
    for folder, status in reversed(folders):
        (copy / folder).chmod(stat.S_IMODE(status.st_mode))
        os.utime(copy / folder, ns=(status.st_atime_ns, status.st_mtime_ns))


def _copy(name: str, folder: int, target: str, is_shown: bool) -> bool:
    """Tell whether it is a folder. Sockets, pipes and unreadable files are left out."""
    with suppress(PermissionError, FileNotFoundError):
        status = os.lstat(name, dir_fd=folder)
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(target)  # noqa: PTH102
            return True
        if is_shown and stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(name, dir_fd=folder), target)  # noqa: PTH211
        elif is_shown and stat.S_ISREG(status.st_mode):
            _copy_file(name, folder, target, status)
    return False


def _copy_file(name: str, folder: int, target: str, status: os.stat_result) -> None:
    with (
        open(os.open(name, _READ, dir_fd=folder), "rb", buffering=0) as source,  # noqa: PTH123
        open(target, "xb", buffering=0) as copy,  # noqa: PTH123
    ):
        try:  # Where the file system can, this shares the blocks.
            while os.copy_file_range(source.fileno(), copy.fileno(), 2**30):
                pass
        except (OSError, AttributeError):
            while data := memoryview(source.read(CHUNK)):
                while data:
                    data = data[copy.write(data) :]
        os.fchmod(copy.fileno(), status.st_mode & 0o777)
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def copy_git_folder(source: Path, target: Path, room: float = float("inf")) -> bool:
    """Tell whether it fitted. Objects never change, so they are linked where that is possible."""

    def link_or_copy(file: str, copy: str) -> None:
        nonlocal room
        with suppress(FileNotFoundError, PermissionError):
            status = os.lstat(file)
            if not stat.S_ISREG(status.st_mode) or file.endswith(".lock"):
                return
            with suppress(OSError):
                if not status.st_mode & 0o222 and "/objects/" in file[len(str(source)) :]:
                    os.link(file, copy)
                    return
            if (room := room - status.st_size) >= 0:
                shutil.copy2(file, copy)

    shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy)
    return room >= 0
