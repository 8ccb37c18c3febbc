"""Note the state of each file before a run, and compare afterwards."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from ..._sandbox.boundary import Boundary
from ..._values.base import EMPTY
from ..._values.result import ArtifactRef, FileChange
from .diff import header, hunks
from .files import read_file
from .repository import Repository, blob_id
from .walk import Found, Walker

MAX_DIFFED_FILE = 2_000_000
MAX_DIFFED_TOTAL = 50_000_000
"""Of the files, old and new, that one run's diffs are made from."""
MAX_COPIED_TOTAL = 1_000_000_000
MAX_HASHED_FILE = 50_000_000
MAX_HASHED_TOTAL = 1_000_000_000


@dataclass(slots=True)
class _File:
    mode: int
    """As git writes it."""
    size: int
    stamp: tuple[int, int] | None
    """Inode and change time, which no program can set back. None if too recent to go by."""
    copy: int | None = None
    """Where its bytes start in our file of copies."""
    blob: str | None = None
    """The hash of its bytes, where there is no copy."""
    repository: Repository | None = None
    """Where that blob is stored, if anywhere."""
    binary: bool = False


_Pair = tuple[str, _File | None, _File | None]


class Snapshot:
    """Both methods block, and add `env` to any process that they start."""

    def __init__(self, boundary: Boundary, folder: Path) -> None:
        self._walker = Walker(boundary, folder)
        self._copies = folder / "copies"
        self._files: dict[str, _File] = {}

    @classmethod
    def take(cls, boundary: Boundary, folder: Path, *, env: Mapping[str, str] = EMPTY) -> Self:
        """Look at the workspace. `folder` is empty, private, and out of the agent's reach."""
        self = cls(boundary, folder)
        with self._copies.open("wb", buffering=2**20) as copies:
            recorder = _Recorder(copies)
            for found in self._walker.walk(env):
                path, status, _, repository = found
                file = self._files[path] = recorder.note(status)
                if repository and (blob := repository.blob_of(path, status)):
                    file.blob, file.repository = blob, repository
                else:
                    recorder.keep(file, found)
        return self

    def changes(self, *, env: Mapping[str, str] = EMPTY) -> tuple[ArtifactRef, ...]:
        """Return what differs from the snapshot now, in order of path."""
        with self._copies.open("a+b") as copies:
            pairs = self._compare(copies, env)
            # A build can add thousands of files, which must not use up the diffs of the edits.
            pairs.sort(key=lambda pair: (pair[1] is None, pair[2] is None, pair[0]))
            reasons = _reasons_for_no_diff(pairs)
            blobs = _read_blobs([old for path, old, _ in pairs if old and path not in reasons], env)
            artifacts = [_artifact(pair, reasons.get(pair[0]), copies, blobs) for pair in pairs]
        return tuple(sorted(artifacts, key=lambda artifact: artifact.path))

    def _compare(self, copies: BinaryIO, env: Mapping[str, str]) -> list[_Pair]:
        recorder, unseen = _Recorder(copies), dict(self._files)
        pairs: list[_Pair] = []
        closed = []
        for found in self._walker.walk(env):
            path, status, _, _ = found
            old = unseen.pop(path, None)
            if is_folder := stat.S_ISDIR(status.st_mode):
                closed.append(f"{path}/")
            stamp = (status.st_ino, status.st_ctime_ns)
            if old and old.stamp == stamp and (old.size == status.st_size or is_folder):
                continue
            new = recorder.note(status)
            data = recorder.keep(new, found)
            if old is None or not _same(old, new, data, copies):
                pairs.append((path, old, new))
        unknown = tuple(closed)
        return pairs + [(p, old, None) for p, old in unseen.items() if not p.startswith(unknown)]


