"""Make a schema valid under draft 2020-12. Vendors silently leave out a tool whose schema is not.

A keyword of an older draft, or a malformed one, moves into the description.
"""

import json
from collections.abc import Callable
from typing import Any

from ..._schema.wire import RULES

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_SCHEMAS = (
    *("items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"),
    *("not", "if", "then", "else", "contains", "propertyNames", "contentSchema"),
)
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds


def _are_names(value: Any) -> bool:
    return type(value) is list and all(map(_is(str), value)) and len(set(value)) == len(value)


def _are_types(value: Any) -> bool:
    return value in _TYPES or (_are_names(value) and set() < set(value) <= set(_TYPES))


_COUNTS = [f"{m}{n}" for m in ("min", "max") for n in ("Length", "Items", "Properties", "Contains")]
_WELL_FORMED: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(_SCHEMAS, _is(dict, bool)),
    **dict.fromkeys(_LISTS, lambda value: type(value) is list and bool(value)),
    **dict.fromkeys(_MAPS, _is(dict)),
    **dict.fromkeys(_COUNTS, lambda value: type(value) is int and value >= 0),
    **dict.fromkeys(
        ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"), _is(int, float)
    ),
    **dict.fromkeys(("title", "description", "pattern", "format", "$ref", "$comment"), _is(str)),
    **dict.fromkeys(("contentEncoding", "contentMediaType"), _is(str)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), _is(bool)),
    **dict.fromkeys(("enum", "examples"), _is(list)),
    # These hold schemas or names in several forms, and no vendor acts on them.
    **dict.fromkeys(("dependencies", "dependentRequired", "additionalItems"), _is()),
    "multipleOf": lambda value: type(value) in (int, float) and value > 0,
    "required": _are_names,
    "type": _are_types,
}
_DROPPED = ("$schema", "$id", "$vocabulary")


def well_formed(node: Any) -> Any:
    if not isinstance(node, dict):
        return node if isinstance(node, bool) else noted({}, RULES + _json(node))
    kept: dict[str, Any] = {}
    moved = {}
    for key, value in node.items():
        if key in _DROPPED:
            continue
        if key in _WELL_FORMED and not _WELL_FORMED[key](value):
            moved[key] = value
        elif key in _LISTS:
            kept[key] = list(map(well_formed, value))
        elif key in _MAPS:
            kept[key] = {name: well_formed(one) for name, one in value.items()}
        else:
            kept[key] = well_formed(value) if key in _SCHEMAS else value
    if type(moved.get("items")) is list and moved["items"]:  # A tuple, up to draft 7.
        kept["items"] = {"anyOf": list(map(well_formed, moved["items"]))}
    moved = {key: value for key, value in moved.items() if value is not None}
    return noted(kept, RULES + _json(moved)) if moved else kept


def noted(schema: dict[str, Any], note: str) -> dict[str, Any]:
    return {**schema, "description": f"{schema.get('description', '')}\n{note}".lstrip()}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
