"""Keeps a hidden file hidden when the host replaces it, which takes the mount over it away.

The mount is put back at once. For the moment between, the run stops if the file may have been read
(or, if it was read-only, written) and something in the sandbox has run. What cannot be known,
as without inotify or inside a new folder, counts as read.
"""

import asyncio
import os
import stat
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from enum import StrEnum, auto
from pathlib import Path

from .._concurrency.blocking import in_thread
from .._concurrency.tasks import TaskOwner
from .boundary import ROOT, Access, Boundary
from .commands import readable
from .layout import Layout, SandboxError
from .namespace import Namespace
from .paths import as_text, nearest_above
from .traces import Trace, Traces

_LOOK_EVERY = 1.0
_REST = 0.02  # Between batches of events, which a busy folder never stops sending.
_TRIES = 20


class _Kind(StrEnum):
    HIDDEN = auto()
    REWRITTEN = auto()
    GUARDED = auto()
    PINNED = auto()


_READ_ONLY = (_Kind.REWRITTEN, _Kind.GUARDED)


class Masks:
    def __init__(self) -> None:
        self._identities: dict[Path, tuple[int, int] | None] = {}
        self._covered: dict[Path, tuple[int, int] | None] = {}  # As at the latest look.
        self._door: Namespace | None = None
        self._problem: str | None = None
        self._turn = threading.Lock()

    @property
    def current(self) -> bool:
        """False if a sandbox that was prepared ahead no longer matches the files."""
        known = self._identities | self._covered
        return not self._problem and all(_identity(path) == known[path] for path in known)

    @asynccontextmanager
    async def remembering(self, layout: Layout) -> AsyncIterator[None]:
        """Note, before anything is mounted, which files the boundary's paths lead to."""
        self._layout = layout
        # While it is open, no new folder can get the workspace's inode number.
        workspace = os.open(layout.for_commands.workspace, getattr(os, "O_PATH", os.O_RDONLY))
        try:
            await in_thread(self._remember)
            yield
        finally:
            os.close(workspace)

    @asynccontextmanager
    async def watching(
        self, door: int, on_failure: Callable[[BaseException], None]
    ) -> AsyncIterator[None]:
        """Keep the mounts of the door's namespace in place, and those of the vendor's binary."""
        if not self._targets:
            yield
            return
        self._traces = Traces({p for p, kind in self._targets.items() if kind is not _Kind.PINNED})
        tasks = TaskOwner(on_failure)
        try:
            await in_thread(
                self._begin, Namespace(self._layout.for_commands, Path(f"/proc/{door}"))
            )
            tasks.start(self._watch())
            yield
        finally:
            tasks.cancel()
            await tasks.wait(1)
            await in_thread(self._end)

    async def exposure(self) -> str | None:
        """Say which hidden file may have been read, once all changes so far are dealt with."""
        if self._door:
            await in_thread(self._settle)
        return self._problem

    async def _watch(self) -> None:
        while not (problem := await self.exposure()):
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_EVERY):
                    await self._replacement()
        raise SandboxError(problem)

    async def _replacement(self) -> None:
        while not self._was_replaced():
            await asyncio.sleep(_REST)
            if self._traces.descriptor >= 0:
                await readable(self._traces.descriptor)
            else:
                await asyncio.sleep(_LOOK_EVERY)

    def _was_replaced(self) -> bool:
        if not self._turn.acquire(blocking=False):
            return False
        try:
            return self._traces.update() or bool(self._traces.pending())
        finally:
            self._turn.release()

    # All below blocks, and runs on threads.

    def _remember(self) -> None:
        boundary = self._layout.for_commands
        self._for_commands = _targets(boundary)
        self._for_vendor = _targets(self._layout.for_vendor)
        self._targets = self._for_vendor | self._for_commands
        self._identities = {
            path: _identity(path)
            for path, access in boundary.rules
            if access is not Access.NONE and (path not in self._targets or os.path.isdir(path))  # noqa: PTH112
        }

    def _begin(self, door: Namespace) -> None:
        self._traces.watch()
        self._restore(door)  # No command has run yet.
        self._covered = {path: _identity(path) for path in self._targets}
        self._looked = time.monotonic()
        self._activity = {door.process: door.activity()}
        self._ran: dict[Path, float] = {}  # For each namespace, a time after it last ran.
        self._door = door

    def _end(self) -> None:
        with self._turn:
            self._door = None
            self._traces.close()

    def _settle(self) -> None:
        with self._turn:
            try:
                if self._door and not self._problem:
                    self._look()
            except SandboxError as error:
                self._problem = error.args[0]
            except OSError as error:
                self._problem = f"its hidden files could not be checked ({error})."

    def _look(self) -> None:
        since, self._looked = self._looked, time.monotonic()
        namespaces = self._namespaces()
        changed: set[Path] = set()
        held: set[Path] = set()
        self._traces.update()
        for _ in range(_TRIES):
            self._traces.watch()
            changed.update(self._traces.pending(), *map(self._restore, namespaces))
            held.update(path for path in changed if _is_held(path, namespaces))
            if not self._traces.update():  # Or it has been replaced again meanwhile.
                break
        self._covered = {path: _identity(path) for path in self._targets}
        traces = {path: self._traces.take(path) for path in changed}
        for namespace in namespaces:
            activity = namespace.activity()
            if self._activity.get(namespace.process) != activity:
                self._ran[namespace.process] = time.monotonic()
            self._activity[namespace.process] = activity
        for path, trace in traces.items():
            if trace is None or path in held:
                trace = Trace(min(since, trace.since if trace else since), read=True, writes=2)
            self._judge(path, trace)

    def _judge(self, path: Path, trace: Trace) -> None:
        kind = self._targets[path]
        ran = {process for process, last in self._ran.items() if last > trace.since}
        if kind in (_Kind.HIDDEN, _Kind.REWRITTEN) and trace.read and ran:
            raise SandboxError(
                f"{path} was replaced or created during the run, and the agent may have read it "
                "before it was hidden again, so nothing more goes to the model. "
                "Start the task again."
            )
        door = self._door
        if kind in _READ_ONLY and trace.writes > 1 and door and door.process in ran:
            raise SandboxError(
                f"{path} was replaced during the run, and a command may have changed it "
                "before it was read-only again. Check its content, and start the task again."
            )

    def _namespaces(self) -> list[Namespace]:
        if not (door := self._door):
            return []
        return [door, *Namespace.all_in(self._layout.vendor_record, self._layout.for_vendor)]

    def _uncovered(self, namespace: Namespace) -> dict[Path, _Kind]:
        boundary, mounted = namespace.boundary, namespace.mount_points()
        targets = self._for_commands if boundary is self._layout.for_commands else self._for_vendor
        return {
            path: kind
            for path, kind in targets.items()
            if str(path) not in mounted
            and os.path.lexists(path)
            and namespace.shows(path)
            and _shown(boundary).get(nearest_above(mounted, str(path)), Access.NONE)
            is not Access.NONE
        }

    def _restore(self, namespace: Namespace) -> set[Path]:
        restored: set[Path] = set()
        for _ in range(_TRIES):
            if not (uncovered := self._uncovered(namespace)):
                return restored
            restored.update(uncovered)
            kinds = {path: self._mount_for(path, kind) for path, kind in uncovered.items()}
            complaint = namespace.cover(self._layout.python, kinds)
        raise SandboxError(
            f"{min(uncovered)} was replaced during the run, and could not be protected again "
            f"({complaint[-200:] or 'it keeps changing'}). Start the task again."
        )

    def _mount_for(self, path: Path, kind: _Kind) -> str:
        if kind is not _Kind.REWRITTEN:
            return kind.value
        rewritten = self._layout.for_commands.rewritten
        # This folder is in sight of both namespaces, and read-only there.
        copy = self._layout.scratch.path / "door" / f"rewritten-{list(rewritten).index(path)}"
        if not copy.exists():
            copy.write_bytes(rewritten[path])
        return str(copy)


