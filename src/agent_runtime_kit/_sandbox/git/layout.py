"""Where a checkout's git data lives.

This reads git's files and never runs git. An agent may have written them in an earlier task, so a
pointer out of the workspace counts only if its target points back.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

WORKTREE = r"^\s*worktree\s*=\s*(.+)$"


@dataclass(frozen=True)
class GitLayout:
    top: Path
    folders: tuple[Path, ...]
    """The repository's common folder first, and the checkout's own last. They are often one."""


def find_git_layout(workspace: Path) -> GitLayout | None:
    for top in (workspace, *workspace.parents):
        entry = top / ".git"
        if os.path.islink(entry):
            return None
        if os.path.isfile(entry / "HEAD"):
            return GitLayout(top, (entry,))
        if os.path.isfile(entry):
            own = pointer(entry, r"^gitdir: (.+)$", top)
            if own and pointer(own / "gitdir", r"^(.+)$", own) == entry:
                common = own.parent.parent
                if own.parent.name == "worktrees" and (common / "HEAD").is_file():
                    return GitLayout(top, (common, own))
            if own and pointer(own / "config", WORKTREE, own) == top:
                return GitLayout(top, (own,))
            return GitLayout(top, ())
    return None


def pointer(file: Path, pattern: str, base: Path) -> Path | None:
    """Return the resolved path that a line of one of git's files names."""
    if not os.path.isfile(file):
        return None
    found = re.search(pattern, file.read_text(errors="replace"), re.MULTILINE)
    return (
        Path(os.path.realpath(base / found[1].strip())) if found and "\0" not in found[1] else None
    )
