"""Makes every `connect` call of the sandbox, on threads of the door that are outside the filter.

It works on copies of the caller's socket and address, and never lets the caller's own call go on:
another thread could have changed either since the check.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import errno
import os
import select
import struct

from . import listeners
from .syscalls import call, restrict

_RECEIVE, _SEND, _IS_WAITING, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x80082102, 0x40082104
_WAKE_ON_THIS_CORE = 1
_PIDFD_THREAD = os.O_EXCL
_MAX_ADDRESS = 128
_UNIX = struct.pack("H", _socket.AF_UNIX)
_INTERRUPT = _signal.SIGURG
_WATCH_MILLISECONDS = 10


def start() -> None:
    """Bind this thread by the filter, and serve it from another."""
    broker, bound = Broker(), _thread.allocate_lock()
    bound.acquire()
    _signal.signal(_INTERRUPT, lambda *_: None)

    def serve() -> None:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals() - {_INTERRUPT})
        bound.acquire()
        try:
            broker.serve()
        finally:
            os._exit(1)  # Or every later call would hang.

    _thread.start_new_thread(serve, ())
    broker.attach(restrict(brokered=True))
    bound.release()


class Request:
    """One call of `connect`, whose thread waits for the answer unless a signal interrupts it."""

    def __init__(self, notices: int, notice: bytes) -> None:
        self._notices = notices
        self._id, self.thread, self._descriptor, self._pointer, self._size = struct.unpack_from(
            "8sI20xi4xQi", notice
        )

    def copy(self) -> tuple[_socket.socket, bytes]:
        try:
            process = call("pidfd_open", self.thread, _PIDFD_THREAD)
        except OSError:  # Before Linux 6.9.
            leader = listeners.field(f"/proc/{self.thread}/status", b"Tgid:")
            process = call("pidfd_open", int(leader))
        try:
            copy = call("pidfd_getfd", process, self._descriptor)
        finally:
            os.close(process)
        try:
            address = self._address()
            return _socket.socket(fileno=copy), address
        except OSError:
            os.close(copy)
            raise

    def waits(self) -> bool:
        return _control(self._notices, _IS_WAITING, self._id)

    def answer(self, error: int) -> bool:
        return _control(self._notices, _SEND, struct.pack("8sqiI", self._id, 0, -error, 0))

    def _address(self) -> bytes:
        if not 0 <= self._size <= _MAX_ADDRESS:
            raise OSError(errno.EINVAL, "")
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            address = os.pread(memory, self._size, self._pointer)
        except (OSError, OverflowError):
            address = b""
        os.close(memory)
        if len(address) < self._size:
            raise OSError(errno.EFAULT, "")
        return address


class Broker:
    def __init__(self) -> None:
        self._blocking: dict[Request, int] = {}  # Each with the thread that serves it, or 0.
        self._turns: dict[int, _thread.LockType] = {}  # The last request's, by socket.
        self._unheard: dict[tuple[int, bytes], int] = {}  # By socket and address.

    def attach(self, notices: int) -> None:
        self._notices = notices
        _control(notices, _SET_FLAGS, _WAKE_ON_THIS_CORE)  # Quicker, from Linux 6.6.

    def serve(self) -> None:
        events = select.poll()
        events.register(self._notices, select.POLLIN)
        while True:
            notice = ctypes.create_string_buffer(80)
            ready = events.poll(_WATCH_MILLISECONDS if self._blocking else None)
            if ready and _control(self._notices, _RECEIVE, notice):
                request = Request(self._notices, notice.raw)
                try:
                    self._take(request)
                except (OSError, LookupError) as error:
                    request.answer(getattr(error, "errno", errno.EPERM))
            # A signal that has interrupted the caller must interrupt its stand-in too.
            for request, thread in self._blocking.copy().items():
                if thread and not request.waits():
                    try:
                        call("tgkill", os.getpid(), thread, _INTERRUPT)
                    except ProcessLookupError:
                        continue

    def _take(self, request: Request) -> None:
        socket, address = request.copy()
        inode = os.fstat(socket.fileno()).st_ino
        earlier = self._turns.get(inode)
        if not earlier and not os.get_blocking(socket.fileno()):
            self._connect(request, socket, address)
            return
        turn = self._turns[inode] = _thread.allocate_lock()
        turn.acquire()
        self._blocking[request] = 0

        def finish() -> None:
            del self._blocking[request]
            if self._turns.get(inode) is turn:
                del self._turns[inode]
            turn.release()

        def work() -> None:
            self._blocking[request] = _thread.get_native_id()
            try:
                if earlier:
                    earlier.acquire()
                self._connect(request, socket, address)
            finally:
                finish()

        try:
            _thread.start_new_thread(work, ())
        except RuntimeError:
            finish()
            socket.close()
            request.answer(errno.EAGAIN)

    def _connect(self, request: Request, socket: _socket.socket, address: bytes) -> None:
        """The kernel repeats a call that a signal has interrupted, which must not connect twice."""
        attempt = os.fstat(socket.fileno()).st_ino, address
        error = self._unheard.pop(attempt, errno.EINTR)
        while error == errno.EINTR and request.waits():
            try:
                error = _connect(socket, address, request.thread)
            except OSError as failure:
                error = failure.errno or errno.EPERM
            except LookupError:
                error = errno.ECONNREFUSED
        socket.close()  # First, so that the caller's own close is the last.
        if error != errno.EINTR and not request.answer(error):
            self._unheard[attempt] = error


def _connect(socket: _socket.socket, address: bytes, thread: int) -> int:
    name = address[2:]
    if socket.family != _socket.AF_UNIX or address[:2] != _UNIX or not name:
        return call("connect", socket.fileno(), address, len(address))
    if name.startswith(b"\0"):
        return _connect_inside(socket, name, listeners.has_name(name, socket.type))
    file = os.open(_as_seen_by(thread, name.partition(b"\0")[0]), os.O_PATH)
    try:
        is_own = listeners.has_file(file, socket.type, thread)
        return _connect_inside(socket, b"/proc/self/fd/%d" % file, is_own)
    finally:
        os.close(file)


def _connect_inside(socket: _socket.socket, name: bytes, is_own: bool) -> int:
    if not is_own:
        return errno.ECONNREFUSED
    call("connect", socket.fileno(), _UNIX + name, len(_UNIX + name))
    # A second line of defense, as inode numbers can repeat. A process outside has no id here.
    if not socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED):
        socket.shutdown(_socket.SHUT_RDWR)
        return errno.ECONNREFUSED
    return 0


def _as_seen_by(thread: int, path: bytes) -> bytes:
    for own in (b"/proc/self/", b"/proc/thread-self/"):
        if path.startswith(own):
            return b"/proc/%d/%s" % (thread, path[len(own) :])
    return b"/proc/%d/%s/%s" % (thread, b"root" if path.startswith(b"/") else b"cwd", path)


def _control(notices: int, command: int, argument: object) -> bool:
    while True:
        try:
            call("ioctl", notices, command, argument)
        except InterruptedError:
            continue
        except OSError:
            return False
        return True
