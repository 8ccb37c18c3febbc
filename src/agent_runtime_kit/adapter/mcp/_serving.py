"""Serve tools to an agent over MCP."""

import asyncio
import base64
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response

from ..._concurrency.loopback import Message, Receive, Send, serving
from ..._concurrency.tasks import TaskOwner
from ..._interface.tools import ToolOutput, ToolSpec
from ..._values.mcp import KIT_SERVER, McpServerConfig
from ..._values.permissions import ToolCall

_MAX_REQUEST = 64 << 20
_CLOSING = 1.0


def tool_server(
    tools: Sequence[ToolSpec],
    run: Callable[[ToolCall], Awaitable[ToolOutput]],
    *,
    id_key: str,
    agent_key: str | None = None,
    tool_meta: Mapping[str, Any] | None = None,
) -> Server[Any]:
    """Return an MCP server that passes each call of `tools` to `run`, such as `Host.call_tool`.

    `id_key` is where the agent puts a call's id in the request's `_meta`, and `agent_key` is
    where it names the calling subagent. `tool_meta` is the `_meta` of each tool.
    """
    by_name = {tool.name: tool for tool in tools}
    meta = dict(tool_meta) if tool_meta else None

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=t.name,
                    description=t.description,
                    input_schema=dict(t.schema),
                    annotations=types.ToolAnnotations(read_only_hint=True) if t.read_only else None,
                    _meta=meta,
                )
                for t in tools
            ]
        )

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        given: dict[str, Any] = dict(params.meta or {})
        call_id = str(given.get(id_key) or secrets.token_hex())
        agent_id = given.get(agent_key) if agent_key else None
        output = await run(by_name[params.name].call(call_id, params.arguments or {}, agent_id))
        images = [
            types.ImageContent(data=base64.b64encode(one.data).decode(), mime_type=one.media_type)
            for one in output.images
        ]
        return types.CallToolResult(
            content=[types.TextContent(text=output.text), *images], is_error=output.is_error
        )

    return Server(KIT_SERVER, on_list_tools=list_tools, on_call_tool=call_tool)


@asynccontextmanager
async def serve_over_http(
    server: Server[Any], name: str = "tools", *, cancellable: bool = False
) -> AsyncIterator[McpServerConfig]:
    """Serve on loopback inside the block, and yield the address with its secret header.

    With `cancellable`, the agent can cancel a call, for which older clients need a session.
    """
    authorization = f"Bearer {secrets.token_urlsafe()}"
    sessions = StreamableHTTPSessionManager(
        server,
        json_response=True,
        stateless=not cancellable,
        json_cancel_on_disconnect=cancellable,
        session_idle_timeout=None,
        max_request_body_size=_MAX_REQUEST,
    )

    async def app(scope: Message, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        if secrets.compare_digest(given, authorization.encode()):
            await sessions.handle_request(scope, receive, send)
        else:
            await Response(status_code=403)(scope, receive, send)

    async def serve() -> None:
        async with sessions.run(), serving(app, listener):
            await asyncio.Event().wait()

    # In a task of its own, because a failure inside the session manager cancels its task.
    owner = TaskOwner()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        owner.start(serve())
        try:
            yield McpServerConfig(name, url=url, headers={"Authorization": authorization})
        finally:
            owner.cancel()
            await owner.wait(_CLOSING)
