"""One MCP server for the length of a task: its tools, its resources, and a new start if it dies."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any

from mcp import Client, types
from mcp.shared.exceptions import SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from ..._concurrency.blocking import in_thread
from .client import ConnectedServer, describe, failed, list_tools, pages

logger = logging.getLogger("agent_runtime_kit")

Request = Callable[[Client, Mapping[str, Any]], Awaitable[types.CallToolResult]]
Restart = Callable[[], AbstractAsyncContextManager[list[ConnectedServer]]]


class Server:
    def __init__(self, connected: ConnectedServer, restart: Restart, held: AsyncExitStack) -> None:
        capabilities = connected.client.server_capabilities
        self.name = connected.name
        self.instructions = connected.instructions
        self.may_add_tools = bool(capabilities.tools and capabilities.tools.list_changed)
        self.tools = {tool.name: tool for tool in connected.tools}
        self._requests: dict[str, Request] = {}
        for tool, request in _RESOURCE_TOOLS if capabilities.resources else ():
            if tool.name not in self.tools:
                self.tools[tool.name], self._requests[tool.name] = tool, request
        self._connected = connected
        self._restart = restart
        self._restarting = asyncio.Lock()
        self._held = held

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        """A call that a failure cut short is not sent again, since it may have run."""
        request = self._requests.get(tool) or partial(_call_tool, tool)
        server = await self._running()
        try:
            try:
                return await request(server.client, arguments)
            except SessionNotFoundError:  # It has forgotten us, and has run nothing.
                server.connection.cancel()
                server = await self._running()
                return await request(server.client, arguments)
        except Exception as error:
            text = f"The MCP server failed: {describe(error)}"
            if server.connection.is_lost_by(error):
                server.connection.cancel()
                output = await in_thread(server.connection.last_output)
                text += f"\nThe next call connects to it anew.\n{output}"
            return failed(text.strip())

    async def added_tools(self) -> list[types.Tool]:
        """Return the tools that it has begun to list since the last time."""
        server = self._connected
        if not server.connection.alive:
            return []
        # The newest protocol announces a change only on a stream that the client must hold open.
        is_silent = (
            self.may_add_tools and server.client.protocol_version in MODERN_PROTOCOL_VERSIONS
        )
        if not (is_silent or server.connection.take_tools_changed()):
            return []
        try:
            listed = await list_tools(server.client)
        except Exception:  # The call that came before this must not lose its result.
            logger.warning("The MCP server %r did not list its tools again.", self.name)
            return []
        added = [tool for tool in listed if tool.name not in self.tools]
        self.tools |= {tool.name: tool for tool in added}
        return added

    async def _running(self) -> ConnectedServer:
        async with self._restarting:
            if not self._connected.connection.alive:
                await self._connected.connection.close()
                (self._connected,) = await self._held.enter_async_context(self._restart())
            return self._connected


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
