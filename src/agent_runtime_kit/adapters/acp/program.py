"""Finds an agent's program and its version, with no process."""

import json
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.specifiers import SpecifierSet

from agent_runtime_kit import AvailabilityReason

from .preset import Preset

Obstacle = tuple[AvailabilityReason, str]


@dataclass(frozen=True)
class Program:
    files: tuple[Path, ...]
    """The program, after its interpreter if it is a script that asks `env` for one."""
    helpers: tuple[Path, ...]
    version: str | None

    @property
    def installations(self) -> list[Path]:
        """What has to be visible for it to run."""
        return [_installation(file) for file in (*self.files, *self.helpers)]


def find_program(preset: Preset, path: str | None) -> Program | Obstacle:
    name, release = preset.command[0], preset.release
    fix = f"Run: {release.install}" if release else "Install it, or correct the command."
    if not (file := _which(name, path)):
        return AvailabilityReason.MISSING_PACKAGE, f"There is no program {name!r} on PATH. {fix}"
    version = _version(file, release.package) if release else None
    if release and version and not SpecifierSet(release.versions).contains(version, True):
        problem = f"{release.package} {version} is outside the tested range."
        return AvailabilityReason.UNSUPPORTED_VERSION, f"{problem} {fix}"
    helpers = []
    for helper, hint in preset.helpers.items():
        if not (found := _which(helper, path)):
            return AvailabilityReason.MISSING_PACKAGE, f"{name} needs {helper} on PATH. {hint}"
        helpers.append(found)
    # Inside, PATH begins with the workspace's own folder, which must not supply the interpreter.
    if not (wanted := _interpreter(file)):
        return Program((file,), tuple(helpers), version)
    if not (interpreter := _which(wanted, path)):
        problem = f"{name} needs {wanted}, which is not on PATH. Install it."
        return AvailabilityReason.MISSING_PACKAGE, problem
    return Program((interpreter, file), tuple(helpers), version)


def _which(name: str, path: str | None) -> Path | None:
    if not (found := shutil.which(name, path=path)):
        return None
    # A virtual environment's Python, and a version manager's shim, go by the name of their link.
    file = Path(found).absolute()
    return file.resolve() if "node_modules" in file.resolve().parts else file


def _interpreter(file: Path) -> str | None:
    with suppress(OSError), file.open("rb") as program:
        if asked := re.match(rb"#! ?/usr/bin/env +([\w.]+)\s*\Z", program.readline(200)):
            return asked[1].decode()
    return None


def _installation(file: Path) -> Path:
    packages = [folder for folder in file.parents if folder.name == "node_modules"]
    if packages:
        return packages[-1]
    prefix = file.parent.parent
    is_own = any((prefix / sign).exists() for sign in ("pyvenv.cfg", "conda-meta"))
    return prefix.resolve() if is_own else file.resolve()


def _version(file: Path, package: str) -> str | None:
    """None for a program that came by another way than npm or a virtual environment."""
    for folder in file.resolve().parents:
        with suppress(OSError, ValueError, LookupError, TypeError):
            if (manifest := json.loads((folder / "package.json").read_bytes()))["name"] == package:
                return str(manifest["version"])
    places = list(map(str, file.resolve().parent.parent.glob("lib/python*/site-packages")))
    return next(
        (found.version for found in metadata.distributions(name=package, path=places)), None
    )
