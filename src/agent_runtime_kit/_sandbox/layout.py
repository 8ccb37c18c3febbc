"""A sandbox's folder on the host: its private places, and the scripts that let commands in."""

import marshal
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Self

from .._values.permissions import FilesystemAccess
from .boundary import Access, Boundary
from .scratch import Scratch

# Read now, since a task may be able to edit this package, as in a workspace's own .venv.
SCRIPTS = {file.name: file.read_text() for file in Path(__file__).with_name("inside").glob("*.py")}
_DOOR_MODULES = ("door", "broker", "listeners", "syscalls")


class SandboxError(Exception):
    """A task cannot be confined. The message gives the way out."""

    def __str__(self) -> str:
        return f"The sandbox failed: {self.args[0]}"


@dataclass(frozen=True, kw_only=True)
class VendorAccess:
    """What a vendor's binary needs beyond the task's view. The agent's commands do not get it."""

    program: Path
    """The binary that `Sandbox.launcher` starts under the task's mounts."""
    readable: tuple[Path, ...] = ()
    """Further paths that only the binary may read, such as its own installation."""
    writable: tuple[Path, ...] = ()
    """Such as its login, its sessions and the adapter's own files. They must exist."""
    shell_variables: tuple[str, ...] = ()
    """The variables that pass from the binary to a command."""


@dataclass(frozen=True)
class Layout:
    scratch: Scratch
    python: Path
    for_commands: Boundary
    for_vendor: Boundary

    @classmethod
    def make(
        cls,
        boundary: Boundary,
        scratch: Scratch,
        shared: Mapping[Path, Access],
        vendor: VendorAccess | None,
    ) -> Self:
        python, installation = _find_python(boundary)
        common = {**shared, scratch.path / "door": Access.READ, scratch.path / "tmp": Access.WRITE}
        if scratch.watched and boundary.access(scratch.watched) is Access.NONE:
            # One mask, in place of a mount for each folder on the way to those. Mounts are slow.
            common.setdefault(scratch.watched, Access.NONE)
        for_commands, for_vendor = dict(common), {**common, scratch.path / "bin": Access.READ}
        # What the vendor's side runs must stay as it is, whatever a command does.
        own = _parts_to_add(boundary, python, installation)
        for path in (*own, *((vendor.program, *vendor.readable) if vendor else ())):
            for_vendor[path] = Access.READ
            if path in own or boundary.access(path) is Access.WRITE:
                for_commands[path] = Access.READ
        for path in vendor.writable if vendor else ():
            for_vendor[path] = Access.WRITE
            for_commands.setdefault(path, Access.NONE)
        if boundary.filesystem is FilesystemAccess.FULL_ACCESS:  # It has the host's own view.
            for_commands = for_vendor = {}
        layout = cls(
            scratch, python, boundary.with_rules(for_commands), boundary.with_rules(for_vendor)
        )
        layout._write(vendor)
        return layout

    @property
    def door_command(self) -> list[str]:
        return [str(self.python), "-ISB", str(self.scratch.path / "door" / "start_door.py")]

    @property
    def shell(self) -> Path:
        return self.scratch.path / "bin" / "bash"

    @property
    def address(self) -> Path:
        return self.scratch.path / "bin" / "door"

    @property
    def vendor_record(self) -> Path:
        """Where bubblewrap notes each namespace that it makes for the vendor's binary."""
        return self.scratch.path / "vendor-namespaces"

    @property
    def temp(self) -> Path:
        """A private folder that has the same path on the host and inside."""
        return self.scratch.path / "tmp"

    def folder(self, purpose: str, path: Path) -> Path:
        """Make the folder on the host that serves a path inside."""
        folder = (
            self.scratch.path / purpose / str(path).replace("%", "%25").replace("/", "%2F")[-200:]
        )
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _write(self, vendor: VendorAccess | None) -> None:
        door = self.scratch.path / "door"
        for folder in (door, door / "__pycache__", self.shell.parent, self.temp):
            folder.mkdir()
        (door / "start_door.py").write_text(SCRIPTS["start_door.py"])
        for module in _DOOR_MODULES:
            (door / f"{module}.py").write_text(text := SCRIPTS[f"{module}.py"])
            cached = f"__pycache__/{module}.{sys.implementation.cache_tag}.pyc"
            (door / cached).write_bytes(_bytecode(text))
        if vendor:
            variables = " ".join(vendor.shell_variables)
            settings = {"door": str(self.address), "bash": find_bash(), "variables": variables}
            head = f"#!{self.python} -IS\nSETTINGS = {settings!r}\n"
            self.shell.write_text(head + SCRIPTS["shell.py"])
            self.shell.chmod(0o700)


@cache
def _bytecode(text: str) -> bytes:
    """Compiling would be a third of the door's start. Another version of Python ignores this."""
    unchecked = (1).to_bytes(4, "little") + bytes(8)  # The header of PEP 552.
    return MAGIC_NUMBER + unchecked + marshal.dumps(compile(text, "door", "exec", optimize=0))


def find_bash() -> str:
    return shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/bash"


def _parts_to_add(boundary: Boundary, python: Path, installation: Path) -> list[Path]:
    """An installation that the task cannot see may share its folder with data, as in ~/.local."""
    access = boundary.access(installation)
    if access is Access.NONE:
        return [python, *(folder.resolve() for folder in installation.glob("lib*"))]
    return [installation] if access is Access.WRITE else []


def _find_python(boundary: Boundary) -> tuple[Path, Path]:
    """Return the scripts' interpreter and its installation: if possible, not the workspace's."""
    own = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    found = [(own, Path(sys.base_prefix).resolve()), (Path("/usr/bin/python3"), Path("/usr"))]
    # A first line cannot name a program with a space in its path.
    usable = [pair for pair in found if pair[0].exists() and len(str(pair[0]).split()) == 1]
    if not usable:
        raise SandboxError(f"its scripts cannot run on {own}. Install Python as /usr/bin/python3.")
    return min(
        usable,
        key=lambda pair: (
            boundary.access(pair[0]) is Access.WRITE and boundary.access("/") is not Access.WRITE
        ),
    )
