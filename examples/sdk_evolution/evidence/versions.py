"""Where each SDK and ACP agent stands, as the user's own package index sees it."""

import shutil
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from agent_runtime_kit import get_runtime

from ..checkout import Checkout
from ..programs import installer_environment, run, uv
from ..sdks import AcpAgent, Package, Release, is_on_npm
from ..stage import Absent, StageError, attempt

_NEWEST_PYTHON = "3.13"


@dataclass(frozen=True)
class Standing:
    sdk: Package
    declared: str
    pinned: Version
    installed: str | None
    newest: Version | Absent

    @property
    def update(self) -> Release | None:
        if isinstance(self.newest, Absent) or self.newest <= self.pinned:
            return None
        return Release(self.sdk, self.newest)

    @property
    def above_cap(self) -> bool:
        return self.update is not None and self.update.version not in SpecifierSet(self.declared)


def standing(sdk: Package, project: Checkout) -> Standing:
    installed = _installed(sdk)
    newest = attempt(_newest_on_npm if is_on_npm(sdk) else _newest, sdk, project)
    return Standing(
        sdk, project.declared_range(sdk), project.pinned(sdk).version, installed, newest
    )


def unpack(release: Release, project: Checkout, scratch: Path) -> Path:
    """Put the files of the release's wheel in a folder, to be read and not run."""
    folder = scratch / release.slug
    uv("pip", "install", "--no-deps", "--target", folder, str(release), cwd=project.root)
    return folder


def _installed(sdk: Package) -> str | None:
    if isinstance(sdk, AcpAgent):
        return get_runtime(sdk.vendor).availability().metadata.get("program_version")
    return next((found.version for found in metadata.distributions(name=sdk.package)), None)


def _newest_on_npm(agent: Package, project: Checkout) -> Version:
    if not shutil.which("npm"):
        raise StageError('npm is not on PATH. Run: export PATH="$(scripts/agents):$PATH"')
    asked = run(
        "npm", "view", agent.package, "version", cwd=project.root, env=installer_environment()
    )
    try:
        return Release.parse(f"{agent.package}=={asked.unwrap()}").version
    except ValueError as error:
        raise StageError(str(error)) from None


def _newest(sdk: Package, project: Checkout) -> Version:
    # Asked for by its bare name, so that our cap hides nothing.
    with tempfile.NamedTemporaryFile("w", suffix=".in") as wanted:
        print(sdk.package, file=wanted, flush=True)
        options: tuple[str, ...] = ("--no-deps", "--no-header", "--no-annotate")
        if isinstance(sdk, AcpAgent):
            # It runs on a Python of its own, so ours must not hide its newer releases.
            options += ("--python-version", _NEWEST_PYTHON)
        pins = uv("pip", "compile", wanted.name, *options, cwd=project.root)
    return Release.parse(pins.splitlines()[-1]).version
