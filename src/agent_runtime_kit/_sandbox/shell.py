"""The kit's shell: one command, inside a boundary, with bounded output and nothing left behind."""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from .boundary import Boundary
from .bubblewrap import Bubblewrap, Launch, open_file
from .reaper import MARK
from .seatbelt import Seatbelt

Sandbox = Bubblewrap | Seatbelt

KEPT_BYTES = 15_000  # Of the output's start, and as many of its end.
# The command comes on standard input, because one argument holds only 128 KB.
_READ_AND_RUN = "IFS= read -rd '' _command; eval \"$_command\" </dev/null"
_LAST_OUTPUT = 0.2


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None if it ran out of time."""
    output: str

    def __str__(self) -> str:
        late = self.exit_code is None
        status = "Timed out, and was stopped" if late else f"Exit code {self.exit_code}"
        return f"{status}\n{self.output}"


async def run_command(
    command: str,
    sandbox: Sandbox | None,
    boundary: Boundary,
    env: Mapping[str, str],
    timeout: float | None,
    silence: float | None = None,
) -> CommandResult:
    """Run until the command ends, `timeout` has passed, or it has been silent for `silence`."""
    assert sandbox or not boundary.confines
    bash = shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/bash"
    argv = [bash, "--noprofile", "--norc", "-c", _READ_AND_RUN]
    with ExitStack() as files:
        launch = sandbox.wrap(argv, boundary, env, files) if sandbox else Launch(argv, env)
        transport, capture = await asyncio.get_running_loop().subprocess_exec(
            _Capture,
            *launch.argv,
            stdin=open_file(command.encode(errors="replace"), files),
            stderr=subprocess.STDOUT,
            cwd=boundary.workspace,
            env={**launch.env, MARK: env.get(MARK, "")},
            pass_fds=launch.pass_fds,
            start_new_session=True,
        )
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(capture.exit_or_silence(silence), timeout)
        exit_code = transport.get_returncode()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        try:
            # An unconfined daemon may hold the pipe open until the task ends.
            await asyncio.wait([capture.closed], timeout=_LAST_OUTPUT)
        finally:
            transport.close()
    return CommandResult(exit_code, capture.text())


class _Capture(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.closed: asyncio.Future[None] = loop.create_future()
        self._head = self._tail = b""
        self._size = 0
        self._last_output = time.monotonic()

    async def exit_or_silence(self, silence: float | None) -> None:
        while not self.exited.done():
            left = None if silence is None else self._last_output + silence - time.monotonic()
            if left is not None and left <= 0:
                return
            await asyncio.wait([self.exited], timeout=left)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:][-KEPT_BYTES:])[-KEPT_BYTES:]
        self._size += len(data)
        self._last_output = time.monotonic()

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def text(self) -> str:
        cut = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {cut:,} bytes of output cut ...]\n".encode() if cut else b""
        return (self._head + gap + self._tail).decode(errors="replace")
