"""Git on the host, where it reads none of the user's settings and can start no other program."""

import os
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from ..._values.permissions import FilesystemAccess
from ..boundary import Access, Boundary

_PATIENCE = 300.0
_SETTINGS = (
    *(f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.untrackedCache=false"),
    *("core.splitIndex=false", "core.filesRefLockTimeout=1000", "log.showSignature=false"),
)
_VARIABLES = {
    **dict.fromkeys(("GIT_CONFIG_NOSYSTEM", "GIT_NO_REPLACE_OBJECTS", "GIT_NO_LAZY_FETCH"), "1"),
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_COMMITTER_NAME": "Agent",
    "GIT_COMMITTER_EMAIL": "agent@localhost",
    "LC_ALL": "C",
}


class GitError(OSError):
    """Git failed. The message is what it said."""


def find_git(boundary: Boundary) -> str | None:
    """Return a git that the agent cannot replace. An active virtual environment is one it can."""
    unlimited = boundary.filesystem is FilesystemAccess.FULL_ACCESS
    for folder in os.get_exec_path():
        if found := shutil.which("git", path=folder):
            path = Path(found).resolve()
            if path.is_relative_to(boundary.workspace):
                continue
            if unlimited or boundary.access(path) is not Access.WRITE:
                return str(path)
    return None


@dataclass(frozen=True)
class Git:
    program: str
    folder: str
    work_tree: str
    """An empty folder, unless a command needs the real files."""

    index: str | None = None

    def with_index(self, index: str) -> Self:
        return replace(self, index=index)

    def at(self, folder: str | Path) -> Self:
        return replace(self, folder=str(folder))

    def over(self, work_tree: str | Path) -> Self:
        return replace(self, work_tree=str(work_tree))

    def run(
        self,
        *arguments: str,
        given: bytes | IO[bytes] = b"",
        into: IO[bytes] | None = None,
        timeout: float = _PATIENCE,
    ) -> bytes:
        settings = (word for setting in _SETTINGS for word in ("-c", setting))
        places = {"GIT_DIR": self.folder, "GIT_WORK_TREE": self.work_tree}
        places |= {"GIT_INDEX_FILE": self.index} if self.index else {}
        try:
            done = subprocess.run(
                [self.program, *settings, *arguments],
                input=given if isinstance(given, bytes) else None,
                stdin=None if isinstance(given, bytes) else given,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.work_tree,
                env=_VARIABLES | places,
                timeout=timeout,
                start_new_session=True,  # So that it releases its locks after a Ctrl-C too.
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} did not end in {timeout:.0f} seconds") from None
        if done.returncode:
            raise GitError(done.stderr.decode(errors="replace").strip()[-300:])
        return done.stdout or b""

    def lines(self, *arguments: str, given: list[str] | None = None) -> list[str]:
        text = "".join(f"{line}\n" for line in given or ())
        return os.fsdecode(self.run(*arguments, given=os.fsencode(text))).split("\n")[:-1]

    def succeeds(self, *arguments: str, given: list[str] | None = None) -> bool:
        try:
            self.lines(*arguments, given=given)
        except GitError:
            return False
        return True
