"""What the values share: strict configuration, read-only mappings and the JSON form."""

import difflib
import json
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import AfterValidator, ConfigDict, TypeAdapter
from pydantic_core import ArgsKwargs

K = TypeVar("K")
V = TypeVar("V")

JSON_VERSION = 1

# Inputs stay out of validation errors, because they may hold secrets.
INPUT = ConfigDict(extra="forbid", hide_input_in_errors=True, arbitrary_types_allowed=True)
# What the kit itself makes is built on first use, which keeps it out of the import.
OUTPUT = ConfigDict(**INPUT, defer_build=True)


class FrozenDict(dict[K, V]):
    """A read-only dict. Unlike a mapping proxy, it pickles, copies and dumps as JSON."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("This mapping is read-only. Use dataclasses.replace to change a value.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


EMPTY: Mapping[str, Any] = FrozenDict()
Data = Annotated[Mapping[str, Any], AfterValidator(lambda value: FrozenDict(value))]
Strings = Annotated[Mapping[str, str], AfterValidator(lambda value: FrozenDict(value))]


def refuse_common_mistakes(cls: Any, given: Any) -> Any:
    """For a misspelt field or a missing list, give the fix, which pydantic's message does not."""
    keywords = given.kwargs if isinstance(given, ArgsKwargs) else given
    if isinstance(keywords, dict):
        known = cls.__dataclass_fields__
        for name, value in keywords.items():
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                fix = f"Did you mean {close[0]!r}?" if close else f"Use: {', '.join(known)}."
                title = cls.__pydantic_config__.get("title", cls.__name__)
                raise ValueError(f"{title} has no field {name!r}. {fix}")
            if known[name].default == () and _is_single(value):
                raise ValueError(f"{name} takes a list, also for one entry. Write {name}=[...].")
    return given


def _is_single(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__iter__")


@cache
def type_adapter(cls: Any) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def dump_json(value: Any) -> str:
    cls: Any = type(value)
    fields = type_adapter(cls).dump_python(value, mode="json")
    return json.dumps({"version": JSON_VERSION, **fields})


def load_json(cls: Any, text: str | bytes) -> Any:
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(
            f"Pass the JSON as text, not as a {type(text).__name__}. "
            "Use path.read_text() for a file, and json.dumps(data) for a dict."
        )
    fields = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    version = fields.pop("version", JSON_VERSION) if isinstance(fields, dict) else JSON_VERSION
    if version != JSON_VERSION:
        raise ValueError(
            f"This JSON has format version {version!r}, and this release reads version "
            f"{JSON_VERSION}. Upgrade agent-runtime-kit."
        )
    return type_adapter(cls).validate_python(fields)
