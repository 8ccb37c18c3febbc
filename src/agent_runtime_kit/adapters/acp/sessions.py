"""Sessions on disk: the main conversation as the model saw it, in a file that no agent reaches.

Each line adds messages. `if_last` has the results that stand in if no further line follows.
"""

import json
import os
import re
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import VendorError, in_thread

from .formats import Json
from .plan import AcpPlan


class SessionFile:
    def __init__(self, path: Path, wire: str) -> None:
        self.path, self.wire = path, wire
        self.messages: list[Json] = []
        self.tokens = 0
        """Both as they were when it was opened."""
        self._saved: list[Json] = []
        self._writing = threading.Lock()

    @classmethod
    def open(cls, plan: AcpPlan) -> Self:
        """Call it on a thread. Nothing is written until a task has begun."""
        job = plan.job
        assert job.login.data_dir
        folder = job.login.data_dir / "sessions"
        name = job.session_id if job.session_id and not job.fork_session else uuid.uuid4().hex
        session = cls(folder / f"{name}.jsonl", plan.preset.wire.value)
        if job.session_id:
            session._load(folder, job.session_id, in_place=not job.fork_session)
        return session

    @property
    def session_id(self) -> str:
        return self.path.stem

    async def save(self, messages: Sequence[Json], if_last: Sequence[Json], tokens: int) -> None:
        self._latest = list(messages), {"wire": self.wire, "if_last": if_last, "tokens": tokens}
        try:
            await in_thread(self._append_latest)
        except OSError as error:
            problem = (
                f"The session cannot be saved ({error}). Free some disk space, or pass another "
                "data_dir."
            )
            raise VendorError(ErrorKind.UNKNOWN, problem) from None

    def _append_latest(self) -> None:
        with self._writing:  # A save that was cancelled goes on beside the next one.
            messages, facts = self._latest
            kept = len(self._saved) if messages[: len(self._saved)] == self._saved else 0
            line = json.dumps(facts | {"keep": kept, "add": messages[kept:]})
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            with os.fdopen(descriptor, "w") as file:
                # The line break comes first, in case a killed program has left half a line.
                file.write(f"\n{line}")
            self._saved = messages

    def _load(self, folder: Path, session_id: str, *, in_place: bool) -> None:
        file, last = folder / f"{session_id}.jsonl", None
        if re.fullmatch("[0-9a-f]{32}", session_id) and file.is_file():
            with file.open("rb") as lines:
                for line in lines:
                    try:
                        last = json.loads(line)
                    except ValueError:
                        continue
                    self.messages[last["keep"] :] = last["add"]
        if not last or last["wire"] != self.wire:
            raise VendorError(
                ErrorKind.SESSION_NOT_FOUND,
                f"There is no session {session_id!r} of this agent in {folder}. Use the data_dir "
                "in which it was created.",
            )
        self._saved = list(self.messages) if in_place else []
        self.messages += last["if_last"]
        self.tokens = last["tokens"]
