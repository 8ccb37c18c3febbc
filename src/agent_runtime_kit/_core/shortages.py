"""A full disk, and too few file descriptors. Vendors hide the first, and misname both."""

import dataclasses
import re
import tempfile
from pathlib import Path

from .._concurrency.blocking import in_thread
from .._values.ending import Ending, failure
from .._values.result import ErrorKind, FinishReason

_ROOM = 65_536  # A write that fails for lack of space can leave a few blocks free.
_FEW_FILES = 128  # Below every system's default.
# As the C library, Node, Rust, Go and SQLite word them.
_NO_FILES = re.compile(r"too many open files|EMFILE|no file descriptors available", re.IGNORECASE)
_NO_SPACE = re.compile(r"no space left on device|ENOSPC|disk is full|disk quota exceeded", re.I)
_RAISE_LIMIT = "Raise the limit, as with `ulimit -n 4096`, or lower max_processes."


def require_room(folder: Path, size: int = 0) -> None:
    """Raise `OSError` unless the folder takes a little more than `size` bytes. It blocks."""
    # Unlike a look at the free space, a write also meets quotas and a lack of inodes.
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(_ROOM + size))


def start_failure(error: BaseException, message: str) -> str:
    """Return the message for a failed start. A vendor's own would advise a reinstall."""
    cause: BaseException | None = error
    while cause:
        if _NO_FILES.search(str(cause)):
            return f"Too many open files: the limit is {_file_limit():,}. {_RAISE_LIMIT}"
        if _NO_SPACE.search(str(cause)):
            folders = f"the temp folder ({tempfile.tempdir or 'TMPDIR'}) and the runtime's data_dir"
            return f"A disk is full, with no space left. Make room in {folders}."
        cause = cause.__cause__
    return "\n".join(filter(None, [_few_files(), message]))


async def with_shortage(ending: Ending, data_dir: Path | None) -> Ending:
    """Fail a run whose session had no room, and name a shortage in any other failure."""
    problem = None
    if data_dir and ending.reason is not FinishReason.INTERRUPTED:  # A cancel waits for no disk.
        problem = await in_thread(_unsaved, data_dir, len(ending.output))
    if ending.kind in (ErrorKind.PROCESS, ErrorKind.UNKNOWN):
        problem = problem or _few_files()
    if problem is None:
        return ending
    if ending.reason is FinishReason.DONE:
        return failure(ErrorKind.UNKNOWN, f"The agent finished. {problem}", ending.output)
    return dataclasses.replace(ending, error=f"{problem}\n{ending.error or ''}".strip())


def _unsaved(data_dir: Path, size: int) -> str | None:
    """No vendor's binary reports that it could not write its session."""
    try:
        require_room(data_dir, size)
    except OSError as error:
        if _NO_SPACE.search(str(error)):
            return (
                f"The session may not have been saved, because the disk of {str(data_dir)!r} is "
                f"full ({error.strerror}). Make room there, or pass another data_dir."
            )
    return None


def _few_files() -> str | None:
    if 0 <= (limit := _file_limit()) < _FEW_FILES:
        return f"The limit of {limit} open files may be the cause. {_RAISE_LIMIT}"
    return None


def _file_limit() -> int:
    import resource  # Windows has none.

    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
