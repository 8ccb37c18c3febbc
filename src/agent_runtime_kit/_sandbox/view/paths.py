"""Questions about absolute, normalised paths that need no look at the disk."""

from collections.abc import Container, Iterator, Mapping

from ..boundary import Access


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


def lookup(rules: Mapping[str, Access], path: str) -> Access:
    found = nearest(rules, path)
    return rules[found] if found else Access.NONE


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
