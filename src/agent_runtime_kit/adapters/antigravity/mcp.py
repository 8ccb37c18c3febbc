"""MCP servers, connected here and offered to the model as Python tools."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx2
from google.antigravity import types
from mcp import Client, StdioServerParameters
from mcp import types as mcp_types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from agent_runtime_kit import ErrorKind, McpServerConfig, ToolCall, ToolKind
from agent_runtime_kit.adapter import (
    Host,
    Scratch,
    TaskOwner,
    ToolEnded,
    ToolSpec,
    VendorError,
    stdio_command,
)

from .names import mcp_tool_name
from .tools import PythonTool, ToolFailed, may_be_rounded

_START_TIMEOUT = 60
_CLOSING = 5.0
_LOG_TAIL = 1000


@dataclass(frozen=True)
class _Server:
    config: McpServerConfig
    log: Path
    tools: "asyncio.Future[list[PythonTool]]"


@asynccontextmanager
async def mcp_tools(
    configs: Sequence[McpServerConfig], scratch: Scratch, temp: Scratch
) -> AsyncIterator[list[PythonTool]]:
    new_future = asyncio.get_running_loop().create_future
    servers = [_Server(c, scratch.path / f"mcp-{c.name}.log", new_future()) for c in configs]
    # A client that fails cancels the task that holds it, so each has a task of its own. The
    # failure shows as a start error, or in the server's next call.
    owner = TaskOwner(on_failure=lambda error: None)
    holders = [owner.start(_hold(server, scratch, temp)) for server in servers]
    try:
        for server, holder in zip(servers, holders, strict=True):
            await asyncio.wait(
                (server.tools, holder), timeout=_START_TIMEOUT, return_when="FIRST_COMPLETED"
            )
            if not server.tools.done():
                raise _start_error(server, holder.exception() if holder.done() else None)
        yield [tool for server in servers for tool in server.tools.result()]
    finally:
        owner.cancel()
        await owner.wait(_CLOSING)


async def _hold(server: _Server, scratch: Scratch, temp: Scratch) -> None:
    config = server.config
    async with AsyncExitStack() as stack:
        log = stack.enter_context(server.log.open("w"))
        if config.url:
            timeout = httpx2.Timeout(_START_TIMEOUT, read=None)
            http = httpx2.AsyncClient(headers=dict(config.headers), timeout=timeout)
            transport = streamable_http_client(
                config.url, http_client=await stack.enter_async_context(http)
            )
        else:
            command, *args = stdio_command(config, scratch, temp)
            transport = stdio_client(StdioServerParameters(command=command, args=args), log)
        client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        server.tools.set_result([_python_tool(config.name, client, tool) for tool in tools])
        await asyncio.Event().wait()


def _start_error(server: _Server, error: BaseException | None) -> VendorError:
    cause = _describe(error) if error else f"no answer in {_START_TIMEOUT} seconds"
    log = server.log.read_text(errors="replace")[-_LOG_TAIL:]
    message = f"The MCP server {server.config.name!r} did not start: {cause}\n{log}"
    return VendorError(ErrorKind.MCP, message.strip())


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _python_tool(server: str, client: Client, tool: mcp_types.Tool) -> PythonTool:
    spec = ToolSpec(
        f"{server}/{tool.name}", tool.description or "", tool.input_schema, ToolKind.MCP
    )
    return PythonTool(mcp_tool_name(server, tool.name), spec, partial(_call, client, tool))


async def _call(client: Client, tool: mcp_types.Tool, host: Host, call: ToolCall) -> object:
    if (refusal := await host.permit(call)) is not None:
        raise ToolFailed(refusal)
    # A server's arguments do not pass the core's check, and it would take the rounded number.
    if may_be_rounded(call.arguments) and '"integer"' in json.dumps(tool.input_schema):
        raise ToolFailed("An integer of 2**53 or more loses digits here. Send it as a string.")
    try:
        result = await client.call_tool(tool.name, dict(call.arguments))
    except Exception as error:
        raise ToolFailed(f"The MCP server failed: {_describe(error)}") from error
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
