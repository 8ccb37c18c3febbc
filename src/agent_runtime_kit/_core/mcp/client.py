"""A task's MCP servers, started and connected on the host, with the caller's rights."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from ..._concurrency.blocking import in_thread
from ..._concurrency.tasks import TaskOwner
from ..._gateway.network import Network
from ..._interface.job import stdio_command
from ..._sandbox.scratch import Scratch
from ..._values.mcp import McpServerConfig
from ..._values.result import ErrorKind
from ..._values.updates import VendorError

Page = TypeVar("Page", bound=types.PaginatedResult)

# A little under the time that a vendor's process gets, so that the error names the server.
_START_TIMEOUT = 55
_CLOSING = 5.0
_LOG_TAIL = 1000
_MAX_PAGES = 10_000
# How a server that has only the older HTTP transport answers a POST to its address.
_ONLY_SSE = (400, 404, 405)


@dataclass(frozen=True)
class ConnectedServer:
    """A running MCP server, with the tools that it listed when it started."""

    name: str
    tools: Sequence[types.Tool]
    instructions: str | None
    client: Client
    _log: Path = field(repr=False)
    _holder: asyncio.Task[Any] = field(repr=False)

    @property
    def alive(self) -> bool:
        """False once the connection is known to be lost."""
        return not (self._holder.done() or self._holder.cancelling())

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        """Call a tool, with no time limit. A failure of the server is a result with `is_error`."""
        return await self.ask(lambda client: client.call_tool(tool, dict(arguments)))

    async def ask(
        self, request: Callable[[Client], Awaitable[types.CallToolResult]]
    ) -> types.CallToolResult:
        """Like `call`, for any request."""
        try:
            return await request(self.client)
        except Exception as error:
            last_words = ""
            if _lost_connection(error):
                self._holder.cancel()
                last_words = await in_thread(_tail, self._log)
            return failed(f"The MCP server failed: {_describe(error)}\n{last_words}".strip())

    async def close(self) -> None:
        """End the connection, and a server that the kit started."""
        if self.alive:
            self._holder.cancel()
        await asyncio.wait([self._holder], timeout=_CLOSING)


def failed(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


@asynccontextmanager
async def connect_servers(
    configs: Sequence[McpServerConfig],
    scratch: Scratch,
    temp: Scratch,
    network: Network | None = None,
) -> AsyncIterator[list[ConnectedServer]]:
    """Start the servers together, and end them with the block. They are offered no roots.

    Raises `VendorError` of kind `MCP`, with the server's last output, when one does not start.
    """
    # A client that fails cancels the task that holds it, so each has a task of its own. The
    # failure shows as a start error, or in the server's next call.
    owner = TaskOwner(on_failure=lambda error: None)
    network = network or Network.of(os.environ)
    connections = [_Connection(config, scratch, temp, network) for config in configs]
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


async def pages(fetch: Callable[..., Awaitable[Page]]) -> list[Page]:
    """Return all pages of a list, or none if the server has no such list."""
    try:
        found = [await fetch()]
    except MCPError as error:
        if error.code == types.METHOD_NOT_FOUND:
            return []
        raise
    while cursor := found[-1].next_cursor:
        if len(found) == _MAX_PAGES:
            raise ValueError(f"its list goes on past {_MAX_PAGES:,} pages")
        found.append(await fetch(cursor=cursor))
    return found


class _Connection:
    def __init__(
        self, config: McpServerConfig, scratch: Scratch, temp: Scratch, network: Network
    ) -> None:
        self._config = config
        self._network = network
        self._command = stdio_command(config, scratch, temp) if config.command else []
        self._log = scratch.path / f"mcp-{config.name}.log"
        self._status: int | None = None  # That of the last HTTP response.
        self.started: asyncio.Future[ConnectedServer | Exception] = asyncio.Future()

    async def hold(self) -> None:
        try:
            await (self._hold_http() if self._config.url else self._hold_stdio())
        except Exception as error:
            if not self.started.done():
                self.started.set_result(error)

    def server(self) -> ConnectedServer:
        outcome = self.started.result() if self.started.done() else None
        if isinstance(outcome, ConnectedServer):
            return outcome
        cause = _describe(outcome) if outcome else f"no answer in {_START_TIMEOUT} seconds"
        if self._status and self._status >= 400:
            cause += f" (HTTP {self._status})"
        message = f"The MCP server {self._config.name!r} did not start: {cause}\n{_tail(self._log)}"
        raise VendorError(ErrorKind.MCP, message.strip())

    async def _hold_stdio(self) -> None:
        command, *args = self._command
        program = StdioServerParameters(
            command=command, args=args, encoding_error_handler="replace"
        )
        with self._log.open("w") as log:
            # Some stdio servers exit when anything comes before `initialize`, so that goes first.
            try:
                await self._hold(stdio_client(program, log), "legacy")
            except Exception as error:
                if not _refused_handshake(error):
                    raise
                await self._hold(stdio_client(program, log), "auto")

    async def _hold_http(self) -> None:
        url = self._config.url or ""
        try:
            async with await in_thread(self._http_client) as http:
                transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
                await self._hold(transport, "auto")
        except Exception:
            if self.started.done() or self._status not in _ONLY_SSE:
                raise
            older = await in_thread(self._http_client)
            transport = sse_client(
                url, httpx_client_factory=lambda *_, **__: older, max_sse_event_size=None
            )
            await self._hold(transport, "legacy")

    def _http_client(self) -> httpx2.AsyncClient:
        url = self._config.url or ""

        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code

        return httpx2.AsyncClient(
            headers=dict(self._config.headers),
            timeout=httpx2.Timeout(_START_TIMEOUT, read=None),
            proxy=self._network.proxy_for(url),
            verify=self._network.ssl_context(),
            trust_env=False,
            event_hooks={"response": [note_status]},
        )

    async def _hold(self, transport: Any, mode: str) -> None:
        async with Client(transport, mode=mode, validate_tool_results=False, cache=None) as client:
            tools = [tool for page in await pages(client.list_tools) for tool in page.tools]
            holder = asyncio.current_task()
            assert holder
            self.started.set_result(
                ConnectedServer(
                    self._config.name, tools, client.instructions, client, self._log, holder
                )
            )
            await asyncio.Event().wait()


def _tail(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL))
        return file.read().decode(errors="replace")


def _refused_handshake(error: BaseException) -> bool:
    cause = _cause(error)
    refusals = (types.METHOD_NOT_FOUND, types.UNSUPPORTED_PROTOCOL_VERSION)
    return isinstance(cause, MCPError) and cause.code in refusals


def _lost_connection(error: BaseException) -> bool:
    return isinstance(_cause(error), ConnectionClosedError | SessionNotFoundError)


def _describe(error: BaseException) -> str:
    return str(_cause(error)) or type(_cause(error)).__name__


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
