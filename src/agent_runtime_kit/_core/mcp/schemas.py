"""A server's input schema, with the root that every vendor takes: one object with plain names.

What is well formed below the root stays as it is. The server checks the arguments.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..._schema.decode import EXACT_FLOATS
from ..._schema.wire import RULES, Schema
from .keywords import noted, well_formed
from .names import parameter_names

_UNIONS = ("anyOf", "oneOf")
_BARRED_AT_ROOT = (*_UNIONS, "not", "enum", "const", "if", "then", "else")


def wire_schema(schema: Schema) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the schema to offer, and the server's name for each parameter that was renamed."""
    schema = well_formed(schema)
    options: dict[str, list[Any]] = {}
    required: list[str] = []
    for part, always in _parts(schema, schema, always=True, seen=set()):
        for name, one in part.get("properties", {}).items():
            if one not in options.setdefault(name, []):
                options[name].append(one)
        if always:
            required += part.get("required", [])
    renamed = parameter_names({*options, *required})
    properties = {}
    for name, found in options.items():
        one = found[0] if len(found) == 1 else {"anyOf": found}
        if name in renamed:
            one = noted(one if isinstance(one, dict) else {}, f"The tool calls this {name!r}.")
        properties[renamed.get(name, name)] = one
    wire = {k: v for k, v in schema.items() if k not in (*_BARRED_AT_ROOT, "allOf", "$ref")}
    wire |= {"type": "object", "properties": properties}
    if required or "required" in wire:
        wire["required"] = [renamed.get(name, name) for name in dict.fromkeys(required)]
    if rules := {key: schema[key] for key in _BARRED_AT_ROOT if key in schema}:
        wire = noted(wire, RULES + json.dumps(rules, ensure_ascii=False))
    return _with_references(wire, renamed), {new: old for old, new in renamed.items()}


def check_integers(arguments: Mapping[str, Any], schema: Schema) -> None:
    """Some vendors pass every number as a float, and a server would take the rounded one."""
    if _may_be_rounded(arguments) and '"integer"' in json.dumps(schema):
        raise ValueError("An integer of 2**53 or more loses digits here. Send it as a string.")


def _parts(
    node: object, root: Schema, *, always: bool, seen: set[int]
) -> Iterator[tuple[Schema, bool]]:
    """Yield the schemas that describe the root object, and whether each always applies."""
    if not isinstance(node, dict) or id(node) in seen:
        return
    seen.add(id(node))
    yield node, always
    for part in (_target(node, root), *node.get("allOf", ())):
        yield from _parts(part, root, always=always, seen=seen)
    for union in _UNIONS:
        for part in node.get(union, ()):
            yield from _parts(part, root, always=False, seen=seen)


def _target(node: Schema, root: Schema) -> object:
    match node.get("$ref", "").split("/"):
        case ["#", ("$defs" | "definitions") as section, name]:
            return root.get(section, {}).get(name)
    return None


def _with_references(value: Any, renamed: Mapping[str, str]) -> Any:
    """A schema may refer to one of its own parameters."""
    if isinstance(value, list):
        return [_with_references(item, renamed) for item in value]
    if not (renamed and isinstance(value, dict)):
        return value
    changed = {key: _with_references(item, renamed) for key, item in value.items()}
    match str(value.get("$ref")).split("/"):
        case ["#", "properties", name, *rest] if name in renamed:
            changed["$ref"] = "/".join(["#", "properties", renamed[name], *rest])
    return changed


def _may_be_rounded(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_may_be_rounded, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, float) and abs(value) >= EXACT_FLOATS
