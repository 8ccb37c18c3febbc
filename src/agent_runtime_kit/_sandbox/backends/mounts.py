"""A boundary as bubblewrap's mounts. Later mounts win, so parents come first."""

import os
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

import psutil

from ..boundary import ROOT, Access, Boundary
from ..layout import Layout, SandboxError
from ..paths import nearest_above


class Overlays(Enum):
    """Where the changes to a copy-on-write folder go."""

    ON_DISK = auto()
    IN_MEMORY = auto()
    NONE = auto()


class _Place(Enum):
    HOST = auto()
    EMPTY = auto()
    PRIVATE = auto()


def mount_options(boundary: Boundary, layout: Layout, overlays: Overlays | None) -> list[str]:
    """`overlays` is None beside a vendor's binary, which sees the host's stores, read-only."""
    return list(_Mounts(boundary, layout, overlays).options())


class _Mounts:
    def __init__(self, boundary: Boundary, layout: Layout, overlays: Overlays | None) -> None:
        self._boundary = boundary
        self._rules = dict(boundary.rules)
        self._layout = layout
        self._overlays = overlays
        self._placed: dict[str, _Place] = {}
        self._backing: dict[str, Path] = {}

    def options(self) -> Iterator[str]:
        boundary = self._boundary
        if self._rules[ROOT] is Access.NONE:
            self._placed["/"] = _Place.EMPTY
        else:
            yield from self._bind(ROOT)
        yield from ("--dev", "/dev", "--proc", "/proc")
        paths = {*self._rules, *boundary.private, *boundary.links, *boundary.rewritten} - {ROOT}
        for path in sorted(paths, key=lambda path: path.parts):
            yield from self._mount(path)
        # Only now, because mount points had to be made inside them.
        for name, place in self._placed.items():
            if place is _Place.EMPTY:
                yield from ("--remount-ro", name)

    def _mount(self, path: Path) -> Iterator[str]:
        boundary, name = self._boundary, str(path)
        above = nearest_above(self._placed, name)
        place = self._placed[above]
        exists = path in boundary.sources or os.path.exists(path)  # noqa: PTH110
        if path in boundary.links:
            yield from self._link(path, above)
        elif path in boundary.rewritten and (exists or place is not _Place.HOST):
            yield from self._rewrite(path, above)
        elif self._starts_empty(path) and (exists or place is not _Place.HOST):
            yield from self._pin_way_to(path, above)
            yield from self._bind_private(self._layout.folder("private", path), name)
        elif not exists or path not in self._rules:
            return
        elif self._rules[path] is not Access.NONE:
            yield from self._pin_way_to(path, above)
            yield from self._bind(path)
        elif place is _Place.HOST or (place is _Place.PRIVATE and path.is_dir()):
            yield from self._pin_way_to(path, above)
            yield from self._mask(path)

    def _starts_empty(self, path: Path) -> bool:
        if path in self._boundary.caches:
            return not self._can_overlay(path)
        return path in self._boundary.private

    def _bind(self, path: Path) -> Iterator[str]:
        name, source = str(path), str(self._boundary.on_host(path))
        # A mount follows links, and a task in a parent folder may have planted one since.
        if os.path.realpath(source) != source:
            raise SandboxError(f"{name} has become a link. Start the task again.")
        if source != name and path not in self._boundary.sources and path.is_dir():
            Path(source).mkdir(parents=True, exist_ok=True)  # The copy may have left it out.
        self._placed[name] = _Place.HOST
        is_store = path in self._boundary.stores or path in self._boundary.caches
        if not (is_store and self._overlays and self._can_overlay(path)):
            writable = self._rules[path] is Access.WRITE
            yield from ("--bind" if writable else "--ro-bind", source, name)
        elif self._overlays is Overlays.IN_MEMORY or self._layout.temp.is_relative_to(path):
            yield from ("--overlay-src", name, "--tmp-overlay", name)
        else:
            upper, work = (str(self._layout.folder(part, path)) for part in ("upper", "work"))
            yield from ("--overlay-src", name, "--overlay", upper, work, name)

    def _can_overlay(self, path: Path) -> bool:
        if self._overlays is None:
            return True
        # In a user namespace, a folder with mounts below it cannot be a layer.
        below = (mount for mount in self._mount_points if mount.startswith(f"{path}/"))
        return self._overlays is not Overlays.NONE and not any(below)

    @cached_property
    def _mount_points(self) -> list[str]:
        return [partition.mountpoint for partition in psutil.disk_partitions(all=True)]

    def _mask(self, path: Path) -> Iterator[str]:
        if path.is_dir():
            self._placed[str(path)] = _Place.EMPTY
            yield from ("--tmpfs", str(path))
        else:
            yield from ("--ro-bind", os.devnull, str(path))

    def _link(self, path: Path, above: str) -> Iterator[str]:
        target = self._boundary.links[path]
        if self._placed[above] is _Place.EMPTY:
            yield from ("--symlink", target, str(path))
        elif self._placed[above] is _Place.PRIVATE:
            yield from self._pin_way_to(path, above)
            with suppress(FileExistsError):
                self._on_host(path, above).symlink_to(target)

    def _rewrite(self, path: Path, above: str) -> Iterator[str]:
        is_private = self._placed[above] is _Place.PRIVATE
        file = (
            self._on_host(path, above) if is_private else self._layout.folder("files", path) / "f"
        )
        file.write_bytes(self._boundary.rewritten[path])
        if not is_private:
            yield from ("--ro-bind", str(file), str(path))

    def _pin_way_to(self, path: Path, above: str) -> Iterator[str]:
        """A mount point cannot be renamed. Any other folder on the way could be swapped."""
        if self._placed[above] is _Place.PRIVATE:
            for step in str(path).removeprefix(f"{above}/").split("/")[:-1]:
                (folder := self._backing[above] / step).mkdir(exist_ok=True)
                yield from self._bind_private(folder, above := f"{above}/{step}")

    def _bind_private(self, folder: Path, name: str) -> Iterator[str]:
        self._backing[name], self._placed[name] = folder, _Place.PRIVATE
        yield from ("--bind", str(folder), name)

    def _on_host(self, path: Path, private: str) -> Path:
        found = self._backing[private] / path.relative_to(private)
        found.parent.mkdir(parents=True, exist_ok=True)
        return found
