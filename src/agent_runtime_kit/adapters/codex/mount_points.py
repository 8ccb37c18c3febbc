"""Make the empty folders that Codex's sandbox mounts over, and remove them again.

Left to itself, Codex 0.173 makes them for each command. It leaves them behind when the command is
killed, and removes them under the feet of another task's command in the same workspace, which then
fails. It does neither to a folder that was there before.
"""

import asyncio
import fcntl
import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from agent_runtime_kit.adapter import Scratch

from .sandbox import PROTECTED


class MountPoints:
    """All tasks that hold a folder share a lock on it. The last one to let go tidies up."""

    def __init__(self, folders: list[Path], scratch: Scratch) -> None:
        self._folders = folders
        self._scratch = scratch
        self._held: ExitStack | None = None

    async def hold(self) -> None:
        if self._held is None:
            self._held = held = ExitStack()
            for folder in self._folders:
                # Codex can mount nothing in a file, or in a folder that we cannot write.
                with suppress(OSError):
                    await self._hold(folder, held)

    def release(self) -> None:
        if self._held:
            self._held.close()
        self._held = None

    async def _hold(self, folder: Path, held: ExitStack) -> None:
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        held.callback(os.close, lock)
        # Tidying up takes a moment. A lock that lasts is some other program's.
        for _ in range(20):
            if _try_lock(lock, fcntl.LOCK_SH):
                break
            await asyncio.sleep(0.005)
        paths = [folder / name for name in PROTECTED]
        held.callback(_tidy_up, lock, paths)
        for path in paths:
            with suppress(FileExistsError):
                # The sticky bit tells ours from an empty folder of the user's.
                path.mkdir(0o777 | stat.S_ISVTX)
            if _is_ours(path):
                held.callback(self._scratch.remove_with_me(path).unlink, missing_ok=True)


def _tidy_up(lock: int, paths: list[Path]) -> None:
    _try_lock(lock, fcntl.LOCK_UN)
    if _try_lock(lock, fcntl.LOCK_EX):
        for path in paths:
            with suppress(OSError):
                if _is_ours(path):
                    path.rmdir()


def _is_ours(path: Path) -> bool:
    return bool(path.lstat().st_mode & stat.S_ISVTX)


def _try_lock(lock: int, operation: int) -> bool:
    """Where the file system has no locks, each task is taken to be alone."""
    try:
        fcntl.flock(lock, operation | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
