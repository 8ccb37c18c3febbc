"""The repositories that a task could change, and the files of the work that their git would run."""

import os
import re
import stat
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..boundary import Checkout, Repository
from ..git.layout import WORKTREE, GitLayout, find_git_layout
from .disk import Disk, remembered
from .settings import named_paths

# The search goes level by level, and ends after this many names.
_MAX_NAMES = 30_000
_MAX_REPOSITORIES = 200
_FOLDERS_NOTED = 40
# Tools clone into these, and delete them again.
_OF_TOOLS = frozenset(
    (
        *("node_modules", "site-packages", "__pycache__", ".venv", "venv", ".tox", ".nox"),
        *("_deps", ".terraform", ".build", ".dart_tool", ".cache"),
    )
)
_NO_LINKS = ("objects", "refs", "logs", "lfs", "lfs/objects", "HEAD", "index", "packed-refs")


@dataclass
class Clones:
    repositories: list[Repository] = field(default_factory=list)
    """Parents first. These can have a private git folder."""
    guarded: set[str] = field(default_factory=set)
    """Git folders, `.git` files, and what git runs or includes from the work."""
    reserved: dict[str, bool] = field(default_factory=dict)
    """Those of `guarded` that may be missing, and whether each is a folder."""
    links: dict[str, str] = field(default_factory=dict)
    others: list[Path] = field(default_factory=list)
    """Other worktrees of the workspace's repository that lie in it. Someone else works there."""


@remembered
def find_clones(
    disk: Disk, around: GitLayout | None, roots: tuple[str, ...], users_configs: tuple[bytes, ...]
) -> Clones:
    """`roots` are the workspace and the further writable folders, and `around` is its checkout."""
    clones, checkouts = Clones(), dict[Path, dict[Path, Path | None]]()
    found = (find_git_layout(Path(top)) for top in _tops(disk, roots))
    for git in filter(None, (around, *found)):
        if len(checkouts) < _MAX_REPOSITORIES:
            clones.guarded.add(f"{git.top}/.git")
            if git.folders:
                _add(disk, checkouts, git.folders[0], git.folders[-1], git.top, roots)
    if around and around.folders:
        _leave_out_others(clones, checkouts, around, roots[1:])
    for common in sorted(checkouts, key=lambda common: common.parts):
        own = checkouts[common]
        clones.guarded.update([str(common), *(f"{top}/.git" for top in own.values() if top)])
        in_checkout = [_guard(disk, clones, common, *pair, users_configs) for pair in own.items()]
        if not any(stat.S_ISLNK(disk.mode(f"{common}/{name}")) for name in _NO_LINKS):
            listed = tuple(Checkout(*pair) for pair in own.items())
            clones.repositories.append(Repository(common, listed, any(in_checkout)))
    return clones


def git_folders(disk: Disk, common: str) -> Iterator[str]:
    """Yield a git folder, and those of its worktrees and submodules."""
    for own in (common, *_subfolders(disk, f"{common}/worktrees")):
        yield own
        for module in _modules(disk, f"{own}/modules"):
            yield from git_folders(disk, module)


def _tops(disk: Disk, roots: Iterable[str]) -> Iterator[str]:
    pending, names, folders = deque(roots), 0, 0
    while pending and names < _MAX_NAMES:
        folder, folders = pending.popleft(), folders + 1
        with suppress(OSError):
            if folders <= _FOLDERS_NOTED:
                entries = disk.entries(folder)
            elif os.lstat(folder).st_nlink == 2:  # It has no folders in it.
                entries = []
            else:
                entries = list(os.scandir(folder))
            names += len(entries) + 1
            for entry in entries:
                if entry.name == ".git":
                    yield folder
                elif entry.is_dir(follow_symlinks=False) and entry.name not in _OF_TOOLS:
                    pending.append(entry.path)


def _add(
    disk: Disk,
    checkouts: dict[Path, dict[Path, Path | None]],
    common: Path,
    own: Path,
    top: Path | None,
    roots: Collection[str],
) -> None:
    if own in checkouts.setdefault(common, {}):
        return
    checkouts[common][own] = top
    for module in _modules(disk, f"{own}/modules"):
        config = os.fsdecode(disk.read(f"{module}/config") or b"")
        named = re.search(WORKTREE, config, re.MULTILINE)
        place = Path(disk.follow(os.path.join(module, named[1].strip()))) if named else None
        is_there = place and top in place.parents and stat.S_ISREG(disk.mode(f"{place}/.git"))
        _add(disk, checkouts, Path(module), Path(module), place if is_there else None, roots)
    for other in _subfolders(disk, f"{common}/worktrees"):
        place = Path(other, os.fsdecode(disk.read(f"{other}/gitdir") or b"").strip()).parent
        place = Path(os.path.normpath(place))
        is_work = any(place.is_relative_to(root) for root in roots)
        if is_work and find_git_layout(place) == GitLayout(place, (common, Path(other))):
            _add(disk, checkouts, common, Path(other), place, roots)


def _leave_out_others(
    clones: Clones,
    checkouts: dict[Path, dict[Path, Path | None]],
    around: GitLayout,
    named: Collection[str],
) -> None:
    for top in checkouts[around.folders[0]].values():
        if top and not (around.top.is_relative_to(top) or any(map(top.is_relative_to, named))):
            clones.others.append(top)
    for common, own in list(checkouts.items()):
        for folder, top in list(own.items()):
            if top and any(map(top.is_relative_to, clones.others)):
                del own[folder]
        if not own:
            del checkouts[common]


def _guard(
    disk: Disk,
    clones: Clones,
    common: Path,
    own: Path,
    top: Path | None,
    users_configs: Iterable[bytes],
) -> bool:
    """Guard what a checkout's git runs, and tell whether its hooks have a relative path."""

    def follow(base: str | Path, path: str) -> str:
        clones.guarded.add(
            found := disk.follow(os.path.join(base, os.path.expanduser(path)), clones.links)
        )
        return found

    pending, texts = [f"{common}/config", f"{own}/config.worktree"], dict[str, bytes]()
    while pending:
        if (file := pending.pop()) not in texts:
            text = texts[file] = disk.read(file) or b""
            for path in _includes(file, text):
                pending.append(included := follow("/", path))
                clones.reserved[included] = False
    settings = b"\n".join([*users_configs, *texts.values()])
    hooks = list(named_paths("hookspath", "", settings))
    for path in (f"{common}/hooks", *hooks):
        clones.reserved[folder := follow(top or own, path)] = True
        if os.path.basename(folder) == "_":  # Husky's run the scripts in the folder above.
            follow(folder, "..")
        for entry in disk.entries(folder):
            if entry.is_symlink():
                clones.reserved.setdefault(follow(folder, entry.name), False)
    for path in named_paths("fsmonitor", "", settings):
        if "/" in path:
            follow(top or own, path.split()[0])
    return any(not path.startswith(("/", "~")) for path in hooks)


def _includes(file: str, text: bytes) -> Iterator[str]:
    for section in re.findall(rb"(?im)^\s*\[include[^\n]*?\]([^[]*)", text):
        yield from named_paths("path", file, section)


def _modules(disk: Disk, folder: str) -> Iterator[str]:
    for module in _subfolders(disk, folder):
        yield from [module] if disk.mode(f"{module}/HEAD") else _modules(disk, module)


def _subfolders(disk: Disk, folder: str) -> list[str]:
    entries = disk.entries(folder) if disk.is_folder(folder) else ()
    return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
