"""The repository around a workspace, and the secrets that lie near the work."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from os.path import basename

from ..boundary import Repository
from ..git import GitLayout
from ..ignore import IgnoreFile, is_ignored
from ..paths import within
from ..scrub import scrub
from .clones import git_folders
from .disk import Disk
from .index import tracked
from .settings import named_paths, users_ignore_file
from .survey import Survey

_EXAMPLE = re.compile(r"(?i)[._-](examples?|sample|template|tmpl|tpl|dist)(\.|$)")
_MAX_CLONES = 200


def counts(git: GitLayout, workspace: str, survey: Survey) -> bool:
    """Tell whether the workspace is a part of this repository, and not only somewhere below it."""
    top = str(git.top)
    if top == workspace:
        return True
    if not git.folders or within(survey.home, top) or top in survey.private:
        return False
    users = survey.copies.get(Disk().follow(survey.expand(users_ignore_file(survey))), b"")
    return not ignores(git, workspace, users)


def ignores(git: GitLayout, path: str, users_rules: bytes = b"") -> bool:
    disk, folder = Disk(), str(git.top)
    excludes = disk.read(f"{git.folders[0]}/info/exclude") or b""
    files: tuple[IgnoreFile, ...] = (IgnoreFile(excludes, 0), IgnoreFile(users_rules, 0))
    steps = tuple(path[len(folder) + 1 :].split("/"))
    for depth, name in enumerate(steps):
        if rules := disk.read(f"{folder}/.gitignore"):
            files = (IgnoreFile(rules, depth), *files)
        folder = f"{folder}/{name}"
        if is_ignored(files, steps[: depth + 1], disk.is_folder(folder)):
            return True
    return False


def env_files(disk: Disk, workspace: str, git: GitLayout | None) -> set[str]:
    """Return the `.env` files at the top of the work that are neither examples nor tracked."""
    top = str(git.top) if git else workspace
    found = {
        disk.follow(f"{folder}/{name}")
        for folder in {workspace, top}
        for name in _names(folder)
        if (name == ".env" or name.startswith(".env.")) and not _EXAMPLE.search(name)
    }
    # A folder of this name is a virtual environment.
    found = {f for f in found if stat.S_ISREG(disk.mode(f)) and not _EXAMPLE.search(basename(f))}
    names = {os.fsencode(file[len(top) + 1 :]): file for file in found if within(file, top)}
    if names and git and git.folders:
        config = disk.read(f"{git.folders[0]}/config") or b""
        id_bytes = 32 if re.search(rb"(?i)objectformat *= *sha256", config) else 20
        listed = tracked(f"{git.folders[-1]}/index", frozenset(names), id_bytes)
        found -= {names[name] for name in listed}
    return found


def configs_without_tokens(
    disk: Disk, workspace: str, git: GitLayout | None, others: Iterable[Repository]
) -> dict[str, bytes]:
    """Return each of git's config files that holds a credential, as it is without."""
    commons = {*(git.folders[:1] if git else ()), *(other.common for other in others)}
    folders = {own for common in commons for own in git_folders(disk, str(common))}
    pending = [
        disk.follow(f"{own}/{name}") for own in folders for name in ("config", "config.worktree")
    ]
    if not git or str(git.top) != workspace:
        pending += _configs_of_clones(workspace)
    found, seen = {}, set()
    while pending:
        file = pending.pop()
        if file not in seen and (original := disk.read(file)):
            if (content := scrub("config", original)) != original:
                found[file] = content
            if b"[include" in original.lower():
                included = named_paths("path", file, original)
                pending += (disk.follow(os.path.expanduser(path)) for path in included)
        seen.add(file)
    return found


def _configs_of_clones(workspace: str) -> Iterator[str]:
    """A workspace may be a folder of several repositories."""
    for name in sorted(_names(workspace))[:_MAX_CLONES]:
        if os.access(config := f"{workspace}/{name}/.git/config", os.F_OK):
            yield os.path.realpath(config)


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
