"""The host's end of a sandbox's first process, which is `inside/door.py`."""

import asyncio
import os
import socket
import subprocess
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from .._concurrency.blocking import in_thread
from .backends.base import Backend
from .commands import ask, readable
from .layout import Layout, SandboxError

_STARTING = 20.0
_ENDING = 2.0
_MAX_LISTENERS = 250  # What one message can carry.


@dataclass(frozen=True)
class Door:
    control: socket.socket
    pid: int
    """As the host knows it."""
    listeners: list[socket.socket]
    """Those of the ports that were asked for, on the sandbox's own loopback."""

    def admit(self, caller: socket.socket) -> None:
        """Hand a connection over, from any thread. If the sandbox has ended, it just closes."""
        with caller, suppress(OSError):
            socket.send_fds(self.control, [b"!"], [caller.fileno()])

    def connect(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        self.admit(theirs)
        return ours

    async def admit_all(
        self, listener: socket.socket, before: Callable[[], Awaitable[None]]
    ) -> None:
        while True:
            with (await asyncio.get_running_loop().sock_accept(listener))[0] as caller:
                await before()
                self.admit(caller)

    async def ended(self) -> None:
        """The door sends nothing after its greeting, so whatever comes is its end."""
        await readable(self.control)


@asynccontextmanager
async def open_door(
    backend: Backend, layout: Layout, settings: Mapping[str, object]
) -> AsyncIterator[Door]:
    """When the block has ended, so has every process that the back end can account for."""
    log = layout.scratch.path / "log"
    control, theirs = socket.socketpair()
    with control, ExitStack() as listening:
        with theirs, log.open("wb") as errors, ExitStack() as files:
            launch = backend.around_door(layout, files)
            # Not on a thread: bubblewrap ends with the thread that started it.
            process = subprocess.Popen(
                launch.argv,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                cwd="/",
                env=layout.scratch.mark,
                pass_fds=launch.pass_fds,
                start_new_session=True,
            )
        try:
            listeners = [
                listening.enter_context(s) for s in await _greeting(control, settings, log)
            ]
            pid = _first_child(process.pid) if backend.has_namespaces else process.pid
            yield Door(control, pid, listeners)
        finally:
            with suppress(OSError):
                control.shutdown(socket.SHUT_RDWR)
            await in_thread(_end, process)


async def _greeting(
    control: socket.socket, settings: Mapping[str, object], log: Path
) -> list[socket.socket]:
    with suppress(OSError, TimeoutError):
        async with asyncio.timeout(_STARTING):
            await ask(control, settings)
            await readable(control)
        greeting, descriptors, _, _ = socket.recv_fds(control, 1, _MAX_LISTENERS)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if greeting:
            return [socket.socket(fileno=descriptor) for descriptor in descriptors]
    raise SandboxError(f"it did not start ({log.read_text(errors='replace').strip()[-300:]}).")


def _first_child(pid: int) -> int:
    with suppress(OSError, IndexError):
        # Far quicker than a search through all processes, but not every kernel has it.
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
    return next((child.pid for child in psutil.Process(pid).children()), pid)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Bubblewrap exits once its process namespace is empty."""
    killer = threading.Timer(_ENDING, process.kill)
    killer.daemon = True
    killer.start()
    process.wait()  # With a timeout it would poll.
    killer.cancel()
