"""Diffs in git's format, in time that grows with the file and not with its square."""

import os
import stat
import zlib
from base64 import b85encode
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from io import BytesIO
from string import ascii_lowercase, ascii_uppercase

from .entries import blob_id

Lines = list[bytes]
File = tuple[int, bytes]
"""Its mode, as git writes it, and its bytes."""

_MAX_PAIRS = 10_000  # Of lines, in a stretch that difflib gets to search.
_MAX_ROUNDS = 4
_LENGTHS = ascii_uppercase + ascii_lowercase  # A line of a binary patch starts with its length.


def patch(path: str, old: File | None, new: File | None, algorithm: str = "sha1") -> str:
    """Return the change in a form that `git apply` takes. None stands for no file."""
    if old and new and stat.S_IFMT(old[0]) != stat.S_IFMT(new[0]):
        # Git spells a file that became a link, or the reverse, as two changes.
        return patch(path, old, None, algorithm) + patch(path, None, new, algorithm)
    (old_mode, before), (new_mode, after) = old or (None, None), new or (None, None)
    start = header(path, old_mode, new_mode)
    if before == after or (_is_text(before) and _is_text(after)):
        return start + hunks(path, before, after)
    nothing = "0" * len(blob_id([], 0, algorithm))
    ids = (nothing if d is None else blob_id([d], len(d), algorithm) for d in (before, after))
    return f"{start}index {'..'.join(ids)}\nGIT binary patch\n{_literal(after)}{_literal(before)}"


def no_patch(path: str, old_mode: int | None, new_mode: int | None, reason: str) -> str:
    """Return a diff at which `git apply` fails. A header alone would pass for an empty file."""
    old = "/dev/null" if old_mode is None else _quote(f"a/{path}")
    new = "/dev/null" if new_mode is None else _quote(f"b/{path}")
    start = header(path, old_mode, new_mode)
    return f"{start}Binary files {old} and {new} differ\nNo diff: {reason}.\n"


def header(path: str, old_mode: int | None, new_mode: int | None) -> str:
    lines = [f"diff --git {_quote('a/' + path)} {_quote('b/' + path)}\n"]
    if old_mode is None:
        lines.append(f"new file mode {new_mode:o}\n")
    elif new_mode is None:
        lines.append(f"deleted file mode {old_mode:o}\n")
    elif old_mode != new_mode:
        lines.append(f"old mode {old_mode:o}\nnew mode {new_mode:o}\n")
    return "".join(lines)


def hunks(path: str, old: bytes | None, new: bytes | None) -> str:
    """Return the changed lines. None stands for a file that is not there."""
    if (old or b"") == (new or b""):
        return ""
    before, after = BytesIO(old or b"").readlines(), BytesIO(new or b"").readlines()
    end = "\t\n" if " " in path else "\n"
    parts = [
        b"--- /dev/null\n" if old is None else f"--- {_quote('a/' + path)}{end}".encode(),
        b"+++ /dev/null\n" if new is None else f"+++ {_quote('b/' + path)}{end}".encode(),
    ]
    for group in _Matcher(before, after).get_grouped_opcodes():
        (_, i, _, j, _), (_, _, i_end, _, j_end) = group[0], group[-1]
        parts.append(f"@@ -{_span(i, i_end)} +{_span(j, j_end)} @@\n".encode())
        for tag, i, i_end, j, j_end in group:
            parts += _marked(b" " if tag == "equal" else b"-", before[i:i_end])
            parts += _marked(b"+", [] if tag == "equal" else after[j:j_end])
    return b"".join(parts).decode()


def _is_text(data: bytes | None) -> bool:
    try:
        return data is None or "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def _literal(data: bytes | None) -> str:
    packed, step = zlib.compress(data or b""), len(_LENGTHS)
    pieces = (packed[at : at + step] for at in range(0, len(packed), step))
    lines = (f"{_LENGTHS[len(p) - 1]}{b85encode(p, pad=True).decode()}\n" for p in pieces)
    return f"literal {len(data or b'')}\n{''.join(lines)}\n"


class _Matcher(SequenceMatcher):  # type: ignore[type-arg]
    """Patience diff: lines that occur once on each side anchor it, and difflib fills small gaps."""

    def __init__(self, old: Lines, new: Lines) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for i, j in _pairs(self._old, self._new, 0, 0, _MAX_ROUNDS):
            if blocks and (i - blocks[-1].a == j - blocks[-1].b == blocks[-1].size):
                blocks[-1] = Match(blocks[-1].a, blocks[-1].b, blocks[-1].size + 1)
            else:
                blocks.append(Match(i, j, 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _pairs(old: Lines, new: Lines, i: int, j: int, rounds: int) -> Iterator[tuple[int, int]]:
    """Yield the numbers of the lines that stay, for stretches that start at lines i and j."""
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    yield from ((i + at, j + at) for at in range(head))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    i, j = i + head, j + head
    if 0 < len(old) * len(new) <= _MAX_PAIRS:
        for a, b, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
            yield from ((i + a + at, j + b + at) for at in range(size))
    elif old and new and rounds and (anchors := _anchors(old, new)):
        a = b = 0
        for a_end, b_end in [*anchors, (len(old), len(new))]:
            if a < a_end and b < b_end:
                yield from _pairs(old[a:a_end], new[b:b_end], i + a, j + b, rounds - 1)
            if a_end < len(old):
                yield i + a_end, j + b_end
            a, b = a_end + 1, b_end + 1
    yield from ((i + len(old) + at, j + len(new) + at) for at in range(tail))


def _common(old: Lines, new: Lines) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _anchors(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """Return the longest run, in order on both sides, of the lines that are unique on both."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    ends: list[int] = []  # Where the best run of each length ends in the new lines.
    earlier: dict[int, tuple[int, int]] = {}
    for at, line in enumerate(old):
        if (place := places.get(line)) is not None:
            length = bisect_left(ends, place)
            earlier[place] = (at, ends[length - 1] if length else -1)
            ends[length : length + 1] = [place]
    run, place = [], ends[-1] if ends else -1
    while place >= 0:
        at, previous = earlier[place]
        run.append((at, place))
        place = previous
    return run[::-1]


def _marked(mark: bytes, lines: Lines) -> Lines:
    unended = b"\n\\ No newline at end of file\n"
    return [mark + line + (b"" if line.endswith(b"\n") else unended) for line in lines]


def _span(start: int, end: int) -> str:
    length = end - start
    return str(end) if length == 1 else f"{start + 1 if length else start},{length}"


def _quote(path: str) -> str:
    """Quote as git does, so that a name cannot pass for a line of the diff."""
    if path.isprintable() and not {'"', "\\"} & set(path):
        return path
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(path)) + '"'
