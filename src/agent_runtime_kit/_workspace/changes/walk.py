"""Visit a workspace's paths, apart from hidden ones and those inside ignored folders."""

import os
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Self

from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.ignore import IgnoreFile, first_match, is_ignored
from .files import FOLDER, Tree

MAX_DEPTH = 200
STAGING = ".agent-runtime-restore-"
"""The start of the name of the folder that an undo works in."""

Rules = tuple[IgnoreFile, ...]


class Seen(Enum):
    PLAIN = auto()
    IGNORED = auto()
    """By git's rules, or as git's own. Such a folder is not looked into."""
    CLOSED = auto()
    """A folder that cannot be read, or lies too deep."""


Found = tuple[str, os.stat_result, Seen]


@dataclass
class Extent:
    """Which paths count. It is settled before a run, so that the agent cannot change it."""

    workspace: str
    visible: dict[str, bool]
    """By path below the workspace, which itself is the empty one. The nearest above decides."""
    hidden_patterns: list[str]
    rules: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    """For a folder, its further ignore files and their depths, the nearest first."""
    tops: list[str] = field(default_factory=list)
    """The folders with a repository of their own, where the rules from above end."""

    @classmethod
    def of(cls, boundary: Boundary, private: Path) -> Self:
        """`private` is the kit's own folder, which a full-access task may have in its workspace."""
        top = boundary.workspace
        # A copy has only what the task can change.
        shown = {Access.WRITE} if boundary.isolated else {Access.WRITE, Access.READ}
        # A git folder such as `.bare` is no part of the work, like those that are named `.git`.
        commons = (r.common for r in boundary.repositories if ".git" not in r.common.parts)
        closed = ((path, Access.NONE) for path in (private, *commons))
        visible = {
            path.relative_to(top).as_posix(): access in shown
            for path, access in (*boundary.rules, *closed)
            if top in path.parents
        }
        visible[""] = boundary.access(top) in shown
        return cls(str(top), visible, list(boundary.hidden_patterns))

    @cached_property
    def ways(self) -> set[str]:
        """A hidden folder is passed through where something below it is visible again."""
        shown = (path for path, visible in self.visible.items() if visible)
        return {parent.as_posix() for path in shown for parent in Path(path).parents}

    def hides_by_pattern(self, path: str) -> bool:
        full = f"{self.workspace}/{path}"
        return bool(first_match(tuple(self.hidden_patterns), full, full.count("/")))


@dataclass(frozen=True)
class Walk:
    tree: Tree
    extent: Extent
    tracked: Container[str]
    """Files that no rule leaves out, and the folders above them."""
    learn: Callable[[str, list[str]], None] | None = None
    """Gets each folder with its names before they are judged, and may add to the extent."""

    def __iter__(self) -> Iterator[Found]:
        """Yield each file, link and folder, a folder before what it holds."""
        status = self.tree.status("")
        if status is None or not stat.S_ISDIR(status.st_mode):
            return
        handle = self._open("", str(self.tree.root), None)
        yield "", status, Seen.CLOSED if handle is None else Seen.PLAIN
        if handle is not None:
            steps = Path(self.extent.workspace).parts
            yield from self._folder(handle, "", steps, (), self.extent.visible[""], False)

    def _folder(
        self,
        handle: int,
        folder: str,
        steps: tuple[str, ...],
        rules: Rules,
        visible: bool,
        ignored: bool,
    ) -> Iterator[Found]:
        extent, tracked, prefix = self.extent, self.tracked, folder and f"{folder}/"
        try:
            names = os.listdir(handle)
            if self.learn and visible:
                self.learn(folder, names)
            if folder in extent.tops:
                rules, ignored = (), False
            own = (IgnoreFile(os.fsencode(text), at) for text, at in extent.rules.get(folder, ()))
            rules = (*own, *rules)
            for name in names:
                path = prefix + name
                shown, is_tracked = extent.visible.get(path, visible), path in tracked
                if not (shown or path in extent.ways):
                    continue
                if not is_tracked and (ignored or name.startswith(STAGING)):
                    continue
                if extent.hidden_patterns and shown and extent.hides_by_pattern(path):
                    shown = path in extent.visible
                try:
                    status = os.lstat(name, dir_fd=handle)
                except FileNotFoundError:
                    continue
                kind = stat.S_IFMT(status.st_mode)
                if kind == stat.S_IFDIR:
                    below = (*steps, name)
                    left_out = ignored or is_ignored(rules, below, True)
                    if name == ".git" or (left_out and not is_tracked):
                        yield from [(path, status, Seen.IGNORED)] if shown else ()
                        continue
                    inner = self._open(path, name, handle)
                    if shown:
                        yield path, status, Seen.CLOSED if inner is None else Seen.PLAIN
                    if inner is not None:
                        yield from self._folder(inner, path, below, rules, shown, left_out)
                elif shown and kind in (stat.S_IFREG, stat.S_IFLNK):
                    left_out = not is_tracked and is_ignored(rules, (*steps, name), False)
                    yield path, status, Seen.IGNORED if left_out or name == ".git" else Seen.PLAIN
        finally:
            os.close(handle)

    def _open(self, path: str, name: str, parent: int | None) -> int | None:
        if path.count("/") < MAX_DEPTH:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if not os.access(name, os.R_OK | os.X_OK, dir_fd=parent) and (
                    path in self.tracked or not path
                ):
                    self.tree.unlock(path, name, parent)
                if os.access(name, os.R_OK | os.X_OK, dir_fd=parent):
                    return os.open(name, FOLDER, dir_fd=parent)
        return None
