"""The sessions that workers have opened. A vendor's folder may also hold a person's own."""

import hashlib
import os
from pathlib import Path

from .ceiling import Ceiling


class SessionRecord:
    """Kept beside the sessions, so that the workers that can reach one also find its record."""

    def __init__(self, data_dir: Path | None, ceiling: Ceiling) -> None:
        self._ceiling = ceiling
        self._folder = data_dir and data_dir / "agent-runtime-worker-sessions"
        self._in_memory: dict[str, Path] = {}  # For a runtime that names no folder.

    def add(self, session_id: str, workspace: Path) -> None:
        if self._folder is None:
            self._in_memory[session_id] = workspace
        else:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / _file_name(session_id)).write_bytes(os.fsencode(workspace))

    def reaches(self, session_id: str) -> bool:
        """Tell whether a worker opened this session, in a folder that this one may use."""
        workspace = self._workspace(session_id)
        return workspace is not None and self._ceiling.holds(workspace)

    def _workspace(self, session_id: str) -> Path | None:
        if self._folder is None:
            return self._in_memory.get(session_id)
        file = self._folder / _file_name(session_id)
        return Path(os.fsdecode(file.read_bytes())) if file.is_file() else None


def _file_name(session_id: str) -> str:
    return hashlib.sha256(session_id.encode(errors="replace")).hexdigest()
