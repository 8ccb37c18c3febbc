"""Limits on the size of a task. Input past them is refused at once."""

from collections.abc import Mapping

from .errors import FieldError

MAX_GOAL_BYTES = 1_000_000  # With project instructions. One vendor stops at 2**20 characters.
MAX_SYSTEM_BYTES = 500_000
MAX_IMAGE_BYTES = 5_000_000
MAX_IMAGES = 20
MAX_SCHEMA_SIZE = 1_000_000
MAX_SCHEMA_DEPTH = 100
MAX_METADATA_SIZE = 10_000_000
MAX_METADATA_DEPTH = 10_000

_BYTES_PER_VALUE = 10


def check_size(field: str, data: object, *, size: int, depth: int) -> None:
    """Refuse data past a size in characters, or a depth. Shared and cyclic parts count once."""
    seen: set[int] = set()
    level, total = [data], 0
    for _ in range(depth + 1):
        below: list[object] = []
        for value in level:
            total += len(value) if isinstance(value, str | bytes) else _BYTES_PER_VALUE
            if isinstance(value, Mapping | list | tuple | set) and id(value) not in seen:
                seen.add(id(value))
                below.extend(value)
                if isinstance(value, Mapping):
                    below.extend(value.values())
            if total + len(below) > size:
                raise FieldError(field, f"it is larger than {size:,} characters. Shrink it.")
        if not below:
            return
        level = below
    raise FieldError(field, f"it is nested more than {depth:,} levels deep. Flatten it.")
