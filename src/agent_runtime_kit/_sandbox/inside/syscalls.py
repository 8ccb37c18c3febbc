"""What mounts and namespaces cannot stop on Linux, stopped by a filter of system calls."""

import _socket
import ctypes
import errno
import os
import struct

_ARM = os.uname().machine == "aarch64"
_ARCHITECTURE = 0xC00000B7 if _ARM else 0xC000003E
_X32_CALLS = 0x40000000
# On x86-64, and on AArch64.
_NUMBERS = {
    "add_key": (248, 217),
    "chown": (92, 54),  # AArch64 has only fchownat for this and lchown.
    "connect": (42, 203),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "lchown": (94, 54),
    "pidfd_getfd": (438, 438),
    "pidfd_open": (434, 434),
    "prctl": (157, 167),
    "request_key": (249, 218),
    "seccomp": (317, 277),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
}
_SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER_MODE = 4, 22, 38, 2
_SET_FILTER, _NEW_LISTENER = 1, 8
_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    """Make a system call. Unlike Python's own functions, it does not try again after a signal."""
    padded = (_NUMBERS[name][_ARM], *arguments, 0, 0, 0, 0, 0)[:6]
    result: int = _libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in padded))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def restrict(brokered: bool) -> int:
    """Bind this thread and all that it starts. If brokered, return the broker's descriptor."""
    program = _filter(brokered)
    steps = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    call("prctl", _SET_DUMPABLE, 0)  # Or a command could read the door's memory and descriptors.
    call("prctl", _SET_NO_NEW_PRIVS, 1)
    if brokered:
        return call("seccomp", _SET_FILTER, _NEW_LISTENER, header)
    return call("prctl", _SET_SECCOMP, _FILTER_MODE, header)


def _filter(brokered: bool) -> bytes:
    """Allow only sockets that a network namespace or the broker confines.

    A read-only mount does not stop a connection to a Unix socket of the host's, such as Docker's.
    A datagram socket and io_uring can reach those without a call of `connect`.
    """
    # The user's keyrings, which may hold Kerberos tickets, belong to no namespace.
    calls = dict.fromkeys(("io_uring_setup", "add_key", "keyctl", "request_key"), "deny")
    calls |= {"socket": "socket", "socketpair": "unix"}
    if brokered:
        calls |= {"connect": "ask", "prctl": "prctl"}
    if os.getuid() == 0:
        # As root, tar and cp restore owners, but no other user exists in the sandbox.
        calls |= dict.fromkeys(("chown", "fchown", "fchownat", "lchown"), "skip")
    load, mask, equal, at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    # Each step: its label, operation, operand, and where to go if true and if false.
    steps = [
        ("", load, 4, "", ""),
        ("", equal, _ARCHITECTURE, "", "deny"),
        ("", load, 0, "", ""),
        *(("", equal, _NUMBERS[name][_ARM], label, "") for name, label in calls.items()),
        ("", at_least, _X32_CALLS, "deny", "allow"),
        # The broker could not serve a process that had closed its memory to others.
        ("prctl", load, 16, "", ""),
        ("", equal, _SET_DUMPABLE, "", "allow"),
        ("", load, 24, "", ""),
        ("", equal, 0, "skip", "allow"),
        ("socket", load, 16, "", ""),
        ("", equal, _socket.AF_INET, "allow", ""),
        ("", equal, _socket.AF_INET6, "allow", ""),
        ("", equal, _socket.AF_NETLINK, "allow", "unix" if brokered else "deny"),
        ("unix", load, 16, "", ""),
        ("", equal, _socket.AF_UNIX, "", "deny"),
        ("", load, 24, "", ""),
        ("", mask, 0xF, "", ""),
        ("", equal, _socket.SOCK_STREAM, "allow", ""),
        ("", equal, _socket.SOCK_SEQPACKET, "allow", "deny"),
        ("deny", give, 0x50000 | errno.EPERM, "", ""),
        ("skip", give, 0x50000, "", ""),
        ("ask", give, 0x7FC00000, "", ""),
        ("allow", give, 0x7FFF0000, "", ""),
    ]
    place = {step[0]: index for index, step in enumerate(steps)}
    return b"".join(
        struct.pack("HBBI", code, *(place[to] - index - 1 if to else 0 for to in jumps), operand)
        for index, (_, code, operand, *jumps) in enumerate(steps)
    )