class _Recorder:
    def __init__(self, copies: BinaryIO) -> None:
        self._copies = copies
        self._start = self._end = copies.tell()
        self._hashed = 0
        self._now = time.time_ns()

    def note(self, status: os.stat_result) -> _File:
        mode = stat.S_IFMT(status.st_mode)
        if mode == stat.S_IFREG:
            mode |= 0o755 if status.st_mode & stat.S_IXUSR else 0o644
        changed = status.st_ctime_ns
        # A second change within one tick of the file system's clock would leave the same stamp.
        tick = 20_000_000 if changed % 10**9 else 2 * 10**9
        settled = changed + tick < self._now
        size = 0 if mode == stat.S_IFDIR else status.st_size
        return _File(mode, size, (status.st_ino, changed) if settled else None)

    def keep(self, file: _File, found: Found) -> bytes | None:
        """Copy the bytes if a diff may need them, else hash them, as far as the limits allow."""
        path, status, folder, _ = found
        room = self._end - self._start + file.size <= MAX_COPIED_TOTAL
        wanted = room and file.size <= MAX_DIFFED_FILE
        hashable = file.size <= min(MAX_HASHED_FILE, MAX_HASHED_TOTAL - self._hashed)
        data = _content(path.rpartition("/")[2], file, folder) if wanted or hashable else None
        if data is None:
            file.stamp = (status.st_ino, status.st_ctime_ns)  # There is nothing else to go by.
            return None
        file.size, file.binary = len(data), b"\0" in data
        if wanted and not file.binary:
            file.copy = self._end
            self._end += self._copies.write(data)
        else:
            file.blob = blob_id(data)
            self._hashed += file.size
        return data


def _content(name: str, file: _File, folder: int) -> bytes | None:
    if file.mode != stat.S_IFLNK:
        return read_file(name, file.size, folder)
    try:
        return os.fsencode(os.readlink(name, dir_fd=folder))
    except OSError:
        return None


def _copy_of(file: _File, copies: BinaryIO) -> bytes | None:
    if file.copy is None:
        return None
    copies.flush()
    return os.pread(copies.fileno(), file.size, file.copy)


def _same(old: _File, new: _File, data: bytes | None, copies: BinaryIO) -> bool:
    if data is None or (old.mode, old.size) != (new.mode, new.size):
        return False
    if old.blob:
        return old.blob == blob_id(data, old.repository.algorithm if old.repository else "sha1")
    return _copy_of(old, copies) == data


def _reasons_for_no_diff(pairs: list[_Pair]) -> dict[str, str]:
    reasons, room = {}, MAX_DIFFED_TOTAL
    for path, old, new in pairs:
        files = [file for file in (old, new) if file]
        size = sum(file.size for file in files)
        if any(file.mode == stat.S_IFDIR for file in files):
            reasons[path] = "this folder cannot be read, or lies too deep"
        elif any(file.binary for file in files):
            reasons[path] = "binary file"
        elif any(file.size > MAX_DIFFED_FILE for file in files):
            reasons[path] = f"the file is larger than {MAX_DIFFED_FILE:,} bytes"
        elif size > room:
            reasons[path] = f"the changed files are larger than {MAX_DIFFED_TOTAL:,} bytes in all"
        else:
            room -= size
    return reasons


def _read_blobs(files: list[_File], env: Mapping[str, str]) -> dict[str, bytes]:
    wanted: defaultdict[Repository, dict[str, int]] = defaultdict(dict)
    for file in files:
        if file.repository and file.blob:
            wanted[file.repository][file.blob] = file.size
    blobs: dict[str, bytes] = {}
    for repository, sizes in wanted.items():
        blobs |= repository.read(sizes, env)
    return blobs


def _artifact(
    pair: _Pair, reason: str | None, copies: BinaryIO, blobs: Mapping[str, bytes]
) -> ArtifactRef:
    path, old, new = pair
    diff = header(path, old.mode if old else None, new.mode if new else None)
    if reason is None:
        before = blobs.get(old.blob or "", _copy_of(old, copies)) if old else None
        after = _copy_of(new, copies) if new else None
        if (old and before is None) or (new and after is None):
            reason = "the content is not available"
        elif before and b"\0" in before:
            reason = "binary file"
        elif old and new and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
            # Git spells a file that became a link, or the reverse, as two changes.
            diff = header(path, old.mode, None) + hunks(path, before, None)
            diff += header(path, None, new.mode) + hunks(path, None, after)
        else:
            diff += hunks(path, before, after)
    if reason:
        sizes = " -> ".join(f"{file.size:,} bytes" if file else "none" for file in (old, new))
        diff += f"No diff: {reason} ({sizes}).\n"
    change = FileChange.MODIFIED if old and new else FileChange.ADDED if new else FileChange.DELETED
    # A name that is not UTF-8 could not be written as JSON.
    return ArtifactRef(os.fsencode(path).decode(errors="backslashreplace"), change, diff)
