"""Questions about absolute, normalised paths that need no look at the disk.

They work on text: a task's start asks thousands of them, and `Path` takes ten times as long.
"""

from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def as_text(pairs: Iterable[tuple[Path, T]]) -> dict[str, T]:
    return {str(path): value for path, value in pairs}


def upwards(path: str) -> Iterator[str]:
    """Yield a path, and then each of its parents."""
    while len(path) > 1:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def nearest(folders: Container[str], path: str) -> str | None:
    """Return the deepest of these folders that is the path or holds it."""
    while len(path) > 1:
        if path in folders:
            return path
        path = path.rpartition("/")[0]
    return "/" if "/" in folders else None


def nearest_above(folders: Container[str], path: str) -> str:
    """Return the deepest of these folders that holds the path, or else `/`."""
    return nearest(folders, path.rpartition("/")[0]) or "/"


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
