"""A throwaway copy of the project, in which an SDK can be exchanged and the checks run."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.version import Version

from .programs import MINUTE, Finished, git, installer_environment, run
from .sdks import Release, Sdk
from .stage import StageError

_INHERITED = ("LANG", "LC_ALL", "TMPDIR")


@dataclass(frozen=True)
class Checkout:
    root: Path

    @classmethod
    def clone(cls, repository: Path, commit: str, scratch: Path) -> Self:
        root = Path(tempfile.mkdtemp(dir=scratch))
        git("init", cwd=root)
        git("fetch", "--depth=1", repository, commit, cwd=root)
        git("checkout", "--detach", commit, cwd=root)
        return cls(root)

    @property
    def python(self) -> Path:
        return self.root / ".venv/bin/python"

    def declared_range(self, sdk: Sdk) -> str:
        return self._find(*_extra(sdk))[1]

    def pinned(self, sdk: Sdk) -> Release:
        pin = self._find(Path("constraints.txt"), rf"(?m)^{sdk.package}==([^\s;]+)")
        return Release(sdk, Version(pin[1]))

    def move_to(self, release: Release) -> None:
        """Change the range, in both of its places, and the pin. Other pins move if they must."""
        for path, pattern in (_extra(release.sdk), _profile(release.sdk)):
            found = self._find(path, pattern)
            text = found.string[: found.start(1)] + release.range + found.string[found.end(1) :]
            (self.root / path).write_bytes(text.encode())
        pin = (self.root / "scripts/pin", "--upgrade-package", str(release))
        run(*pin, cwd=self.root, env=installer_environment()).unwrap()

    def install(self) -> None:
        """By the project's own script, so that `scripts/check` later needs no index."""
        run(self.root / "scripts/setup", cwd=self.root, env=installer_environment()).unwrap()

    def run(self, *command: str | Path) -> Finished:
        """Run downloaded code: with an empty home, and none of the user's keys or tokens."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
            env["PATH"] = os.pathsep.join([str(self.python.parent), *os.get_exec_path()])
            env["HOME"] = home
            env["PYTHON"] = str(self.python)
            return run(*command, cwd=self.root, env=env, timeout=90 * MINUTE)

    def _find(self, path: Path, pattern: str) -> re.Match[str]:
        found = list(re.finditer(pattern, (self.root / path).read_bytes().decode()))
        if len(found) != 1:
            raise StageError(f"{path} must match {pattern} once, and does {len(found)} times.")
        return found[0]


def _extra(sdk: Sdk) -> tuple[Path, str]:
    return Path("pyproject.toml"), rf'"{sdk.package} *([<>=~!][^";]*)'


def _profile(sdk: Sdk) -> tuple[Path, str]:
    return sdk.adapter / "profile.py", r'\bversions="([^"]*)"'
