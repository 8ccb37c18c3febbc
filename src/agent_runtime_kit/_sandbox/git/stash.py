"""The stash, which is a list in a ref's log. The agent adds entries, and drops only its own."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from .pair import OID, Pair
from .program import GitError
from .reffiles import STASH, RefFiles

_LOG = f"logs/{STASH}"
_ENTRY = re.compile(rf"(?m)^\w+ ({OID}) [^\t\n]*\t?([^\0\n]{{0,1000}})")

Entries = dict[str, str]
"""Each commit with its message, the oldest first."""


class Stash:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._files = RefFiles(pair.private)
        self._inside: Entries = {}
        self._outside: Entries = {}
        self._agents_own: set[str] = set()
        self._dropped_inside: set[str] = set()

    def read(self) -> Entries:
        log = self._pair.private.text(_LOG)
        return dict(_ENTRY.findall(log)) if log and self._files.get(STASH) else {}

    def added(self, entries: Entries) -> list[str]:
        return [oid for oid in entries if oid not in self._inside]

    def bring_out(self, entries: Entries, whole: Mapping[str, str]) -> list[str]:
        """Return the ref's name if an entry's objects are not `whole`."""
        if entries == self._inside:
            return []
        git, record, folder = self._pair.git, self._pair.record, self._pair.real.path
        for oid in [oid for oid in self._inside if oid not in entries]:
            real = self._real()
            if oid in self._agents_own and (place := _place(real, oid)) is not None:
                record.announce(folder, STASH, oid, None)
                drop = ("reflog", "delete", "--updateref", "--rewrite", f"{STASH}@{{{place}}}")
                git.run(*(drop if len(real) > 1 else ("update-ref", "-d", STASH, oid)))
                self._outside.pop(oid, None)
            elif _place(real, oid) is not None:
                record.note_kept(STASH)
                self._dropped_inside.add(oid)
            del self._inside[oid]
        for oid in self.added(entries):
            if whole.get(oid) == "commit":
                if _place(self._real(), oid) is None:
                    record.announce(folder, STASH, None, oid)
                    git.run(
                        "update-ref", "--create-reflog", "-m", entries[oid] or "WIP", STASH, oid
                    )
                    self._agents_own.add(oid)
                self._dropped_inside.discard(oid)
                self._inside[oid] = self._outside[oid] = entries[oid]
        return [STASH] if self.added(entries) else []

    def bring_in(self) -> None:
        real = self._real()
        outside = {oid: message for oid, _, message in reversed(real)}
        if outside.keys() == self._outside.keys() or self.read() != self._inside:
            return
        shown = [entry for entry in reversed(real) if entry[0] not in self._dropped_inside]
        lines, last = "", None
        for oid, time, message in shown:
            lines += f"{last or '0' * len(oid)} {oid} git <git@stash> {time} +0000\t{message}\n"
            last = oid
        with suppress(FileExistsError):
            self._pair.private.write(_LOG, os.fsencode(lines))
            self._files.put(STASH, self._files.get(STASH), last)
            self._inside, self._outside = self.read(), outside

    def _real(self) -> list[list[str]]:
        """Return each entry's commit, time and message, the newest first."""
        real = self._pair.real
        if not (real.status(_LOG) or real.status("reftable")):
            return []
        try:
            lines = self._pair.git.lines("log", "-g", "--format=%H %ct %gs", STASH, "--")
        except GitError:
            return []
        return [line.split(" ", 2) for line in lines]


def _place(entries: list[list[str]], oid: str) -> int | None:
    return next((place for place, entry in enumerate(entries) if entry[0] == oid), None)
