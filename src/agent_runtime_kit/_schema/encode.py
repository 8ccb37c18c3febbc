"""Play the model's part: write answers in wire form, from the wire schema alone."""

import json
import math
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from .wire import (
    ABSENT,
    ANSWER,
    ENTRIES,
    TEXT,
    Schema,
    admits,
    branches,
    entry_schema,
    is_absent_marker,
    is_wrapper,
    null_omits,
    rules_of,
    text_schema,
)

_FORMAT_SAMPLES = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "PT0S",
    "email": "name@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
_MAX_SAMPLE_LENGTH = 10_000


def encode_answer(value: object, wire_schema: Schema | None) -> str | None:
    """Return a value as JSON text in wire form, or None for a string that is meant as prose.

    A value that does not fit is encoded as well as possible, so that a test can send it.
    """
    root = wire_schema or {}
    schema = root["properties"][ANSWER] if is_wrapper(root) else root
    types = {branch.get("type", "string") for branch in branches(schema, root)}
    if isinstance(value, str) and (wire_schema is None or "string" not in types):
        return None
    encoded, _ = _Encoder(root).encode(to_jsonable_python(value, by_alias=True), schema)
    return json.dumps({ANSWER: encoded} if is_wrapper(root) else encoded)


class _Encoder:
    """Each method returns the wire form, and how many of its parts do not fit."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._done: dict[tuple[int, int], tuple[Any, int]] = {}
        self._texts: dict[int, Schema | None] = {}  # Held, because `_done` knows them by identity.

    def encode(self, value: Any, schema: Schema | bool) -> tuple[Any, int]:
        tried = []
        for option in branches(schema, self._root):
            if text := self._texts.setdefault(id(option), text_schema(option)):
                encoded, misfits = self.encode(value, text)
                tried += [({TEXT: json.dumps(encoded)}, misfits)] if admits(text, value) else []
            elif admits(option, value) and not is_absent_marker(option):
                tried.append(self._branch(value, option))
        return min(tried, key=lambda found: found[1], default=(value, 1))

    def _branch(self, value: Any, branch: Schema) -> tuple[Any, int]:
        if "type" not in branch or not isinstance(value, dict | list):
            return value, int(null_omits(branch))
        key = (id(value), id(branch))
        if key not in self._done:
            if isinstance(value, dict):
                self._done[key] = self._object(value, branch)
            else:
                items = [self.encode(item, branch.get("items", True)) for item in value]
                self._done[key] = [item for item, _ in items], sum(bad for _, bad in items)
        return self._done[key]

    def _object(self, value: dict[str, Any], branch: Schema) -> tuple[Any, int]:
        properties, extra = branch.get("properties", {}), entry_schema(branch)
        encoded: dict[str, Any] = {} if extra is None else {ENTRIES: []}
        misfits = 0
        for name, item in value.items():
            if extra is not None and (name == ENTRIES or name not in properties):
                item, bad = self.encode(item, extra)
                encoded[ENTRIES].append({"key": name, "value": item})
            else:
                schema = properties.get(name, branch.get("additionalProperties", True))
                encoded[name], bad = self.encode(item, schema)
            misfits += bad
        for name in branch.get("required", ()):
            if name not in encoded:
                omission = _omission(branches(properties.get(name, True), self._root))
                encoded.update((name, form) for form in omission)
                misfits += not omission
        return encoded, misfits


def _omission(options: list[Schema]) -> list[Any]:
    """Return the way to leave a field out, in a list that is empty if there is none."""
    if any(map(null_omits, options)):
        return [None]
    return [{ABSENT: True}] if any(map(is_absent_marker, options)) else []


def sample_answer(wire_schema: Schema) -> str:
    """Return a minimal answer as JSON text. It may miss a rule, such as a pattern."""
    return json.dumps(next(iter(_sample(wire_schema, wire_schema, ())), {}))


def _sample(schema: Schema | bool, root: Schema, trail: tuple[int, ...], nth: int = 0) -> list[Any]:
    """Return a list of one value, or of none where every branch would go on for ever."""
    options = branches(schema, root)
    if omission := _omission(options):
        return omission
    for branch in options:
        if id(branch) in trail:
            continue
        below, rules = (*trail, id(branch)), rules_of(branch)
        if text := text_schema(branch):
            if found := _sample(text, root, below, nth):
                return [{TEXT: json.dumps(found[0])}]
        elif branch.get("type") == "object":
            names = branch.get("required", ())
            parts = [_sample(branch["properties"][name], root, below, nth) for name in names]
            if all(parts):
                return [{name: part[0] for name, part in zip(names, parts, strict=True)}]
        elif branch.get("type") == "array":
            count = min(int(rules.get("minItems", 0)), _MAX_SAMPLE_LENGTH)
            wanted = [_item(branch, root, at) for at in range(count)]
            apart = bool(rules.get("uniqueItems"))
            parts = [_sample(item, root, below, at * apart) for at, item in enumerate(wanted)]
            if all(parts):
                return [[part[0] for part in parts]]
        else:
            return [_scalar(branch, rules, nth)]
    return []


def _item(array: Schema, root: Schema, at: int) -> Schema:
    options = branches(array["items"], root)
    match rules_of(array).get("prefixItems", [])[at : at + 1]:
        case [{"type": kind}]:
            options.sort(key=lambda option: option.get("type") != kind)
    return {"anyOf": options}


def _scalar(branch: Schema, rules: Schema, nth: int) -> object:
    if values := branch.get("enum") or rules.get("enum"):
        return values[nth % len(values)]
    match branch.get("type"):
        case "string":
            text = f"text{nth or ''}".ljust(
                min(int(rules.get("minLength", 0)), _MAX_SAMPLE_LENGTH), "x"
            )
            return _FORMAT_SAMPLES.get(rules.get("format", ""), text[: rules.get("maxLength")])
        case "integer" | "number":
            return _number(rules, nth, whole=branch["type"] == "integer")
        case "boolean":
            return bool(nth)
    return None


def _number(rules: Schema, nth: int, *, whole: bool) -> float:
    least, most = rules.get("minimum", -math.inf), rules.get("maximum", math.inf)
    above, below = rules.get("exclusiveMinimum", -math.inf), rules.get("exclusiveMaximum", math.inf)
    low, high, step = max(least, above), min(most, below), rules.get("multipleOf", 1)
    near = math.floor(min(max(0, low), high) / step)
    candidates = [
        type(step)((near + offset) * Decimal(repr(step))) for offset in (nth, nth + 1, -1)
    ]
    candidates += [] if whole else [(low + high) / 2]
    return next((n for n in candidates if least <= n <= most and above < n < below), 0)
