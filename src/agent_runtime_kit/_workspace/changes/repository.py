"""What a repository's index knows, which spares copying the files that git already holds.

Git never sees the repository itself. It runs in an empty one of ours, with a copy of the index and
the objects on loan, and no work tree, config or hook: nothing that an agent wrote can make it run
a program, and it has nothing of the user's to change.
"""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.git import find_git_layout
from ..._values.permissions import FilesystemAccess
from .files import read_file, read_visible

_ENTRY = re.compile(
    r"\d+ (\w+) \d\t([^\0]*)\0"
    r"(?:  ctime: (\d+):(\d+)\n  mtime: .*\n  dev: .*\n  uid: .*\n  size: (\d+)\t.*\n)?"
)
_MAX_INDEX_BYTES = 2**30
_MAX_CONFIG_BYTES = 1_000_000
_TIMEOUT = 60


def blob_id(data: bytes, algorithm: str = "sha1") -> str:
    digest = hashlib.new(algorithm, b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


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


class Repository:
    def __init__(self, boundary: Boundary, common: Path, own: Path, home: Path) -> None:
        self._boundary = boundary
        self._common = common
        self._own = own
        self._home = home
        self._git: str | None = None
        self._blobs: dict[str, tuple[str, int, int]] = {}
        self.tracked: set[str] = set()
        """Files, and the folders above them, relative to the workspace."""
        self.excludes = read_visible(boundary, common / "info/exclude")
        # A config with a token is hidden from the task, but only this one setting is taken from it.
        config = read_file(common / "config", _MAX_CONFIG_BYTES) or b""
        self.algorithm = "sha256" if re.search(rb"(?i)objectformat *= *sha256", config) else "sha1"

    @classmethod
    def at(cls, top: Path, boundary: Boundary, home: Path) -> Self | None:
        """Return the repository whose top this folder is, if it is one."""
        entry = top / ".git"
        if not os.path.lexists(entry) or boundary.access(entry) is Access.NONE:
            return None
        layout = find_git_layout(top)
        if not layout or not layout.folders or (entry.is_dir() and layout.folders != (entry,)):
            return None
        return cls(boundary, layout.folders[0], layout.folders[-1], home)

    def load(self, git: str | None, top: Path, env: Mapping[str, str]) -> None:
        """Read the index. Without it every file is copied, which is only slower."""
        index = self._own / "index"
        self._git = git
        if not git or not (data := read_visible(self._boundary, index, _MAX_INDEX_BYTES)):
            return
        written = index.lstat().st_mtime_ns
        self._prepare(data)
        listing = os.fsdecode(self._run(["ls-files", "-z", "--stage", "--debug"], b"", env))
        workspace = self._boundary.workspace
        inner = top.is_relative_to(workspace)
        strip, add = ("", _prefix(top, workspace)) if inner else (_prefix(workspace, top), "")
        for blob, path, seconds, nanoseconds, size in _ENTRY.findall(listing):
            if path.startswith(strip):
                path = add + path[len(strip) :]
                changed = int(seconds) * 10**9 + int(nanoseconds) if size else written
                if changed < written:  # Else it may have changed again within the same tick.
                    self._blobs[path] = (blob, changed, int(size))
                while path and path not in self.tracked:
                    self.tracked.add(path)
                    path = path.rpartition("/")[0]
        self.heed_attributes(read_visible(self._boundary, self._common / "info/attributes"))
        sizes = self._sizes({blob for blob, _, _ in self._blobs.values()}, env)
        # A blob of another size went through a conversion, such as of line endings or by LFS.
        self._blobs = {path: b for path, b in self._blobs.items() if sizes.get(b[0]) == b[2]}

    def heed_attributes(self, attributes: bytes) -> None:
        """A filter can rewrite a file and keep its size, so with one no blob is trusted."""
        if re.search(rb"\bfilter=(?!lfs\b)", attributes):
            self._blobs = {}

    def blob_of(self, path: str, status: os.stat_result) -> str | None:
        """Return the id of the blob that holds this file's bytes as they are now."""
        found = self._blobs.get(path)
        if found and found[1] == status.st_ctime_ns and found[2] == status.st_size:
            return found[0]
        return None

    def read(self, blobs: Mapping[str, int], env: Mapping[str, str]) -> dict[str, bytes]:
        """Return the blobs that still have their size and content. The agent could write there."""
        intact = [blob for blob, size in self._sizes(blobs, env).items() if blobs.get(blob) == size]
        output = self._run(["cat-file", "--batch"], "\n".join(intact).encode(), env)
        found, at = {}, 0
        while (end := output.find(b"\n", at)) >= 0:
            header, at = output[at:end].split(), end + 1
            if len(header) == 3 and header[2].isdigit():
                data = output[at : at + int(header[2])]
                found[blob_id(data, self.algorithm)] = data
                at += len(data) + 1
        return found

    def _sizes(self, blobs: Iterable[str], env: Mapping[str, str]) -> dict[str, int]:
        command = ["cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize)"]
        output = self._run(command, "\n".join(blobs).encode(), env).decode()
        return {blob: int(size) for blob, size in re.findall(r"(\w+) (\d+)\n", output)}

    def _prepare(self, index: bytes) -> None:
        # Never the parents: after a stop, the private folder may be gone, and must stay so.
        for name in ("", "refs", "objects", "objects/info"):
            (self._home / name).mkdir()
        objects = self._common / "objects"
        lent = objects.is_dir() and not self._boundary.hides_below(objects)
        lent = lent and self._boundary.access(objects) is not Access.NONE
        files = {
            "HEAD": b"ref: refs/heads/main\n",
            "config": b"[core]\nrepositoryformatversion = 1\nbare = true\n"
            b"[extensions]\nobjectformat = %b\n" % self.algorithm.encode(),
            "objects/info/alternates": os.fsencode(objects) if lent else b"",
            "index": index,
        }
        for shared in self._own.glob("sharedindex.*"):
            files[shared.name] = read_visible(self._boundary, shared, _MAX_INDEX_BYTES)
        for name, data in files.items():
            (self._home / name).write_bytes(data)

    def _run(self, arguments: list[str], given: bytes, env: Mapping[str, str]) -> bytes:
        assert self._git
        isolated = {"GIT_DIR": str(self._home), "HOME": str(self._home), "GIT_CONFIG_NOSYSTEM": "1"}
        try:
            return subprocess.run(
                [self._git, *arguments],
                input=given,
                capture_output=True,
                cwd=self._home,
                env={**env, **isolated},
                timeout=_TIMEOUT,
                check=False,
            ).stdout
        except subprocess.TimeoutExpired:
            return b""


def _prefix(inner: Path, outer: Path) -> str:
    return "".join(f"{step}/" for step in inner.relative_to(outer).parts)
