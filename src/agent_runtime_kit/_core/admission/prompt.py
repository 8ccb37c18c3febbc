"""The first prompt of a run: the project's instructions, the goal and its images."""

import os
import re
from pathlib import Path
from typing import Any

from ..._interface.job import Image, Prompt
from ..._sandbox.boundary import Access, Boundary
from ..._values.errors import FieldError
from ..._values.sizes import MAX_GOAL_BYTES, MAX_IMAGE_BYTES, MAX_IMAGES
from ..._values.task import AgentTask

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
# The formats that every vendor takes.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def check_text(field: str, text: str, limit: int) -> int:
    """Refuse text that is too long or no Unicode, and return its size."""
    try:
        size = len(text) if len(text) > limit else len(text.encode())
    except UnicodeEncodeError as error:
        raise FieldError(
            field, f"character {error.start} is not valid Unicode. Remove it."
        ) from None
    if size > limit:
        raise FieldError(
            field, f"it is over {limit:,} bytes. Put the text in a file and name that."
        )
    return size


def first_prompt(task: AgentTask[Any], boundary: Boundary) -> Prompt:
    room = MAX_GOAL_BYTES - check_text("goal", task.goal, MAX_GOAL_BYTES)
    if len(task.images) > MAX_IMAGES:
        raise FieldError("images", f"there are more than {MAX_IMAGES}. Send fewer.")
    preface = _instructions(boundary, room) if task.project_instructions else ""
    return Prompt(preface + task.goal, tuple(map(_image, task.images)))


def _instructions(boundary: Boundary, room: int) -> str:
    for name in _INSTRUCTION_FILES:
        if not os.path.isfile(os.path.join(boundary.workspace, name)):  # noqa: PTH113, PTH118
            continue
        file = (boundary.workspace / name).resolve()
        if not file.is_relative_to(boundary.workspace) or boundary.access(name) is Access.NONE:
            continue
        way_out = "or set project_instructions=False."
        content = _read("project_instructions", file, room, f"Shorten it or the goal, {way_out}")
        text = content.decode("utf-8-sig", errors="replace").strip()
        return text and f'<project-instructions file="{name}">\n{text}\n</project-instructions>\n\n'
    return ""


def _image(path: Path) -> Image:
    if not path.is_file():
        raise FieldError("images", f"{str(path.absolute())!r} is no file. Check the path.")
    data = _read("images", path, MAX_IMAGE_BYTES, "Scale it down.")
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return Image(media_type, data)
    raise FieldError("images", f"{str(path)!r} is no PNG, JPEG or WebP image. Convert it.")


def _read(field: str, file: Path, limit: int, way_out: str) -> bytes:
    try:
        if file.stat().st_size > limit:
            raise FieldError(field, f"{str(file)!r} is over {limit:,} bytes. {way_out}")
        return file.read_bytes()
    except OSError as error:
        raise FieldError(field, f"{str(file)!r} cannot be read ({error.strerror}).") from error
