"""A task's MCP servers, started and connected on the host, with the caller's rights."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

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
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class ConnectedServer:
    """A running MCP server, with the tools that it listed when it started."""

    name: str
    """The name in its `McpServerConfig`."""
    tools: Sequence[types.Tool]
    """Its tools, as the `mcp` package describes them."""
    instructions: str | None
    """What the server wants a model to know, if anything."""
    client: Client
    """The `mcp` package's client, for requests other than tool calls."""
    connection: "Connection" = field(repr=False)
    """The kit's hold on the server's process or HTTP session."""

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        """Call a tool, with no time limit. A failure of the server is a result with `is_error`."""
        try:
            return await self.client.call_tool(tool, dict(arguments))
        except Exception as error:
            return failed(f"The MCP server failed: {describe(error)}")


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
    network = network or Network.of(os.environ)
    connections = [Connection(config, scratch, temp, network) for config in configs]
    try:
        for connection in connections:
            connection.start()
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
        for connection in connections:
            connection.cancel()
        for connection in connections:
            await connection.close()


async def list_tools(client: Client) -> list[types.Tool]:
    return [tool for page in await pages(client.list_tools) for tool in page.tools]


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


class Connection:
    """A client that fails cancels the task that holds it, so each has a task of its own."""

    def __init__(
        self, config: McpServerConfig, scratch: Scratch, temp: Scratch, network: Network
    ) -> None:
        self._config = config
        self._network = network
        self._command = stdio_command(config, scratch, temp) if config.command else []
        self._log = scratch.path / f"mcp-{config.name}.log"
        self._owner = TaskOwner()
        self._status: int | None = None  # That of the last answer to a POST.
        self._has_one_stream = True
        self._tools_changed = False
        self.started: asyncio.Future[ConnectedServer | Exception] = asyncio.Future()

    def start(self) -> None:
        self._holder = self._owner.start(self._live())

    def cancel(self) -> None:
        if self.alive:  # A second time would cut its clean-up short.
            self._holder.cancel()

    async def close(self) -> None:
        self.cancel()
        await self._owner.wait(_CLOSING)

    @property
    def alive(self) -> bool:
        return not (self._holder.done() or self._holder.cancelling())

    def is_lost_by(self, error: Exception) -> bool:
        """Over streamable HTTP, a broken stream is the failure of only one call."""
        return self._has_one_stream and isinstance(error, ConnectionClosedError)

    def take_tools_changed(self) -> bool:
        """Tell whether the server has announced a change of its tools since the last time."""
        changed, self._tools_changed = self._tools_changed, False
        return changed

    def last_output(self) -> str:
        if not self._log.exists():
            return ""
        with self._log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL))
            return file.read().decode(errors="replace")

    def server(self) -> ConnectedServer:
        outcome = self.started.result() if self.started.done() else None
        if isinstance(outcome, ConnectedServer):
            return outcome
        cause = describe(outcome) if outcome else f"no answer in {_START_TIMEOUT} seconds"
        if self._status and self._status >= 400:
            cause += f" (HTTP {self._status})"
        check = "its url and headers" if self._config.url else "its command, args and env"
        message = f"The MCP server {self._config.name!r} did not start: {cause.rstrip('.')}."
        raise VendorError(ErrorKind.MCP, f"{message} Check {check}.\n{self.last_output()}".strip())

    async def _live(self) -> None:
        try:
            await (self._hold_http() if self._config.url else self._hold_stdio())
        except Exception as error:  # Once it has started, the next call shows a failure.
            if not self.started.done():
                self.started.set_result(error)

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
        url, self._has_one_stream = self._config.url or "", False
        try:
            async with await in_thread(self._http_client, url) as http:
                transport = streamable_http_client(
                    url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
                )
                await self._hold(transport, "auto")
        except Exception:
            if not self.started.done() and self._status in _ONLY_SSE:
                with suppress(Exception):  # The first error says more.
                    await self._hold_sse(url)
            raise

    async def _hold_sse(self, url: str) -> None:
        http, self._has_one_stream = await in_thread(self._http_client, url), True
        transport = sse_client(
            url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None
        )
        await self._hold(transport, "legacy")

    def _http_client(self, url: str) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        is_local = httpx2.URL(url).host in _LOOPBACK
        return httpx2.AsyncClient(
            headers=dict(self._config.headers),
            timeout=httpx2.Timeout(_START_TIMEOUT, read=None),
            proxy=None if is_local else self._network.proxy_for(url),
            verify=self._network.ssl_context(),
            trust_env=False,
            event_hooks={"response": [note_status]},
        )

    async def _hold(self, transport: Any, mode: str) -> None:
        async with Client(
            transport,
            mode=mode,
            validate_tool_results=False,
            cache=None,
            message_handler=self._hear,
        ) as client:
            name, tools = self._config.name, await list_tools(client)
            self.started.set_result(ConnectedServer(name, tools, client.instructions, client, self))
            await asyncio.Event().wait()

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed = True


def _refused_handshake(error: BaseException) -> bool:
    cause = _cause(error)
    refusals = (types.METHOD_NOT_FOUND, types.UNSUPPORTED_PROTOCOL_VERSION)
    return isinstance(cause, MCPError) and cause.code in refusals


def describe(error: BaseException) -> str:
    cause = _cause(error)
    text = str(cause) or type(cause).__name__
    # The package names only the type of a network error, which is its cause.
    return f"{text} ({cause.__cause__})" if str(cause.__cause__ or "") not in text else text


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
