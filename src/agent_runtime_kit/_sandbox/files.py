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
    target = _readable(boundary, path)
    if target.is_dir():
        entries = sorted(os.scandir(target), key=lambda entry: entry.name)
        return _bounded(f"{e.name}{'/' * e.is_dir(follow_symlinks=False)}\n" for e in entries)
    lines = itertools.dropwhile(lambda numbered: numbered[0] < first_line, _lines(target))
    return _bounded(f"{number}\t{line}" for number, line in lines)


def search_files(boundary: Boundary, text: str, path: str = ".") -> str:
    return _bounded(_matches(boundary, text, _readable(boundary, path))) or "No matches."


def _readable(boundary: Boundary, path: str) -> Path:
    if boundary.access(path) is Access.NONE:
        raise PermissionError(f"{path} is hidden from this task.")
    return Path(os.path.realpath(boundary.workspace / path, strict=True))


def _matches(boundary: Boundary, text: str, top: Path) -> Iterator[str]:
    deadline = time.monotonic() + _SEARCH_SECONDS
    for file in _files(top, {*boundary.paths(Access.NONE), Path("/proc")}):
        if boundary.hidden_patterns and boundary.access(file) is Access.NONE:
            continue
        with suppress(OSError):
            for number, line in _lines(file):
                if "\0" in line:
                    break
                if text in line:
                    yield f"{file}:{number}:{line[:_MAX_MATCH].rstrip()}\n"
        if time.monotonic() > deadline:
            yield "[... the search ran out of time; name a smaller folder ...]"
            return


def _files(top: Path, hidden: set[Path]) -> Iterator[Path]:
    if not top.is_dir():
        yield top
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(
            f for f in folders if f not in _SKIPPED and Path(parent, f) not in hidden
        )
        paths = (Path(parent, name) for name in sorted(names))
        yield from (path for path in paths if path not in hidden and not path.is_symlink())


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
