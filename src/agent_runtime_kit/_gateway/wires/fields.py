"""Typed access to the JSON that an API sends."""

import json
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

# Far above any real count, and far below what would overflow a cost.
_MAX_COUNT = 10**12
_MAX_NAME_LENGTH = 2048


class MalformedReply(Exception):
    """The reply breaks its format's rules."""


class Fields:
    """A JSON object. An absent or null field reads as empty, and one of a wrong type raises."""

    __slots__ = ("raw",)

    def __init__(self, value: object) -> None:
        if not isinstance(value, dict):
            raise MalformedReply(f"expected an object, not {type(value).__name__}")
        self.raw: dict[str, Any] = value

    @classmethod
    def of_request(cls, body: bytes) -> "Fields":
        """Read a request's body. One that is not a JSON object has no fields."""
        with suppress(ValueError, RecursionError, MalformedReply):
            return cls(json.loads(body))
        return cls({})

    def has(self, key: str) -> bool:
        return self.raw.get(key) is not None

    def child(self, key: str) -> "Fields":
        return Fields(self._get(key, dict) or {})

    def children(self, key: str) -> list["Fields"]:
        return [Fields(value) for value in self.values(key)]

    def values(self, key: str) -> list[object]:
        return self._get(key, list) or []

    def text(self, key: str) -> str:
        """Return a string as it came. It may hold half of a surrogate pair."""
        return self._get(key, str) or ""

    def name(self, key: str) -> str | None:
        """Return a short string, such as an id or a finish reason, that is safe to encode."""
        name = self.text(key)
        if len(name) > _MAX_NAME_LENGTH:
            raise MalformedReply(f"{key!r} is too long")
        return well_formed(name) or None

    def count(self, key: str) -> int | None:
        value = self.raw.get(key)
        if value is None:
            return None
        if type(value) not in (int, float) or not 0 <= value <= _MAX_COUNT or value % 1:
            raise MalformedReply(f"{key!r} is not a count")
        return int(value)

    def json_text(self, key: str) -> str:
        """Return an object as JSON text."""
        return json.dumps(self.child(key).raw, ensure_ascii=False)

    def _get(self, key: str, expected: type[T]) -> T | None:
        value = self.raw.get(key)
        if value is None or isinstance(value, expected):
            return value
        raise MalformedReply(f"{key!r} is {type(value).__name__}, not {expected.__name__}")


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which JSON allows and UTF-8 does not."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
