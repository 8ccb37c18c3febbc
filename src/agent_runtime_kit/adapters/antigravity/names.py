"""What the model calls our tools and their parameters."""

from collections.abc import Mapping
from functools import partial
from typing import Any

ANSWER_TOOL = "submit_answer"
# The harness adds these to every tool, and takes them out of every call.
LABELS = ("toolSummary", "toolAction")
# google-antigravity 0.1 passes arguments as keywords, through methods with parameters of their own.
_TAKEN = ("self", "fn", "tool_name", *LABELS)
_TO_WIRE = {name: f"{name}__" for name in _TAKEN}
_FROM_WIRE = {wire: name for name, wire in _TO_WIRE.items()}


def rename_arguments(arguments: Mapping[str, Any], *, to_wire: bool) -> dict[str, Any]:
    names = _TO_WIRE if to_wire else _FROM_WIRE
    return {names.get(name, name): value for name, value in arguments.items()}


def rename_parameters(schema: Mapping[str, Any], *, to_wire: bool) -> dict[str, Any]:
    rename = partial(rename_arguments, to_wire=to_wire)
    renamed = {**schema, "properties": rename(schema.get("properties", {}))}
    if "required" in schema:
        renamed["required"] = [*rename(dict.fromkeys(schema["required"]))]
    return renamed
