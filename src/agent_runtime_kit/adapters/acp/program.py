"""Finds an agent's program and its version, with no process."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from agent_runtime_kit import AvailabilityReason

from .preset import Preset

Obstacle = tuple[AvailabilityReason, str]


@dataclass(frozen=True)
class Program:
    files: tuple[Path, ...]
    """The program, after its interpreter if it is a script that asks `env` for one."""
    helpers: tuple[Path, ...]
    version: str | None

    def requirement(self) -> str:
        """Say which Node its package asks for, since an older one dies with a syntax error."""
        interpreter, file = self.files[0], self.files[-1]
        if interpreter.name == "node" and interpreter != file and (wanted := _nodes_for(file)):
            return f" It needs Node {wanted}, and was started with {interpreter}."
        return ""

    @property
    def installations(self) -> list[Path]:
        """What has to be visible for it to run."""
        files = (*self.files, *self.helpers)
        # A virtual environment's Python is a link into another installation.
        pythons = (file.with_name("python") for file in files)
        bases = [python.resolve() for python in pythons if python.is_symlink()]
        return [_installation(file) for file in (*files, *filter(_is_python, bases))]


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
    if wanted == "node":
        interpreter = _new_enough_node(file, path) or interpreter
    return Program((interpreter, file), tuple(helpers), version)


def _which(name: str, path: str | None) -> Path | None:
    if not (found := shutil.which(name, path=path)):
        return None
    # A virtual environment's Python, and a version manager's shim, go by the name of their link.
    file = Path(found).absolute()
    target = file.resolve()
    is_a_tools = _is_environment(target.parent.parent) and not _is_python(target)
    return target if is_a_tools or "node_modules" in target.parts else file


def _interpreter(file: Path) -> str | None:
    with suppress(OSError), file.open("rb") as program:
        if asked := re.match(rb"#! ?/usr/bin/env +([\w.]+)\s*\Z", program.readline(200)):
            return asked[1].decode()
    return None


def _nodes_for(file: Path) -> str:
    for manifest in _manifests(file):
        with suppress(LookupError, TypeError):
            return str(manifest["engines"]["node"])
    return ""


def _new_enough_node(file: Path, path: str | None) -> Path | None:
    """The first on PATH is the project's, and may be older than the agent's package allows."""
    named = re.findall(r"(?:^|\|\|)[ >=^~v]*(\d+(?:\.\d+)*)", _nodes_for(file))
    oldest = min(map(Version, named), default=Version("0"))
    for folder in os.get_exec_path(None if path is None else {"PATH": path}):
        if (node := _which("node", folder)) and (_node_version(node) or oldest) >= oldest:
            return node
    return None


def _node_version(node: Path) -> Version | None:
    """None for one that has no headers beside it, such as a version manager's shim."""
    with suppress(OSError, ValueError):
        header = (node.resolve().parent.parent / "include/node/node_version.h").read_text()
        numbers = re.findall(r"define NODE_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)", header)
        return Version(".".join(numbers))
    return None


def _installation(file: Path) -> Path:
    packages = [folder for folder in file.parents if folder.name == "node_modules"]
    if packages:
        return packages[-1]
    prefix = file.parent.parent
    return prefix.resolve() if _is_environment(prefix) else file.resolve()


def _is_environment(prefix: Path) -> bool:
    """uv's and pyenv's builds of Python are told by their names."""
    is_build = re.match(r"(cpython-)?3\.\d+", prefix.name) and (prefix / "bin/python3").exists()
    return bool(is_build) or any((prefix / s).exists() for s in ("pyvenv.cfg", "conda-meta"))


def _is_python(file: Path) -> bool:
    return bool(re.fullmatch(r"python[\d.]*", file.name))


def _manifests(file: Path) -> Iterator[Any]:
    """Yield the data of each `package.json` above a file, nearest first."""
    for folder in file.resolve().parents:
        with suppress(OSError, ValueError):
            yield json.loads((folder / "package.json").read_bytes())


def _version(file: Path, package: str) -> str | None:
    """None for a program that came by another way than npm or a virtual environment."""
    for manifest in _manifests(file):
        with suppress(LookupError, TypeError):
            if manifest["name"] == package:
                return str(manifest["version"])
    places = list(map(str, file.resolve().parent.parent.glob("lib/python*/site-packages")))
    return next(
        (found.version for found in metadata.distributions(name=package, path=places)), None
    )
