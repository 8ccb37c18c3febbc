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

from google.protobuf import unknown_fields
from google.protobuf.empty_pb2 import Empty  # type: ignore[attr-defined]

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind
from agent_runtime_kit.adapter import FileLock, Job, VendorError

from .profile import KIND

_PATIENCE = 5.0
# The harness's numbers for a model's reply, in google-antigravity 0.1.
_REPLY_STEP, _REPLY_FIELD, _STOP_REASON_FIELD = 15, 20, 12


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

    def last_reply_was_cut(self) -> bool:
        """Tell whether the model's stream ended with no finish reason that the harness knows.

        The SDK shows such a reply as complete. Only the harness's record tells them apart.
        """
        query = "SELECT step_payload FROM steps WHERE step_type = ? ORDER BY idx DESC LIMIT 1"
        with closing(_read_only(self.database)) as database:
            (step,) = database.execute(query, (_REPLY_STEP,)).fetchone()
        return _STOP_REASON_FIELD not in _fields(_fields(step)[_REPLY_FIELD])


@asynccontextmanager
async def session_files(job: Job) -> AsyncIterator[SessionFiles]:
    assert job.login.data_dir
    sessions, marks = job.login.data_dir / "sessions", job.login.data_dir / "unused"
    source = _find(sessions, job.session_id) if job.session_id else None
    if source and not job.fork_session:
        yield source
        return
    name = uuid.uuid4().hex
    session = SessionFiles(
        sessions / name, source.conversation_id if source else name, marks / name
    )
    with ExitStack() as stack:
        try:
            marks.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_abandoned(marks, sessions)
            if not (lock := await FileLock.take(marks / name, patience=_PATIENCE, create=True)):
                raise TimeoutError("its mark stays locked")
            stack.enter_context(lock)
            stack.callback(_remove_if_unused, marks / name, sessions)
            session.folder.mkdir(mode=0o700, parents=True)
            if source:
                _copy(source.database, session.database)
        except (OSError, sqlite3.Error) as error:
            raise AgentRuntimeUnavailableError(
                KIND, f"no session can be made in {sessions}: {error}. Pass another data_dir."
            ) from error
        yield session


def _find(sessions: Path, session_id: str) -> SessionFiles:
    if re.fullmatch("[0-9a-f]{32}", session_id):
        for database in (sessions / session_id).glob("*.db"):
            return SessionFiles(database.parent, database.stem)
    raise VendorError(
        ErrorKind.SESSION_NOT_FOUND,
        f"There is no session {session_id!r} in {sessions}. Use the data_dir that it was made in.",
    )


def _copy(source: Path, target: Path) -> None:
    with closing(_read_only(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _read_only(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)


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


def _fields(message: bytes) -> dict[int, bytes]:
    fields = unknown_fields.UnknownFieldSet(Empty.FromString(message))
    return {field.field_number: field.data for field in fields}
