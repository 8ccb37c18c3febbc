"""Where a workspace's git data lives, and which parts of it make git run code.

This reads git's files and never runs git. An agent may have written them in an earlier task, so a
pointer out of the workspace counts only if its target points back.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_REDIRECTS = ("config.worktree", "commondir")


@dataclass(frozen=True)
class GitLayout:
    top: Path
    folders: tuple[Path, ...]
    """What `git add` and `git commit` write to."""
    guarded: tuple[Path, ...]
    """Hooks, config, and the files that say where those are. Some may be missing."""

    @property
    def configs(self) -> list[Path]:
        return [path for path in self.guarded if path.name in ("config", "config.worktree")]


def find_git_layout(workspace: Path) -> GitLayout | None:
    for top in (workspace, *workspace.parents):
        entry = top / ".git"
        if os.path.islink(entry):  # noqa: PTH114
            return None
        if os.path.isfile(entry / "HEAD"):  # noqa: PTH113
            return GitLayout(top, (entry,), _resolved(_guarded(entry, top)))
        if os.path.isfile(entry):  # noqa: PTH113
            own = _pointer(entry, r"^gitdir: (.+)$", top)
            if own and _pointer(own / "gitdir", r"^(.+)$", own) == entry:
                common = own.parent.parent
                if own.parent.name == "worktrees" and (common / "HEAD").is_file():
                    return GitLayout(
                        top, (common, own), _resolved(iter([entry, *_guarded(common, top)]))
                    )
            if own and _pointer(own / "config", r"^\s*worktree\s*=\s*(.+)$", own) == top:
                return GitLayout(top, (own,), _resolved(iter([entry, *_guarded(own, top)])))
            return GitLayout(top, (), (entry,))
    return None


def _guarded(git_dir: Path, top: Path) -> Iterator[Path]:
    yield from (git_dir / name for name in ("hooks", "config", *_REDIRECTS))
    if hooks := _pointer(git_dir / "config", r'(?i)^\s*hookspath\s*=\s*"?([^"\n]+)', top):
        yield hooks
    for worktree in _subfolders(git_dir / "worktrees"):
        yield from (worktree / name for name in ("gitdir", *_REDIRECTS))
    pending = _subfolders(git_dir / "modules")
    while pending:
        module = pending.pop()
        if (module / "HEAD").is_file():
            yield from _guarded(module, top)
            if checkout := _pointer(module / "config", r"^\s*worktree\s*=\s*(.+)$", module):
                yield from [checkout / ".git"] if (checkout / ".git").is_file() else []
        else:
            pending += _subfolders(module)


def _subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(Path(e.path) for e in os.scandir(folder) if e.is_dir(follow_symlinks=False))
    except OSError:
        return []


def _pointer(file: Path, pattern: str, base: Path) -> Path | None:
    """Return the resolved path that a line of one of git's files names."""
    if not os.path.isfile(file):  # noqa: PTH113
        return None
    found = re.search(pattern, file.read_text(errors="replace"), re.MULTILINE)
    return Path(os.path.realpath(base / found[1].strip())) if found else None


def _resolved(paths: Iterator[Path]) -> tuple[Path, ...]:
    return tuple(Path(os.path.realpath(path)) for path in paths)
