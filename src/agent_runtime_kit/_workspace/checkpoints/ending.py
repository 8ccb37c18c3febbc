"""Records what a run changed: when it ends, or at the first use of a checkpoint after a crash."""

import os
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..._sandbox import reaper
from ..._sandbox.git import find_git_layout
from ..._values.result import ArtifactRef
from ..changes import artifacts
from ..changes.compare import compare, with_copy
from ..changes.contents import add_copy
from ..changes.entries import Change, Entry, is_before
from ..changes.files import Tree
from ..changes.repository import prefix
from ..changes.snapshot import MAX_COPIED_TOTAL, Snapshot
from . import records, store
from .git_keeping import git_change
from .records import About, CheckpointState, End, GitChange, Start


def record_end(folder: Path, about: About, start: Start, until: int | None = None) -> About:
    """`until` is the last sign of life of a run that crashed."""
    root = folder / "copy" if about.isolated else Path(about.workspace)
    with closing(Tree(root, unlock=True)) as tree, (folder / "end.bin").open("wb") as copies:
        changes = compare(start.snapshot, tree)
        is_new = partial(_is_new, changes, root)
        repositories = [
            GitChange(repository=git.repository)
            if about.isolated
            else git_change(git, records.private_git(folder, about, number), folder, until, is_new)
            for number, git in enumerate(start.repositories)
        ]
        if about.isolated:
            changes = {path: c for path, c in changes.items() if not _is_ignored(c)}
        _keep_old(changes, folder, about, start, copies)
        _keep_new(changes, tree, copies, everything=about.isolated)
        copies.flush()
        if copies.tell():
            os.fsync(copies.fileno())
    later = [] if about.isolated or until is None else _changed_after(changes, until)
    ended = until or time.time_ns()
    End(
        began=start.snapshot.began,
        ended=ended,
        changes=changes,
        repositories=repositories,
        disputed=later,
        moved=[] if about.isolated else _moved(start.snapshot, changes),
    ).write(folder)
    did_write = changes or any(git.state or git.index for git in repositories)
    # By its end, since a run that another one started as a tool begins later, and is a part of it.
    wrote = ended / 1e9 if did_write and not about.isolated else None
    about = replace(about, state=CheckpointState.ENDED, wrote=wrote)
    about.write(folder)
    return about


def release(folder: Path, about: About) -> None:
    """Drop what only a further run would need, and keep the store within its bounds."""
    end = End.read(folder)
    for name in ("start.json.z", "start.bin"):
        (folder / name).unlink(missing_ok=True)
    needed = {git.spare.partition("/")[0] for git in end.repositories if git.spare}
    for inner in (*folder.glob("copy*"), *folder.glob("spare-*")):
        if inner.name not in needed:
            store.remove_copy(inner)
    lending = {old.lender for old, _ in end.changes.values() if old}
    for number, git in enumerate(end.repositories):
        home = records.private_git(folder, about, number).home
        if not git.index:
            (home / "index.z").unlink(missing_ok=True)
        if not (git.index or git.state or number in lending):
            reaper.remove(home)
    size = store.size_of(folder)
    replace(about, size=size).write(folder)
    store.prune(folder, size)


def list_artifacts(folder: Path, about: About) -> tuple[ArtifactRef, ...]:
    end, workspace = End.read(folder), Path(about.workspace)
    around = (git.repository for git in end.repositories)
    top = next((r for r in around if workspace.is_relative_to(r.top)), None)
    contents = records.contents(folder, about, end)
    # Git goes by the nearest repository, also one that ignores the workspace.
    nearest = find_git_layout(workspace)
    way_in = prefix(workspace, nearest.top) if nearest else ""
    return artifacts.artifacts(end.changes, contents, top.algorithm if top else "sha1", way_in)


def _is_new(changes: dict[str, Change], root: Path, path: str) -> bool:
    """An ignored folder stands for all that it holds."""
    places = (os.path.relpath(place, root) for place in (Path(path), *Path(path).parents))
    return any(place in changes and not changes[place].old for place in places)


def _is_ignored(change: Change) -> bool:
    return all(entry.ignored for entry in change if entry)


def _keep_old(
    changes: dict[str, Change], folder: Path, about: About, start: Start, copies: BinaryIO
) -> None:
    contents = records.contents(folder, about, start)
    olds = {path: old for path, (old, _) in changes.items() if old}
    copied = {path: old for path, old in olds.items() if old.offset is not None}
    for path, content in contents.read(copied):
        old = add_copy(copies, copied[path]._replace(offset=None), content, "sha1")
        changes[path] = changes[path]._replace(old=old)
    borrowed: defaultdict[int, set[str]] = defaultdict(set)
    for old in olds.values():
        if old.lender is not None and old.digest:
            borrowed[old.lender].add(old.digest)
    found: set[str] = set()
    for number, blobs in borrowed.items():
        sizes = contents.lenders[number].sizes(blobs)
        found |= sizes.keys()
        if sum(sizes.values()) <= MAX_COPIED_TOTAL:  # Else the last commit has to serve.
            contents.lenders[number].keep("files", sizes)
    for path, old in olds.items():
        if old.lender is not None and old.digest not in found:
            changes[path] = changes[path]._replace(old=old._replace(lender=None))


def _keep_new(changes: dict[str, Change], tree: Tree, copies: BinaryIO, everything: bool) -> None:
    files = artifacts.listed(changes)
    too_large = artifacts.reasons_for_no_diff(files)
    for path, (old, new) in changes.items():
        if new and not new.is_folder and (everything or (path in files and path not in too_large)):
            changes[path] = Change(old, with_copy(tree, path, new, copies))


def _changed_after(changes: dict[str, Change], moment: int) -> list[str]:
    files = ((path, new) for path, (_, new) in changes.items() if new and not new.is_folder)
    now = time.time_ns()
    return [path for path, new in files if (new.changed or now) > moment]


def _moved(snapshot: Snapshot, changes: dict[str, Change]) -> list[str]:
    """Return the new paths of files that were left out, or that lay in an ignored folder."""
    olds = [old for old, _ in changes.values() if old and not old.is_folder]
    is_held = {(old.inode, old.size): old.is_held for old in olds}

    def was_there(new: Entry) -> bool:
        # A file keeps its change time when the folder around it is renamed.
        is_older = bool(new.changed) and is_before(new.changed, snapshot.began)
        return not is_held.get((new.inode, new.size), not is_older)

    added = ((path, new) for path, (old, new) in changes.items() if new and not old)
    return [path for path, new in added if not new.is_folder and was_there(new)]
