"""Runs the tools that live in the kit: the caller's functions, and the shell, read and search."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ..._concurrency.blocking import in_thread
from ..._interface.machine import Machine
from ..._interface.tools import READ_TOOL, SEARCH_TOOL, SHELL_TIMEOUT, SHELL_TOOL, ToolOutput
from ..._sandbox.boundary import Access, Boundary
from ..._sandbox.commands import CommandResult
from ..._sandbox.files import read_file, search_files
from ..._sandbox.git.record import Record
from ..._values.permissions import ToolCall, ToolKind
from ..bridge.caller import Caller
from ..processes.context import Context
from .functions import FunctionTool, render_result

if TYPE_CHECKING:
    from ..._workspace.checkpoints.tool_moves import ToolMoves


class Toolbox:
    def __init__(
        self,
        functions: Mapping[str, FunctionTool],
        context: Context,
        machine: Machine,
        caller: Caller,
    ) -> None:
        self.job = job = context.equipment.plan.job
        self._files, self._mcp = context.equipment.files, context.equipment.mcp
        temp, vendors_sandbox = context.temp, context.connection.session.sandbox
        self._temp = temp
        self._binds_vendor = vendors_sandbox is not None
        # A vendor's own tool may have the name of one that this plan does not offer.
        self._kit_tools = {tool.name for tool in context.equipment.plan.kit_tools}
        # The kit's own starts only when a command needs it. File tools that run on the host have
        # no private /tmp, so they and its commands share the task's temp folder.
        environment = {"TMPDIR": str(temp.path), **job.environment}
        self.sandbox = vendors_sandbox or replace(job, environment=environment).sandbox(
            context.scratch, shared={temp.path: Access.WRITE}
        )
        self._holders: set[str] = set()
        self._functions = functions
        self._machine = machine
        self._caller = caller

    @cached_property
    def _on_host(self) -> Boundary:
        return self.job.boundary.with_temp(self._temp.path)

    def as_listed(self, call: ToolCall) -> ToolCall:
        return self._mcp.as_listed(call) if self._mcp else call

    def boundary_for(self, call: ToolCall) -> Boundary:
        return self._on_host if self.runs_on_host(call) else self.sandbox.boundary

    def runs_on_host(self, call: ToolCall) -> bool:
        """Tell whether only the gate's check of its paths confines a file tool."""
        return not self._binds_vendor or call.tool_name in self._kit_tools

    async def hold_commands(self, call_id: str) -> None:
        """Pause the sandbox's processes until this call has ended, or until a command is due."""
        self._holders.add(call_id)
        await self.sandbox.pause(True)

    def holds_commands(self, call_id: str) -> bool:
        return call_id in self._holders

    async def release_commands(self, call_id: str | None = None) -> None:
        held = bool(self._holders)
        self._holders = self._holders - {call_id} if call_id else set()
        if held and not self._holders:
            await self.sandbox.pause(False)

    async def run(self, call: ToolCall) -> ToolOutput:
        """Run a call that the gate has passed. Any failure is the tool's error, for the model."""
        try:
            async with self._noting_git(call):
                output = await self._dispatch(call)
        except Exception as error:
            # On a thread, since the error's own `__str__` is the caller's code.
            output = await in_thread(_describe, error)
        # The kit's shell, read and search bound their own output.
        if self._files and call.kind in (ToolKind.FUNCTION, ToolKind.MCP):
            return await in_thread(self._files.shorten, output)
        return output

    async def shell(
        self, command: str, *, timeout: float | None = None, silence: float | None = None
    ) -> CommandResult:
        await self.release_commands()
        return await self._machine.run_command(
            self.sandbox, command, timeout=timeout, silence=silence
        )

    @asynccontextmanager
    async def _noting_git(self, call: ToolCall) -> AsyncIterator[None]:
        boundary, record = self.job.boundary, self.sandbox.git
        can_be_undone = record.journal and boundary.repositories and not boundary.isolated
        if not (can_be_undone and call.kind in (ToolKind.FUNCTION, ToolKind.MCP)):
            yield
            return
        moves = await in_thread(_watch_git, boundary, record)
        try:
            yield
        finally:
            await in_thread(moves.note)

    async def _dispatch(self, call: ToolCall) -> ToolOutput:
        name, given = call.tool_name, call.arguments
        if call.kind is ToolKind.FUNCTION and name in self._functions:
            return await self._call_function(self._functions[name], given)
        if call.kind is ToolKind.MCP and self._mcp and self._files:
            return await self._mcp.run(call, self._files)
        if call.kind is ToolKind.FUNCTION and self._files and name == self._files.reader:
            place = _text(given, "path"), _number(given, "offset", 0, least=0)
            return ToolOutput(await in_thread(self._files.read, *place, _text(given, "find", "")))
        if (name, call.kind) == (SHELL_TOOL.name, SHELL_TOOL.kind):
            timeout = _number(given, "timeout", SHELL_TIMEOUT)
            result = await self.shell(_text(given, "command"), timeout=timeout)
            return ToolOutput(str(result), is_error=result.exit_code != 0)
        if (name, call.kind) == (READ_TOOL.name, READ_TOOL.kind):
            work = partial(read_file, path=_text(given, "path"))
            work = partial(work, first_line=_number(given, "first_line", 1))
        elif (name, call.kind) == (SEARCH_TOOL.name, SEARCH_TOOL.kind):
            work = partial(search_files, text=_text(given, "text"), path=_text(given, "path", "."))
        else:
            raise LookupError(f"There is no tool named {name!r}.")
        return ToolOutput(await in_thread(work, self._on_host))

    async def _call_function(self, tool: FunctionTool, given: Mapping[str, Any]) -> ToolOutput:
        # Validating the arguments and rendering the result run the caller's code too.
        bound = await self._caller.call(partial(tool.bind, given))
        value = await self._caller.call(bound, is_async=tool.is_async)
        rendered: ToolOutput = await self._caller.call(partial(render_result, value))
        return rendered


def _watch_git(boundary: Boundary, record: Record) -> "ToolMoves":
    from ..._workspace.checkpoints.tool_moves import ToolMoves

    return ToolMoves(boundary, record)


def _describe(error: Exception) -> ToolOutput:
    return replace(render_result(f"{type(error).__name__}: {error}"), is_error=True)


def _text(arguments: Mapping[str, Any], name: str, default: str | None = None) -> str:
    value = default if arguments.get(name) is None else arguments[name]
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"Give {name} as a string, with no NUL character.")
    return value


def _number(arguments: Mapping[str, Any], name: str, default: int, least: int = 1) -> int:
    value = default if arguments.get(name) is None else int(arguments[name])
    if value < least:
        raise ValueError(f"{name} must be at least {least}.")
    return value
