"""Sessions on disk: a folder named by the session's id, which holds the harness's database.

The harness ties a database to its conversation id. A fork keeps that id, in a new folder.
"""

import re
import shutil
import sqlite3
import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind
from agent_runtime_kit.adapter import FileLock, Job, VendorError

from .profile import KIND

_PATIENCE = 5.0


@dataclass(frozen=True)
class SessionFiles:
    folder: Path
    conversation_id: str
    unused_mark: Path | None = None

    @property
    def database(self) -> Path:
        return self.folder / f"{self.conversation_id}.db"

    def keep(self) -> None:
        """Call this when a task begins. A session that no task has used is removed."""
        if self.unused_mark:
            self.unused_mark.unlink(missing_ok=True)


@asynccontextmanager
async def session_files(job: Job) -> AsyncIterator[SessionFiles]:
    assert job.login.data_dir
    sessions, marks = (job.login.data_dir / "sessions").resolve(), job.login.data_dir / "unused"
    source = _find(sessions, job.session_id) if job.session_id else None
    if source and not job.fork_session:
        _make_resumable(source.database)
        yield source
        return
    mark = marks / (name := uuid.uuid4().hex)
    session = SessionFiles(sessions / name, source.conversation_id if source else name, mark)
    with ExitStack() as stack:
        try:
            marks.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_abandoned(marks, sessions)
            if not (lock := await FileLock.take(mark, patience=_PATIENCE, create=True)):
                raise TimeoutError("its lock file is still in use")
            stack.enter_context(lock)
            stack.callback(_remove_if_unused, mark, sessions)
            session.folder.mkdir(mode=0o700, parents=True)
            if source:
                uri = f"{source.database.as_uri()}?mode=ro"
                with closing(sqlite3.connect(uri, uri=True)) as old:
                    old.execute("VACUUM INTO ?", [str(session.database)])
                _make_resumable(session.database)
        except (OSError, sqlite3.Error) as error:
            raise AgentRuntimeUnavailableError(
                KIND, f"a session cannot be created in {sessions}: {error}. Pass another data_dir."
            ) from error
        yield session


def _find(sessions: Path, session_id: str) -> SessionFiles:
    if re.fullmatch("[0-9a-f]{32}", session_id):
        for database in (sessions / session_id).glob("*.db"):
            return SessionFiles(database.parent, database.stem)
    raise VendorError(
        ErrorKind.SESSION_NOT_FOUND,
        f"There is no session {session_id!r} in {sessions}. Use the data_dir in which it was "
        "created.",
    )


def _make_resumable(database: Path) -> None:
    """The harness 0.1.22 would make the first workspace anew, and fail on a summary cut short."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("UPDATE trajectory_metadata_blob SET data = x''")
        db.execute(
            "DELETE FROM steps WHERE idx >= (SELECT min(idx) FROM steps WHERE step_type = :summary "
            "AND status != :done AND idx > (SELECT max(idx) FROM steps WHERE step_type = :reply))",
            {"summary": 23, "reply": 15, "done": 3},
        )


def _remove_if_unused(mark: Path, sessions: Path) -> None:
    if mark.exists():
        shutil.rmtree(sessions / mark.name, ignore_errors=True)
        mark.unlink(missing_ok=True)


def _remove_abandoned(marks: Path, sessions: Path) -> None:
    """A mark that nobody locks is left from a program that was killed."""
    for mark in marks.iterdir():
        with suppress(OSError):
            if lock := FileLock.try_take(mark):
                with lock:
                    _remove_if_unused(mark, sessions)
