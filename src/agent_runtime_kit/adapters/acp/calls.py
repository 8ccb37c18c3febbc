"""The tool calls of one reply: each passes the gate, and the agent hears only of those it runs."""

import asyncio
import json
import os
import re
import secrets
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import Host, Sandbox, ToolEnded, ToolSpec, ToolStarted, ToolUse

from .formats import AgentCall, Json, Result
from .plan import ANSWER_TOOL, AcpPlan
from .preset import AgentTool

TICKET = re.compile("call_[0-9a-f]{24}")
"""The id that the agent knows a call by. A model's own ids may be missing, or repeat."""
_LATE_UPDATE = 0.5
_SCRIPT_TIMEOUT = 60.0
_ARGUMENT = re.compile(r"\$\{(\w+)\}")
_OTHER = AgentTool(ToolKind.OTHER)
_INTERRUPTED = Result("The call was interrupted. It may have run in part.", is_error=True)


def new_ticket() -> str:
    return f"call_{secrets.token_hex(12)}"


@dataclass
class Call:
    use: ToolUse
    ticket: str = field(default_factory=new_ticket)
    permitted: ToolCall | None = None
    for_agent: AgentCall | None = None
    for_kit: ToolSpec | None = None
    command: str | None = None
    """What the kit runs in the sandbox for a preset's script."""
    result: Result | None = None
    progress: Json = field(default_factory=dict)
    """What the agent has said of it over the protocol."""
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)

    def note(self, update: Json) -> None:
        self.progress |= {key: update.get(key) for key in ("status", "rawOutput")}
        if update.get("status") in ("completed", "failed"):
            self.has_ended.set()

    async def has_failed(self, tool: AgentTool, result: Result) -> bool:
        """Most agents report a command that has failed as completed."""
        if self.progress:  # The protocol's messages and the requests take different ways.
            with suppress(TimeoutError):
                await asyncio.wait_for(self.has_ended.wait(), _LATE_UPDATE)
        code = self.progress.get("rawOutput") if tool.exit_code else None
        for key in tool.exit_code:
            code = code.get(key) if isinstance(code, dict) else None
        shows_failure = tool.failure and re.search(tool.failure, result.text)
        return bool(
            result.is_error or code or shows_failure or self.progress.get("status") == "failed"
        )


