"""A workspace before a run: every path, and a copy of the bytes that git does not hold."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Any, BinaryIO

from ..._sandbox.boundary import Boundary
from ..._sandbox.git.program import find_git
from ..._sandbox.ignore import IgnoreFile, is_ignored
from ..demand import Demand
from .contents import add_copy
from .entries import LISTED, Entry, is_before
from .files import Tree, read_visible
from .private_git import PrivateGit
from .repository import Lender, Repository, Tracked
from .walk import Extent, Found, Seen, Walk

MAX_COPIED_FILE = 100_000_000
MAX_IGNORED_FILE = 10_000_000
MAX_COPIED_TOTAL = 1_000_000_000
_COPIED_UNASKED = 50_000_000
_SMALL = 100_000
_TELLING = frozenset({".git", ".gitignore", ".gitattributes"})


@dataclass
class Snapshot:
    extent: Extent
    began: int = field(default_factory=time.time_ns)
    entries: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """Each as the fields of an `Entry`. Plain tuples spare the garbage collector much work."""
    absent: list[str] = field(default_factory=list)
    """Paths that git tracks and that were not there."""


def entry_of(status: os.stat_result, seen: Seen) -> Entry:
    """Describe a path without reading it."""
    mode, ignored = status.st_mode, seen is Seen.IGNORED
    if stat.S_ISDIR(mode):
        return Entry(mode, digest=LISTED if seen is Seen.PLAIN else None, ignored=ignored)
    return Entry(mode, status.st_size, status.st_ino, status.st_ctime_ns, ignored=ignored)


def settled(entry: Entry, now: int) -> Entry:
    """A second change within one tick of the file system's clock would leave the same time."""
    is_safe = entry.digest is None or is_before(entry.changed, now)
    return entry if is_safe else entry._replace(changed=0)


