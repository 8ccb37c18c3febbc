"""Private temp folders that take their processes with them, even if this program is killed."""

import os
import stat
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._concurrency.blocking import in_thread
from . import reaper

# The shell costs a millisecond. Python starts only if the pipe closes without a goodbye.
# Wills are urgent, so they run at once, and again when no process is left.
_WATCH = f'read -r _ || {{ for will in "$0"/{reaper.WILLS}/*; do sh "$will"; done; exec "$@"; }}'
_lifelines: set[int] = set()


@dataclass(frozen=True)
class Scratch:
    """A private temp folder. The kit ends the processes that carry its `mark`, and removes it."""

    path: Path
    """The folder itself, which exists already and which only this user can read."""
    watched: Path | None = None
    """The folder above it that ends with this program, unless it is that one itself."""

    @property
    def will(self) -> Path:
        """A shell script that is written here runs when the folder's processes have been ended."""
        return (self.watched or self.path) / reaper.WILLS / self.path.name

    @property
    def mark(self) -> dict[str, str]:
        """A variable that ties a process, and all that it starts, to this folder's life."""
        return {reaper.MARK: str(self.path)}

    def child(self, prefix: str) -> "Scratch":
        """Make a new folder inside this one, with a `mark` of its own."""
        return Scratch(
            Path(tempfile.mkdtemp(prefix=prefix, dir=self.path)), self.watched or self.path
        )

    def end_processes(self) -> None:
        """Kill every process that carries the mark of this folder or of one inside it.

        It blocks.
        """
        reaper.end_processes(self.path)

    def remove(self) -> None:
        """Delete the folder with all that is in it. Call `end_processes` first. It blocks."""
        reaper.remove(self.path)


def scratch_root() -> Path:
    """One parent for all of a user's scratch folders, so that one rule hides them from agents."""
    return Path(os.path.realpath(tempfile.gettempdir()), f"agent-runtime-{os.getuid()}")


@contextmanager
def watched_scratch() -> Iterator[Scratch]:
    """Make a folder. On exit, or when this program dies, end its processes and remove it."""
    path, owner = _make_folder(), os.getpid()
    reading, lifeline = os.pipe()
    _lifelines.add(lifeline)
    try:
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, path, sys.executable, "-P", reaper.__file__, path],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ},
            start_new_session=True,
        )
        try:
            yield Scratch(path)
        finally:
            if os.getpid() == owner:  # A forked child may get here as it exits.
                reaper.reap(path)
                os.write(lifeline, b"\n")
                watcher.wait()
    finally:
        os.close(reading)
        if lifeline in _lifelines:
            _lifelines.remove(lifeline)
            os.close(lifeline)


@asynccontextmanager
async def private_folder() -> AsyncIterator[Scratch]:
    """`watched_scratch`, with its slow end on a thread."""
    stack = ExitStack()
    try:
        yield stack.enter_context(watched_scratch())
    finally:
        await in_thread(stack.close)


def _make_folder() -> Path:
    root = scratch_root()
    while True:
        try:
            root.mkdir(mode=0o700, exist_ok=True)
            status = root.lstat()
            if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
                raise PermissionError(
                    f"{root} is not a folder that this user owns. Remove it, or set TMPDIR."
                )
            return Path(tempfile.mkdtemp(prefix="", dir=root))
        except (FileNotFoundError, FileExistsError):
            # Another program has just removed the empty root.
            if not root.parent.is_dir() or root.is_file() or root.is_symlink():
                raise


def _drop_lifelines() -> None:
    """A forked child must not keep its parent's watchers waiting."""
    while _lifelines:
        os.close(_lifelines.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_drop_lifelines)
