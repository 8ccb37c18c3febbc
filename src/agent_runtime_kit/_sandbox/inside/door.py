"""The first process of a sandbox, and the only way in. It starts each command that it is handed.

The kit passes it connections over a control socket. Each brings one request, with the command's
three standard descriptors, and gets the exit code back. Hanging up kills the command's process
group. When the control socket closes, the door exits, and on Linux all else in the sandbox ends.
"""

# Every task waits for these imports. The usual socket, signal and selectors would double the time.
import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import select
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NUMBER = struct.Struct("!i")
_STREAMS = 3


class Door:
    def __init__(self, control: _socket.socket, environment: dict[str, str]) -> None:
        self._control = control
        self._environment = environment
        self._callers: dict[int, _socket.socket] = {}  # By the process id of their command.
        self._events = select.poll()

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        # A first process gets only the signals that it handles, so the agent cannot end it.
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        self._events.register(woken, select.POLLIN)
        self._events.register(self._control, select.POLLIN)
        while True:
            ready = dict(self._events.poll())
            for pid in [pid for pid, caller in self._callers.items() if caller.fileno() in ready]:
                self._dismiss(pid).close()
                _attempt(os.killpg, pid, _signal.SIGKILL)
            if woken in ready:
                os.read(woken, 4096)
                self._reap()
            if self._control.fileno() in ready:
                message, descriptors = receive_descriptors(self._control, 1)
                if not message:
                    return
                for descriptor in descriptors:
                    self._admit(_socket.socket(fileno=descriptor))

    def _admit(self, caller: _socket.socket) -> None:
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
                self._events.register(caller, select.POLLIN)
        except (OSError, ValueError) as error:
            for stream in streams[2:]:
                said = f"The command did not start: {error}\n"
                _attempt(os.write, stream, said.encode(errors="replace"))
            _answer(caller, 127 if isinstance(error, FileNotFoundError) else 126)
        finally:
            for stream in streams:
                os.close(stream)

    def _spawn(self, request: "dict[str, Any]", streams: list[int]) -> int:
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
            setsigdef=_signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP},
        )

    def _signal_all(self, number: int) -> None:
        # Without a process namespace, -1 would mean all of the user's processes.
        for target in [-1] if os.getpid() == 1 else [-pid for pid in self._callers]:
            _attempt(os.kill, target, number)

    def _reap(self) -> None:
        while (ended := _attempt(os.waitpid, -1, os.WNOHANG)) and ended[0]:
            if ended[0] in self._callers:
                code = os.waitstatus_to_exitcode(ended[1])
                _answer(self._dismiss(ended[0]), code if code >= 0 else 128 - code)

    def _dismiss(self, pid: int) -> _socket.socket:
        caller = self._callers.pop(pid)
        self._events.unregister(caller)
        return caller


def _answer(caller: _socket.socket, code: int) -> None:
    _attempt(caller.sendall, NUMBER.pack(code))
    caller.close()


def _attempt(function: "Any", *arguments: object) -> "Any":
    try:
        return function(*arguments)
    except OSError:
        return None


def receive(connection: _socket.socket) -> "tuple[dict[str, Any], list[int]]":
    """Read a message: its size, with any descriptors, and then its data."""
    connection.setblocking(True)
    size, descriptors = receive_descriptors(connection, NUMBER.size)
    if len(size) < NUMBER.size:
        raise EOFError
    data, (wanted,) = b"", NUMBER.unpack(size)
    while len(data) < wanted and (part := connection.recv(wanted - len(data))):
        data += part
    return marshal.loads(data), descriptors


def receive_descriptors(connection: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    data, extras, _, _ = connection.recvmsg(size, _socket.CMSG_LEN(_STREAMS * NUMBER.size))
    descriptors = [number for *_, rights in extras for number in memoryview(rights).cast("i")]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return data, descriptors


def _listen(port: int) -> _socket.socket:
    listener = _socket.socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind((b"127.0.0.1", port))  # As bytes, the address needs no codec.
    listener.listen()
    return listener


def main(unix_sockets: str = "") -> None:
    """On Linux `unix_sockets` is "own" or "none", and the door filters system calls."""
    control = _socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # No command may inherit the control socket.
    if unix_sockets == "own":
        from . import broker

        broker.start()
    elif unix_sockets:
        from . import syscalls

        syscalls.restrict(brokered=False)
    settings, _ = receive(control)
    # The kit serves these ports from outside, so nothing but their listeners has to cross.
    listeners = [_listen(port) for port in settings["ports"]]
    rights = b"".join(struct.pack("i", listener.fileno()) for listener in listeners)
    control.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)] if rights else [])
    for listener in listeners:
        listener.close()
    Door(control, settings["environment"]).serve()
