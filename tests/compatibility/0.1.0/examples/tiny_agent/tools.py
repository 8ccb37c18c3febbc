"""The tools that the model sees. The kit runs all but the two that change files.

They have the names that they have in Claude's own agent, which the scripted model uses too.
"""

import asyncio
from dataclasses import replace

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import (
    KIT_SERVER,
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    Host,
    Plan,
    ToolEnded,
    ToolOutput,
    ToolSpec,
)

from .messages import Json

_PREFIX = f"mcp__{KIT_SERVER}__"


def _spec(name: str, description: str, kind: ToolKind, *parameters: str) -> ToolSpec:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return ToolSpec(name, description, schema, kind)


OWN_TOOLS = (
    _spec("Write", "Create or replace a file.", ToolKind.EDIT, "file_path", "content"),
    _spec(
        "Edit",
        "Replace a piece of text that occurs once in a file.",
        ToolKind.EDIT,
        *("file_path", "old_string", "new_string"),
    ),
)
_RENAMED = {
    READ_TOOL.name: _spec("Read", "Read a text file.", ToolKind.READ, "file_path"),
    SEARCH_TOOL.name: _spec(
        "Grep", "Find literal text below a folder.", ToolKind.READ, "pattern", "path"
    ),
}


def offer(plan: Plan) -> list[Json]:
    specs = [tool for tool in OWN_TOOLS if plan.job.lists.permits(tool.name, tool.kind)]
    specs += [_RENAMED.get(t.name) or replace(t, name=_PREFIX + t.name) for t in plan.tools]
    return [{"name": s.name, "description": s.description, "input_schema": s.schema} for s in specs]


async def use(block: Json, plan: Plan, host: Host) -> Json:
    """Answer a `tool_use` block. Calls of tools that are not on offer go to the gate as well."""
    call_id, name, given = block["id"], block["name"].removeprefix(_PREFIX), block["input"]
    match name:
        case "Write" | "Edit":
            path = plan.job.workspace / str(given.get("file_path"))
            output = await _change(
                ToolCall(call_id, name, ToolKind.EDIT, given, None, (path,)), host
            )
        case "Read":
            output = await host.call_tool(READ_TOOL.call(call_id, {"path": given.get("file_path")}))
        case "Grep":
            arguments = {"text": given.get("pattern"), "path": given.get("path")}
            output = await host.call_tool(SEARCH_TOOL.call(call_id, arguments))
        case SHELL_TOOL.name:
            output = await host.call_tool(SHELL_TOOL.call(call_id, given))
        case _:
            output = await host.call_tool(ToolCall(call_id, name, ToolKind.FUNCTION, given))
    return {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": output.text,
        "is_error": output.is_error,
    }


async def _change(call: ToolCall, host: Host) -> ToolOutput:
    """A tool of the adapter's own asks before it runs, and reports when it has ended."""
    if refusal := await host.permit(call):
        return ToolOutput(refusal, is_error=True)
    try:
        await asyncio.to_thread(_write, call)
        output = ToolOutput(f"Wrote {call.paths[0]}.")
    except (OSError, KeyError, ValueError) as error:
        output = ToolOutput(repr(error), is_error=True)
    host.report(ToolEnded(call.call_id, output.text, output.is_error))
    return output


def _write(call: ToolCall) -> None:
    (path,), given = call.paths, {name: str(v).encode() for name, v in call.arguments.items()}
    if call.tool_name == "Write":
        content = given["content"]
    elif (content := path.read_bytes()).count(given["old_string"]) == 1:
        content = content.replace(given["old_string"], given["new_string"])
    else:
        raise ValueError("old_string must occur exactly once.")
    # The gate has judged the resolved path, so no folder may be made on the way to it.
    path.resolve().parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
