"""Turn a value in wire form back into the value that it stands for."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from .problems import Place, invalid
from .time_limit import check_time
from .wire import (
    ABSENT,
    ENTRIES,
    TEXT,
    Schema,
    admits,
    branches,
    entry_schema,
    null_omits,
    text_schema,
)

MAX_DEPTH = 100
EXACT_FLOATS = 2**53
"""From here on, a float no longer tells neighbouring integers apart."""
_DIGITS = re.compile(r"-?[0-9]{1,4000}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_FINITE = re.compile(r"\s*[+-]?(nan|inf|infinity)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class _Choice:
    """The branches that may apply at one place."""

    types: set[str | None]
    objects: list[Schema]
    items: list[Schema | bool]
    null_omits: bool
    listed: list[Any]
    """The values of the enums."""
    texts: list[Schema]
    """The branches whose value may come as JSON text."""


class Decoder:
    """Undoes the markers and makes integers exact. What does not fit is left to the validator."""

    def __init__(self, root: Schema, *, strict: bool, digits_from: int = EXACT_FLOATS) -> None:
        self._root = root
        self._strict = strict
        self._digits_from = digits_from
        self._choices: dict[frozenset[int], _Choice] = {}

    def decode(self, value: Any, schema: Schema) -> Any:
        return self._value(value, self._either([schema]), ())

    def _value(self, value: Any, choice: _Choice, place: Place) -> Any:
        if len(place) > MAX_DEPTH:
            raise invalid([((), f"It is nested more than {MAX_DEPTH} levels deep. Flatten it.")])
        if choice.texts and isinstance(value, dict) and value.keys() == {TEXT}:
            value = _from_text(value[TEXT], place)
        if isinstance(value, dict):
            return self._object(value, choice.objects, place)
        if isinstance(value, list | tuple):
            items = self._either(choice.items)
            return [self._value(item, items, (*place, at)) for at, item in enumerate(value)]
        return self._scalar(value, choice, place)

    def _scalar(self, value: Any, choice: _Choice, place: Place) -> Any:
        types = choice.types
        if isinstance(value, str) and _SURROGATE.search(value):
            raise invalid([(place, "This string has half of a surrogate pair. Give both halves.")])
        if isinstance(value, float) and not math.isfinite(value):
            raise invalid([(place, "This is not a finite number.")])
        if None in types or types.isdisjoint(("integer", "number")):
            return value
        # Pydantic would read true as 1, and "NaN" as a float.
        if isinstance(value, bool) and "boolean" not in types:
            raise invalid([(place, "A boolean is not allowed here.")])
        if isinstance(value, str) and "string" not in types and _NOT_FINITE.fullmatch(value):
            raise invalid([(place, "This is not a finite number.")])
        if "integer" not in types:
            return value
        if isinstance(value, float) and value.is_integer() and "number" not in types:
            if abs(value) >= EXACT_FLOATS and not _is_only_reading(value, choice.listed):
                advice = "An integer this large loses digits as a number. Send it as a string."
                raise invalid([(place, advice)])
            return int(value)
        if isinstance(value, str) and "string" not in types and _DIGITS.fullmatch(value):
            return int(value) if abs(int(value)) >= self._digits_from else value
        return value

    def _object(self, value: Schema, options: list[Schema], place: Place) -> dict[str, Any]:
        if len(options) > 1:
            check_time()
            distances = [self._distance(value, option) for option in options]
            nearest = min(distances)
            options = [o for o, far in zip(options, distances, strict=True) if far == nearest]
        entry_schemas = [found for o in options if (found := entry_schema(o)) is not None]
        decoded = {}
        for name, item in value.items():
            if name == ENTRIES and entry_schemas:
                continue
            choice = self._either([_property(option, name) for option in options])
            left_out = choice.null_omits if item is None else item == {ABSENT: True}
            if not (self._strict and left_out):
                decoded[name] = self._value(item, choice, (*place, name))
        entries = value.get(ENTRIES, []) if entry_schemas else []
        choice = self._either(entry_schemas)
        for entry in entries if isinstance(entries, list) else [None]:
            match entry:
                case {"key": str(name), "value": item}:
                    if name in decoded:
                        raise invalid([((*place, name), "This key is given twice.")])
                    decoded[name] = self._value(item, choice, (*place, name))
                case _:
                    raise invalid([((*place, ENTRIES), 'Give a list of {"key", "value"} objects.')])
        return decoded

    def _either(self, schemas: list[Any]) -> _Choice:
        key = frozenset(map(id, schemas))  # The root or an earlier choice keeps each alive.
        if key not in self._choices:
            found = branches({"anyOf": schemas}, self._root)
            written = [(b, text_schema(b)) for b in {id(b): b for b in found}.values()]
            options = [text or branch for branch, text in written]
            self._choices[key] = _Choice(
                types={option.get("type") for option in options},
                objects=[option for option in options if admits(option, {})],
                items=[option.get("items", True) for option in options if admits(option, [])],
                null_omits=any(map(null_omits, options)),
                listed=[value for option in options for value in option.get("enum", ())],
                texts=[text for _, text in written if text],
            )
        return self._choices[key]

    def _distance(self, value: Schema, option: Schema) -> int:
        """Count the properties that are missing, not allowed, or the tag of another branch."""
        distance = sum(name not in value for name in option.get("required", ()))
        for name, item in value.items():
            schema = _property(option, name)
            if isinstance(schema, bool):
                distance += not schema
            elif "enum" in schema and not admits(schema, item):
                distance += len(value)
        return distance


def _from_text(text: Any, place: Place) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError) as error:
        raise invalid([(place, f"Give JSON text in {TEXT} ({error}).")]) from None


def _is_only_reading(value: float, listed: list[Any]) -> bool:
    """Tell whether a large float is a listed value, and no other listed one rounds to it."""
    return {one for one in listed if isinstance(one, int | float) and float(one) == value} == {
        value
    }


def _property(option: Schema, name: str) -> Any:
    return option.get("properties", {}).get(name, option.get("additionalProperties", True))
