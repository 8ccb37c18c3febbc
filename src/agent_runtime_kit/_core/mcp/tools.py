"""The tools of a task's MCP servers, as functions that any vendor can offer."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..._concurrency.blocking import in_thread
from ..._interface.job import Job
from ..._interface.tools import ToolOutput, ToolSpec
from ..._sandbox.scratch import Scratch
from ..._values.permissions import ToolCall, ToolKind
from ..result_files import ResultFiles
from .client import connect_servers
from .content import tool_output
from .names import tool_names
from .schemas import check_integers, wire_schema
from .server import Server


@dataclass(frozen=True)
class _Tool:
    listed_name: str
    spec: ToolSpec
    parameters: dict[str, str]
    """The server's names of the parameters that have another on the wire."""


@asynccontextmanager
async def connect_tools(job: Job, scratch: Scratch, temp: Scratch) -> AsyncIterator["McpTools"]:
    connect = partial(connect_servers, scratch=scratch, temp=temp, network=job.login.network)
    async with AsyncExitStack() as held:
        connected = await held.enter_async_context(connect(job.mcp_servers))
        servers = [
            Server(server, partial(connect, [config]), held)
            for server, config in zip(connected, job.mcp_servers, strict=True)
        ]
        yield await in_thread(McpTools, servers, job)


class McpTools:
    def __init__(self, servers: Sequence[Server], job: Job) -> None:
        self._servers = {server.name: server for server in servers}
        found = {f"{s.name}/{name}": tool for s in servers for name, tool in s.tools.items()}
        self._tools: dict[str, _Tool] = {}
        for listed, name in tool_names(found, [spec.name for spec in job.functions]).items():
            tool = found[listed]
            schema, parameters = wire_schema(tool.input_schema)
            description = tool.description or tool.title or tool.name
            if not name.endswith(tool.name.replace("-", "_")):
                description = f"The server calls this {tool.name!r}.\n{description}"
            read_only = bool(tool.annotations and tool.annotations.read_only_hint)
            spec = ToolSpec(name, description, schema, read_only=read_only)
            self._tools[name] = _Tool(listed, spec, parameters)
        permitted = [
            tool
            for tool in self._tools.values()
            if job.lists.permits(tool.listed_name, ToolKind.MCP)
        ]
        self.specs = tuple(tool.spec for tool in permitted)
        """Those that the lists permit."""
        self._schemas: dict[str, Any] = {tool.listed_name: tool.spec.schema for tool in permitted}

    @property
    def instructions(self) -> list[str]:
        """What the servers with a permitted tool tell a model."""
        used = {name.partition("/")[0] for name in self._schemas}
        return [
            f'<mcp-server-instructions server="{name}">\n{text}\n</mcp-server-instructions>'
            for name, server in self._servers.items()
            if name in used and (text := (server.instructions or "").strip())
        ]

    def as_listed(self, call: ToolCall) -> ToolCall:
        """Return a call of a wire name as the server, the lists and the caller know it."""
        if call.kind is not ToolKind.FUNCTION or not (tool := self._tools.get(call.tool_name)):
            return call
        arguments = {tool.parameters.get(k, k): value for k, value in call.arguments.items()}
        return replace(call, tool_name=tool.listed_name, kind=ToolKind.MCP, arguments=arguments)

    async def run(self, call: ToolCall, files: ResultFiles) -> ToolOutput:
        server, _, tool = call.tool_name.partition("/")
        check_integers(call.arguments, self._schemas[call.tool_name])
        result = await self._servers[server].call(tool, call.arguments)
        return await in_thread(tool_output, result, files)