class Calls:
    def __init__(
        self, plan: AcpPlan, host: Host, sandbox: Sandbox, home: Path, uses: Sequence[ToolUse]
    ) -> None:
        self.all = [Call(use) for use in uses]
        self._home = home
        self._plan, self._host, self._sandbox = plan, host, sandbox

    @property
    def for_agent(self) -> list[AgentCall]:
        return [call.for_agent for call in self.all if call.for_agent]

    @property
    def running(self) -> list[ToolCall]:
        return [c.permitted for c in self.all if c.permitted and c.for_agent and not c.result]

    @property
    def results(self) -> list[tuple[ToolUse, Result]]:
        return [(call.use, call.result or _INTERRUPTED) for call in self.all]

    async def begin(self, offered: Collection[str], agent_id: str | None) -> None:
        """Judge all, and run those of the kit's that come before the agent's first."""
        for call in self.all:
            await self._judge(call, offered, agent_id)
        await self._run(list(takewhile(lambda call: not call.for_agent, self.all)))
        await self._make_folders()

    async def end(self, results: Mapping[str, Result]) -> None:
        """Take the agent's results, by ticket, and run the rest of the kit's."""
        for call in self.all:
            if call.for_agent and not call.result:
                await self._end(call, results.get(call.ticket, _INTERRUPTED))
        await self._run(self.all)

    async def _end(self, call: Call, result: Result) -> None:
        tool = self._tool(call.use.name)
        if tool.instructions and not self._plan.job.project_instructions:
            text, cuts = re.subn(tool.instructions, "", result.text)
            result = Result(text, result.is_error) if cuts else result
        call.result = result
        if call.permitted:
            output = re.sub(tool.noise, "", result.text) if tool.noise else result.text
            failed = await call.has_failed(tool, result)
            self._host.report(ToolEnded(call.permitted.call_id, output, failed))

    async def _make_folders(self) -> None:
        """If this fails, the agent's tool tells the model."""
        calls = (call for call in self.running if self._tool(call.tool_name).needs_folder)
        workspace = self._plan.job.workspace
        if folders := [str((workspace / path).parent) for call in calls for path in call.paths]:
            await self._sandbox.run(f"command -p mkdir -p {shlex.join(folders)}")

    def _tool(self, name: str) -> AgentTool:
        return (self._plan.preset.tools or {}).get(name, _OTHER)

    async def _judge(self, call: Call, offered: Collection[str], agent_id: str | None) -> None:
        plan, name = self._plan, call.use.name
        spec = next((tool for tool in plan.tools if tool.name == name), None)
        tool, given = self._tool(name), _parse(call.use.arguments)
        if name == ANSWER_TOOL and plan.job.schema is not None:
            call.result = Result("Call this tool alone, when all other work has ended.", True)
            return
        if name in plan.preset.bookkeeping and name in offered and given is not None:
            call.for_agent = AgentCall(call.ticket, name, given)
            return
        # The host ends the oldest call of an id, so no two open calls may share one.
        is_unique = (
            agent_id is None and [c.use.call_id for c in self.all].count(call.use.call_id) == 1
        )
        call_id = (is_unique and call.use.call_id) or call.ticket
        arguments = {**({} if spec else tool.defaults), **(given or {})}
        if spec:
            described = spec.call(call_id, arguments, agent_id)
        elif tool is _OTHER and name not in (*offered, *plan.preset.withheld):
            # It may be a function or an MCP tool that the lists rule out, which the host knows.
            described = ToolCall(call_id, name, ToolKind.FUNCTION, arguments, agent_id=agent_id)
        else:
            described = _describe(call_id, name, tool, arguments, agent_id)
        if problem := self._problem(described, given, bool(spec) or name in offered):
            self._host.report(ToolStarted(described))
            self._host.report(ToolEnded(call_id, problem, is_error=True))
            call.result = Result(problem, is_error=True)
        elif refusal := await self._host.permit(described):
            call.result = Result(refusal, is_error=True)
        elif spec:
            call.permitted, call.for_kit = described, spec
        else:
            pinned = _pin(tool, arguments, plan.job.workspace)
            call.permitted = described
            if not (script := tool.script):
                call.for_agent = AgentCall(call.ticket, name, pinned)
            elif script.through:
                runner, key = script.through
                code = _filled(script.code, pinned, call.ticket, json.dumps)
                call.for_agent = AgentCall(call.ticket, runner, {key: code})
            else:
                call.command = _filled(script.code, pinned, call.ticket, shlex.quote)

    def _problem(self, call: ToolCall, given: object, is_offered: bool) -> str | None:
        """An agent may mend a wrong name or argument, and so run what the gate has not seen."""
        name, tool = call.tool_name, self._tool(call.tool_name)
        is_agents = call.kind is tool.kind
        if not is_offered:
            reason = tool is not _OTHER and self._plan.job.lists.refusal(name, call.kind)
            if reason:
                return f"Denied: {name} is not available, because {reason}."
            return f"There is no tool named {name!r}."
        if given is None:
            return "The arguments are not a JSON object."
        if tool.command and not isinstance(call.arguments.get(tool.command), str):
            return f"Give the command as text, in {tool.command}."
        for key in _ARGUMENT.findall(tool.script.code) if tool.script and is_agents else ():
            if not isinstance(text := call.arguments.get(key), str) or "\0" in text:
                return f"Give {key} as text."
        for key, values in tool.choices.items():
            if call.arguments.get(key) not in (None, *values):
                return f"Give {key} as {' or '.join(map(json.dumps, values))}."
        if call.kind is ToolKind.EDIT and tool.paths and not call.paths:
            return f"Give the file's path as text, in {tool.paths[0]}."
        if call.kind is ToolKind.EDIT and any(map(self._is_in_home, call.paths)):
            return "That folder holds the agent's own files. Write somewhere else."
        return None

    def _is_in_home(self, path: Path) -> bool:
        """Settings there could make the agent run a command that no gate has seen."""
        given = self._plan.job.workspace / path
        ways = map(self._sandbox.boundary.resolve, (given, Path(os.path.normpath(given))))
        return any(way and way.is_relative_to(self._home) for way in ways)

    async def _run(self, calls: Sequence[Call]) -> None:
        async def run(call: Call) -> None:
            assert call.permitted
            call.result = _INTERRUPTED  # Whatever happens, it does not run twice.
            if call.command:
                ran = await self._sandbox.run(call.command, timeout=_SCRIPT_TIMEOUT)
                failed = ran.exit_code != 0
                await self._end(call, Result(str(ran) if failed else ran.output, failed))
                return
            output = await self._host.call_tool(call.permitted)
            call.result = Result(output.text, output.is_error, output.images)

        due = [call for call in calls if (call.for_kit or call.command) and not call.result]
        for _, together in groupby(due, lambda c: (c.for_kit and c.for_kit.read_only) or c.ticket):
            await asyncio.gather(*map(run, together))


def _filled(
    code: str, arguments: Mapping[str, Any], ticket: str, quote: Callable[[str], str]
) -> str:
    code = code.replace("${call.id}", quote(ticket))
    return _ARGUMENT.sub(lambda found: quote(arguments[found[1]]), code)


def _parse(arguments: str) -> dict[str, Any] | None:
    try:
        given = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return given if isinstance(given, dict) else None


def _describe(
    call_id: str, name: str, tool: AgentTool, arguments: Mapping[str, Any], agent_id: str | None
) -> ToolCall:
    command = str(arguments.get(tool.command, "")) if tool.command else None
    values = [arguments.get(key) for key in tool.paths]
    named = [one for value in values for one in (value if isinstance(value, list) else [value])]
    texts = [text for text in named if isinstance(text, str)]
    if pattern := tool.path_pattern:
        texts = [path for text in texts for path in re.findall(pattern, text)]
    paths = tuple(map(Path, texts))
    return ToolCall(call_id, name, tool.kind, arguments, command, paths, agent_id)


def _pin(tool: AgentTool, arguments: Mapping[str, Any], workspace: Path) -> dict[str, Any]:
    """Return arguments that the agent cannot read in another way than the gate has."""
    pinned = dict(arguments)
    if tool.command:
        pinned[tool.command] = tool.command_prefix + arguments[tool.command]
    for key in () if tool.path_pattern else tool.paths:
        if isinstance(arguments.get(key), str):  # It may look for a relative path elsewhere.
            pinned[key] = str(workspace / arguments[key])
    return pinned
