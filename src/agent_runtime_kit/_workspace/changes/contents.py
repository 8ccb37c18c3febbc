"""The bytes behind entries: in a file of our own copies, or borrowed from git."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .entries import Entry, algorithm_of, new_digest
from .files import CHUNK
from .private_git import PrivateGit


class MissingContent(OSError):
    """Bytes are gone, or are not what they were."""


def add_copy(copies: BinaryIO, entry: Entry, content: Iterator[bytes], algorithm: str) -> Entry:
    """Return the entry with its copy, or as it is if it cannot be read. A failed write raises."""
    offset, digest = copies.tell(), new_digest(entry.size, algorithm)
    while True:
        try:
            chunk = next(content, None)
        except OSError:
            return entry
        if chunk is None:
            is_whole = copies.tell() - offset == entry.size
            return entry._replace(digest=digest.hexdigest(), offset=offset) if is_whole else entry
        digest.update(chunk)
        copies.write(chunk)


@dataclass(frozen=True)
class Contents:
    copies: Path
    lenders: Sequence[PrivateGit]

    def read(self, entries: Mapping[str, Entry]) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield each path with its bytes, which end in `MissingContent` if they are wrong."""
        borrowed: defaultdict[int, dict[str, list[str]]] = defaultdict(dict)
        with self.copies.open("rb") as copies:
            for path, entry in entries.items():
                if entry.lender is None:
                    yield path, _checked(path, entry, _copy_of(entry, copies.fileno()))
                else:
                    borrowed[entry.lender].setdefault(entry.digest or "", []).append(path)
        for lender, waiting in borrowed.items():
            sizes = {blob: entries[paths[0]].size for blob, paths in waiting.items()}
            for blob, data in self.lenders[lender].read(sizes):
                for path in waiting.pop(blob, ()):
                    yield path, _checked(path, entries[path], [data])
            for paths in waiting.values():
                yield from ((path, _checked(path, entries[path], [])) for path in paths)


def _copy_of(entry: Entry, copies: int) -> Iterator[bytes]:
    if entry.offset is not None:
        for at in range(0, entry.size, CHUNK):
            yield os.pread(copies, min(CHUNK, entry.size - at), entry.offset + at)


def _checked(path: str, entry: Entry, content: Iterable[bytes]) -> Iterator[bytes]:
    digest = new_digest(entry.size, algorithm_of(entry))
    for chunk in content:
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != entry.digest:
        raise MissingContent(f"the stored content of {path} is missing or damaged")
