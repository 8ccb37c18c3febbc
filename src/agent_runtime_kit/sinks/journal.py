"""A private, append-only record of events, in which a changed line shows."""

import io
import logging
import os
import stat
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._values.events import AgentEvent, TaskCompleted, TaskFailed, event_from_json
from .chain import Entry, JournalError, check_opening, continuation, follow
from .offload import offload

__all__ = ["JournalError", "JournalSink", "read_entries", "read_journal"]

logger = logging.getLogger("agent_runtime_kit")

_OPENING_SIZE = 64
_BLOCK_SIZE = 8192


class JournalSink:
    """Appends events to a file that any number of tasks, threads and processes may share.

    The file is made at once, so that a bad path raises here and costs no run its record.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.realpath(Path(path).expanduser()))
        """The journal's file, with links resolved."""
        # By process id: a forked child must not write its parent's events again.
        self._queues: dict[int, deque[AgentEvent]] = {}
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._open():
            pass

    def __repr__(self) -> str:
        return f"JournalSink({str(self.path)!r})"

    async def emit(self, event: AgentEvent) -> None:
        """Return once the event is in the file. A run's ending is also synced to disk."""
        self._waiting.append(event)
        await offload(self._write_waiting)

    def _finish_later(self, events: Iterable[AgentEvent]) -> None:
        """Take what a stopped run has no time to wait for. The program's exit does wait."""

        def write() -> None:
            try:
                self._write_waiting()
            except Exception:
                logger.exception("The journal missed the last events of a run.")

        self._waiting.extend(events)
        threading.Thread(target=write, name="agent-runtime-journal", daemon=False).start()

    @property
    def _waiting(self) -> deque[AgentEvent]:
        return self._queues.setdefault(os.getpid(), deque())

    def _write_waiting(self) -> None:
        import fcntl

        waiting, ended = self._waiting, False
        try:
            with self._open() as file:
                # The lock belongs to this opening of the file, so it keeps other threads out too.
                fcntl.flock(file, fcntl.LOCK_EX)
                try:
                    for _ in range(len(waiting)):
                        _append(file, event := waiting.popleft())
                        ended |= isinstance(event, TaskCompleted | TaskFailed)
                finally:
                    fcntl.flock(file, fcntl.LOCK_UN)  # A fork's copy would outlast the close.
                if ended:
                    os.fsync(file)
        except (OSError, JournalError):
            waiting.clear()  # Or a file that stays unwritable would fill the memory.
            raise

    @contextmanager
    def _open(self) -> Iterator[io.FileIO]:
        with _naming(self.path):
            # An agent that can write beside the journal must not steer our writes elsewhere.
            if os.path.realpath(self.path) != str(self.path):
                raise JournalError("it was replaced by a link. Keep it outside the workspace.")
            with io.FileIO(self.path, "a+", opener=_open_privately) as file:
                mode = os.fstat(file.fileno()).st_mode
                if not stat.S_ISREG(mode):
                    raise JournalError("it is not a regular file. Name a file.")
                check_opening(os.pread(file.fileno(), _OPENING_SIZE, 0))
                if mode & 0o077:
                    os.fchmod(file.fileno(), 0o600)
                yield file


def read_journal(path: str | os.PathLike[str]) -> list[AgentEvent]:
    """Return a journal's events, or raise `JournalError` at its first broken link."""
    return [event_from_json(entry.event) for entry in read_entries(path) if entry.event]


def read_entries(path: str | os.PathLike[str]) -> Iterator[Entry]:
    """Check a journal line by line, without holding it in memory or parsing its events."""
    with _naming(path), Path(path).expanduser().open("rb") as file:
        check_opening(file.peek()[:_OPENING_SIZE])
        # Text mode knows every line end, and Latin-1 keeps the bytes that the hashes cover.
        with io.TextIOWrapper(file, "latin-1") as lines:
            yield from follow(line.encode("latin-1") for line in lines)


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except JournalError as error:
        raise JournalError(f"{os.fspath(path)}: {error}", error.line) from None


def _append(file: io.FileIO, event: AgentEvent) -> None:
    rest = memoryview(continuation(_lines_backwards(file.fileno()), event.to_json().encode()))
    while rest:
        rest = rest[file.write(rest) :]


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _lines_backwards(descriptor: int) -> Iterator[bytes]:
    end, size = os.fstat(descriptor).st_size, _BLOCK_SIZE
    while end:
        start = max(0, end - size)
        block = os.pread(descriptor, end - start, start).replace(b"\r", b"\n")
        cut = block.rfind(b"\n", 0, -1) + 1
        if cut or start == 0:
            yield block[cut:]
            end, size = start + cut, _BLOCK_SIZE
        else:
            size *= 4
