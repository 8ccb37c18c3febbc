"""Which files git tracks, read from its index, since running git could run a repository's code."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from .disk import Disk, remembered

_MAX_BYTES = 2**30
_STAT_BYTES = 40
_EXTENDED = 0x4000


@remembered
def tracked(disk: Disk, index: str, names: frozenset[bytes], id_bytes: int) -> set[bytes]:
    """Return the names that an index lists. The shared part of a split index is not read."""
    found, last = set(), max(names)
    with suppress(struct.error, ValueError, IndexError):
        for name in _names(disk.read(index, _MAX_BYTES) or b"", id_bytes):
            if name > last:
                break
            if name in names:
                found.add(name)
    return found


def _names(data: bytes, id_bytes: int) -> Iterator[bytes]:
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        return
    at, name = 12, b""
    for _ in range(count):
        start, at = at, at + _STAT_BYTES + id_bytes
        at += 4 if struct.unpack_from(">H", data, at)[0] & _EXTENDED else 2
        shared = b""
        if version == 4:  # Each name starts by saying how much of the last one to drop.
            dropped = data[at] & 127
            while data[at] & 128 and dropped <= len(name):
                at += 1
                dropped = (dropped + 1) << 7 | data[at] & 127
            at, shared = at + 1, name[: len(name) - dropped]
        end = data.index(0, at)
        name = shared + data[at:end]
        at = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        yield name
