"""What differs between a snapshot and its folder now."""

import os
import time
from contextlib import suppress
from typing import BinaryIO

from .contents import add_copy
from .entries import Change, Entry, algorithm_of, blob_id, stamp_of
from .files import Tree
from .snapshot import MAX_COPIED_FILE, Snapshot, entry_of, settled
from .unignored import unignored
from .walk import Seen, Walk

MAX_HASHED_TOTAL = 2_000_000_000


def compare(snapshot: Snapshot, tree: Tree) -> dict[str, Change]:
    """Return the changes in order of path. It reads only the files whose change time moved."""
    tracked = {path for path, (*_, ignored) in snapshot.entries.items() if not ignored}
    tracked.update(snapshot.absent)
    changes = _compare(snapshot, tree, tracked)
    if let_in := unignored(snapshot, tree, changes, tracked):
        return _compare(snapshot, tree, tracked | let_in)
    return changes


def _compare(snapshot: Snapshot, tree: Tree, tracked: set[str]) -> dict[str, Change]:
    now, room = time.time_ns(), MAX_HASHED_TOTAL
    unseen, changes, closed = dict(snapshot.entries), {}, []
    for path, status, seen in Walk(tree, snapshot.extent, tracked):
        fields = unseen.pop(path, None)
        if fields and fields[:4] == stamp_of(status):
            continue
        old, new = Entry(*fields) if fields else None, entry_of(status, seen)
        if seen is Seen.CLOSED or (old and old.is_folder and not old.is_held and new.is_held):
            closed.append(path and f"{path}/")
        if not new.is_folder and new.size <= min(MAX_COPIED_FILE, room):
            room -= new.size
            new = settled(new._replace(digest=digest_of(tree, path, status, old)), now)
        if not (old and _same(old, new)):
            changes[path] = Change(old, new)
    changes |= {path: Change(Entry(*fields), None) for path, fields in unseen.items()}
    # Of what lies in a folder that was closed at either time, nothing is known.
    unknown = tuple(closed)
    return {
        path: changes[path] for path in sorted(changes) if not (path and path.startswith(unknown))
    }


def digest_of(tree: Tree, path: str, status: os.stat_result, like: Entry | None) -> str | None:
    with suppress(OSError):
        return blob_id(tree.content(path, status), status.st_size, algorithm_of(like))
    return None


def with_copy(tree: Tree, path: str, entry: Entry, copies: BinaryIO) -> Entry:
    """Return the entry with a copy of its bytes, if the file is still as it says."""
    status = tree.status(path)
    if status is None or (status.st_mode, status.st_size) != entry[:2]:
        return entry
    return add_copy(copies, entry, tree.content(path, status), algorithm_of(entry))


def _same(old: Entry, new: Entry) -> bool:
    if old.is_folder and new.is_folder:
        return old.ignored or old.mode == new.mode
    return old.digest is not None and (old.mode, old.digest) == (new.mode, new.digest)
