"""An image that a tool shows to the model."""

import os
import re
from pathlib import Path
from typing import Self

from .sizes import MAX_IMAGE_BYTES

# The formats that every vendor takes.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def image_type(data: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if re.match(start, data)), None)


# No dataclass, because pydantic would write one as JSON instead of passing it to a fallback.
class ToolImage:
    """A PNG, JPEG or WebP image of up to 5 MB. Return it from a function tool to show it.

    It may also be anywhere inside a list, tuple or dict that the function returns.
    """

    def __init__(self, data: bytes) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(
                "ToolImage takes an image's bytes. For a file, use ToolImage.from_file."
            )
        self.data = bytes(data)
        """The bytes of the image file, not encoded as base64."""
        if not (media_type := image_type(self.data)):
            raise ValueError("This is not a PNG, JPEG or WebP image. Convert it to one of these.")
        if len(self.data) > MAX_IMAGE_BYTES:
            raise ValueError(f"This image is over {MAX_IMAGE_BYTES:,} bytes. Scale it down.")
        self.media_type = media_type
        """`image/png`, `image/jpeg` or `image/webp`, as the bytes themselves show."""

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read an image file. Raises `ValueError` for another format, or for one over 5 MB."""
        with Path(path).open("rb") as file:
            return cls(file.read(MAX_IMAGE_BYTES + 1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolImage) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return f"<ToolImage {self.media_type}, {len(self.data):,} bytes>"
