"""Masks secrets in a diff, which then must not apply as something else."""

import re
import zlib
from base64 import b85decode
from collections.abc import Callable

_BINARY = re.compile(r"(?m)^GIT binary patch\n(?:literal \d+\n(?:.+\n)+\n)+")
# Git takes this for the start of a hunk that is corrupt.
_SPOILED = "@@ -? +? @@ A secret was masked, so this diff does not apply.\n"


def masked_diff(diff: str, mask: Callable[[str], str]) -> str:
    def without_secrets(patch: re.Match[str]) -> str:
        texts = (_decoded(part) for part in patch[0].removesuffix("\n\n").split("\n\n"))
        return patch[0] if all(mask(text) == text for text in texts) else ""

    safe = mask(_BINARY.sub(without_secrets, diff))
    return diff if safe == diff else safe + _SPOILED


def _decoded(literal: str) -> str:
    lines = literal.removeprefix("GIT binary patch\n").splitlines()[1:]
    packed = b"".join(b85decode(line[1:]) for line in lines)  # Only the last line is padded.
    return zlib.decompressobj().decompress(packed).decode(errors="replace")
