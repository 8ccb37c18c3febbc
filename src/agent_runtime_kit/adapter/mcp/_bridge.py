"""Stdio MCP servers for an agent that cannot start programs on the host."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from mcp import types
from mcp.server import Server

from ..._core.mcp.client import ConnectedServer, connect_servers
from ..._sandbox.scratch import Scratch
from ..._values.mcp import McpServerConfig
from ._serving import serve_over_http


@asynccontextmanager
async def bridged(
    configs: Sequence[McpServerConfig], scratch: Scratch, temp: Scratch
) -> AsyncIterator[list[McpServerConfig]]:
    """Start the stdio servers, and yield `configs` with a loopback address in place of each.

    Tools and results pass through unchanged. Raises what `connect_servers` raises.
    """
    stdio = [config for config in configs if config.command]
    async with connect_servers(stdio, scratch, temp) as servers, AsyncExitStack() as stack:
        addresses = {
            server.name: await stack.enter_async_context(
                serve_over_http(_relay(server), server.name, cancellable=True)
            )
            for server in servers
        }
        yield [addresses.get(config.name, config) for config in configs]


def _relay(server: ConnectedServer) -> Server[Any]:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(server.tools))

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        return await server.call(params.name, params.arguments or {})

    return Server(
        server.name,
        instructions=server.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
