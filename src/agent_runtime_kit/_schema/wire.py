"""The wire form: the small part of JSON Schema that every vendor accepts.

A wire schema uses `type`, `properties`, `required`, `additionalProperties`, `items`, `enum`,
`anyOf`, `description` and `$ref` into `$defs`. What these cannot say is carried by the markers
below, so that the wire schema alone tells how to encode and decode a value.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

Schema = Mapping[str, Any]
Wire = dict[str, Any]

ANSWER = "_answer"
"""The only property of a root that wraps the real one."""
ENTRIES = "_entries"
"""In strict form, an object's undeclared properties, as a list of keys and values."""
ABSENT = "_absent"
"""In strict form, `{"_absent": true}` leaves out a field for which null is a value."""
NULL_OMITS = "Null leaves this field out."
"""In strict form, the description of a null that is no value."""
TEXT = "_json_text"
"""In strict form, the only property of an object that stands for a value in JSON text."""
_TEXT_OF = "A value that fits this schema, written as JSON text: "
RULES = "Schema rules: "
"""Starts the last line of a description, which holds the keywords that were taken out."""
DEFS = "#/$defs/"


def json_type(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case int():
            return "integer"
        case float():
            return "integer" if value.is_integer() else "number"
        case str():
            return "string"
        case Mapping():
            return "object"
    return "array"


def branches(schema: Schema | bool, root: Schema) -> list[Schema]:
    """Return the alternatives, with references followed. One without a type takes anything."""
    if isinstance(schema, bool):
        return [{}] if schema else []
    if "$ref" in schema:
        return branches(root["$defs"][schema["$ref"].removeprefix(DEFS)], root)
    if "anyOf" in schema:
        return [found for option in schema["anyOf"] for found in branches(option, root)]
    return [schema]


def parts(schema: Wire) -> Iterator[Wire]:
    """Yield a schema in strict form and every schema that is written inside it."""
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in (*named, *schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from parts(part)


def closed(properties: Wire) -> Wire:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def as_text(branch: Schema) -> Wire:
    about = _TEXT_OF + json.dumps(branch, ensure_ascii=False)
    return closed({TEXT: {"type": "string", "description": about}})


def text_schema(branch: Schema) -> Schema | None:
    """Return the branch that `as_text` was given, if this one is its result."""
    about = branch.get("properties", {}).get(TEXT, {}).get("description", "")
    return json.loads(about.removeprefix(_TEXT_OF)) if about.startswith(_TEXT_OF) else None


def admits(branch: Schema, value: object) -> bool:
    """Tell whether a value has a branch's type and is in its enum, without looking inside it."""
    kind = json_type(value)
    wanted = branch.get("type", kind)
    fits = wanted == kind or (wanted, kind) == ("number", "integer")
    return fits and ("enum" not in branch or value in branch["enum"])


def is_wrapper(root: Schema) -> bool:
    return list(root.get("properties", ())) == [ANSWER]


def null_omits(branch: Schema) -> bool:
    return branch.get("description") == NULL_OMITS


def is_absent_marker(branch: Schema) -> bool:
    return ABSENT in branch.get("properties", ()) and branch.get("additionalProperties") is False


def entry_schema(branch: Schema) -> Any:
    """Return the schema of the values in an object's list of entries, if it has that list."""
    entries = branch.get("properties", {}).get(ENTRIES)
    return None if entries is None else entries["items"]["properties"]["value"]


def rules_of(branch: Schema) -> Schema:
    last_line = branch.get("description", "").rpartition("\n")[2]
    return json.loads(last_line.removeprefix(RULES)) if last_line.startswith(RULES + "{") else {}


def add_rules(branch: Wire, rules: Schema) -> None:
    known, lines = rules_of(branch), branch.get("description", "").split("\n")
    notes = filter(None, lines[:-1] if known else lines)
    said = RULES + json.dumps({**known, **rules}, ensure_ascii=False)
    branch["description"] = "\n".join([*notes, said])
