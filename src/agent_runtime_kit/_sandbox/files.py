"""The kit's read and search tools, for an agent that may read but has no shell."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .boundary import Access, Boundary

_MAX_OUTPUT = 30_000
_MAX_MATCH = 500
_SEARCH_SECONDS = 30
_SKIPPED = {".git", ".venv", "node_modules", "__pycache__"}


def read_file(boundary: Boundary, path: str, first_line: int = 1) -> str:
    target = boundary.on_host(_readable(boundary, path))
    if target.is_dir():
        entries = sorted(os.scandir(target), key=lambda entry: entry.name)
        return _bounded(f"{e.name}{'/' * e.is_dir(follow_symlinks=False)}\n" for e in entries)
    lines = itertools.dropwhile(lambda numbered: numbered[0] < first_line, _lines(target))
    return _bounded(f"{number}\t{line}" for number, line in lines)


def search_files(boundary: Boundary, text: str, path: str = ".") -> str:
    return _bounded(_matches(boundary, text, _readable(boundary, path))) or "No matches."


def _readable(boundary: Boundary, path: str) -> Path:
    target = boundary.resolve(path)
    if target is None or boundary.access(path) is Access.NONE:
        raise PermissionError(f"{path} is hidden from this task.")
    try:
        boundary.on_host(target).stat()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    return target


def _matches(boundary: Boundary, text: str, top: Path) -> Iterator[str]:
    deadline = time.monotonic() + _SEARCH_SECONDS
    for file in _files(boundary, top, {*boundary.paths(Access.NONE), Path("/proc")}):
        if boundary.hidden_patterns and boundary.access(file) is Access.NONE:
            continue
        with suppress(OSError):
            for number, line in _lines(boundary.on_host(file)):
                if "\0" in line:
                    break
                if text in line:
                    yield f"{file}:{number}:{line[:_MAX_MATCH].rstrip()}\n"
        if time.monotonic() > deadline:
            yield "[... the search ran out of time; name a smaller folder ...]"
            return


def _files(boundary: Boundary, top: Path, hidden: set[Path]) -> Iterator[Path]:
    if not boundary.on_host(top).is_dir():
        yield top
    pending = [top]
    while pending:
        folder, below = pending.pop(), []
        with suppress(OSError), os.scandir(boundary.on_host(folder)) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if (path := folder / entry.name) in hidden or entry.is_symlink():
                    continue
                if not entry.is_dir():
                    yield path
                elif entry.name not in _SKIPPED:
                    below.append(path)
        pending += reversed(below)


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    """Yield numbered lines, a very long one in pieces."""
    if not file.is_file():
        raise OSError(f"{file} is not a regular file.")
    number = 1
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        while line := stream.readline(_MAX_OUTPUT // 2):
            yield number, line
            number += line.endswith("\n")


def _bounded(pieces: Iterator[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        size += len(piece)
        if size > _MAX_OUTPUT:
            kept.append("[... the rest of the output is cut ...]")
            break
        kept.append(piece)
    return "".join(kept)
