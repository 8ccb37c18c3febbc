"""Which paths a task may read and write, as one table for file tools and every sandbox."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Self

from .._values.base import FrozenDict
from .._values.permissions import FilesystemAccess
from .ignore import first_match

ROOT = Path("/")
# These show each process its own files and variables, so a check made here would not hold there.
_PER_PROCESS = (Path("/proc"), Path("/dev/fd"))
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
        if not self.sources:
            return path
        rules = dict(self.rules)
        ruled = _nearest(rules, path)
        if ruled not in self.sources and rules[ruled] is not Access.WRITE:
            return path  # What cannot be changed needs no copy.
        above = next((way for way in (ruled, *ruled.parents) if way in self.sources), None)
        return self.sources[above] / path.relative_to(above) if above else path

    def seen_from(self, root: Path) -> Self:
        """Return the boundary of tools that run under a sandbox's mounts, which `root` leads to."""
        own = dict.fromkeys(self.private, Access.WRITE) | dict.fromkeys(self.rewritten, Access.READ)
        return replace(self, rules=_parents_first({**dict(self.rules), **own}), root=root)

    def access(self, path: str | Path) -> Access:
        """Return what a file tool may do with a path, wherever its links lead."""
        given = self.workspace / path
        # Some tools fold ".." before following links and some after, so both must pass.
        targets = {_follow(way, self._place) for way in (given, Path(os.path.normpath(given)))}
        rules = dict(self.rules)
        found = {self._lookup(rules, target) if target else Access.NONE for target in targets}
        return next(a for a in (Access.NONE, Access.READ, Access.WRITE) if a in found)

    def resolve(self, path: str | Path) -> Path | None:
        """Follow a path's links as a command would. None for a loop, or a way through /proc."""
        return _follow(self.workspace / path, self._place)

    def hides_below(self, folder: str | Path) -> bool:
        """Tell whether a search from this folder would pass through something hidden."""
        top = Path(os.path.realpath(self.workspace / folder))
        hidden = (*self.paths(Access.NONE), *_PER_PROCESS)
        return any(path.is_relative_to(top) and os.path.lexists(path) for path in hidden)

    def _place(self, path: Path) -> Path:
        return self.on_host(path) if self.root == ROOT else self.root.joinpath(*path.parts[1:])

    def _lookup(self, rules: Rules, path: Path) -> Access:
        above = _nearest(rules, path)
        if self.hidden_patterns and first_match(self.hidden_patterns, str(path), len(above.parts)):
            return Access.NONE
        # Outside a sandbox, nothing would disarm a repository that a file tool wrote.
        is_gits = self.root == ROOT and ".git" in map(str.lower, path.parts[len(above.parts) :])
        if is_gits and self.filesystem is not FilesystemAccess.FULL_ACCESS:
            return Access.NONE if rules[above] is Access.NONE else Access.READ
        return rules[above]


def _pin_parents(rules: Rules) -> None:
    """Renaming a parent would carry a restricted path away from its rule."""
    writable = tuple(os.path.join(p, "") for p, access in rules.items() if access is Access.WRITE)  # noqa: PTH118
    restricted = [path for path, access in rules.items() if access is not Access.WRITE]
    for path in [path for path in restricted if str(path).startswith(writable)]:
        if rules[_nearest(rules, path.parent)] is Access.WRITE and path.parent.exists():
            for parent in path.parents:
                if parent in rules:
                    break
                rules[parent] = Access.WRITE


def _nearest(rules: Rules, path: Path) -> Path:
    while path not in rules:
        path = path.parent
    return path


def _parents_first(rules: Rules) -> tuple[tuple[Path, Access], ...]:
    return tuple(sorted(rules.items(), key=lambda rule: rule[0].parts))


def _follow(path: Path, place: Callable[[Path], Path]) -> Path | None:
    """Resolve links as the kernel would. None for a loop, or a way through a per-process folder."""
    reached, ahead, links = ROOT, list(reversed(path.parts)), 0
    while ahead:
        part = ahead.pop()
        if "\0" in part:
            return None
        step = ROOT if part.startswith("/") else reached.parent if part == ".." else reached / part
        if step in _PER_PROCESS or links > _MAX_LINKS:
            return None
        if step == ROOT:
            reached = ROOT
            continue
        try:
            ahead.extend(reversed(place(step).readlink().parts))
            links += 1
        except OSError:
            reached = step
    return reached
