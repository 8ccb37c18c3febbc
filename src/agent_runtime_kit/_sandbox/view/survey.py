"""What this computer offers a task, wherever its workspace is. The other modules fill it in."""

import os
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto

from ..paths import nearest, upwards
from .disk import Disk

# Each variable that stands for a folder in the tables, with its default.
BASES = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "CARGO_HOME": "~/.cargo",
    "GOPATH": "~/go",
    "GRADLE_USER_HOME": "~/.gradle",
}
_DATA_FOLDERS = (
    *("/tmp", "/var/tmp", "/var/lib", "/run", "/home", "/Users", "/opt", "/srv", "/mnt", "/media"),
    *("/data", "/Volumes", "~", "~/.local/share", "~/.local/state", "~/.config", "~/.cache"),
    *("~/Library/Application Support", "~/Library/Caches", "~/Desktop", "~/Documents"),
    *("~/Downloads", "$XDG_CACHE_HOME", "$XDG_CONFIG_HOME", "$XDG_DATA_HOME"),
)


class Shown(Enum):
    READ_ONLY = auto()
    STORE = auto()
    CACHE = auto()


class Survey:
    def __init__(
        self, disk: Disk, environment: Mapping[str, str], writable: Collection[str] = ()
    ) -> None:
        self.disk = disk
        self.writable = writable
        """An earlier task may have planted links and settings in these, so those lead nowhere."""
        self.environment = environment
        self.shown: dict[str, Shown] = {}
        self.private: set[str] = set()
        self.secrets: set[str] = set()
        self.copies: dict[str, bytes] = {}
        """Settings without their secrets. An original that differs is among `secrets`."""
        self.links: dict[str, str] = {}
        self.variables: dict[str, str] = {}
        """Those that say where toolchains are."""
        self.home = disk.follow(environment["HOME"], self.links)
        data = (disk.follow(self.expand(folder)) for folder in _DATA_FOLDERS)
        self.too_wide = {parent for folder in data for parent in upwards(folder)}
        """Folders that no variable and no entry of PATH can bring in."""

    def expand(self, place: str) -> str:
        """Spell out a table's entry, which may start with `~` or one of the `BASES`."""
        head, slash, rest = place.partition("/")
        if head == "~":
            head = self.environment["HOME"]
        elif head.startswith("$") and head[1:] in BASES:
            head = self.named(head[1:]) or self.expand(BASES[head[1:]])
        return head + slash + rest

    def named(self, variable: str) -> str | None:
        """Return the path in a variable, or the first of several."""
        value = self.environment.get(variable, "").split(os.pathsep)[0]
        value = self.expand(value) if value.startswith("~") else value
        return value if value.startswith("/") else None

    def find(self, place: str) -> str | None:
        """Return where a place leads, if it exists, and make the links on the way work inside."""
        links: dict[str, str] = {}
        path = self.disk.follow(self.expand(place), links)
        if not self.disk.exists(path):
            return None
        if any(nearest(self.writable, link) for link in links) and not nearest(self.writable, path):
            return None
        self.links |= links
        return path

    def show(self, place: str, how: Shown = Shown.READ_ONLY) -> str | None:
        path = self.find(place)
        if path is None or path in self.too_wide:
            return None
        if how is not Shown.READ_ONLY and self.disk.is_folder(path):
            self.shown[path] = how
        elif not self.shows(path):
            self.shown[path] = Shown.READ_ONLY
        return path

    def shows(self, path: str) -> bool:
        above = nearest(self.shown, path)
        return above is not None and len(above) >= len(nearest(self.private, path) or "")

    def hide(self, places: Iterable[str]) -> None:
        self.secrets.update(self.disk.follow(self.expand(place)) for place in places)
