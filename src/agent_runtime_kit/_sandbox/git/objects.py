"""Brings the agent's new objects out. The real repository hashes and checks each one itself."""

import hashlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress

from .pair import OID, Pair
from .program import GitError

_OBJECT_FILE = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(pack|idx))")
_LFS_FILE = re.compile(r"lfs/objects/(\w\w)/(\w\w)/(\1\2[0-9a-f]{60})")
_UNPACK_LIMIT = 100  # As in git: fewer objects are stored loose.
_MAX_ATTEMPTS = 32
# Old histories have these flaws, and none is a danger.
_HARMLESS = (
    *("zeroPaddedFilemode", "zeroPaddedDate", "badTimezone", "badDate", "badEmail", "badName"),
    *("missingEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail"),
    "missingNameBeforeEmail",
)
_STRICT = "--strict=" + ",".join(f"{flaw}=ignore" for flaw in _HARMLESS)
_HOSTS_FAULT = re.compile(r"(?i)no space|quota|insufficient permission|read-only|too large")


class Objects:
    def __init__(self, pair: Pair, *, is_new: bool) -> None:
        """A new repository needs even the objects that the neutral one only borrows."""
        self._options = () if is_new else ("--local",)
        self._pair = pair
        self._staged: set[str] = set()

    def stage(self) -> None:
        """Show the neutral repository the private objects, but no link or alternate."""
        for name in self._pair.private.walk("objects"):
            if name not in self._staged and _OBJECT_FILE.fullmatch(name):
                place = f"{self._pair.neutral.folder}/{name}"
                os.makedirs(os.path.dirname(place), exist_ok=True)
                self._pair.private.hardlink(name, place)
                self._staged.add(name)

    def bring_out(self, wanted: Collection[str], known: Iterable[str]) -> dict[str, str]:
        """Return the type of each wanted object that is now there with all that it leads to."""
        if not wanted:
            return {}
        self.stage()
        self._copy_large_files()
        self._extend_shallow()
        found = self._types(wanted)
        whole: list[str] = []
        pending = [list(found)] if found else []
        are_blobs = set(found.values()) <= {"blob"}  # Then no history has to be walked.
        have = [] if are_blobs else [f"^{oid}" for oid in self._types(known)]
        for _ in range(_MAX_ATTEMPTS):  # One bad object must not hold the others back.
            if not pending:
                break
            try:
                self._transfer(part := pending.pop(), have)
                whole += part
            except GitError as error:
                if _HOSTS_FAULT.search(str(error)):
                    raise
                if half := len(part) // 2:
                    pending += part[:half], part[half:]
        return {oid: found[oid] for oid in whole}

    def _transfer(self, oids: list[str], have: list[str]) -> None:
        git, neutral = self._pair.git, self._pair.neutral
        packs = (self._pair.real / "objects/pack").entries()
        is_partial = any(name.endswith(".promisor") for name in packs)
        with tempfile.TemporaryFile(dir=neutral.folder, buffering=0) as pack:
            options = ("--revs", *self._options, "--stdout", "-q", "--missing=allow-any")
            neutral.run(
                "pack-objects", *options, given="\n".join([*oids, *have, ""]).encode(), into=pack
            )
            count = int.from_bytes(os.pread(pack.fileno(), 4, 8))
            pack.seek(0)
            if count and is_partial:  # `--strict` would ask for what the clone left out.
                git.run("index-pack", "--stdin", "--fsck-objects", given=pack)
            elif count >= _UNPACK_LIMIT:
                git.run("index-pack", "--stdin", _STRICT, given=pack)
            elif count:
                git.run("unpack-objects", "-q", _STRICT, given=pack)
        # A file may have held another object than its name says.
        promised = ["--missing=allow-promisor"] if is_partial else []
        git.lines("rev-list", "--objects", "--quiet", *promised, "--stdin", given=[*oids, *have])

    def _types(self, oids: Iterable[str]) -> dict[str, str]:
        asked = ("cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)")
        answers = (line.split() for line in self._pair.neutral.lines(*asked, given=list(oids)))
        return {oid: kind for oid, kind in answers if kind != "missing"}

    def _extend_shallow(self) -> None:
        """A shallow fetch may add ends to the history, but cannot cut one that is there."""
        real, neutral = self._pair.real, self._pair.neutral
        before = real.text("shallow").split()
        ends = list(before)
        for oid in set(re.findall(OID, self._pair.private.text("shallow"))).difference(before):
            with suppress(GitError):
                commit = neutral.run("cat-file", "commit", oid).partition(b"\n\n")[0]
                parents = set(re.findall(f"(?m)^parent ({OID})$", os.fsdecode(commit)))
                is_new = not self._pair.git.succeeds("cat-file", "-e", oid)
                if is_new and len(self._types(parents)) < len(parents):
                    ends.append(oid)
        content = "".join(f"{oid}\n" for oid in ends).encode()
        if ends != before:
            real.write("shallow", content)
        with open(f"{neutral.folder}/shallow", "wb") as file:
            file.write(content)

    def _copy_large_files(self) -> None:
        real, private = self._pair.real, self._pair.private
        for name in private.walk("lfs/objects"):
            is_new = (found := _LFS_FILE.fullmatch(name)) and not real.status(name)
            if found and is_new and (source := private.open(name)):
                with source, suppress(ValueError), real.replacing(name) as copy:
                    digest = hashlib.sha256()
                    while data := source.read(1 << 20):
                        digest.update(data)
                        copy.write(data)
                    if digest.hexdigest() != found[3]:
                        raise ValueError("It is not the file that its name says.")
