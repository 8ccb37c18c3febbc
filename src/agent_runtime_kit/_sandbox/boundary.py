"""Which paths a task may read and write, as one table for file tools and every sandbox."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Self

from .._values.base import FrozenDict
from .._values.permissions import FilesystemAccess
from .ignore import first_match
from .paths import as_text, nearest, nearest_above, upwards, within

ROOT = Path("/")
# These show each process its own files and variables, so a check made here would not hold there.
_PER_PROCESS = ("/proc", "/dev/fd")
_MAX_LINKS = 40


class Access(StrEnum):
    """What a task may do with a path."""

    WRITE = "write"
    """It can be read and changed."""
    READ = "read"
    """It can be seen but not changed."""
    NONE = "none"
    """It is hidden, so it can be neither read nor changed."""


Rules = dict[Path, Access]


@dataclass(frozen=True)
class Checkout:
    folder: Path
    """It holds this checkout's HEAD and index."""
    top: Path | None
    """None for a submodule that is not checked out."""


@dataclass(frozen=True)
class Repository:
    common: Path
    checkouts: tuple[Checkout, ...]
    """Those that the task works in."""
    hooks_in_checkout: bool = False


@dataclass(frozen=True)
class Boundary:
    """A task's permissions, resolved to one table of paths for its file tools and its sandbox."""

    workspace: Path
    """The task's working directory, as an absolute path with its links resolved."""
    filesystem: FilesystemAccess
    """The profile's effective level, so `read-only` in the strict mode."""
    network: bool
    """Whether commands may reach any host. If not, they reach only `allowed_hosts`."""
    rules: tuple[tuple[Path, Access], ...]
    """Resolved paths, parents first and `/` at the head. The deepest rule above a path decides.

    A path may be missing. A `write` rule inside another keeps that folder from being renamed.
    """
    repositories: tuple[Repository, ...] = ()
    """Their git folders are read-only. A sandbox shows a private one in the place of each."""
    reserved: Mapping[Path, bool] = FrozenDict()
    """What git would run or include if it existed, and whether that is a folder."""
    pinned_links: Mapping[Path, str] = FrozenDict()
    """Links in the work that lead to git's hooks, each with its target."""
    hidden_patterns: tuple[str, ...] = ()
    """Lines of an ignore file in `/`. What they matched at the start is among the rules too."""

    # The rules speak of the host's own files. Inside a sandbox, some paths show other content.
    private: tuple[Path, ...] = ()
    """Folders that start empty, are writable, and are gone with the task: the home and /tmp."""
    stores: tuple[Path, ...] = ()
    """Readable folders that are copy-on-write, or else read-only."""
    caches: tuple[Path, ...] = ()
    """Readable folders that are copy-on-write, or else left out."""
    rewritten: Mapping[Path, bytes] = field(default=FrozenDict(), repr=False)
    """Files that are shown with this content, such as settings without their tokens."""
    links: Mapping[Path, str] = FrozenDict()
    """Links on the way to something visible, each with its target."""
    sources: Mapping[Path, Path] = FrozenDict()
    """Paths that show another place on the host, such as a copy. The deepest decides."""
    variables: Mapping[str, str] = FrozenDict()
    """Those that a command needs to find its toolchains."""
    allowed_hosts: tuple[str, ...] = ()
    """The hosts and local ports that an offline task may reach through the kit's proxy."""
    root: Path = ROOT
    """Where `access` looks for links."""

    @property
    def confines(self) -> bool:
        """Whether anything is restricted at all. If not, commands can run without a sandbox."""
        restricts = any(access is not Access.WRITE for _, access in self.rules)
        return restricts or not self.network or bool(self.sources)

    @property
    def isolated(self) -> bool:
        """The workspace is shown from a copy, which only a sandbox's mounts can do."""
        return self.sources.get(self.workspace, self.workspace) != self.workspace

    def paths(self, access: Access) -> tuple[Path, ...]:
        """Return the paths whose own rule gives exactly this access, parents first."""
        return tuple(path for path, granted in self.rules if granted is access)

    def with_temp(self, temp: Path) -> Self:
        """Return a copy in which this folder, the task's own, is writable too."""
        return self.with_rules({temp: Access.WRITE})

    def with_rules(self, further: Mapping[Path, Access]) -> Self:
        """Return a copy with further rules, which replace any for the same paths."""
        rules = {**dict(self.rules), **further}
        _pin_parents(rules)
        return replace(self, rules=_parents_first(rules))

    def isolate(self, copy: Path, borrowed: Iterable[Path] = ()) -> Self:
        """Show the workspace from `copy`, and the `borrowed` folders in it copy-on-write.

        The copy needs no `.git`, and nothing that is hidden or read-only.
        """
        lent = tuple(path for path in borrowed if self.access(path) is Access.WRITE)
        return replace(
            self.with_rules(dict.fromkeys(lent, Access.READ)),
            stores=(*self.stores, *lent),
            sources=FrozenDict({**self.sources, self.workspace: copy}),
        )

    def on_host(self, path: Path) -> Path:
        """Return where the content that is shown at a resolved path lies on the host."""
        place = self._on_host(str(path))
        return path if place == str(path) else Path(place)

    def seen_from(self, root: Path) -> Self:
        """Return the boundary of tools that run under a sandbox's mounts, which `root` leads to."""
        own = dict.fromkeys(self.private, Access.WRITE) | dict.fromkeys(self.rewritten, Access.READ)
        return replace(self, rules=_parents_first({**dict(self.rules), **own}), root=root)

    def access(self, path: str | Path) -> Access:
        """Return what a file tool may do with a path, wherever its links lead."""
        given = str(self.workspace / path)
        # Some tools fold ".." before following links and some after, so both must pass.
        targets = {_follow(way, self._place) for way in {given, os.path.normpath(given)}}
        found = {self._lookup(target) if target else Access.NONE for target in targets}
        return next(a for a in (Access.NONE, Access.READ, Access.WRITE) if a in found)

    def resolve(self, path: str | Path) -> Path | None:
        """Follow a path's links as a command would. None for a loop, or a way through /proc."""
        target = _follow(str(self.workspace / path), self._place)
        return Path(target) if target else None

    def hides_below(self, folder: str | Path) -> bool:
        """Tell whether a search from this folder would pass through something hidden."""
        top = os.path.realpath(self.workspace / folder)
        hidden = (*map(str, self.paths(Access.NONE)), *_PER_PROCESS)
        return any(within(path, top) and os.path.lexists(path) for path in hidden)

    @cached_property
    def _rules(self) -> dict[str, Access]:
        return as_text(self.rules)

    @cached_property
    def _sources(self) -> dict[str, Path]:
        return as_text(self.sources.items())

    def _on_host(self, path: str) -> str:
        if not self.sources:
            return path
        ruled = nearest(self._rules, path) or "/"
        if ruled not in self._sources and self._rules[ruled] is not Access.WRITE:
            return path  # What cannot be changed needs no copy.
        above = nearest(self._sources, ruled)
        return f"{self._sources[above]}{path.removeprefix(above)}" if above else path

    def _place(self, path: str) -> str:
        return self._on_host(path) if self.root == ROOT else f"{self.root}{path}"

    def _lookup(self, path: str) -> Access:
        above = nearest(self._rules, path) or "/"
        depth, access = len(above.rstrip("/").split("/")), self._rules[above]
        if self.hidden_patterns and first_match(self.hidden_patterns, path, depth):
            return Access.NONE
        # Outside a sandbox, nothing would disarm a repository that a file tool wrote.
        is_gits = self.root == ROOT and ".git" in path.lower().split("/")[depth:]
        if is_gits and self.filesystem is not FilesystemAccess.FULL_ACCESS:
            return Access.NONE if access is Access.NONE else Access.READ
        return access


