"""The folders of an isolated workspace that are too large to copy."""

import os
from contextlib import suppress
from pathlib import Path

from .boundary import Access, Boundary
from .git import find_git_layout
from .view.repository import ignores

MAX_COPIED_FOLDER = 1_000_000_000


def folders_to_borrow(boundary: Boundary) -> list[Path]:
    """Only ignored ones, whose changes would not be applied anyway.

    A smaller one is copied, since a borrowed folder cannot be removed, nor renamed in part.
    """
    if not (git := find_git_layout(boundary.workspace)) or not git.folders:
        return []
    if git.top != boundary.workspace and ignores(git, str(boundary.workspace)):
        return []
    folders = (path for path in sorted(boundary.workspace.iterdir()) if path.is_dir())
    return [
        path
        for path in folders
        if not path.is_symlink() and path.name != ".git" and boundary.access(path) is Access.WRITE
        if ignores(git, str(path)) and _is_large(path)
    ]


def _is_large(folder: Path) -> bool:
    pending, size = [str(folder)], 0
    while pending and size <= MAX_COPIED_FOLDER:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    size += entry.stat(follow_symlinks=False).st_size
    return size > MAX_COPIED_FOLDER
