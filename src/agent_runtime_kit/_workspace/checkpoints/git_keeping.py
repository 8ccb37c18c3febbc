"""What a checkpoint stores of a repository, so that no later `git gc` or `rm -rf` can spoil it."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..._sandbox import reaper
from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.checkpoint_store import JOURNAL
from ..changes.files import read_file
from ..changes.private_git import PrivateGit
from ..changes.repository import Lender, Repository
from ..changes.snapshot import MAX_COPIED_TOTAL
from ..demand import Demand
from . import git_state
from .copying import copy_git_folder
from .records import GitChange, GitStart, pack, unpack

HISTORY = "pack"
"""The name of the packs that an undo gives to the repository."""
_SAVED_INDEX = "index.z"


class GitKeeper:
    """Secures each repository at a run's start."""

    def __init__(self, boundary: Boundary, folder: Path, demand: Demand) -> None:
        self.repositories: list[GitStart] = []
        self.left_out: list[str] = []
        self._boundary = boundary
        self._folder = folder
        self._demand = demand
        self._spares: dict[Path, str] = {}

    def secure(self, lender: Lender) -> None:
        repository, git, boundary = lender.repository, lender.git, self._boundary
        common = Path(repository.common)
        exposed = _is_exposed(boundary, common)
        spare = self._spare_of(common) if exposed else None
        state = git_state.read_state(repository)
        if (common / "reftable").is_dir():  # Refs in this format are not read.
            self.left_out.append(os.path.relpath(common / "reftable", boundary.workspace))
        self.repositories.append(
            GitStart(
                repository=repository,
                state=state,
                index_written=lender.index_written,
                exposed=exposed,
                spare=spare,
                worktrees=list(git_state.list_worktrees(repository)),
            )
        )
        objects = common / "objects"
        is_hidden = boundary.hides_below(objects) or boundary.access(objects) is Access.NONE
        if not is_hidden and (spare or not exposed):
            git.borrow_from(self._folder / spare / "objects" if spare else objects)
            staged = git.sizes(_staged(lender, state))
            if sum(staged.values()) <= MAX_COPIED_TOTAL:
                git.keep(HISTORY, staged)
        if lender.index_written is not None:
            pack(git.home / _SAVED_INDEX, (git.home / "index").read_bytes())
            (git.home / "index").unlink()

    def _spare_of(self, common: Path) -> str | None:
        for outer, spare in self._spares.items():
            if common.is_relative_to(outer):  # A submodule's.
                return f"{spare}/{common.relative_to(outer)}"
        spare = f"spare-{len(self.repositories)}"
        # Within one file system, a spare is mostly links.
        self._demand.check(costly=common.stat().st_dev != self._folder.stat().st_dev)
        if copy_git_folder(common, self._folder / spare, MAX_COPIED_TOTAL):
            return self._spares.setdefault(common, spare)
        reaper.remove(self._folder / spare)
        self.left_out.append(os.path.relpath(common, self._boundary.workspace))
        return None


def _is_exposed(boundary: Boundary, common: Path) -> bool:
    """Tell whether the agent's commands can reach this git folder itself."""
    if boundary.isolated or any(common.is_relative_to(r.common) for r in boundary.repositories):
        return False
    nearest = max(rule for rule in boundary.rules if common.is_relative_to(rule[0]))
    return nearest[1] is Access.WRITE


def _staged(lender: Lender, state: dict[str, str]) -> set[str]:
    """Return the index's blobs that the last commit does not have."""
    head = state.get("HEAD", "")
    commit = state.get(head.removeprefix("ref:").strip(), head).strip()
    if lender.index_written is not None and commit.isalnum():
        with suppress(OSError):
            arguments = ("--cached", "-z", "--no-renames", "--ignore-submodules", commit, "--")
            fields = lender.git.run("diff-index", *arguments, check=True).split(b"\0")
            changed = set(map(os.fsdecode, fields[1::2]))
            return {row[0] for row in lender.rows if row[1] in changed} if changed else set()
    return {row[0] for row in lender.rows}


def saved_index(git: PrivateGit) -> bytes | None:
    file = git.home / _SAVED_INDEX
    return unpack(file) if file.exists() else None