def lookup(rules: Mapping[str, Access], path: str) -> Access:
    found = nearest(rules, path)
    return rules[found] if found else Access.NONE


def _pin_parents(rules: Rules) -> None:
    """Renaming a parent would carry a restricted path away from its rule."""
    named = as_text(rules.items())
    for path in [path for path, access in named.items() if access is not Access.WRITE]:
        above = nearest_above(named, path)
        if named.get(above) is Access.WRITE and (folder := Path(path).parent).exists():
            for parent in takewhile(above.__ne__, upwards(str(folder))):
                rules[Path(parent)] = named[parent] = Access.WRITE


def _parents_first(rules: Rules) -> tuple[tuple[Path, Access], ...]:
    return tuple(sorted(rules.items(), key=lambda rule: rule[0].parts))


def _follow(path: str, place: Callable[[str], str]) -> str | None:
    """Resolve links as the kernel would. None for a loop, or a way through a per-process folder."""
    reached, ahead, links = "", path.split("/")[::-1], 0
    while ahead:
        if (name := ahead.pop()) in ("", "."):
            continue
        step = reached.rpartition("/")[0] if name == ".." else f"{reached}/{name}"
        if "\0" in name or step in _PER_PROCESS:
            return None
        try:
            target = os.readlink(place(step)) if step else ""  # noqa: PTH115
        except OSError:
            target = ""
        if not target:
            reached = step
        elif (links := links + 1) > _MAX_LINKS:
            return None
        else:
            reached = "" if target.startswith("/") else reached
            ahead += target.split("/")[::-1]
    return reached or "/"
