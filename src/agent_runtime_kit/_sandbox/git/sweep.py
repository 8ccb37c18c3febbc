"""Disarms the repositories that no private folder covered, such as those that the agent made.

What was written since the first command and could make git run a program is commented out or
renamed, never deleted. This file also runs as a script after the program has died, so it imports
only its neighbor.
"""

import json
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

if __name__ == "__main__":  # It stands for its folder's package.
    __package__, __path__ = __name__, [os.path.dirname(__file__)]

from .folder import Folder

_OFF = "disabled-by-agent-runtime"
_SECTION = re.compile(r'\s*\[([\w.-]+)(?: "[^"\\\0\r]*")?\]\s*')
# With no backslash, a value cannot go on in the next line.
_SETTING = re.compile(r"\s*([a-z][\w-]*)\s*(?:=\s*([^\\\0\r]*?))?\s*", re.IGNORECASE)
_COMMENT = re.compile(r"\s*([#;][^\r\0]*\r?)?")
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf"
    r"|eol|safecrlf|precomposeunicode|quotepath|sparsecheckout(cone)?|sharedrepository)=.*"
    r"|extensions\.(objectformat|refstorage|worktreeconfig|partialclone|relativeworktrees)=.*"
    r"|(user|author|committer)\.(name|email)=.*|(commit|tag)\.gpgsign=.*"
    r"|(remote\.(url|pushurl)|submodule\.url|branch\.(remote|pushremote))=[\w./~@](?!.*::)[^\"]*"
    r"|remote\.(fetch|tagopt|mirror|promisor|partialclonefilter|prune)=.*"
    r"|branch\.(merge|rebase|description|vscode-merge-base)=.*|submodule\.(active|branch)=.*"
    r"|init\.defaultbranch=.*|pull\.(rebase|ff)=.*|push\.(default|autosetupremote)=.*"
    r"|index\.(sparse|version)=.*|gc\.auto=.*|color\.\w+=.*|advice\.\w+=.*"
    r"|lfs\.(repositoryformatversion|access)=.*|filter\.required=.*"
    r"|filter\.(clean|smudge|process)=git-lfs (clean -- %f|smudge -- %f|filter-process)"
)
_GITS_FOLDERS = ("objects", "refs", "logs", "info", "hooks", "lfs", "modules", "worktrees")
_RUNS_CODE = ("rebase-merge/strategy", "rebase-apply/apply-opt", "sequencer/opts")


