"""Serve the kit's tools to one Codex thread, over MCP on loopback.

Codex's own `dynamicTools` will not do: in 0.173 a running one blocks the interrupt, and a resumed
thread keeps its old ones.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import KIT_SERVER, ToolOutput, ToolSpec

_MAX_REQUEST = 64 << 20


class _QuietConfig(uvicorn.Config):
    def configure_logging(self) -> None:
        """Leave logging alone: the application may run a uvicorn of its own."""


@asynccontextmanager
async def kit_server(
    tools: Sequence[ToolSpec], run: Callable[[ToolCall], Awaitable[ToolOutput]]
) -> AsyncIterator[dict[str, Any]]:
    """Yield the address and the secret header, as Codex's settings name them."""
    authorization = f"Bearer {secrets.token_urlsafe()}"
    sessions = StreamableHTTPSessionManager(
        _mcp_server(tools, run),
        json_response=True,
        stateless=True,
        max_request_body_size=_MAX_REQUEST,
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        if secrets.compare_digest(given, authorization.encode()):
            await sessions.handle_request(scope, receive, send)
        else:
            await Response(status_code=403)(scope, receive, send)

    http = uvicorn.Server(_QuietConfig(app, lifespan="off", ws="none", proxy_headers=False))

    async def serve() -> None:
        async with sessions.run():
            await http.serve([listener])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        serving = asyncio.create_task(serve())
        try:
            yield {"url": url, "http_headers": {"Authorization": authorization}}
        finally:
            # uvicorn's own shutdown sleeps for 0.2 s.
            serving.cancel()
            for server in http.servers if http.started else ():
                server.close()
            for connection in list(http.server_state.connections):
                connection.transport.abort()
            await asyncio.wait([serving])


def _mcp_server(
    tools: Sequence[ToolSpec], run: Callable[[ToolCall], Awaitable[ToolOutput]]
) -> Server[Any]:
    by_name = {tool.name: tool for tool in tools}

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=t.name, description=t.description, input_schema=dict(t.schema))
                for t in tools
            ]
        )

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call_id = str(dict(context.meta or {}).get("callId") or secrets.token_hex())
        output = await run(by_name[params.name].call(call_id, params.arguments or {}))
        return types.CallToolResult(
            content=[types.TextContent(text=output.text)], is_error=output.is_error
        )

    return Server(KIT_SERVER, on_list_tools=list_tools, on_call_tool=call_tool)