def _targets(boundary: Boundary) -> dict[Path, _Kind]:
    """Return the paths where the loss of a mount would give more access."""
    rules, targets = _shown(boundary), {}
    paths = {*dict(boundary.rules), *boundary.rewritten}
    for path in paths - {ROOT, *boundary.private, *boundary.links}:
        above, own = rules[nearest_above(rules, str(path))], rules.get(str(path))
        # The host replaces nothing in a copy.
        if above is Access.NONE or boundary.on_host(path.parent) != path.parent:
            continue
        if path in boundary.rewritten:
            targets[path] = _Kind.REWRITTEN
        elif own is Access.NONE:
            targets[path] = _Kind.HIDDEN
        elif above is Access.WRITE and os.path.lexists(path):
            is_pin = own is Access.WRITE and path not in boundary.sources
            targets[path] = _Kind.PINNED if is_pin else _Kind.GUARDED
    return targets


def _shown(boundary: Boundary) -> dict[str, Access]:
    """Return how much each path shows of the host's files."""
    return as_text(boundary.rules) | dict.fromkeys(map(str, boundary.private), Access.NONE)


def _is_held(path: Path, namespaces: list[Namespace]) -> bool:
    """Tell whether its content can be reached, or have been, in a way that leaves no trace."""
    try:
        file = path.lstat()
        if stat.S_ISDIR(file.st_mode):
            return any(path.iterdir())
    except FileNotFoundError:
        return False
    return file.st_nlink > 1 or any(namespace.holds(file) for namespace in namespaces)


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        file = os.lstat(path)
        return file.st_dev, file.st_ino
    return None
