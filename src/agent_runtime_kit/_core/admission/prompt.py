"""The first prompt of a run: the goal and its images."""

from pathlib import Path
from typing import Any

from ..._interface.job import Image, Prompt
from ..._values.errors import FieldError
from ..._values.images import image_type
from ..._values.sizes import MAX_GOAL_BYTES, MAX_IMAGE_BYTES, MAX_IMAGES
from ..._values.task import AgentTask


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
            field,
            f"it is over {limit:,} bytes. Put the text in a file, and tell the agent to read it.",
        )
    return size


def first_prompt(task: AgentTask[Any]) -> Prompt:
    check_text("goal", task.goal, MAX_GOAL_BYTES)
    if len(task.images) > MAX_IMAGES:
        raise FieldError("images", f"there are more than {MAX_IMAGES} images. Send fewer.")
    return Prompt(task.goal, tuple(map(_image, task.images)))


def _image(path: Path) -> Image:
    if not path.is_file():
        raise FieldError("images", f"{str(path.absolute())!r} is not a file. Check the path.")
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            problem = f"{str(path)!r} is over {MAX_IMAGE_BYTES:,} bytes. Scale it down."
            raise FieldError("images", problem)
        data = path.read_bytes()
    except OSError as error:
        raise FieldError(
            "images", f"{str(path)!r} cannot be read ({error.strerror}). Check its permissions."
        ) from error
    if media_type := image_type(data):
        return Image(media_type, data)
    raise FieldError("images", f"{str(path)!r} is not a PNG, JPEG or WebP image. Convert it.")
