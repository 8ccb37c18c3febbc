"""One task's sandbox, from its start to the end of its last process."""

import asyncio
import os
import shlex
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from enum import IntEnum, auto
from pathlib import Path
from typing import Self

from .._concurrency.blocking import in_thread
from .._concurrency.engine import engine
from .._concurrency.states import Progress
from .._concurrency.tasks import TaskOwner
from . import commands
from .backends.base import Backend
from .boundary import Access, Boundary
from .commands import CommandResult
from .door import Door, open_door
from .git.record import Record
from .git.sync import GitSync
from .hosts import AllowedHosts
from .layout import Layout, SandboxError, VendorAccess, find_bash
from .masks import Masks
from .scratch import Scratch

_TMP = Path("/tmp")


class SandboxState(IntEnum):
    UNUSED = auto()
    STARTING = auto()
    LAID_OUT = auto()
    OPEN = auto()
    ENDING = auto()
    ENDED = auto()


class Sandbox:
    """Get one from `Job.sandbox`. Its methods work on any asyncio loop.

    `async with` starts it in the background, so that a vendor's binary can start meanwhile, and
    ends it. Name it in the `Session`: the core then waits for it, runs `verify_command` in it,
    stops the run if it dies, and ends it after a task that has used it.
    """

    def __init__(
        self,
        boundary: Boundary,
        environment: Mapping[str, str],
        scratch: Scratch,
        backend: Callable[[], Awaitable[Backend]],
        *,
        shared: Mapping[Path, Access] | None = None,
        vendor: VendorAccess | None = None,
        ports: Sequence[int] = (),
    ) -> None:
        self.boundary = boundary
        """Once it is open, as a command sees it: with the private folders and their links."""
        self.git = Record()
        """What its commands did to the real repositories. Complete once it has ended."""
        self._environment = dict(environment)
        self._parent = scratch
        self._find_backend = backend
        self._shared = shared or {}
        self._vendor = vendor
        self._hosts = AllowedHosts(boundary.allowed_hosts, ports=() if boundary.network else ports)
        self._masks = Masks()
        self._progress = Progress(SandboxState.UNUSED)
        self._error: SandboxError | None = None
        self._on_failure: Callable[[str], None] = lambda problem: None
        self._tasks = TaskOwner(self._fail)

    async def __aenter__(self) -> Self:
        try:
            await engine().call(self._reach(SandboxState.LAID_OUT))
        except BaseException:
            await self.end()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.end()

    @property
    def alive(self) -> bool:
        """False once it has ended. Make a process's `reusable` and `alive` depend on this."""
        return self._progress.state < SandboxState.ENDING and self._masks.current

    @property
    def environment(self) -> Mapping[str, str]:
        """Every variable that a command gets."""
        return self._environment

    @property
    def shell(self) -> Path:
        """A program named bash for the vendor's binary, which runs the real one in the sandbox."""
        return self._layout.shell

    @property
    def python(self) -> Path:
        """An interpreter for scripts beside the vendor's binary, which no command can change."""
        return self._layout.python

    @property
    def blocked_hosts(self) -> list[str]:
        """The hosts that commands have asked for so far, and that `allowed_hosts` ruled out."""
        return self._hosts.blocked

    def launcher(self, keep_variables: Collection[str]) -> Path:
        """Return a program that starts the vendor's binary under the same mounts, with the network.

        Of this program's variables it keeps only those named. Start it before any command has run.
        Give the binary a `HOME` and a `PATH` that no command can write to, and see that it runs
        no git in the workspace: only its shells lead through the door.
        """
        dropped = [n for n in os.environ if n.isidentifier() and n not in keep_variables]
        script = self._layout.scratch.path / "launch"
        text = f'#!/bin/sh\nunset {shlex.join(dropped)} 2>/dev/null\n{self._vendor_command} "$@"\n'
        # If we opened it, a fork on another thread could hold it open, and it would not start.
        subprocess.run(["/bin/sh", "-c", 'printf %s "$1" >"$0"', script, text], check=True)
        script.chmod(0o700)
        return script

    async def ready(self) -> None:
        """Start it if need be, and wait until it takes commands. Raise `SandboxError` if not."""
        await engine().call(self._reach(SandboxState.OPEN))

    async def run(
        self, command: str, *, timeout: float | None = None, silence: float | None = None
    ) -> CommandResult:
        """Run a bash command, until `timeout`, or until `silence` seconds pass with no output."""
        await self.ready()
        await self.sync_git()
        argv = [find_bash(), "--noprofile", "--norc", "-c", commands.READ_AND_RUN]
        output, code = commands.Output(), None
        with self._door.connect() as door:
            try:
                with commands.as_file(command) as text:
                    await self._ask(door, argv, [text.fileno(), output.writing, output.writing])
            finally:
                os.close(output.writing)
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    code = await commands.exit_or_silence(door, output, silence)
        return CommandResult(code, output.text())

    @asynccontextmanager
    async def started(
        self,
        argv: Sequence[str],
        streams: Sequence[int],
        env: Mapping[str, str] | None = None,
        *,
        standby: bool = False,
    ) -> AsyncIterator[Callable[[], Awaitable[int]]]:
        """Run a program on three descriptors, and yield a function that waits for its exit code.

        Leaving the block kills it. Close your own copies of the descriptors inside the block.
        `standby` is for a program that does nothing until the host has permitted a call.
        """
        await self.ready()
        if not standby:
            await self.sync_git()
        with self._door.connect() as door:
            await self._ask(door, argv, streams, env)
            yield lambda: commands.exit_code(door)

    async def pause(self, paused: bool) -> None:
        """Stop all of its processes, or let them go on."""
        if self._progress.state is SandboxState.OPEN:
            with self._door.connect() as door, suppress(OSError, SandboxError):
                number = signal.SIGSTOP if paused else signal.SIGCONT
                await commands.ask(door, {"signal": int(number)})
                await commands.exit_code(door)

    async def sync_git(self) -> None:
        """Bring the private git folders and the real ones in step, as is due before any tool."""
        await engine().call(self._sync_git())

    def on_failure(self, callback: Callable[[str], None]) -> None:
        """Have the engine call this if the sandbox dies, or if a hidden file may have been read."""
        self._on_failure = callback

    async def check(self) -> bool:
        """Tell, on the engine, whether what its commands have printed may go to a model."""
        if self._progress.state is SandboxState.OPEN and self._git.has_begun:
            await self._sync_git()
        if self._progress.state is SandboxState.OPEN and (exposed := await self._masks.exposure()):
            self._fail(SandboxError(exposed))
        return self._error is None

    async def end(self) -> None:
        """End all of its processes, and remove its private folders."""
        await engine().call(self._end())

    async def _ask(
        self,
        door: socket.socket,
        argv: Sequence[str],
        streams: Sequence[int],
        env: Mapping[str, str] | None = None,
    ) -> None:
        request = {"argv": list(argv), "cwd": str(self.boundary.workspace), "env": dict(env or {})}
        try:
            await commands.ask(door, request, streams)
        except OSError:
            raise SandboxError("it has ended.") from None

    # All below runs on the engine.

    async def _reach(self, state: SandboxState) -> None:
        if self._progress.state is SandboxState.UNUSED:
            self._progress.advance(SandboxState.STARTING)
            life = self._tasks.start(self._live())
            life.add_done_callback(lambda _: self._progress.advance(SandboxState.ENDED))
        await self._progress.reached(state)
        if self._progress.state >= SandboxState.ENDING:
            raise self._error or SandboxError("it has ended.")

    async def _end(self) -> None:
        if self._progress.state is SandboxState.UNUSED:
            self._progress.advance(SandboxState.ENDED)
        self._progress.advance(SandboxState.ENDING)
        await self._progress.reached(SandboxState.ENDED)

    async def _sync_git(self) -> None:
        try:
            if self._progress.state is SandboxState.OPEN:
                await self._git.sync(self._layout.python)
        except OSError as error:
            self._fail(SandboxError(f"git could not be set up in it ({error})."))

    async def _before_command(self) -> None:
        if not self._git.has_begun:  # Later ones follow a check, or a call that was permitted.
            await self._sync_git()

    async def _live(self) -> None:
        backend = await self._find_backend()
        scratch = self._parent.child("s-")
        async with AsyncExitStack() as stack:
            stack.push_async_callback(in_thread, scratch.remove)
            await in_thread(self._lay_out, backend, scratch)
            stack.push_async_callback(self._git.end)
            if not backend.has_namespaces:
                stack.push_async_callback(in_thread, scratch.end_processes)
            listener = (
                stack.enter_context(listen_at(self._layout.address)) if self._vendor else None
            )
            self._progress.advance(SandboxState.LAID_OUT)
            await stack.enter_async_context(self._masks.remembering(self._layout))
            door = self._door = await stack.enter_async_context(
                open_door(backend, self._layout, self._door_settings())
            )
            await stack.enter_async_context(self._hosts.serving(door.listeners))
            await stack.enter_async_context(self._serving(door, listener))
            if backend.has_namespaces:
                await stack.enter_async_context(self._masks.watching(door.pid, self._fail))
                self.boundary = self._layout.for_commands.seen_from(Path(f"/proc/{door.pid}/root"))
            else:
                self.boundary = self._layout.for_commands
            self._progress.advance(SandboxState.OPEN)
            await self._progress.reached(SandboxState.ENDING)

    def _lay_out(self, backend: Backend, scratch: Scratch) -> None:
        if self.boundary.isolated and not backend.has_namespaces:
            raise SandboxError(
                "this system cannot mount an isolated copy at the workspace's path. Use a git "
                "worktree instead."
            )
        git = self._git = GitSync(
            self.boundary, scratch, self.git, has_mounts=backend.has_namespaces
        )
        layout = self._layout = Layout.make(git.shown, scratch, self._shared, self._vendor)
        if self._vendor:
            self._vendor_command = backend.around_vendor(layout, self._vendor.program)
        private = self.boundary.private
        usual = {"TMPDIR": str(_TMP if backend.has_namespaces and _TMP in private else layout.temp)}
        if private and not backend.has_namespaces:
            (layout.temp / "home").mkdir()
            self._environment["HOME"] = str(layout.temp / "home")
        for_git = git.variables(scratch.path / "door", self._environment)
        self._environment = {
            **usual,
            **self._hosts.environment,
            **self._environment,
            **for_git,
            **scratch.mark,
        }

    def _door_settings(self) -> dict[str, object]:
        return {
            "environment": self._environment,
            "ports": self._hosts.ports,
        }

    @asynccontextmanager
    async def _serving(self, door: Door, listener: socket.socket | None) -> AsyncIterator[None]:
        async def watch() -> None:
            await door.ended()
            raise SandboxError("it has died, so no further command can run. Start the task again.")

        tasks = TaskOwner(self._fail)
        tasks.start(watch())
        if listener:
            tasks.start(door.admit_all(listener, self._before_command))
        try:
            yield
        finally:
            tasks.cancel()
            await tasks.wait(1)

    def _fail(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error if isinstance(error, SandboxError) else SandboxError(f"{error!r}.")
            if self._progress.state < SandboxState.ENDING:
                self._on_failure(str(self._error))
        self._progress.advance(SandboxState.ENDING)


def listen_at(address: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    folder = os.open(address.parent, os.O_RDONLY)
    try:
        # A socket's address holds only about 100 bytes, and on Linux this one is short.
        by_descriptor = Path(f"/proc/self/fd/{folder}")
        listener.bind(str(by_descriptor / address.name if by_descriptor.exists() else address))
        listener.listen()
        listener.setblocking(False)
        return listener
    except OSError:
        listener.close()
        raise
    finally:
        os.close(folder)
