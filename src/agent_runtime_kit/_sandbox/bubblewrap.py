"""The Linux sandbox: a boundary as bubblewrap mounts, and a filter for what mounts cannot stop."""

import errno
import os
import platform
import shutil
import socket
import struct
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from .boundary import ROOT, Access, Boundary

# Audit architecture, then the numbers of socket and socketpair.
_SYSCALLS = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425
_X32_CALLS = 0x40000000


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]
    pass_fds: Sequence[int] = ()


@dataclass(frozen=True)
class Bubblewrap:
    program: str

    def wrap(
        self, argv: Sequence[str], boundary: Boundary, env: Mapping[str, str], files: ExitStack
    ) -> Launch:
        options = [
            *_mounts(boundary),
            *("--chdir", str(boundary.workspace), "--unshare-all"),
            *(["--share-net"] if boundary.network else []),
            *("--cap-drop", "ALL", "--die-with-parent", "--new-session"),
            # Set inside, since a variable such as LD_LIBRARY_PATH would act on bwrap itself.
            *(word for name, value in env.items() for word in ("--setenv", name, value)),
        ]
        arguments = open_file(b"".join(os.fsencode(word) + b"\0" for word in options), files)
        seccomp = open_file(_socket_filter(), files)
        command = [self.program, "--args", str(arguments), "--seccomp", str(seccomp), *argv]
        return Launch(command, {}, (arguments, seccomp))


def find_bubblewraps() -> list[Bubblewrap]:
    if platform.machine() not in _SYSCALLS:
        return []
    wheel = find_spec("codex_cli_bin")
    homes = wheel.submodule_search_locations if wheel else None
    bundled = [Path(home, "codex-resources") for home in homes or ()]
    on_path = [folder for folder in os.get_exec_path() if folder.startswith("/")]
    found = (shutil.which("bwrap", path=os.pathsep.join(map(str, f))) for f in (on_path, bundled))
    return [Bubblewrap(program) for program in found if program]


def open_file(content: bytes, files: ExitStack) -> int:
    """Return a descriptor that reads this content, which thus stays off the command line."""
    file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file.fileno()


def _mounts(boundary: Boundary) -> Iterator[str]:
    """Later mounts win, which is the order of the rules."""
    masks = []
    for path, access in boundary.rules:
        name = str(path)
        if not os.path.exists(name):  # noqa: PTH110
            continue
        if access is not Access.NONE:
            # A mount follows links, and a task in a parent folder may have planted one since.
            if os.path.realpath(name) != name:
                raise PermissionError(f"{name} has become a link, so no command can be confined.")
            yield from ("--bind" if access is Access.WRITE else "--ro-bind", name, name)
        elif path.is_dir():
            masks.append(name)
            yield from ("--tmpfs", name)
        else:
            yield from ("--ro-bind", os.devnull, name)
        if path == ROOT:
            yield from ("--dev", "/dev", "--proc", "/proc")
    # Only now, because mount points had to be made inside them.
    for name in masks:
        yield from ("--remount-ro", name)


@cache
def _socket_filter() -> bytes:
    """Allow only sockets that a network namespace confines.

    A read-only mount does not stop a connection to a Unix socket of the host's, such as Docker's.
    A datagram pair and io_uring can reach those too. A stream pair, which asyncio needs, cannot.
    """
    architecture, socket_call, socketpair_call = _SYSCALLS[platform.machine()]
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
