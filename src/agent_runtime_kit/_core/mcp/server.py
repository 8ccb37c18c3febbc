"""One MCP server for the length of a task: its tools, its resources, and a new start if it dies."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any

from mcp import Client, types

from .client import ConnectedServer, failed, pages

Request = Callable[[Client, Mapping[str, Any]], Awaitable[types.CallToolResult]]
Restart = Callable[[], AbstractAsyncContextManager[list[ConnectedServer]]]


class Server:
    def __init__(self, connected: ConnectedServer, restart: Restart, held: AsyncExitStack) -> None:
        self.name = connected.name
        self.instructions = connected.instructions
        self.tools = {tool.name: tool for tool in connected.tools}
        self._requests: dict[str, Request] = {n: partial(_call_tool, n) for n in self.tools}
        if connected.client.server_capabilities.resources:
            for tool, request in _RESOURCE_TOOLS:
                self.tools.setdefault(tool.name, tool)
                self._requests.setdefault(tool.name, request)
        self._connected = connected
        self._restart = restart
        self._restarting = asyncio.Lock()
        self._held = held

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        """A call that the server's death cut short is not sent again, since it may have run."""
        async with self._restarting:
            if not self._connected.alive:
                await self._connected.close()
                (self._connected,) = await self._held.enter_async_context(self._restart())
        return await self._connected.ask(lambda client: self._requests[tool](client, arguments))


async def _call_tool(
    name: str, client: Client, arguments: Mapping[str, Any]
) -> types.CallToolResult:
    return await client.call_tool(name, dict(arguments))


async def _list_resources(client: Client, arguments: Mapping[str, Any]) -> types.CallToolResult:
    resources = [one for page in await pages(client.list_resources) for one in page.resources]
    templates = await pages(client.list_resource_templates)
    found = [*resources, *(one for page in templates for one in page.resource_templates)]
    lines = [one.model_dump_json(by_alias=True, exclude_none=True) for one in found]
    return types.CallToolResult(content=[types.TextContent(text="\n".join(lines) or "None.")])


async def _read_resource(client: Client, arguments: Mapping[str, Any]) -> types.CallToolResult:
    if not isinstance(uri := arguments.get("uri"), str):
        return failed("Give uri as a string.")
    contents = (await client.read_resource(uri)).contents
    return types.CallToolResult(content=[types.EmbeddedResource(resource=r) for r in contents])


def _reading_tool(name: str, description: str, *parameters: str) -> types.Tool:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    return types.Tool(
        name=name,
        description=description,
        input_schema={"type": "object", "properties": properties, "required": list(parameters)},
        annotations=types.ToolAnnotations(read_only_hint=True),
    )


_RESOURCE_TOOLS: tuple[tuple[types.Tool, Request], ...] = (
    (_reading_tool("list_resources", "List this server's resources."), _list_resources),
    (_reading_tool("read_resource", "Read a resource of this server.", "uri"), _read_resource),
)
