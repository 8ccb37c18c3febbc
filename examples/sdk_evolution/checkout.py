"""A throwaway copy of the project, in which a release can be exchanged and the checks run."""

import os
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from packaging.version import Version

from .programs import MINUTE, Finished, git, installer_environment, run
from .sdks import AcpAgent, Package, Release
from .stage import StageError

_INHERITED = ("LANG", "LC_ALL", "TMPDIR")


@dataclass(frozen=True)
class Checkout:
    root: Path
    programs: Path | None = None
    """The folder with the ACP agent that was installed for this copy."""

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

    def declared_range(self, sdk: Package) -> str:
        return self._find(*_profile(sdk) if isinstance(sdk, AcpAgent) else _extra(sdk))[1]

    def pinned(self, sdk: Package) -> Release:
        return Release(sdk, Version(self._find(*_pin(sdk))[1]))

    def move_to(self, release: Release) -> None:
        """Change the range, in each of its places, and the pin. Other pins move if they must."""
        sdk, version = release.sdk, release.version
        self._replace(*_profile(sdk), release.range)
        if isinstance(sdk, AcpAgent):
            advised = f"@{version.major}.{version.minor}" if sdk.on_npm else release.range
            self._replace(*_install_command(sdk), advised)
            self._replace(*_pin(sdk), str(version))
        else:
            self._replace(*_extra(sdk), release.range)
            pin = (self.root / "scripts/pin", "--upgrade-package", str(release))
            run(*pin, cwd=self.root, env=installer_environment()).unwrap()

    def install(self, sdk: Package | None = None) -> Self:
        """By the project's own scripts, so that `scripts/check` later needs no index."""
        run(self.root / "scripts/setup", cwd=self.root, env=installer_environment()).unwrap()
        if not isinstance(sdk, AcpAgent):
            return self
        # A cache of its own leaves the user's agents as they are.
        env = installer_environment() | {"XDG_CACHE_HOME": str(self.root / ".venv/cache")}
        printed = run(self.root / "scripts/agents", sdk.vendor, cwd=self.root, env=env).unwrap()
        installed = replace(self, programs=(programs := Path(printed)))
        if sdk.on_npm:
            # Its install scripts were held back from the user's variables. Kimi Code's would also
            # rename another `kimi` that it finds on PATH.
            rebuild = ("rebuild", "--global", "--prefix", programs.parent, sdk.package)
            path = f"{programs}{os.pathsep}{os.defpath}"
            installed.run(programs / "npm", *rebuild, PATH=path).unwrap()
        return installed

    def run(self, *command: str | Path, **variables: str) -> Finished:
        """Run downloaded code: with an empty home, and none of the user's keys or tokens."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
            own = filter(None, (self.python.parent, self.programs))
            env["PATH"] = os.pathsep.join([*map(str, own), *os.get_exec_path()])
            env["HOME"] = home
            env["PYTHON"] = str(self.python)
            return run(*command, cwd=self.root, env=env | variables, timeout=90 * MINUTE)

    def _replace(self, path: Path, pattern: str, text: str) -> None:
        found = self._find(path, pattern)
        changed = found.string[: found.start(1)] + text + found.string[found.end(1) :]
        (self.root / path).write_bytes(changed.encode())

    def _find(self, path: Path, pattern: str) -> re.Match[str]:
        found = list(re.finditer(pattern, (self.root / path).read_bytes().decode()))
        if len(found) != 1:
            raise StageError(f"{path} must match {pattern} once, and does {len(found)} times.")
        return found[0]


def _extra(sdk: Package) -> tuple[Path, str]:
    return Path("pyproject.toml"), rf'"{sdk.package} *([<>=~!][^";]*)'


def _profile(sdk: Package) -> tuple[Path, str]:
    file = sdk.preset if isinstance(sdk, AcpAgent) else sdk.adapter / "profile.py"
    return file, r'\bversions="([^"]*)"'


def _pin(sdk: Package) -> tuple[Path, str]:
    if isinstance(sdk, AcpAgent):
        return Path("scripts/agents"), rf"{sdk.package}(?:@|==)(\d[^\s;]*)"
    return Path("constraints.txt"), rf"(?m)^{sdk.package}==([^\s;]+)"


def _install_command(agent: AcpAgent) -> tuple[Path, str]:
    return agent.preset, rf"""\binstall="[^"]*{agent.package}([@<>=~][^\s'"]*)"""
