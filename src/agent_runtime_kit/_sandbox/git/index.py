"""A checkout's index, in both directions.

The real one never gets the agent's bytes, which could hide an edit from `git status`. It gets the
entries that the agent changed, except where the user has changed the same path meanwhile.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .folder import Folder
from .pair import Pair
from .program import GitError
from .watch import Watch

_MAX_BYTES = 2**29
_GITLINK = b"160000"
_INTENDED, _SKIPPED = 0x2000_0000, 0x4000_0000
_WITH_FLAGS = re.compile(rb"([^\0]+)\0(?:.*\n){4}.*flags: (\w+)\n")
_FROM_INPUT = ("--pathspec-from-file=-", "--pathspec-file-nul")
_REFRESH_ALL = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
_FEW = 100  # Git compares each path that it is given with each entry.
_REFRESH_SECONDS = 20.0


class Entry(NamedTuple):
    mode: bytes
    oid: str
    line: bytes
    """As `git ls-files --stage` prints it."""
    intended: bool
    skipped: bool


@dataclass(frozen=True)
class _File:
    data: bytes = field(default=b"", repr=False)
    written: int = field(default=0, compare=False)
    """Git distrusts the entries of files that are as new as the index, so a copy keeps this."""


@dataclass(frozen=True)
class _Listing:
    lines: frozenset[bytes] = frozenset()
    intended: frozenset[bytes] = frozenset()
    skipped: frozenset[bytes] = frozenset()

    def differences(self, other: "_Listing") -> set[bytes]:
        return set(map(_path, (self.lines ^ other.lines) | (self.intended ^ other.intended)))


@dataclass(frozen=True)
class IndexChanges:
    file: _File
    paths: Mapping[bytes, list[Entry]]
    """A path that was removed has no entries, and one in conflict has several."""

    @property
    def blobs(self) -> set[str]:
        entries = (entry for entries in self.paths.values() for entry in entries)
        return {entry.oid for entry in entries if entry.mode != _GITLINK}

    @property
    def gitlinks(self) -> list[str]:
        linked = (
            p for p, entries in self.paths.items() if any(e.mode == _GITLINK for e in entries)
        )
        return list(map(os.fsdecode, linked))


class Index:
    def __init__(self, pair: Pair, top: Path | None, hidden: Collection[str]) -> None:
        """`hidden` are paths relative to `top`, which the agent's git must neither add nor miss."""
        self._pair = pair
        self._top = top
        self._hidden = tuple(map(os.fsencode, hidden))
        self._neutral = Folder(pair.neutral.folder)
        self._inside = self._outside = _File()
        self._listed: tuple[_File, _Listing] = _File(), _Listing()
        self._private_watch = Watch(lambda: [f"{pair.private.path}/index"])
        self._real_watch = Watch(lambda: [f"{pair.real.path}/index"])

    def forget(self) -> None:
        self._private_watch.forget()
        self._real_watch.forget()

    def has_changed(self) -> bool:
        return self._private_watch.changed() and _read(self._pair.private) != self._inside

    def changes(self) -> IndexChanges | None:
        if not (file := _read(self._pair.private)).data:
            return None
        try:
            before, now = self._list(self._inside), self._list(file)
        except GitError:  # The agent has broken its index, and the real one stays.
            return None
        paths: dict[bytes, list[Entry]] = {path: [] for path in before.differences(now)}
        # An unchanged line counts only beside another of its path, or with a new flag.
        is_plain = before.intended == now.intended and all(
            map(_is_merged, before.lines ^ now.lines)
        )
        for line in now.lines - before.lines if is_plain else now.lines:
            if (entries := paths.get(_path(line))) is not None:
                mode, oid, _ = line.split(b" ", 2)
                flags = line in now.intended, line in now.skipped
                entries.append(Entry(mode, oid.decode(), line, *flags))
        return IndexChanges(file, paths)

    def bring_out(self, changes: IndexChanges, whole: Mapping[str, str]) -> list[str]:
        """Return the index's name if an entry's object is not `whole`."""
        broken = {oid for oid in changes.blobs if whole.get(oid) != "blob"}
        paths = {p: e for p, e in changes.paths.items() if not any(x.oid in broken for x in e)}
        if paths:
            self._merge(paths)
        if broken:
            self._private_watch.forget()
            return ["the index"]
        self._inside = changes.file
        with suppress(FileExistsError):  # A command may have dropped the marks.
            if (marked := self._marked(changes.file)) != changes.file:
                self._put_inside(marked)
        return []

    def bring_in(self) -> None:
        if self._real_watch.changed() and (file := _read(self._pair.real)) != self._outside:
            try:
                self._put_inside(self._marked(file))
                self._outside = file
            except FileExistsError:
                self._real_watch.forget()

    def _merge(self, paths: dict[bytes, list[Entry]]) -> None:
        real, git = self._pair.real, self._pair.neutral
        file = _read(real)
        is_as_left, touches_hidden = file == self._outside, any(map(self._is_hidden, paths))
        is_needed = touches_hidden or not is_as_left or _may_have_flags(file)
        listing = self._list(file, remember=False) if is_needed else _Listing()
        users = listing.differences(
            listing if is_as_left else self._list(self._outside, remember=False)
        )
        tracked = set(map(_path, listing.lines)) if touches_hidden else set()
        # A hidden `.env` that became tracked would be shown to the next task.
        paths = {
            path: entries
            for path, entries in paths.items()
            if path not in users and (path in tracked or not self._is_hidden(path))
        }
        entries = [entry for entries in paths.values() for entry in entries]
        null = b"0" * (64 if b"sha256" in (self._neutral.read("config") or b"") else 40)
        lines = [b"0 %b\t%b" % (null, path) for path in paths]
        lines += (entry.line for entry in entries if not entry.intended)
        self._load(file)
        git = git.over(self._top) if self._top and self._top.is_dir() else git
        git.run("update-index", "--no-split-index", "-z", "--index-info", given=_joined(lines))
        was_skipped = set(map(_path, listing.skipped))
        skipped = [
            path
            for path, entry in ((_path(entry.line), entry) for entry in entries)
            if path in was_skipped or (entry.skipped and self._is_absent(path))
        ]
        intended = [_path(entry.line) for entry in entries if entry.intended]
        # New entries have no times yet, so plumbing commands would take their files to differ.
        files = [e for e in entries if e.mode != _GITLINK and _is_merged(e.line) and not e.skipped]
        stale = [_path(entry.line) for entry in files]
        refresh = ("add", "--refresh", *_FROM_INPUT) if len(stale) <= _FEW else _REFRESH_ALL
        for names, command in (
            (skipped, ("update-index", "--skip-worktree", "-z", "--stdin")),
            (intended, ("add", "-Nf", *_FROM_INPUT)),
            (stale, refresh),
        ):
            with suppress(GitError):
                if names:
                    git.run(*command, given=_joined(names), timeout=_REFRESH_SECONDS)
        merged = _read(self._neutral)
        self._pair.record.announce(real.path, "index")
        _write(real, merged, expected=file)
        if is_as_left:
            self._outside = merged

    def _put_inside(self, file: _File) -> None:
        if file.data:
            _write(self._pair.private, file, expected=self._inside)
        else:
            self._pair.private.remove("index")
        self._inside = file

    def _marked(self, file: _File) -> _File:
        """Return an index in one file, with which git takes hidden files to be unchanged."""
        is_split = any(name.startswith("sharedindex.") for name in self._pair.real.entries())
        has_whole_names = file.data[7:8] != b"\4"
        may_hide = any(path in file.data or not has_whole_names for path in self._hidden)
        if not (file.data and (is_split or may_hide)):
            return file
        listing = self._list(file, remember=False)
        shown = (line for line in listing.lines - listing.skipped if _is_merged(line))
        unmarked = list(filter(self._is_hidden, map(_path, shown)))
        if not (unmarked or is_split):
            return file
        self._load(file)
        git = self._pair.neutral.over(self._top) if self._top else self._pair.neutral
        options = ("--no-split-index", "--skip-worktree", "-z", "--stdin")
        git.run("update-index", *options, given=_joined(unmarked))
        return _read(self._neutral)

    def _list(self, file: _File, *, remember: bool = True) -> _Listing:
        if not file.data:
            return _Listing()
        if file == self._listed[0]:
            return self._listed[1]
        self._load(file)
        command = ("ls-files", "-z", "--stage")
        if not _may_have_flags(file):
            listing = _Listing(frozenset(self._pair.neutral.run(*command).split(b"\0")[:-1]))
        else:
            found = _WITH_FLAGS.findall(self._pair.neutral.run(*command, "--debug"))
            flagged = [(line, int(flags, 16)) for line, flags in found if flags != b"0"]
            listing = _Listing(
                frozenset(line for line, _ in found),
                frozenset(line for line, flags in flagged if flags & _INTENDED),
                frozenset(line for line, flags in flagged if flags & _SKIPPED),
            )
        if remember:
            self._listed = file, listing
        return listing

    def _load(self, file: _File) -> None:
        """Make a file the neutral repository's index."""
        for side in (self._pair.real, self._pair.private):
            for name in side.entries():
                if name.startswith("sharedindex.") and not self._neutral.status(name):
                    self._neutral.write(name, side.read(name, _MAX_BYTES) or b"")
        self._neutral.remove("index.lock")
        self._neutral.remove("index")
        if file.data:
            _write(self._neutral, file, expected=_File())

    def _is_hidden(self, path: bytes) -> bool:
        return path.startswith(self._hidden) and any(
            path == hidden or path.startswith(hidden + b"/") for hidden in self._hidden
        )

    def _is_absent(self, path: bytes) -> bool:
        return not (self._top and os.path.lexists(self._top / os.fsdecode(path)))


def _read(folder: Folder) -> _File:
    if (file := folder.open("index")) is None:
        return _File()
    with file:
        status = os.fstat(file.fileno())
        return _File(file.read(min(status.st_size, _MAX_BYTES)), status.st_mtime_ns)


def _write(folder: Folder, new: _File, *, expected: _File) -> None:
    with folder.replacing("index", unless=lambda: _read(folder) != expected) as file:
        file.write(new.data)
        file.flush()
        os.utime(file.fileno(), ns=(new.written, new.written))


def _may_have_flags(file: _File) -> bool:
    """Version 2 has no room for them, unless it is a part of a split index."""
    return file.data[7:8] != b"\2" or b"link" in file.data[-(2**16) :]


def _is_merged(line: bytes) -> bool:
    return line.partition(b"\t")[0].endswith(b" 0")


def _path(line: bytes) -> bytes:
    return line.partition(b"\t")[2]


def _joined(lines: Iterable[bytes]) -> bytes:
    return b"".join(line + b"\0" for line in lines)
