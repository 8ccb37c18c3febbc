"""The tools of MCP servers, offered to the model as Python tools."""

import base64
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from google.antigravity import types
from mcp import types as mcp_types

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import Host, Job, Scratch, ToolEnded, ToolSpec
from agent_runtime_kit.adapter.mcp import ConnectedServer, connect_servers

from .names import mcp_tool_name
from .tools import PythonTool, ToolFailed, may_be_rounded


@asynccontextmanager
async def mcp_tools(job: Job, scratch: Scratch, temp: Scratch) -> AsyncIterator[list[PythonTool]]:
    async with connect_servers(job.mcp_servers, scratch, temp) as servers:
        tools = [_python_tool(server, tool) for server in servers for tool in server.tools]
        yield [tool for tool in tools if job.lists.permits(tool.spec.name, tool.spec.kind)]


def _python_tool(server: ConnectedServer, tool: mcp_types.Tool) -> PythonTool:
    name = f"{server.name}/{tool.name}"
    spec = ToolSpec(name, tool.description or "", tool.input_schema, ToolKind.MCP)
    return PythonTool(mcp_tool_name(server.name, tool.name), spec, partial(_call, server, spec))


async def _call(server: ConnectedServer, spec: ToolSpec, host: Host, call: ToolCall) -> object:
    if (refusal := await host.permit(call)) is not None:
        raise ToolFailed(refusal)
    # A server's arguments do not pass the core's check, and it would take the rounded number.
    if may_be_rounded(call.arguments) and '"integer"' in json.dumps(spec.schema):
        raise ToolFailed("An integer of 2**53 or more loses digits here. Send it as a string.")
    result = await server.call(spec.name.removeprefix(f"{server.name}/"), call.arguments)
    images = [image for block in result.content if (image := _image(block))]
    text = "\n".join(_text(block) for block in result.content if not _image(block))
    if not result.content and result.structured_content is not None:
        text = result.model_dump_json(include={"structured_content"})
    if result.is_error:
        raise ToolFailed(text)
    host.report(ToolEnded(call.call_id, text))
    return [text, *images] if images else text


def _image(block: mcp_types.ContentBlock) -> types.Image | None:
    if isinstance(block, mcp_types.ImageContent) and block.mime_type in types.SUPPORTED_IMAGE_MIMES:
        return types.Image(data=base64.b64decode(block.data), mime_type=block.mime_type)
    return None


def _text(block: mcp_types.ContentBlock) -> str:
    if isinstance(block, mcp_types.TextContent):
        return block.text
    return block.model_dump_json(exclude={"data"}, exclude_none=True)
