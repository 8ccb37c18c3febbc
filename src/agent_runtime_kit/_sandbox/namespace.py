"""A running sandbox's mounts and processes, as the host sees them on Linux."""

import errno
import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .boundary import Boundary
from .layout import SCRIPTS

_PATIENCE = 10.0
_GONE = (errno.ENOENT, errno.ESRCH, errno.EINVAL, errno.EACCES)
_MOUNT_POINT = re.compile(rb"(?m)^(?:[^ ]* ){4}([^ ]*)")
_SWITCHES = re.compile(rb"ctxt_switches:\s*(\d+)")


@dataclass(frozen=True)
class Namespace:
    boundary: Boundary
    process: Path
    """The folder in /proc of its first process."""

    @classmethod
    def all_in(cls, record: Path, boundary: Boundary) -> Iterator[Self]:
        """Yield those in bubblewrap's record that are set up and still run."""
        for text in re.findall(r"{[^}]*}", _read(record).decode()):
            facts = json.loads(text)
            process = Path(f"/proc/{facts['child-pid']}")
            with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                # Bubblewrap drops its capabilities after its last mount.
                if (process / "ns/mnt").stat().st_ino == facts["mnt-namespace"] and re.search(
                    rb"CapEff:\s*0+\n", _read(process / "status")
                ):
                    yield cls(boundary, process)

    def mount_points(self) -> set[str]:
        """Empty once it has ended."""
        names = b"\0".join(_MOUNT_POINT.findall(_read(f"{self.process}/mountinfo")))
        plain = re.sub(rb"\\(\d{3})", lambda escape: bytes([int(escape[1], 8)]), names)
        return set(os.fsdecode(plain).split("\0")) - {""}

    def shows(self, path: Path) -> bool:
        return os.path.lexists(f"{self.process}/root{path}")

    def activity(self) -> object:
        """Two results are equal only if nothing inside has run between them."""
        seen = {}
        for process in self._processes():
            for thread in _list(f"{process}/task"):
                status = _read(f"{process}/task/{thread}/status")
                seen[thread] = object() if b"\nState:\tR" in status else _SWITCHES.findall(status)
        return seen or object()

    def holds(self, file: os.stat_result) -> bool:
        """Tell whether a process inside has the file open or mapped."""
        for process in self._processes():
            for descriptor in _list(f"{process}/fd"):
                with suppress(OSError):
                    if os.path.samestat(Path(process, "fd", descriptor).stat(), file):
                        return True
            if re.search(rb":\w+ %d +/" % file.st_ino, _read(f"{process}/maps")):
                return True
        return False

    def cover(self, python: Path, kinds: Mapping[Path, str]) -> str:
        """Make the mounts that `inside/cover.py` describes, and return its complaints."""
        words = [word for path, kind in sorted(kinds.items()) for word in (kind, str(path))]
        try:
            with (self.process / "ns/mnt").open("rb") as file:
                return subprocess.run(
                    [python, "-ISc", SCRIPTS["cover.py"], str(file.fileno()), *words],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    errors="replace",
                    cwd="/",
                    env={},
                    pass_fds=[file.fileno()],
                    timeout=_PATIENCE,
                ).stderr.strip()
        except (OSError, subprocess.TimeoutExpired) as error:
            return type(error).__name__

    def _processes(self) -> list[str]:
        table = f"{self.process}/root/proc"
        return [f"{table}/{name}" for name in _list(table) if name.isdigit()]


def _read(file: str | Path) -> bytes:
    """A process can end at any moment. Other errors, such as a lack of descriptors, must show."""
    try:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
            return stream.read()
    except OSError as error:
        if error.errno in _GONE:
            return b""
        raise


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError as error:
        if error.errno in _GONE:
            return []
        raise
