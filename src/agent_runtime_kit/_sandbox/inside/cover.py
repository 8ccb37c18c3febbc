"""Enters a sandbox's mount namespace from the host, and puts mounts back.

Its arguments are the namespace's descriptor, and then a kind and a path for each mount. A kind is
"hidden", "guarded", "pinned", or the path of a file to show instead.
"""

import ctypes
import fcntl
import os
import stat
import sys

_GET_OWNER = 0xB701
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_PROGRAMS = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE = 32, 4096, 16384
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(os.strerror(ctypes.get_errno()))


def _mount(source: str, target: str, flags: int) -> None:
    names = os.fsencode(source), os.fsencode(target), b"tmpfs"
    _check(_libc.mount(*names, ctypes.c_ulong(flags), None))


def _open(path: str) -> str:
    """Return a name for the file that stays true. A mount would follow a link."""
    name = f"self/fd/{os.open(path, os.O_PATH | os.O_NOFOLLOW)}"
    if stat.S_ISLNK(os.stat(name).st_mode) or os.readlink(name) not in (path, f"{path} (deleted)"):
        raise OSError("it has become a link")
    return name


def _cover(kind: str, path: str) -> None:
    target, locked = _open(path), _READ_ONLY | _NO_SUID | _NO_DEVICES
    if kind == "hidden" and os.path.isdir(target):
        _mount("tmpfs", target, locked)
        return
    source = {"hidden": os.devnull, "guarded": target, "pinned": target}.get(kind, kind)
    _mount(source, target, _BIND | _RECURSIVE)
    if kind != "pinned":
        target = _open(path)
        _mount("", target, _REMOUNT | _BIND | locked | os.statvfs(target).f_flag & _NO_PROGRAMS)


def main(namespace: str, *mounts: str) -> None:
    processes = os.open("/proc", os.O_PATH)  # The sandbox's own does not show this process.
    owner = fcntl.ioctl(int(namespace), _GET_OWNER)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
        _check(_libc.setns(owner, 0))
    _check(_libc.setns(int(namespace), 0))
    os.fchdir(processes)
    for index in range(0, len(mounts), 2):
        try:
            _cover(*mounts[index : index + 2])
        except OSError as error:  # The host may have replaced it again. The kit looks afterwards.
            print(error, file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
