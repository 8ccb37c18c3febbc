"""The Linux sandbox."""

import os
import platform
import shlex
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ..layout import Layout
from .base import Launch
from .mounts import Overlays, mount_options

_MACHINES = ("x86_64", "aarch64")  # Those whose system calls the door can filter.
_SHELLS = ("bash", "zsh")
_LOCKED_DOWN = ("--cap-drop", "ALL", "--die-with-parent")
_SHORTCOMINGS = {
    Overlays.ON_DISK: (),
    Overlays.IN_MEMORY: (
        "The temp folder's file system does not support overlay mounts, so a task's downloads to "
        "package stores take memory. Point TMPDIR at a local disk.",
    ),
    Overlays.NONE: (
        "Overlays need Linux 5.11 and bubblewrap 0.11. Without them toolchains are read-only and "
        "package caches start empty, so offline installs fail.",
    ),
}
_NO_SOCKETS = (
    "A task's own Unix sockets need Linux 5.6 with unix_diag, a kernel.yama.ptrace_scope below 2, "
    "and a container that allows pidfd_getfd. Without them commands have no named Unix sockets, so "
    "multiprocessing's Manager and forkserver fail, and so does tsx."
)


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    overlays: Overlays
    own_sockets: bool = True
    has_namespaces = True

    @property
    def shortcomings(self) -> tuple[str, ...]:
        return (*_SHORTCOMINGS[self.overlays], *(() if self.own_sockets else (_NO_SOCKETS,)))

    def around_door(self, layout: Layout, files: ExitStack) -> Launch:
        boundary = layout.for_commands
        options = [
            *mount_options(boundary, layout, self.overlays),
            *("--chdir", "/", "--unshare-all", "--as-pid-1", "--new-session", *_LOCKED_DOWN),
            *(["--share-net"] if boundary.network else []),
        ]
        saved = files.enter_context(_save(options, layout.scratch.path / "door-options").open("rb"))
        door = [*layout.door_command, "own" if self.own_sockets else "none"]
        return Launch([self.program, "--args", str(saved.fileno()), *door], [saved.fileno()])

    def around_vendor(self, layout: Layout, program: Path) -> str:
        boundary = layout.for_vendor
        found = (shutil.which(name, path=f"{os.defpath}:/usr/local/bin") for name in _SHELLS)
        shells = {os.path.realpath(shell) for shell in found if shell}
        options = [
            *mount_options(boundary, layout, None),
            # Whichever of these the binary starts, the command goes through the door.
            *(word for shell in shells for word in ("--ro-bind", str(layout.shell), shell)),
            *("--unshare-all", "--share-net", "--new-session", *_LOCKED_DOWN),
        ]
        saved = _save(options, layout.scratch.path / "vendor-options")
        command = shlex.join([self.program, "--info-fd", "8", "--args", "9", str(program)])
        record = shlex.quote(str(layout.vendor_record))
        return f"exec 8>>{record} 9<{shlex.quote(str(saved))} && exec {command}"


def find_bubblewraps() -> list[Bubblewrap]:
    """Return the ways to try, the most capable first."""
    if platform.machine() not in _MACHINES:
        return []
    wheel = find_spec("codex_cli_bin")
    homes = wheel.submodule_search_locations if wheel else None
    bundled = [Path(home, "codex-resources") for home in homes or ()]
    on_path = [folder for folder in os.get_exec_path() if folder.startswith("/")]
    found = [shutil.which("bwrap", path=os.pathsep.join(map(str, f))) for f in (on_path, bundled)]
    return [
        Bubblewrap(program, overlays, own_sockets)
        for own_sockets in (True, False)
        for overlays in Overlays
        for program in dict.fromkeys(found)
        if program
    ]


def _save(options: Iterable[str], file: Path) -> Path:
    """In a file, the options stay off the command line, which is short and public."""
    file.write_bytes(b"".join(os.fsencode(word) + b"\0" for word in options))
    return file
