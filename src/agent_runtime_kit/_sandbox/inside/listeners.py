"""Tells the sandbox's own Unix sockets from the host's. One is its own if a process inside listens.

The kernel says which file or abstract name each listener has, so links and renames change nothing.
"""

import _socket
import os
import struct

_SOCK_DIAG, _BY_FAMILY, _DUMP, _DONE = 4, 20, 0x301, 3
_LISTENING, _SHOW_NAME_AND_FILE = 1 << 10, 3
_NAME, _FILE = 0, 1
_REQUEST = struct.pack(
    "IHH8xB3xI4xI8x", 40, _BY_FAMILY, _DUMP, _socket.AF_UNIX, _LISTENING, _SHOW_NAME_AND_FILE
)
_own: set[int] = set()  # By cookie, which the kernel never uses twice.


def has_name(name: bytes, kind: int) -> bool:
    return _is_own(kind, _NAME, name)


def has_file(file: int, kind: int, thread: int) -> bool:
    """`file` is a descriptor, opened in the view of `thread`."""
    # The file system's own device, which on Btrfs and overlays is not the one that stat gives.
    mount = field(f"/proc/self/fdinfo/{file}", b"mnt_id:")
    major, minor = field(f"/proc/{thread}/mountinfo", mount, 2).split(b":")
    identity = struct.pack("II", os.fstat(file).st_ino & 0xFFFFFFFF, int(major) << 20 | int(minor))
    return _is_own(kind, _FILE, identity)


def field(table: str, key: bytes, column: int = 1) -> bytes:
    with open(table, "rb") as lines:
        for line in lines:
            if (words := line.split())[:1] == [key]:
                return words[column]
    raise LookupError(key)


def _is_own(kind: int, attribute: int, value: bytes) -> bool:
    # A stream socket and a packet socket can have the same abstract name.
    found = {
        cookie: inode
        for its_kind, inode, cookie, attributes in _listeners()
        if its_kind == kind and attributes.get(attribute) == value
    }
    if not _own.issuperset(found):
        held = _held_inside()
        _own.update(cookie for cookie, inode in found.items() if f"socket:[{inode}]" in held)
    return bool(found) and _own.issuperset(found)


def _listeners() -> list[tuple[int, int, int, dict[int, bytes]]]:
    found: list[tuple[int, int, int, dict[int, bytes]]] = []
    kernel = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _SOCK_DIAG)
    try:
        kernel.send(_REQUEST)
        while True:
            for kind, message in _records(kernel.recv(1 << 16), "IH10x"):
                if kind == _DONE:
                    return found
                if kind != _BY_FAMILY:
                    raise LookupError("The kernel does not list Unix sockets.")
                its_kind, inode, cookie = struct.unpack_from("xB2xIQ", message)
                found.append((its_kind, inode, cookie, dict(_records(message[16:], "HH"))))
    finally:
        kernel.close()


def _records(data: bytes, header: str) -> list[tuple[int, bytes]]:
    """Split netlink's messages or attributes, which both start with a size and a kind."""
    records, start = [], 0
    while start < len(data):
        size, kind = struct.unpack_from(header, data, start)
        records.append((kind, data[start + struct.calcsize(header) : start + size]))
        start += (size + 3) & ~3
    return records


def _held_inside() -> set[str]:
    held = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            numbers = os.listdir(f"/proc/{pid}/fd")
        except OSError:
            continue
        for number in numbers:
            try:
                held.add(os.readlink(f"/proc/{pid}/fd/{number}"))
            except OSError:
                continue
    return held