def git_change(
    start: GitStart, git: PrivateGit, folder: Path, until: int | None, is_new: Callable[[str], bool]
) -> GitChange:
    """Return what the run did to a repository, and keep the history that it left unreachable.

    `until` is the last sign of life of a run that crashed. `is_new` tells the paths that it made.
    """
    repository, before = start.repository, start.state
    after = git_state.read_state(repository)
    state = {
        name: (before.get(name), after.get(name))
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    }
    objects = Path(repository.common, "objects")
    if start.spare:
        git.borrow_from(objects)
        had = git_state.objects_in(before.items())
        is_destroyed = "HEAD" not in after or not objects.is_dir() or _are_lost(had, git)
        git.borrow_from(folder / start.spare / "objects", objects)
        if is_destroyed:
            return GitChange(repository=repository, state=state, spare=start.spare)
    elif "HEAD" not in after:
        return GitChange(repository=repository)

    journal = None if start.exposed else _journal(folder / JOURNAL, repository)
    worktrees = {
        own: pointer
        for own, pointer in git_state.list_worktrees(repository).items()
        if own not in start.worktrees and is_new(pointer)
    }
    theirs = git_state.in_other_checkouts(repository, worktrees)
    state = {
        name: change
        for name, change in state.items()
        if name not in theirs and (journal is None or _journal_name(name) in journal)
    }
    disputed = [
        name
        for name, change in state.items()
        if (journal and _was_shared(name, change, journal.get(_journal_name(name), [])))
        or (until and _changed_after(git_state.file_of(repository, name), until))
    ]
    if left := git.sizes(git_state.objects_in((name, old) for name, (old, _) in state.items())):
        kept = git.sizes(git_state.objects_in(r for r in after.items() if r[0].startswith("refs/")))
        revisions = [*left, "--not", *kept]
        (git.home / "shallow").write_bytes(_shallow(repository, folder, start.spare))
        git.keep(HISTORY, revisions, "--revs", "--missing=allow-any")
    old, new = _indexes(repository, git) if journal is None or "index" in journal else ({}, {})
    return GitChange(
        repository=repository,
        state=state,
        index={
            path: (old.get(path, []), new.get(path, []))
            for path in sorted({*old, *new})
            if old.get(path) != new.get(path)
        },
        index_written=start.index_written,
        index_digest=git_state.digest_of(new),
        disputed=disputed,
        worktrees=worktrees,
    )


def _are_lost(objects: set[str], git: PrivateGit) -> bool:
    return bool(git.program and objects) and not git.sizes(objects)


def _shallow(repository: Repository, folder: Path, spare: str | None) -> bytes:
    return read_file((folder / spare if spare else Path(repository.common)) / "shallow") or b""


def _indexes(repository: Repository, git: PrivateGit) -> tuple[git_state.Index, git_state.Index]:
    """Return the entries before and now, or none if the file is as it was."""
    file, saved = git.home / "index", saved_index(git)
    try:
        has_index = repository.copy_index(git) is not None
        if saved == (file.read_bytes() if has_index else None):
            return {}, {}
        new = git_state.list_index(git)
        if saved is None:
            return {}, new
        file.write_bytes(saved)
        return git_state.list_index(git), new
    finally:
        file.unlink(missing_ok=True)


_Moves = list[tuple[str | None, str | None]]


def _journal(file: Path, repository: Repository) -> dict[str, _Moves]:
    """Return what the run's tools did to each name. All else that changed is the user's doing."""
    moves: dict[str, _Moves] = {}
    for line in (read_file(file, 2**30) or b"").splitlines():
        with suppress(ValueError):  # A kill can tear a line.
            move = json.loads(line)
            owner = repository.common if move["ref"].startswith("refs/") else repository.own
            if move["git_dir"] == owner:
                moves.setdefault(move["ref"], []).append((move["old"], move["new"]))
    return moves


def _journal_name(name: str) -> str:
    if name == git_state.STASH_LIST:
        return "refs/stash"
    return name if name == "HEAD" or name.startswith("refs/") else "state"


def _was_shared(name: str, change: tuple[str | None, str | None], moves: _Moves) -> bool:
    """Tell whether someone else moved a ref too, between or around the agent's moves."""
    if name == git_state.STASH_LIST:
        before, after = (git_state.objects_in([(name, text)]) for text in change)
        return not (before ^ after) <= {entry for move in moves for entry in move}
    if _journal_name(name) in ("refs/stash", "state"):
        return False
    reached, last = (value and value.strip() for value in change)
    for old, new in moves:
        if reached not in (old, new):  # Calls that overlap note the same move.
            return True
        reached = new
    return last not in (reached, moves[-1][0])  # A kill can come between a line and its move.


def _changed_after(file: Path, moment: int) -> bool:
    return os.path.lexists(file) and file.lstat().st_mtime_ns > moment
