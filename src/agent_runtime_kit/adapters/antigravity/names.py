"""What the model calls our tools and their parameters."""

import re
import zlib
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
_MAX_NAME = 64


def mcp_tool_name(server: str, tool: str) -> str:
    name = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
    if plain == name and len(name) <= _MAX_NAME:
        return name
    return f"{plain[: _MAX_NAME - 9]}_{zlib.crc32(name.encode()):08x}"


def rename_arguments(arguments: Mapping[str, Any], *, to_wire: bool) -> dict[str, Any]:
    names = _TO_WIRE if to_wire else _FROM_WIRE
    return {names.get(name, name): value for name, value in arguments.items()}


def rename_parameters(schema: Mapping[str, Any], *, to_wire: bool) -> dict[str, Any]:
    rename = partial(rename_arguments, to_wire=to_wire)
    renamed = {**schema, "properties": rename(schema.get("properties", {}))}
    if "required" in schema:
        renamed["required"] = [*rename(dict.fromkeys(schema["required"]))]
    return renamed
