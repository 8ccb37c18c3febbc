"""Runs the tools that live in the kit: the caller's functions, and the shell, read and search."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ..._concurrency.blocking import in_thread
from ..._interface.job import Job
from ..._interface.machine import Machine
from ..._interface.tools import READ_TOOL, SEARCH_TOOL, SHELL_TIMEOUT, SHELL_TOOL, ToolOutput
from ..._sandbox.files import read_file, search_files
from ..._sandbox.scratch import Scratch
from ..._sandbox.shell import CommandResult
from ..._values.permissions import ToolCall, ToolKind
from ..bridge.caller import Caller
from .functions import FunctionTool, render_result


class Toolbox:
    def __init__(
        self,
        job: Job,
        functions: Mapping[str, FunctionTool],
        temp: Scratch,
        machine: Machine,
        caller: Caller,
    ) -> None:
        self.boundary = job.boundary.with_temp(temp.path)
        self._job = job
        self._functions = functions
        self._temp = temp
        self._machine = machine
        self._caller = caller

    async def run(self, call: ToolCall) -> ToolOutput:
        """Run a call that the gate has passed. Any failure is the tool's error, for the model."""
        try:
            return await self._dispatch(call)
        except Exception as error:
            # On a thread, since the error's own `__str__` is the caller's code.
            text = await in_thread(_describe, error)
            return ToolOutput(text, is_error=True)

    async def shell(
        self, command: str, *, timeout: float | None = None, silence: float | None = None
    ) -> CommandResult:
        env = self._job.shell_environment(self._temp)
        return await self._machine.run_command(
            command, self.boundary, env, timeout=timeout, silence=silence
        )

    async def _dispatch(self, call: ToolCall) -> ToolOutput:
        name, given = call.tool_name, call.arguments
        if call.kind is ToolKind.FUNCTION and name in self._functions:
            return ToolOutput(await self._call_function(self._functions[name], given))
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
        return ToolOutput(await in_thread(work, self.boundary))

    async def _call_function(self, tool: FunctionTool, given: Mapping[str, Any]) -> str:
        # Validating the arguments and rendering the result run the caller's code too.
        bound = await self._caller.call(partial(tool.bind, given))
        value = await self._caller.call(bound, is_async=tool.is_async)
        rendered: str = await self._caller.call(partial(render_result, value))
        return rendered


def _describe(error: Exception) -> str:
    return render_result(f"{type(error).__name__}: {error}")


def _text(arguments: Mapping[str, Any], name: str, default: str | None = None) -> str:
    value = arguments.get(name, default)
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"Give {name} as a string, with no NUL character.")
    return value


def _number(arguments: Mapping[str, Any], name: str, default: int) -> int:
    value = default if arguments.get(name) is None else int(arguments[name])
    if value < 1:
        raise ValueError(f"{name} must be at least 1.")
    return value
