"""Finds files by pattern. A folder is listed again only once it has changed."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from ..._sandbox.ignore import compiled

# They are not the project's own files, and its tools fail without them.
TOOL_FOLDERS = frozenset({".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__"})
# A second change within one tick of the file system's clock would leave the same time.
_TICK_NS = 20_000_000

Lines = tuple[str, ...]
"""The lines of an ignore file that lies in /."""


def search(
    top: str, wanted: Lines, *, skipped: Lines = (), depth: float = float("inf")
) -> Iterator[tuple[str, ...]]:
    """Yield the matches in each folder, the nearest first. It enters no match and no link."""
    pending, now = deque([(top.rstrip("/"), depth)]), time.time_ns()
    while pending:
        folder, depth = pending.popleft()
        try:
            status = os.stat(folder or "/")
        except OSError:
            continue
        is_settled = abs(now - status.st_ctime_ns) > _TICK_NS
        stamp = (status.st_ino, status.st_ctime_ns, 0 if is_settled else now)
        matches, below = _listing(folder, stamp, wanted, skipped)
        yield matches
        if depth > 1:
            pending += [(path, depth - 1) for path in below]


def matches(lines: Lines, path: str) -> bool:
    """Tell whether a pattern matches a path, or a folder above it."""
    steps, verdict = tuple(path.split("/")[1:]), compiled(lines).verdict
    return any(verdict(steps[: depth + 1], True) for depth in range(len(steps)))


def literal(path: str) -> str:
    """Return the pattern that matches only this path."""
    return "".join(f"\\{c}" if c in "*?[\\ " else "?" if c in "\r\n" else c for c in path)


@lru_cache(maxsize=50_000)
def _listing(folder: str, stamp: object, wanted: Lines, skipped: Lines) -> tuple[Lines, Lines]:
    is_wanted, is_skipped = compiled(wanted).verdict, compiled(skipped).verdict
    steps, found, below = tuple(folder.split("/")[1:]), [], []
    with suppress(OSError), os.scandir(folder or "/") as entries:
        for entry in entries:
            is_folder, way = entry.is_dir(follow_symlinks=False), (*steps, entry.name)
            if entry.name in TOOL_FOLDERS:
                continue
            if is_wanted(way, is_folder or entry.is_symlink()):
                found.append(entry.path)
            elif is_folder and not is_skipped(way, True):
                below.append(entry.path)
    return tuple(sorted(found)), tuple(sorted(below))
