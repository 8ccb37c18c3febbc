"""Files for what a tool returns and a model's request cannot hold. All of it blocks."""

import hashlib
import mimetypes
import mmap
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from .._interface.tools import ToolOutput, ToolSpec

READER = ToolSpec(
    "read_result",
    "Read on in a long tool result that was put in a file.",
    {
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "offset": {"type": "integer", "description": "The byte to start at.", "default": 0},
            "find": {"type": "string", "description": "Skip ahead to this exact text."},
        },
        "required": ["path"],
    },
    read_only=True,
)
_HEAD, _TAIL = 6000, 2000
_BEFORE_MATCH = 200
_NOTE = 200


@dataclass(frozen=True)
class ResultFiles:
    folder: Path
    """The agent can read it and cannot write to it."""
    limit: int | None
    """The most bytes of text that go to the model inline."""
    reader: str | None
    """The name of `READER`, if the model has it."""

    def shorten(self, output: ToolOutput) -> ToolOutput:
        data = output.text.encode()
        if self.limit is None or len(data) <= self.limit:
            return output
        head = data[: _boundary(data.__getitem__, min(_HEAD, self.limit // 2))]
        tail = data[_boundary(data.__getitem__, len(data) - min(_TAIL, self.limit // 4)) :]
        how = f"Read it with {self.reader}." if self.reader else "Search it, or read it in parts."
        lines = data.count(b"\n") + 1
        note = (
            f"[... Bytes {len(head)} to {len(data) - len(tail)} are left out here. The whole "
            f"result, {len(data)} bytes in {lines} lines, {self._store(data, '.txt', how)} ...]"
        )
        return replace(output, text=f"{head.decode()}\n{note}\n{tail.decode()}")

    def attach(self, data: bytes, media_type: str | None) -> str:
        """Store what is neither text nor an image that the model takes, and say where."""
        suffix = mimetypes.guess_extension(media_type or "") or ".bin"
        where = self._store(data, suffix, "It cannot be shown here.")
        return f"[A file of {len(data)} bytes ({media_type or 'of unknown type'}) {where}]"

    def read(self, path: str, offset: int, find: str) -> str:
        file = self.folder / Path(path).name
        if file.suffix != ".txt" or not file.is_file():
            raise LookupError(f"{path} is not a long result of this task. Call its tool again.")
        with (
            file.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            size = len(data)
            if find:
                if (found := data.find(find.encode(), offset)) < 0:
                    return f"The text is not found from byte {offset} on."
                offset = max(offset, found - _BEFORE_MATCH)
            start, end = (
                _boundary(data.__getitem__, at) if at < size else size
                for at in (offset, offset + (self.limit or size) - _NOTE)
            )
            rest = f"Go on with offset {end}." if end < size else "This is the end."
            text = data[start:end].decode(errors="replace")
        return f"{text}\n[Bytes {start} to {end} of {size}. {rest}]"

    def clear(self) -> None:
        for file in self.folder.iterdir():
            file.unlink()

    def _store(self, data: bytes, suffix: str, how: str) -> str:
        # Named by its content, so that a repeated call has the same result and counts as a repeat.
        file = self.folder / f"{hashlib.sha256(data).hexdigest()[:12]}{suffix}"
        try:
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as draft:
                draft.write(data)
            Path(draft.name).replace(file)
        except OSError as error:
            return f"could not be put in a file: {error.strerror}. Ask for less."
        return f"is in {file} until the task ends. {how}"


def _boundary(byte_at: Callable[[int], int], at: int) -> int:
    """Step back to the first byte of a UTF-8 character."""
    while at and byte_at(at) & 0xC0 == 0x80:
        at -= 1
    return at
