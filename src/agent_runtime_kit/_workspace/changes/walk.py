"""Visit the workspace's files, apart from hidden and ignored ones and git's own."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.ignore import IgnoreFile, is_ignored
from .files import read_visible
from .repository import Repository, find_git

MAX_DEPTH = 200
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Found = tuple[str, os.stat_result, int, Repository | None]
"""A path, its status, the open folder that it is in, and its repository."""


@dataclass(frozen=True)
class _Scope:
    repository: Repository | None = None
    rules: tuple[IgnoreFile, ...] = ()


class Walker:
    """The first walk learns the repositories and ignore rules, and later ones go by the same."""

    def __init__(self, boundary: Boundary, private: Path) -> None:
        self._boundary = boundary
        self._private = private
        self._git = find_git(boundary)
        self._scopes: dict[str, _Scope] = {}
        self._learning = True
        self._repositories = 0
        self._env: Mapping[str, str] = {}
        top = boundary.workspace
        self._visible = {
            path.relative_to(top).as_posix(): access is not Access.NONE
            for path, access in (*boundary.rules, (private.resolve(), Access.NONE))
            if path.is_relative_to(top)
        }
        # A hidden folder is passed through where something below it is visible again.
        self._ways = {
            parent.as_posix()
            for path, visible in self._visible.items()
            for parent in Path(path).parents
            if visible
        }

    def walk(self, env: Mapping[str, str]) -> Iterator[Found]:
        """Yield each file and link, and each folder that cannot be looked into."""
        self._env = env
        top = self._boundary.workspace
        if self._learning:
            self._scopes[".."] = self._outer_scope()
        try:
            handle = os.open(top, _FOLDER)
        except (FileNotFoundError, NotADirectoryError):
            return
        visible = self._boundary.access(top) is not Access.NONE
        yield from self._folder(handle, "", top.parts, self._scopes[".."], visible, False)
        self._learning = False

    def _folder(
        self,
        handle: int,
        prefix: str,
        steps: tuple[str, ...],
        scope: _Scope,
        visible: bool,
        ignored: bool,
    ) -> Iterator[Found]:
        try:
            names = os.listdir(handle)
            if self._learning and visible and {".git", ".gitignore", ".gitattributes"} & {*names}:
                self._scopes[prefix] = self._learn(Path(*steps), scope)
            outer, scope = scope, self._scopes.get(prefix, scope)
            repository, rules = scope.repository, scope.rules
            ignored = ignored and repository is outer.repository
            tracked = repository.tracked if repository else ()
            for name in names:
                path = prefix + name
                shown = self._visible.get(path, visible)
                if name == ".git" or not (shown or path in self._ways):
                    continue
                if ignored and path not in tracked:
                    continue
                try:
                    status = os.lstat(name, dir_fd=handle)
                except FileNotFoundError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    left_out = ignored or is_ignored(rules, (*steps, name), True)
                    if left_out and path not in tracked:
                        continue
                    if (inner := _open_folder(name, handle, path.count("/"))) is not None:
                        below = (*steps, name)
                        yield from self._folder(inner, f"{path}/", below, scope, shown, left_out)
                    elif shown:
                        yield path, status, handle, repository
                elif (
                    shown
                    and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode))
                    and (
                        not rules or path in tracked or not is_ignored(rules, (*steps, name), False)
                    )
                ):
                    yield path, status, handle, repository
        finally:
            os.close(handle)

    def _outer_scope(self) -> _Scope:
        """Return the repository and rules that reach the workspace from the folders above it."""
        workspace, scope = self._boundary.workspace, _Scope()
        line = [workspace, *workspace.parents]
        top = next((at for at, path in enumerate(line) if os.path.lexists(path / ".git")), 0)
        for at in range(top, 0, -1):
            scope = self._learn(line[at], scope)
            if is_ignored(scope.rules, line[at - 1].parts, True):
                # The caller chose to work here, so these rules cannot mean to leave all of it out.
                return replace(scope, rules=())
        return scope

    def _learn(self, folder: Path, scope: _Scope) -> _Scope:
        depth = len(folder.parts)
        home = self._private / f"git-{self._repositories}"
        if repository := Repository.at(folder, self._boundary, home):
            self._repositories += 1
            repository.load(self._git, folder, self._env)
            scope = _Scope(repository, (IgnoreFile(repository.excludes, depth),))
        if scope.repository:
            attributes = read_visible(self._boundary, folder / ".gitattributes")
            scope.repository.heed_attributes(attributes)
        if rules := read_visible(self._boundary, folder / ".gitignore"):
            scope = replace(scope, rules=(IgnoreFile(rules, depth), *scope.rules))
        return scope


def _open_folder(name: str, parent: int, depth: int) -> int | None:
    if depth >= MAX_DEPTH or not os.access(name, os.R_OK | os.X_OK, dir_fd=parent):
        return None
    try:
        return os.open(name, _FOLDER, dir_fd=parent)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
