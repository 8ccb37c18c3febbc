"""A repository in or around a workspace, and the files that it spares us from copying."""

import os
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Self

from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.git import find_git_layout
from ..._sandbox.ignore import IgnoreFile
from .files import read_file, read_visible
from .private_git import PrivateGit

MAX_INDEX_BYTES = 2**30
_SIZE_CHECKS = 2
_LEAST_PER_CHECK = 5000
# What `ls-files --stage --debug` says of a file.
_ROW = re.compile(
    r"\d+ (\w+) \d\t([^\0]*)\0  ctime: (\d+):(\d+)\n.*\n.*\n.*\n  size: (\d+)\t.*\n",
    re.ASCII,
)
# Git's other conversions, and those of LFS, change a file's size, which gives them away.
_KEEPS_SIZE = re.compile(rb"\s(filter=(?!lfs\b)|working-tree-encoding=|ident\b)")

Row = tuple[str, str, str, str, str]
"""An index entry as text: blob, path, seconds and nanoseconds of its change time, and size."""
Tracked = dict[str, Row | None]
"""The files that git tracks, and the folders above them, by their paths in the workspace."""


@dataclass(frozen=True)
class Repository:
    top: str
    common: str
    """The folder with the objects and refs."""
    own: str
    """The folder with this checkout's `HEAD` and index."""
    algorithm: str

    @classmethod
    def at(cls, top: Path, boundary: Boundary) -> Self | None:
        """Return the repository whose top this folder is, if it is one."""
        entry = top / ".git"
        if not os.path.lexists(entry) or boundary.access(entry) is Access.NONE:
            return None
        layout = find_git_layout(top)
        if not layout or not layout.folders or (entry.is_dir() and layout.folders != (entry,)):
            return None
        # A config with a token is hidden from the task, but only this one setting is taken from it.
        config = read_file(layout.folders[0] / "config") or b""
        algorithm = "sha256" if re.search(rb"(?i)objectformat *= *sha256", config) else "sha1"
        return cls(str(top), str(layout.folders[0]), str(layout.folders[-1]), algorithm)

    def copy_index(self, git: PrivateGit) -> int | None:
        """Give our git the index, in one piece. Return when it was written, if there is one."""
        index, copy = Path(self.own, "index"), git.home / "index"
        copy.unlink(missing_ok=True)
        try:
            written = index.lstat().st_mtime_ns
        except OSError:
            return None
        if not (data := read_file(index, MAX_INDEX_BYTES)):
            return None
        copy.write_bytes(data)
        if parts := list(Path(self.own).glob("sharedindex.*")):
            for part in parts:
                (git.home / part.name).write_bytes(read_file(part, MAX_INDEX_BYTES) or b"")
            git.run("update-index", "--no-split-index")
            for part in parts:
                (git.home / part.name).unlink(missing_ok=True)
        return written


class Lender:
    """What a repository's index says of the workspace's files."""

    def __init__(self, repository: Repository, git: PrivateGit, boundary: Boundary) -> None:
        self.repository = repository
        self.git = git
        self.rows: list[Row] = []
        self._boundary = boundary
        self._converted: list[tuple[tuple[str, ...], IgnoreFile]] = []
        git.create(repository.algorithm)
        visible = boundary.access(Path(repository.own, "index")) is not Access.NONE
        self.index_written = repository.copy_index(git) if visible else None

    def list_files(self, tracked: Tracked) -> None:
        if self.index_written is None:
            return
        listing = self.git.run("ls-files", "-z", "--stage", "--debug")
        text = listing.decode(sys.getfilesystemencoding(), "surrogateescape")
        top, workspace = Path(self.repository.top), self._boundary.workspace
        inner = top.is_relative_to(workspace)
        strip, add = ("", prefix(top, workspace)) if inner else (prefix(workspace, top), "")
        self.rows, cut = _ROW.findall(text), len(strip)
        files = {add + row[1][cut:]: row for row in self.rows if row[1].startswith(strip)}
        tracked |= files
        paths: Iterable[str] = files
        while paths := {path.rpartition("/")[0] for path in paths} - {""}:
            tracked |= dict.fromkeys(paths)
        info = read_visible(self._boundary, Path(self.repository.common, "info/attributes"))
        self.heed_attributes(info + b"\n" + _users_attributes(self.repository), top)

    def heed_attributes(self, attributes: bytes, folder: Path) -> None:
        """A filter can rewrite a file and keep its size, so no such file is borrowed."""
        lines = (line for line in attributes.splitlines() if _KEEPS_SIZE.search(line))
        patterns = [line.removeprefix(b"\xef\xbb\xbf").split()[0] for line in lines]
        if patterns:
            is_plain = not any(pattern.startswith((b"[attr]", b'"')) for pattern in patterns)
            rules = b"\n".join(patterns).lower() if is_plain else b"*"
            self._converted.append((folder.parts, IgnoreFile(rules, len(folder.parts))))

    def unusable_blobs(self) -> set[str]:
        """Return those that are missing, or whose size shows a conversion, such as of CRLF."""
        rows = self.rows
        # Git opens each loose object on its own, so many take as long as the whole walk.
        step = max(len(rows) // _SIZE_CHECKS + 1, _LEAST_PER_CHECK)
        with ThreadPoolExecutor(_SIZE_CHECKS) as pool:
            parts = (rows[at : at + step] for at in range(0, len(rows), step))
            return set().union(*pool.map(self._unusable_among, parts))

    def _unusable_among(self, rows: list[Row]) -> set[str]:
        names = "\n".join([row[0] for row in rows]).encode()
        output = self.git.run("cat-file", "--buffer", "--batch-check=%(objectsize)", given=names)
        pairs = zip_longest(rows, output.decode().splitlines())
        return {row[0] for row, size in pairs if row and row[4] != size}

    def blob_of(self, path: str, row: Row, status: os.stat_result) -> str | None:
        """Return the id of the blob that git made of this file as it is now."""
        blob, _, seconds, nanoseconds, size = row
        changed = int(seconds) * 10**9 + int(nanoseconds)
        if changed != status.st_ctime_ns or int(size) != status.st_size:
            return None
        if changed >= (self.index_written or 0):  # It may have changed again in the same tick.
            return None
        for folder, rules in self._converted:
            steps = (*self._boundary.workspace.parts, *path.split("/"))
            if steps[: len(folder)] == folder and rules.verdict((*map(str.lower, steps),), False):
                return None
        return blob


def _users_attributes(repository: Repository) -> bytes:
    home = Path("~").expanduser()
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git")
    configs = (Path(repository.common, "config"), home / ".gitconfig", settings / "config")
    text = b"\n".join(read_file(os.path.realpath(config)) or b"" for config in configs)
    named = re.findall(r'(?im)^\s*attributesfile\s*=\s*"?([^"\r\n]+)', os.fsdecode(text))
    files = (settings / "attributes", Path("/etc/gitattributes"), *map(os.path.expanduser, named))
    return b"\n".join(read_file(os.path.realpath(file)) or b"" for file in files)


def prefix(inner: Path, outer: Path) -> str:
    return "".join(f"{step}/" for step in inner.relative_to(outer).parts)