class Sweep(NamedTuple):
    roots: list[str]
    """The folders that commands could write to."""
    skipped: list[str]
    """Those below them that they could not."""
    since: int
    lent: Mapping[str, str]
    """A local clone borrows objects from a path that ends with the task. This has the real one."""
    links: Mapping[str, str]
    """Links on the way to the user's hooks, which no mount can hold in place."""

    def everything(self) -> list[str]:
        """Return the files that were changed."""
        changed = [file for root in self.roots for file in self.below(root)]
        for link, target in self.links.items():
            folder, name = self._folder(os.path.dirname(link)), os.path.basename(link)
            with suppress(OSError):
                found = folder.status(name)
                if found and not (stat.S_ISLNK(found.st_mode) and folder.target(name) == target):
                    changed.append(_set_aside(folder, name))
                    folder.symlink(name, target)
        return changed

    def below(self, top: str) -> list[str]:
        changed: list[str] = []
        pending, skipped = [top], set(self.skipped)
        while pending:
            if (path := pending.pop()) in skipped:
                continue
            names, folders = self._list(path)
            if ".git" in names or "head" in names:
                changed += self.at(path)
            pending += (f"{path}/{name}" for name in folders)
        return changed

    def at(self, path: str) -> list[str]:
        """Disarm one folder, if it is a git folder or has a `.git` that points to one."""
        folder = self._folder(path)
        changed: list[str] = []
        steps: list[Callable[[Folder], Iterable[str]]] = []
        with suppress(OSError):
            self._open_up(path)
            names = {name.lower(): kind for name, kind in folder.entries().items()}
            if names.get(".git", stat.S_IFDIR) != stat.S_IFDIR:
                steps.append(self._pointer)
            if "head" in names and ("commondir" in names or {"objects", "refs"} <= names.keys()):
                for name in ("hooks", "rebase-merge", "rebase-apply", "sequencer"):
                    self._open_up(f"{path}/{name}")
                steps += (self._links, self._redirect, self._config, self._hooks, self._steps)
                steps.append(self._alternates)
        for step in steps:
            with suppress(OSError):
                changed += step(folder)
        return changed

    def _list(self, path: str) -> tuple[set[str], list[str]]:
        with suppress(OSError):
            status = os.lstat(path)
            is_new = self._has_changed(status)
            # With two links it has no folders in it, and with its old time no new file.
            if not stat.S_ISDIR(status.st_mode) or (status.st_nlink == 2 and not is_new):
                return set(), []
            if is_new:
                self._open_up(path)
            with os.scandir(path) as found:
                entries = list(found)
            folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
            return {entry.name.lower() for entry in entries}, folders  # Some disks ignore case.
        return set(), []

    def _open_up(self, path: str) -> None:
        """Git runs a hook even in a folder that cannot be listed."""
        with suppress(OSError):
            status = os.lstat(path)
            is_closed = stat.S_ISDIR(status.st_mode) and status.st_mode & 0o500 != 0o500
            if is_closed and self._has_changed(status):
                os.chmod(path, status.st_mode | 0o500)

    def _pointer(self, folder: Folder) -> Iterator[str]:
        if not self._is_new(folder, ".git"):
            return
        named = folder.text(".git").removeprefix("gitdir: ")
        own = Folder(target := _resolve(folder.path, named))
        config = own.text("config")
        worktree = re.search(r"(?m)^\s*worktree\s*=\s*(.+)$", config)
        points_back = _resolve(target, own.text("gitdir")) == f"{folder.path}/.git" or (
            worktree and _resolve(target, worktree[1].strip()) == folder.path
        )
        is_swept_too = self._could_write(target) and self._is_new(own, "config")
        # A submodule that was set up again. With a relative path, its hooks would be the agent's.
        is_module = "/modules/" in target and "hookspath" not in config.lower()
        is_sound = points_back or is_swept_too or (is_module and _within(target, self.skipped))
        if not (named and own.status("HEAD") and is_sound):
            yield _set_aside(folder, ".git")

    def _links(self, git: Folder) -> Iterator[str]:
        """Git would write through a link in its own folder, to wherever that leads."""
        found = [name for name, kind in git.entries().items() if kind == stat.S_IFLNK]
        found += (link for name in _GITS_FOLDERS for link in git.walk(name, stat.S_IFLNK))
        yield from (_set_aside(git, n) for n in found if _OFF not in n and self._is_new(git, n))

    def _redirect(self, git: Folder) -> Iterator[str]:
        # With a HEAD, the folder that it leads to is the user's, or is disarmed in its turn.
        is_usual = git.read("commondir") == b"../..\n" and os.path.isfile(f"{git.path}/../../HEAD")
        if self._is_new(git, "commondir") and not is_usual:
            yield _set_aside(git, "commondir")

    def _config(self, git: Folder) -> Iterator[str]:
        for name in ("config", "config.worktree"):
            if not self._is_new(git, name):
                continue
            _make_writable(git)
            if (content := git.read(name)) is None:
                yield _set_aside(git, name)
            elif (
                kept := harmless_config(text := os.fsdecode(content), git.path, self.roots)
            ) != text:
                yield _replace(git, name, kept)

    def _hooks(self, git: Folder) -> Iterator[str]:
        for name in (git / "hooks").entries():
            if "." not in name and self._is_new(git, f"hooks/{name}"):  # No hook's name has a dot.
                yield _set_aside(git / "hooks", name)

    def _steps(self, git: Folder) -> Iterator[str]:
        """`git rebase --continue` would run these."""
        yield from (_set_aside(git, n) for n in _RUNS_CODE if self._is_new(git, n) and git.text(n))
        if self._is_new(git, todo := "rebase-merge/git-rebase-todo"):
            text = git.text(todo)
            if (kept := re.sub(r"(?m)^\s*(x|exec)\b", rf"# {_OFF}: \1", text)) != text:
                yield _replace(git, todo, f"{kept}\n")

    def _alternates(self, git: Folder) -> Iterable[str]:
        lines = git.text(name := "objects/info/alternates").split("\n")
        if self.lent.keys() & set(lines):
            _replace(git, name, "".join(f"{self.lent.get(line, line)}\n" for line in lines))
        return ()

    def _is_new(self, folder: Folder, name: str) -> bool:
        status = folder.status(name)
        return status is not None and self._has_changed(status)

    def _has_changed(self, status: os.stat_result) -> bool:
        rounding = 0 if status.st_ctime_ns % 10**9 else 2 * 10**9  # Some disks keep only seconds.
        return status.st_ctime_ns + rounding >= self.since

    def _could_write(self, path: str) -> bool:
        return _within(path, self.roots) and not _within(path, self.skipped)

    def _folder(self, path: str) -> Folder:
        root = max((root for root in self.roots if _within(path, [root])), key=len, default=path)
        return Folder(root, path[len(root) :].strip("/"))


def harmless_config(config: str, folder: str, places: Collection[str]) -> str:
    """Comment out each line that is not known to be harmless. The work tree must be in `places`."""
    lines, section = [], None
    for line in config.split("\n"):
        is_kept = bool(_COMMENT.fullmatch(line))
        if line.lstrip().startswith("["):
            header = _SECTION.fullmatch(line)
            section, is_kept = header and header[1], bool(header)
        elif section and (setting := _SETTING.fullmatch(line)):
            name, value = f"{section}.{setting[1]}".lower(), setting[2] or ""
            is_kept = bool(_HARMLESS.fullmatch(f"{name}={value}"))
            if name == "core.worktree" and not re.search(r'["#;]', value):
                is_kept = _within(_resolve(folder, value), places)
        lines.append(line if is_kept else f"# {_OFF}: {line.strip()}".replace("\r", " "))
    return "\n".join(lines)


def _set_aside(folder: Folder, name: str) -> str:
    way, last = os.path.split(name)
    _make_writable(folder := folder / way)
    aside = f"{last[:100]}.{_OFF}"
    while folder.status(aside):
        aside = f"{last[:100]}.{os.urandom(4).hex()}.{_OFF}"
    folder.rename(last, aside)
    return f"{folder.path}/{last}"


def _replace(folder: Folder, name: str, text: str) -> str:
    way, last = os.path.split(name)
    _make_writable(folder := folder / way)
    try:
        folder.write(last, os.fsencode(text))
    except OSError:  # A lock, or a full disk, must not keep the file in force.
        _set_aside(folder, last)
    return f"{folder.path}/{last}"


def _make_writable(folder: Folder) -> None:
    with folder.descriptor() as descriptor:
        if (mode := os.fstat(descriptor).st_mode) & 0o700 != 0o700:
            os.fchmod(descriptor, mode | 0o700)


def _resolve(base: str, path: str) -> str:
    return os.path.realpath(os.path.join(base, path.replace("\0", "")))


def _within(path: str, folders: Collection[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


if __name__ == "__main__":
    Sweep(*json.loads(Folder(os.path.dirname(__file__)).text("sweep.json"))).everything()
