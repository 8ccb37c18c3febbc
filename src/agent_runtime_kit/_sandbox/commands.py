"""Commands in a sandbox, from the host's side of its door."""

import asyncio
import marshal
import os
import socket
import struct
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from .layout import SandboxError

KEPT_BYTES = 15_000  # Of the output's start, and as many of its end.
# The command comes on standard input, because one argument holds only 128 KB.
READ_AND_RUN = "IFS= read -rd '' _command; eval \"$_command\" </dev/null"
_NUMBER = struct.Struct("!i")
_PIPE_SIZE = 1 << 20  # The most that a pipe can hold.


@dataclass(frozen=True)
class CommandResult:
    """How a command in the sandbox ended. As a string, it is the text for a model."""

    exit_code: int | None
    """None if it ran out of time."""
    output: str
    """Standard output and error together. Long output keeps its first and last 15,000 bytes."""

    def __str__(self) -> str:
        late = self.exit_code is None
        status = "Timed out, and was stopped" if late else f"Exit code {self.exit_code}"
        return f"{status}\n{self.output}"


async def ask(
    door: socket.socket, request: Mapping[str, object], streams: Sequence[int] = ()
) -> None:
    data = marshal.dumps(dict(request), 4)
    door.setblocking(False)
    socket.send_fds(door, [_NUMBER.pack(len(data))], streams)
    await asyncio.get_running_loop().sock_sendall(door, data)


async def exit_code(door: socket.socket) -> int:
    with suppress(OSError, struct.error):
        (code,) = _NUMBER.unpack(await asyncio.get_running_loop().sock_recv(door, _NUMBER.size))
        return int(code)
    raise SandboxError("it exited while a command was running. Start the task again.")


def as_file(text: str) -> IO[bytes]:
    """In memory where that is possible, so that a command also starts on a full disk."""
    in_memory = hasattr(os, "memfd_create")
    file = os.fdopen(os.memfd_create("command"), "w+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(text.encode(errors="replace"))
    file.seek(0)
    return file


class Output:
    """Keeps both ends of what a command prints.

    It reads on after the command has ended, or a server that this left running would die of its
    next line of log.
    """

    def __init__(self) -> None:
        self._reading, self.writing = os.pipe()
        self.last_heard = time.monotonic()
        self._head = self._tail = b""
        self._size = 0
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._reading, False)
        self._loop.add_reader(self._reading, self._read)

    def text(self) -> str:
        self._read()
        cut = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {cut:,} bytes of output cut ...]\n".encode() if cut else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def _read(self) -> None:
        if self._reading < 0:
            return
        with suppress(BlockingIOError):
            if not (data := os.read(self._reading, _PIPE_SIZE)):
                self._loop.remove_reader(self._reading)
                os.close(self._reading)
                self._reading = -1
            room = KEPT_BYTES - len(self._head)
            self._head += data[:room]
            self._tail = (self._tail + data[room:][-KEPT_BYTES:])[-KEPT_BYTES:]
            self._size += len(data)
            self.last_heard = time.monotonic()


async def exit_or_silence(door: socket.socket, output: Output, silence: float | None) -> int | None:
    """Return the exit code, or None once the command has printed nothing for `silence` seconds."""
    while True:
        left = None if silence is None else output.last_heard + silence - time.monotonic()
        if left is not None and left <= 0:
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(left):
                await readable(door)
            return await exit_code(door)


async def readable(connection: socket.socket | int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection)
