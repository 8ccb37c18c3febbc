"""Carries out an undo or an apply: finds the conflicts, stages everything, and commits it."""

import os
import time
from contextlib import ExitStack
from enum import Enum, auto
from pathlib import Path

from ..._values.errors import WorkspaceConflictError
from ..._values.result import Restored
from ..changes.artifacts import printable
from ..changes.entries import Change
from . import records, room, store
from .edits import Edits, commit
from .file_plan import FilePlan
from .git_plan import GitPlan
from .records import About, End


class Direction(Enum):
    BACK = auto()
    FORWARD = auto()


def restore(folder: Path, about: About, direction: Direction, force: bool) -> Restored:
    workspace, end = Path(about.workspace), End.read(folder)
    if workspace.resolve() != workspace:
        raise OSError(f"{workspace} has become a link")
    if direction is Direction.BACK and "" in end.changes:  # The run may have removed it.
        workspace.mkdir(exist_ok=True)
    elif not workspace.is_dir():
        raise OSError(f"its workspace {workspace} has been moved or deleted")
    replaced = folder / "replaced" / str(time.time_ns())
    saved: list[Path | None] = []
    all_edits: dict[Path, Edits] = {}

    def edits_in(root: Path) -> Edits:
        if root not in all_edits:
            edits = all_edits[root] = Edits(root)
            inner = os.path.relpath(root, workspace).replace("..", "up")
            held.callback(lambda: saved.append(edits.finish(replaced / inner)))
        return all_edits[root]

    with ExitStack() as held:
        if os.access(workspace, os.R_OK):  # Two attempts may be applied at once.
            held.enter_context(store.locked(workspace, patience=None))
        changes = _changes(end, workspace, about, direction)
        # An isolated run never wrote to the real folder.
        during = (end.began, end.began if about.isolated else end.ended)
        files = FilePlan(edits_in(workspace), changes, set(end.disputed), during)
        gits = _git_plans(folder, about, end, edits_in(workspace))
        conflicts = [*files.conflicts, *(name for git in gits for name in git.conflicts)]
        if conflicts and not force:
            raise WorkspaceConflictError([printable(name) for name in conflicts])
        if direction is Direction.FORWARD and files.impossible and not force:
            raise OSError(f"the run left {printable(files.impossible[0])} unreadable")
        with ExitStack() as staging:
            if files.files and room.is_short(workspace, files.size, folder):
                edits = edits_in(workspace)
                edits.spare_room()
                staging.enter_context(room.moved_out(edits.tree, files.files, replaced))
                staging.callback(edits.drop_staged)  # On a failure, those files need their room.
                saved.append(replaced if replaced.exists() else None)
            files.stage(records.contents(folder, about, end))
            for git in gits:
                git.stage(edits_in)
            commit(all_edits.values())
        for git in gits:
            git.log_moves()
    places = [place for place in saved if place]
    unsaved = (place for place in places if not place.is_relative_to(replaced))
    return Restored(
        files=tuple(map(printable, files.files)),
        refs=tuple(printable(name) for git in gits for name in git.refs),
        not_restored=tuple(map(printable, sorted({*files.impossible, *end.moved}))),
        replaced=next(unsaved, replaced) if places else None,
    )


def _changes(end: End, workspace: Path, about: About, direction: Direction) -> dict[str, Change]:
    spared = {git.repository.common for git in end.repositories if git.spare}
    left = {*end.moved, *(os.path.relpath(common, workspace) for common in spared)}
    changes = {}
    for path, (old, new) in end.changes.items():
        if about.isolated and new and not new.is_folder:
            new = new._replace(mode=new.mode & ~0o7000)  # No agent makes a setuid program.
        if about.isolated and new and new.ignored and new.is_folder:
            new = None
        if path not in left:
            changes[path] = Change(new, old) if direction is Direction.BACK else Change(old, new)
    return changes


def _git_plans(folder: Path, about: About, end: End, files: Edits) -> list[GitPlan]:
    spared = {Path(git.repository.common) for git in end.repositories if git.spare}
    return [
        GitPlan(git, records.private_git(folder, about, number), files, folder)
        for number, git in enumerate(end.repositories)
        if git.state or git.index or git.worktrees
        # A submodule's git folder comes back with the one around it.
        if spared.isdisjoint(Path(git.repository.common).parents)
    ]
