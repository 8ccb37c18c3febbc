"""What mounts and namespaces cannot stop on Linux, stopped by a filter of system calls."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct

# Audit architecture, then the numbers of socket and socketpair.
SYSCALLS = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425
_X32_CALLS = 0x40000000
_SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER_MODE = 4, 22, 38, 2


def restrict(settings: dict[str, bool]) -> None:
    """Bind this process and all that it starts. `settings["network"]` is the task's."""
    program = _socket_filter()
    steps = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    _prctl(_SET_DUMPABLE, 0)  # Or a command could read the door's memory and descriptors.
    _prctl(_SET_NO_NEW_PRIVS, 1)
    _prctl(_SET_SECCOMP, _FILTER_MODE, header)


def _prctl(option: int, value: int, data: bytes | None = None) -> None:
    libc, zero = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong(0)
    if libc.prctl(option, ctypes.c_ulong(value), data, zero, zero):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _socket_filter() -> bytes:
    """Allow only sockets that a network namespace confines.

    A read-only mount does not stop a connection to a Unix socket of the host's, such as Docker's.
    A datagram pair and io_uring can reach those too. A stream pair, which asyncio needs, cannot.
    """
    architecture, socket_call, socketpair_call = SYSCALLS[os.uname().machine]
    load, mask, equal, at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    # Each step: its label, operation, operand, and where to go if true and if false.
    steps: list[tuple[str, int, int, str, str]] = [
        ("", load, 4, "", ""),
        ("", equal, architecture, "", "deny"),
        ("", load, 0, "", ""),
        ("", at_least, _X32_CALLS, "deny", ""),
        ("", equal, _IO_URING_SETUP, "deny", ""),
        ("", equal, socketpair_call, "pair", ""),
        ("", equal, socket_call, "", "allow"),
        ("", load, 16, "", ""),
        ("", equal, socket.AF_INET, "allow", ""),
        ("", equal, socket.AF_INET6, "allow", ""),
        ("", equal, socket.AF_NETLINK, "allow", "deny"),
        ("pair", load, 24, "", ""),
        ("", mask, 0xF, "", ""),
        ("", equal, socket.SOCK_STREAM, "allow", ""),
        ("", equal, socket.SOCK_SEQPACKET, "allow", "deny"),
        ("deny", give, 0x50000 | errno.EPERM, "", ""),
        ("allow", give, 0x7FFF0000, "", ""),
    ]
    place = {step[0]: index for index, step in enumerate(steps)}
    return b"".join(
        struct.pack("HBBI", code, *(place[to] - index - 1 if to else 0 for to in jumps), operand)
        for index, (_, code, operand, *jumps) in enumerate(steps)
    )
