"""Runs git where nothing that an agent or a repository wrote can make it start a program.

Git never sees the repository itself. It runs in an empty one of ours, with a copy of the index and
the objects on loan, and no work tree, config or hook. So it also has nothing of the user's to
change, and it converts no file's bytes.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

_TIMEOUT = 120
_BATCH_BYTES = 32 * 2**20


@dataclass(frozen=True)
class PrivateGit:
    program: str | None
    """Without one, every question has an empty answer."""
    home: Path

    def create(self, algorithm: str) -> None:
        # Never the parents: after a stop, the folder above may be gone, and must stay so.
        for name in ("", "refs", "objects", "objects/info", "objects/pack"):
            (self.home / name).mkdir()
        (self.home / "HEAD").write_text("ref: refs/heads/main\n")
        (self.home / "config").write_text(
            "[core]\nrepositoryformatversion = 1\nbare = true\ncommitGraph = false\n"
            f"[extensions]\nobjectformat = {algorithm}\n"
        )

    def borrow_from(self, *object_folders: Path) -> None:
        lines = b"\n".join(map(os.fsencode, object_folders))
        (self.home / "objects/info/alternates").write_bytes(lines)

    def sizes(self, objects: Iterable[str]) -> dict[str, int]:
        """Return the sizes of those that exist."""
        if not (names := "\n".join(objects)):
            return {}
        options = ("--buffer", "--batch-check=%(objectname) %(objectsize)")
        words = self.run("cat-file", *options, given=names.encode()).decode().split()
        pairs = zip(words[::2], words[1::2], strict=False)
        return {name: int(size) for name, size in pairs if size.isdigit()}

    def read(self, blobs: Mapping[str, int]) -> Iterator[tuple[str, bytes]]:
        """Yield the blobs that exist and have the size given."""
        batch, room = [], _BATCH_BYTES
        for blob, size in self.sizes(blobs).items():
            if blobs.get(blob) == size:
                batch.append(blob)
                if (room := room - size) < 0:
                    yield from self._read(batch)
                    batch, room = [], _BATCH_BYTES
        yield from self._read(batch) if batch else ()

    def keep(self, name: str, objects: Iterable[str], *options: str) -> None:
        """Copy objects to a pack of our own, where no `git gc` reaches them."""
        if lines := "".join(f"{line}\n" for line in objects):
            quick = ("-q", "--non-empty", "--window=0", "--compression=1")
            base = f"objects/pack/{name}"
            self.run("pack-objects", *quick, *options, base, given=lines.encode(), check=True)

    def run(self, *arguments: str, given: bytes = b"", check: bool = False) -> bytes:
        """Return the output. With `check`, a failure raises `OSError`."""
        # A checkpoint may outlive the git that it was taken with.
        gone = self.program and not os.access(self.program, os.X_OK)
        if not (program := shutil.which("git", path=os.defpath) if gone else self.program):
            return b""
        home = str(self.home)
        try:
            done = subprocess.run(
                [program, *arguments],
                input=given,
                capture_output=True,
                cwd=home,
                env={"GIT_DIR": home, "HOME": home, "GIT_CONFIG_NOSYSTEM": "1"},
                timeout=_TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise OSError(f"git {arguments[0]} took more than {_TIMEOUT} seconds") from None
        if check and done.returncode:
            raise OSError(f"git {arguments[0]}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def _read(self, blobs: list[str]) -> Iterator[tuple[str, bytes]]:
        output, at = self.run("cat-file", "--batch", given="\n".join(blobs).encode()), 0
        while (end := output.find(b"\n", at)) >= 0:
            header, at = output[at:end].decode(errors="replace").split(), end + 1
            if len(header) == 3 and header[2].isdigit():
                yield header[0], output[at : at + int(header[2])]
                at += int(header[2]) + 1
