"""What is known of one path at one moment."""

import hashlib
import os
import stat
from collections.abc import Iterable
from typing import Any, NamedTuple

LISTED = "listed"
"""The digest of a folder that was looked into."""


class Entry(NamedTuple):
    mode: int
    size: int = 0
    inode: int = 0
    changed: int = 0
    """Its change time, which no program can set back. Zero if too recent to go by."""
    digest: str | None = None
    """The id that git gives these bytes. None if they were not read."""
    lender: int | None = None
    """The number of the repository that holds the bytes."""
    offset: int | None = None
    """Where the bytes start in our file of copies."""
    ignored: bool = False

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_held(self) -> bool:
        """Tell whether it can be made again."""
        return self.digest == LISTED or self.lender is not None or self.offset is not None


class Change(NamedTuple):
    """None stands for a path that is not there."""

    old: Entry | None
    new: Entry | None


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    """Return the first fields of a file's entry. While they stay, the file is untouched."""
    return status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns


def is_before(changed: int, moment: int) -> bool:
    """Tell whether a change time is earlier by more than a tick of the file system's clock."""
    return changed + (20_000_000 if changed % 10**9 else 2 * 10**9) < moment


def algorithm_of(entry: Entry | None) -> str:
    return "sha256" if entry and len(entry.digest or "") == 64 else "sha1"


def new_digest(size: int, algorithm: str) -> Any:
    return hashlib.new(algorithm, b"blob %d\0" % size, usedforsecurity=False)


def blob_id(content: Iterable[bytes], size: int, algorithm: str = "sha1") -> str:
    digest = new_digest(size, algorithm)
    for chunk in content:
        digest.update(chunk)
    return str(digest.hexdigest())
