"""A task's MCP servers, started and connected on the host, with the caller's rights."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ..._concurrency.tasks import TaskOwner
from ..._interface.job import stdio_command
from ..._sandbox.scratch import Scratch
from ..._values.mcp import McpServerConfig
from ..._values.result import ErrorKind
from ..._values.updates import VendorError

_START_TIMEOUT = 60
_CLOSING = 5.0
_LOG_TAIL = 1000


@dataclass(frozen=True)
class ConnectedServer:
    """A running MCP server, with the tools that it listed when it started."""

    name: str
    tools: Sequence[types.Tool]
    instructions: str | None
    client: Client

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        """Call a tool, with no time limit. A failure of the server is a result with `is_error`."""
        try:
            return await self.client.call_tool(tool, dict(arguments))
        except Exception as error:
            text = f"The MCP server failed: {_describe(error)}"
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


@asynccontextmanager
async def connect_servers(
    configs: Sequence[McpServerConfig], scratch: Scratch, temp: Scratch
) -> AsyncIterator[list[ConnectedServer]]:
    """Start the servers together, and end them with the block. They are offered no roots.

    Raises `VendorError` of kind `MCP`, with the server's last output, when one does not start.
    """
    # A client that fails cancels the task that holds it, so each has a task of its own. The
    # failure shows as a start error, or in the server's next call.
    owner = TaskOwner(on_failure=lambda error: None)
    connections = [_Connection(config, scratch, temp) for config in configs]
    try:
        for connection in connections:
            owner.start(connection.hold())
        starting = {connection.started for connection in connections}
        deadline = asyncio.get_running_loop().time() + _START_TIMEOUT
        while starting:
            left = deadline - asyncio.get_running_loop().time()
            done, starting = await asyncio.wait(
                starting, timeout=left, return_when=asyncio.FIRST_COMPLETED
            )
            if not done or any(isinstance(start.result(), Exception) for start in done):
                break
        # A server that has failed is named ahead of one that is still starting.
        for connection in sorted(connections, key=lambda c: not c.started.done()):
            connection.server()
        yield [connection.server() for connection in connections]
    finally:
        owner.cancel()
        await owner.wait(_CLOSING)


class _Connection:
    def __init__(self, config: McpServerConfig, scratch: Scratch, temp: Scratch) -> None:
        self._config = config
        self._command = stdio_command(config, scratch, temp) if config.command else []
        self._log = scratch.path / f"mcp-{config.name}.log"
        self.started: asyncio.Future[ConnectedServer | Exception] = asyncio.Future()

    async def hold(self) -> None:
        try:
            # Some stdio servers exit when anything comes before `initialize`, so that goes first.
            try:
                await self._hold("auto" if self._config.url else "legacy")
            except Exception as error:
                if self._config.url or not _refused_handshake(error):
                    raise
                await self._hold("auto")
        except Exception as error:
            if not self.started.done():
                self.started.set_result(error)

    async def _hold(self, mode: str) -> None:
        async with AsyncExitStack() as stack:
            client = await self._connect(stack, mode)
            tools = await _list_tools(client)
            name = self._config.name
            self.started.set_result(ConnectedServer(name, tools, client.instructions, client))
            await asyncio.Event().wait()

    def server(self) -> ConnectedServer:
        outcome = self.started.result() if self.started.done() else None
        if isinstance(outcome, ConnectedServer):
            return outcome
        cause = _describe(outcome) if outcome else f"no answer in {_START_TIMEOUT} seconds"
        message = f"The MCP server {self._config.name!r} did not start: {cause}\n{_tail(self._log)}"
        raise VendorError(ErrorKind.MCP, message.strip())

    async def _connect(self, stack: AsyncExitStack, mode: str) -> Client:
        log = stack.enter_context(self._log.open("w"))
        if url := self._config.url:
            timeout = httpx2.Timeout(_START_TIMEOUT, read=None)
            http = httpx2.AsyncClient(headers=dict(self._config.headers), timeout=timeout)
            transport = streamable_http_client(
                url, http_client=await stack.enter_async_context(http)
            )
        else:
            command, *args = self._command
            transport = stdio_client(StdioServerParameters(command=command, args=args), log)
        client = Client(transport, mode=mode, validate_tool_results=False)
        return await stack.enter_async_context(client)


async def _list_tools(client: Client) -> list[types.Tool]:
    try:
        page = await client.list_tools()
    except MCPError as error:
        if error.code == types.METHOD_NOT_FOUND:
            return []
        raise
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL))
        return file.read().decode(errors="replace")


def _refused_handshake(error: BaseException) -> bool:
    cause = _cause(error)
    refusals = (types.METHOD_NOT_FOUND, types.UNSUPPORTED_PROTOCOL_VERSION)
    return isinstance(cause, MCPError) and cause.code in refusals


def _describe(error: BaseException) -> str:
    return str(_cause(error)) or type(_cause(error)).__name__


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
