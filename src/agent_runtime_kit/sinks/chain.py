"""The journal's format, version 1: lines that each vouch for all that came before.

    {"version":1,"prev":"<link>","event":{...},"hash":"<SHA-256 of the bytes before ,"hash">"}

The link after a line is its hash, and the first link is all zeros. A crash can leave part of a
line. The next writer closes that part with `TORN` and hashes it into the link, so it stays as it
is and is vouched for like the rest.
"""

import codecs
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from .._values.errors import AgentRuntimeError

VERSION = 1
FIRST_LINK = "0" * 64
TORN = b"\x18"  # ASCII's "cancel". No JSON holds it, and no crash can leave half of it.

_OPENING = b'{"version":%d,"prev":"' % VERSION
_ANY_OPENING = re.compile(rb'\{"version":(\d{1,9}),"prev":"')
_HEAD = re.compile(re.escape(_OPENING) + rb'([0-9a-f]{64})","event":')
_SEAL = re.compile(rb',"hash":"([0-9a-f]{64})"\}')
_SEAL_SIZE = len(',"hash":""}') + 64


class JournalError(AgentRuntimeError, ValueError):
    """A file that is not a journal, or whose chain is broken."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        """The number of the first bad line, from 1, or None if no single line is at fault."""


@dataclass(frozen=True)
class Entry:
    line: int
    event: bytes | None
    """None for what a crash left of a line."""
    link: str


def check_opening(start: bytes) -> None:
    """Refuse a file whose first bytes no writer of this version can have left."""
    start = _bare(start)
    if (found := _ANY_OPENING.match(start)) and int(found[1]) != VERSION:
        raise JournalError(
            f"it has format version {int(found[1])}, and this release knows version {VERSION}. "
            "Upgrade agent-runtime-kit.",
            line=1,
        )
    # A power cut leaves a block of zeros. UTF-16 has one beside each letter.
    if not _begins(start, _OPENING) or re.match(rb'\{\0{1,3}"', start):
        raise JournalError(
            "line 1 is not a journal entry. Name a journal that no tool has reformatted. "
            "If this one is in another encoding, save it as UTF-8.",
            line=1,
        )


def continuation(lines_backwards: Iterable[bytes], event: bytes) -> bytes:
    """Return the bytes that add an event. Of the lines, it takes only the last few."""
    link, mend = FIRST_LINK, b""
    fragments = []
    for raw in lines_backwards:
        line = _bare(raw)
        if not raw.endswith(b"\n"):
            mend = b"\n"
            if _is_cut(raw):
                mend, line = TORN + b"\n", _bare(raw + TORN)
        if line.endswith(TORN):
            fragments.append(line)
        elif line:
            # A damaged line is for `follow` to report. It is no reason to drop further events.
            link = _stated_hash(line) or _digest(line)
            break
    for fragment in reversed(fragments):
        link = _digest(link.encode() + fragment)
    body = b'%s%s","event":%s' % (_OPENING, link.encode(), event)
    return b'%s%s,"hash":"%s"}\n' % (mend, body, _digest(body).encode())


def follow(lines: Iterable[bytes]) -> Iterator[Entry]:
    """Yield each line once its link holds, and raise at the first that does not."""
    link = FIRST_LINK
    for number, raw in enumerate(lines, 1):
        line = _bare(raw)
        if _is_cut(raw) or line.endswith(TORN):
            if not _begins(line, _OPENING + link.encode()):
                raise _out_of_place(number)
            if _runs_on(line):
                raise _edited(number)
            if raw.endswith(b"\n"):
                link = _digest(link.encode() + line)
            yield Entry(number, None, link)
        elif line:
            head, stated = _HEAD.match(line), _stated_hash(line)
            if not head or stated != _digest(line[:-_SEAL_SIZE]):
                raise _edited(number)
            if head[1].decode() != link:
                raise _out_of_place(number)
            link = stated
            yield Entry(number, line[head.end() : -_SEAL_SIZE], link)
        if not raw.endswith(b"\n"):
            return  # A writer may be at work, and the rest of its line would read as another.


def _edited(number: int) -> JournalError:
    return JournalError(f"line {number} was edited: it does not match its hash.", number)


def _out_of_place(number: int) -> JournalError:
    return JournalError(
        f"line {number} does not follow from the one before: a line was removed, added or moved.",
        number,
    )


def _bare(line: bytes) -> bytes:
    """Drop what an editor adds, and the zeros that a power cut leaves."""
    return line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\0")


def _is_cut(raw: bytes) -> bool:
    if raw.endswith(b"\n") or not _bare(raw):
        return False
    try:
        json.loads(_bare(raw))
    except (ValueError, RecursionError):
        return True
    return False


def _runs_on(line: bytes) -> bool:
    """Whether text follows a whole entry, as when line ends were lost. No crash leaves that."""
    with suppress(ValueError, RecursionError):
        text = line.decode("latin-1")
        return bool(text[json.JSONDecoder().raw_decode(text)[1] :].strip(" \0\x18"))
    return False


def _begins(line: bytes, opening: bytes) -> bool:
    """Whether a line starts with `opening`, as far as it was written."""
    return opening.startswith(re.split(rb"[\0\x18]", line[: len(opening)])[0])


def _stated_hash(line: bytes) -> str | None:
    seal = _SEAL.fullmatch(line[-_SEAL_SIZE:])
    return seal[1].decode() if seal else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
