"""Where each SDK stands, as the user's own package index sees it."""

import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..checkout import Checkout
from ..programs import uv
from ..sdks import Release, Sdk
from ..stage import Absent, attempt


@dataclass(frozen=True)
class Standing:
    sdk: Sdk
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


def standing(sdk: Sdk, project: Checkout) -> Standing:
    installed = next((found.version for found in metadata.distributions(name=sdk.package)), None)
    newest = attempt(_newest, sdk, project)
    return Standing(
        sdk, project.declared_range(sdk), project.pinned(sdk).version, installed, newest
    )


def unpack(release: Release, project: Checkout, scratch: Path) -> Path:
    """Put the files of the release's wheel in a folder, to be read and not run."""
    folder = scratch / release.slug
    uv("pip", "install", "--no-deps", "--target", folder, str(release), cwd=project.root)
    return folder


def _newest(sdk: Sdk, project: Checkout) -> Version:
    # Asked for by its bare name, so that our cap hides nothing.
    with tempfile.NamedTemporaryFile("w", suffix=".in") as wanted:
        print(sdk.package, file=wanted, flush=True)
        options = ("--no-deps", "--no-header", "--no-annotate")
        pins = uv("pip", "compile", wanted.name, *options, cwd=project.root)
    return Release.parse(pins.splitlines()[-1]).version
