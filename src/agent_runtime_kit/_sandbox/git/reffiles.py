"""The private side's refs, as the files that git keeps them in."""

import os
import re
from collections.abc import Iterable, Mapping

from .folder import Folder
from .pair import OID

SYMBOLIC = "ref: "
STASH = "refs/stash"
_VALUE = re.compile(f"{OID}|{SYMBOLIC}refs/.+")
_PACKED = re.compile(f"(?m)^({OID}) (refs/.+)$")
_MAX_PACKED_BYTES = 2**28
_MAX_NAME_BYTES = 1000
# What `git check-ref-format` refuses, and then what `git branch` does.
_ODD = re.compile(
    r"[\0- \x7f~^:?*[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$|^refs/(heads|tags)/(-|HEAD$)"
)


def is_valid(name: str) -> bool:
    return not _ODD.search(name) and len(os.fsencode(name)) < _MAX_NAME_BYTES


class RefFiles:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._parsed: tuple[bytes, dict[str, str]] = b"", {}

    def read(self, heads: Iterable[str]) -> dict[str, str]:
        # In this order, a ref that `git pack-refs` moves meanwhile is seen at least once.
        loose = {name: self._folder.text(name) for name in (*self._folder.walk("refs"), *heads)}
        valid = {name: value for name, value in loose.items() if _VALUE.fullmatch(value)}
        return self._packed() | valid

    def get(self, name: str) -> str | None:
        value = self._folder.text(name)
        return value if _VALUE.fullmatch(value) else self._packed().get(name)

    def fill(self, refs: Mapping[str, str]) -> None:
        packed = {n: v for n, v in refs.items() if n.startswith("refs/") and SYMBOLIC not in v}
        self._pack(packed)
        for name in refs.keys() - packed.keys():
            self._folder.write(name, os.fsencode(f"{refs[name]}\n"))

    def put(self, name: str, old: str | None, new: str | None) -> None:
        """Raise `OSError` if a command is changing the ref, or has changed it."""
        if new:
            for place in (name, f"logs/{name}"):  # A branch `a/b` that is gone leaves a folder `a`.
                if (self._folder / place).is_hollow():
                    self._folder.remove(place)
            with self._folder.replacing(name, unless=lambda: self.get(name) != old) as file:
                file.write(os.fsencode(f"{new}\n"))
        elif self.get(name) != old:
            raise FileExistsError(name)
        else:
            if name in (packed := self._packed()):
                self._pack({other: oid for other, oid in packed.items() if other != name})
            self._folder.remove(name)
            self._folder.remove(f"logs/{name}")

    def _packed(self) -> dict[str, str]:
        data = self._folder.read("packed-refs", _MAX_PACKED_BYTES) or b""
        if data != self._parsed[0]:
            self._parsed = data, {name: oid for oid, name in _PACKED.findall(os.fsdecode(data))}
        return self._parsed[1]

    def _pack(self, refs: Mapping[str, str]) -> None:
        lines = "".join(f"{oid} {name}\n" for name, oid in refs.items())
        self._folder.write("packed-refs", os.fsencode(lines))