class Survey:
    """Takes one snapshot. `folder` is private, and out of the agent's reach.

    `secure` gets each repository, on a thread, and has to give it the objects that can be borrowed.
    """

    def __init__(
        self,
        boundary: Boundary,
        folder: Path,
        secure: Callable[[Lender], None],
        demand: Demand,
    ) -> None:
        self.git = find_git(boundary)
        self.left_out: list[str] = []
        """The files, and unreadable folders, that could not be made again."""
        self._lenders: list[Lender] = []
        self._boundary = boundary
        self._folder = folder
        self._secure = secure
        self._demand = demand
        self._snapshot = Snapshot(Extent.of(boundary, folder.parent))
        self._tracked: Tracked = {}
        self._lender_at: dict[str, int] = {}
        self._securing: list[Future[set[str]]] = []

    def take(self, copies: BinaryIO) -> Snapshot:
        snapshot, workspace = self._snapshot, self._boundary.workspace
        with closing(Tree(self._boundary.on_host(workspace))) as tree:
            with ThreadPoolExecutor(1) as self._beside:
                self._learn_from_above()
                files = self._borrow(Walk(tree, snapshot.extent, self._tracked, self._learn))
            self._copy(tree, [*files, *self._not_in_git(tree)], copies)
        snapshot.absent = [*filterfalse(snapshot.entries.__contains__, self._tracked)]
        return snapshot

    def _borrow(self, walk: Walk) -> list[Found]:
        """Note every path, and return the files that no index vouches for."""
        entries, now, rest = self._snapshot.entries, self._snapshot.began, []
        is_copy, lender_at, tracked = self._boundary.isolated, self._lender_at, self._tracked
        with closing(Tree(self._boundary.workspace)) as real:
            for found in walk:
                path, status, seen = found
                mode, changed = status.st_mode, status.st_ctime_ns
                number, row = lender_at.get(path.rpartition("/")[0]), tracked.get(path)
                if stat.S_ISDIR(mode):
                    if number is not None:
                        lender_at.setdefault(path, number)
                    entries[path] = entry_of(status, seen)
                    self.left_out += [path] if seen is Seen.CLOSED else []
                    continue
                blob = None
                # The index speaks of the real file. One that has not changed equals its copy.
                original = _original(real.status(path), status) if is_copy else status
                if row and original and number is not None:
                    blob = self._lenders[number].blob_of(path, row, original)
                if blob:
                    stamp = (status.st_ino, changed if is_before(changed, now) else 0)
                    entries[path] = (mode, status.st_size, *stamp, blob, number, None, False)
                else:
                    rest.append(found)
        return rest

    def _not_in_git(self, tree: Tree) -> Iterator[Found]:
        """Take back the loans that git cannot honour. That was found out beside the walk."""
        entries, unusable = self._snapshot.entries, [job.result() for job in self._securing]
        for path, fields in [*entries.items()] if any(unusable) else ():
            entry = Entry(*fields)
            if entry.lender is not None and entry.digest in unusable[entry.lender]:
                del entries[path]
                if (status := tree.status(path)) and not stat.S_ISDIR(status.st_mode):
                    yield path, status, Seen.PLAIN

    def _copy(self, tree: Tree, files: list[Found], copies: BinaryIO) -> None:
        """If there is no room for all, ignored files and large ones are left out."""
        now = self._snapshot.began
        files.sort(key=lambda found: (found[2] is Seen.IGNORED, max(found[1].st_size, _SMALL)))
        for path, found, seen in files:
            self._demand.check(costly=copies.tell() > _COPIED_UNASKED)
            status = tree.status(path) or found  # The user may have saved it since the walk.
            entry = entry_of(status, seen)
            limit = MAX_IGNORED_FILE if entry.ignored else MAX_COPIED_FILE
            if entry.size <= min(limit, MAX_COPIED_TOTAL - copies.tell()):
                entry = add_copy(copies, entry, tree.content(path, status), "sha1")
            self._snapshot.entries[path] = tuple(settled(entry, now))
            self.left_out += [] if entry.is_held else [path]

    def _learn_from_above(self) -> None:
        """Take up the repository around the workspace, and its rules that reach down here."""
        workspace = self._boundary.workspace
        line = [workspace, *workspace.parents]
        top = next((at for at, path in enumerate(line) if os.path.lexists(path / ".git")), 0)
        if not top or Path("~").expanduser().resolve().is_relative_to(line[top]):
            return
        if not (repository := Repository.at(line[top], self._boundary)):
            return
        rules = self._excludes(repository)
        for at in range(top, 0, -1):
            rules = self._ignore_file(line[at]) + rules
            files = tuple(IgnoreFile(os.fsencode(text), depth) for text, depth in rules)
            if is_ignored(files, line[at - 1].parts, True):
                return  # The caller chose to work here, so this is no part of that repository.
        self._snapshot.extent.rules[""] = rules
        lender = self._add_lender("", repository)
        for folder in line[1 : top + 1]:
            lender.heed_attributes(read_visible(self._boundary, folder / ".gitattributes"), folder)

    def _learn(self, path: str, names: list[str]) -> None:
        self._demand.check()
        if not self._boundary.isolated and _TELLING.isdisjoint(names):  # A copy has no .git.
            return
        extent, folder = self._snapshot.extent, self._boundary.workspace / path
        rules = extent.rules.get(path, [])
        if repository := Repository.at(folder, self._boundary):
            self._add_lender(path, repository)
            extent.tops.append(path)
            rules = self._excludes(repository)
        if attributes := read_visible(self._boundary, folder / ".gitattributes"):
            for lender in self._lenders:
                lender.heed_attributes(attributes, folder)
        if rules := self._ignore_file(folder) + rules:
            extent.rules[path] = rules

    def _add_lender(self, path: str, repository: Repository) -> Lender:
        number = self._lender_at[path] = len(self._lenders)
        git = PrivateGit(self.git, self._folder / f"git-{number}")
        self._lenders.append(lender := Lender(repository, git, self._boundary))
        if path in self._tracked and not self._tracked[path]:  # The outer one has files here too.
            self._tracked |= dict.fromkeys(p for p in self._tracked if p.startswith(f"{path}/"))
        lender.list_files(self._tracked)

        def secure() -> set[str]:
            self._secure(lender)
            return lender.unusable_blobs()

        self._securing.append(self._beside.submit(secure))
        return lender

    def _excludes(self, repository: Repository) -> list[tuple[str, int]]:
        rules = read_visible(self._boundary, Path(repository.common, "info/exclude"))
        return [(os.fsdecode(rules), len(Path(repository.top).parts))]

    def _ignore_file(self, folder: Path) -> list[tuple[str, int]]:
        rules = read_visible(self._boundary, folder / ".gitignore")
        return [(os.fsdecode(rules), len(folder.parts))] if rules else []


def _original(real: os.stat_result | None, copy: os.stat_result) -> os.stat_result | None:
    is_same = real and (real.st_size, real.st_mtime_ns) == (copy.st_size, copy.st_mtime_ns)
    return real if is_same else None
