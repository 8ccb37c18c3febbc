"""The first process of a sandbox, and the only way in. It starts each command that it is handed.

The kit passes it connections over a control socket. Each brings one request, with the command's
three standard descriptors, and gets the exit code back. Hanging up kills the command's process
group. When the control socket closes, the door exits, and on Linux all else in the sandbox ends.
"""

from __future__ import annotations

import marshal
import os
import selectors
import signal
import socket
import struct
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NUMBER = struct.Struct("!i")


class Door:
    def __init__(self, control: socket.socket, environment: dict[str, str]) -> None:
        self._control = control
        self._environment = environment
        self._callers: dict[int, socket.socket] = {}  # By the process id of their command.
        self._events = selectors.DefaultSelector()

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # A first process gets only the signals that it handles, so the agent cannot end it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._events.register(woken, selectors.EVENT_READ)
        self._events.register(self._control, selectors.EVENT_READ)
        while True:
            for key, _ in self._events.select():
                if key.fileobj is self._control:
                    message, descriptors = receive_descriptors(self._control, 1)
                    if not message:
                        return
                    for descriptor in descriptors:
                        self._admit(socket.socket(fileno=descriptor))
                elif key.fileobj == woken:
                    os.read(woken, 4096)
                    self._reap()
                elif key.data in self._callers:
                    self._dismiss(key.data).close()
                    with suppress(OSError):
                        os.killpg(key.data, signal.SIGKILL)

    def _admit(self, caller: socket.socket) -> None:
        try:
            request, streams = receive(caller)
        except (OSError, EOFError):
            caller.close()
            return
        try:
            if "signal" in request:
                self._signal_all(request["signal"])
                _answer(caller, 0)
            else:
                pid = self._spawn(request, streams)
                self._callers[pid] = caller
                self._events.register(caller, selectors.EVENT_READ, pid)
        except (OSError, ValueError) as error:
            with suppress(OSError, IndexError):
                os.write(streams[2], f"The command did not start: {error}\n".encode())
            _answer(caller, 127 if isinstance(error, FileNotFoundError) else 126)
        finally:
            for stream in streams:
                os.close(stream)

    def _spawn(self, request: dict[str, Any], streams: list[int]) -> int:
        environment = {**self._environment, **request["env"]}
        os.chdir(request["cwd"])
        os.putenv("PATH", environment.get("PATH", os.defpath))
        return os.posix_spawnp(
            request["argv"][0],
            request["argv"],
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, n) for n, fd in enumerate(streams)],
            setsid=True,
            setsigmask=(),
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        )

    def _signal_all(self, number: int) -> None:
        # Without a process namespace, -1 would mean all of the user's processes.
        for target in [-1] if os.getpid() == 1 else [-pid for pid in self._callers]:
            with suppress(ProcessLookupError):
                os.kill(target, number)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._callers:
                    code = os.waitstatus_to_exitcode(ended[1])
                    _answer(self._dismiss(ended[0]), code if code >= 0 else 128 - code)

    def _dismiss(self, pid: int) -> socket.socket:
        caller = self._callers.pop(pid)
        self._events.unregister(caller)
        return caller


def _answer(caller: socket.socket, code: int) -> None:
    with caller, suppress(OSError):
        caller.sendall(NUMBER.pack(code))


def receive(connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """Read a message: its size, with any descriptors, and then its data."""
    connection.setblocking(True)
    size, descriptors = receive_descriptors(connection, NUMBER.size)
    if len(size) < NUMBER.size:
        raise EOFError
    data, (wanted,) = b"", NUMBER.unpack(size)
    while len(data) < wanted and (part := connection.recv(wanted - len(data))):
        data += part
    return marshal.loads(data), descriptors


def receive_descriptors(connection: socket.socket, size: int) -> tuple[bytes, list[int]]:
    data, descriptors, _, _ = socket.recv_fds(connection, size, 3)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return data, descriptors


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # No command may inherit the control socket.
    settings, _ = receive(control)
    if settings["filter_calls"]:
        sys.path.insert(0, os.path.dirname(__file__))  # noqa: PTH120
        __import__("syscalls").restrict(settings["filter_calls"])
    # The kit serves these ports from outside, so nothing but their listeners has to cross.
    listeners = [socket.create_server(("127.0.0.1", port)) for port in settings["ports"]]
    socket.send_fds(control, [b"!"], [listener.fileno() for listener in listeners])
    for listener in listeners:
        listener.close()
    Door(control, settings["environment"]).serve()


if __name__ == "__main__":
    main()
    os._exit(0)
