"""The tools of a task's MCP servers, as functions that any vendor can offer."""

import json
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from mcp import types

from ..._concurrency.blocking import in_thread
from ..._interface.job import Job
from ..._interface.tools import ToolOutput, ToolSpec
from ..._sandbox.scratch import Scratch
from ..._values.permissions import ToolCall, ToolKind
from ..result_files import ResultFiles
from .client import connect_servers
from .content import tool_output
from .names import tool_names, unused_name
from .schemas import check_integers, wire_schema
from .server import Server

logger = logging.getLogger("agent_runtime_kit")

# A vendor's tools are fixed for a task, and a server's are not.
_LATE_CALLER = ToolSpec(
    "call_added_tool",
    "Call a tool that an MCP server has added during this task. A tool result announces those.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "As announced: server/tool."},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["name", "arguments"],
    },
)


@dataclass(frozen=True)
class _Tool:
    listed_name: str
    spec: ToolSpec
    parameters: dict[str, str]
    """The server's names of the parameters that have another on the wire."""

    @classmethod
    def of(cls, listed_name: str, name: str, tool: types.Tool) -> Self:
        schema, parameters = wire_schema(tool.input_schema)
        description = tool.description or tool.title or tool.name
        if not name.endswith(tool.name.replace("-", "_")):
            description = f"The server calls this {tool.name!r}.\n{description}"
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        return cls(
            listed_name, ToolSpec(name, description, schema, read_only=read_only), parameters
        )

    @property
    def server(self) -> str:
        return self.listed_name.partition("/")[0]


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
        self._lists = job.lists
        taken = [spec.name for spec in job.functions]
        found = {f"{s.name}/{name}": tool for s in servers for name, tool in s.tools.items()}
        self._tools = {
            name: _Tool.of(listed, name, found[listed])
            for listed, name in tool_names(found, taken).items()
        }
        permitted = [tool for tool in self._tools.values() if self._permits(tool.listed_name)]
        self._used = [s for s in servers if any(t.server == s.name for t in permitted)]
        self.specs = tuple(tool.spec for tool in permitted)
        """Those that the lists permit."""
        self._late_caller = None
        if any(server.may_add_tools for server in self._used):
            self._late_caller = unused_name(_LATE_CALLER.name, taken)
            self.specs += (replace(_LATE_CALLER, name=self._late_caller),)

    @property
    def instructions(self) -> list[str]:
        """What the servers with a permitted tool tell a model."""
        return [
            f'<mcp-server-instructions server="{server.name}">\n{text}\n</mcp-server-instructions>'
            for server in self._used
            if (text := (server.instructions or "").strip())
        ]

    def as_listed(self, call: ToolCall) -> ToolCall:
        """Return a call of a wire name as the server, the lists and the caller know it."""
        if call.kind is not ToolKind.FUNCTION:
            return call
        if tool := self._tools.get(call.tool_name):
            name = tool.listed_name
            arguments = {tool.parameters.get(k, k): value for k, value in call.arguments.items()}
        elif call.tool_name == self._late_caller:
            name, arguments = str(call.arguments.get("name")), call.arguments.get("arguments") or {}
            if not isinstance(arguments, dict):
                name, arguments = call.tool_name, dict(call.arguments)
        else:
            return call
        return replace(call, tool_name=name, kind=ToolKind.MCP, arguments=arguments)

    async def run(self, call: ToolCall, files: ResultFiles) -> ToolOutput:
        server_name, _, tool = call.tool_name.partition("/")
        if not (server := self._servers.get(server_name)) or tool not in server.tools:
            raise LookupError("Give an announced server/tool, and its arguments as an object.")
        check_integers(call.arguments, server.tools[tool].input_schema)
        output = await in_thread(tool_output, await server.call(tool, call.arguments), files)
        return replace(output, text=output.text + await self._news(server))

    async def _news(self, server: Server) -> str:
        added = {f"{server.name}/{tool.name}": tool for tool in await server.added_tools()}
        entries = [
            json.dumps({"name": name, "description": t.description, "parameters": t.input_schema})
            for name, t in added.items()
            if self._permits(name)
        ]
        if not entries:
            return ""
        if self._late_caller:
            head = f"[The server has added these tools. Call them with {self._late_caller}.]"
            return "\n".join(["", head, *entries])
        problem = f"added {', '.join(added)} without having said that its tools may change"
        logger.warning("An MCP server %s. This task cannot call them.", problem)
        return f"\n[The server {problem}. This task cannot call them.]"

    def _permits(self, listed_name: str) -> bool:
        return self._lists.permits(listed_name, ToolKind.MCP)
