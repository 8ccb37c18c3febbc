"""Follow a turn's tool calls, so that each is asked about once and ends once.

No one source shows them all in Codex 0.173. A hook sees each call of a real tool before it runs.
An item reports its ending, unless Codex or the sandbox refused it. Only the model's raw output
shows a call of a tool that does not exist.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from openai_codex.generated import v2_all as v2

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import READ_TOOL, SEARCH_TOOL, Host, ToolEnded, ToolStarted

from .mcp_servers import McpServers
from .profile import PROFILE

# These only start, wait for or look up other calls.
_PLUMBING = ("exec", "wait", "write_stdin", "tool_search")
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)", re.MULTILINE)
_NO_SUCH_TOOL = re.compile(r"\AScript failed.*TypeError: tools\.(\w+) is not a function", re.DOTALL)
_TIMING = re.compile(r"^Wall time.*\nOutput:\s*", re.MULTILINE)
_READERS = {tool.name: tool for tool in (READ_TOOL, SEARCH_TOOL)}


class Calls:
    def __init__(self, host: Host, servers: McpServers) -> None:
        self._host = host
        self._servers = servers
        self._known: set[str] = set()
        self._without_item: set[str] = set()
        self._overdue: set[str] = set()
        self._raw: dict[str, Mapping[str, Any]] = {}
        self._last_output = ""

    async def before(self, hook: Mapping[str, Any]) -> str | None:
        """Return None if the call may run, else the reason."""
        call_id, name, arguments = hook["tool_use_id"], hook["tool_name"], hook["tool_input"]
        self._known.add(call_id)
        # The core asks about the kit's tools when they are called.
        if name in _PLUMBING or self._servers.is_kit(name):
            return None
        if name.startswith("mcp__") and not self._servers.find(name):
            reason = "This tool's name does not tell it from another, so it cannot be called."
            self._fail(self._describe(call_id, name, arguments), reason)
            return reason
        refusal = await self._host.permit(self._describe(call_id, name, arguments))
        if refusal is None:
            self._without_item.add(call_id)
        return refusal

    def after(self, hook: Mapping[str, Any]) -> None:
        if (call_id := hook["tool_use_id"]) in self._without_item:
            self._without_item.remove(call_id)
            # A command has no item only if it ran into the sandbox.
            failed = hook["tool_name"] == "Bash"
            self._host.report(ToolEnded(call_id, _text(hook["tool_response"]), failed))

    def settle(self) -> None:
        """The tools of a model call are over. Those that showed no ending were refused."""
        output, self._last_output = self._last_output, ""
        # A script that has yielded, or whose output we do not see, gets one more round.
        is_over = output and not output.startswith("Script running")
        refused = set(self._without_item if is_over else self._without_item & self._overdue)
        self._without_item -= refused
        self._overdue = set(self._without_item)
        for call_id in refused:
            text = output if is_over else "Codex did not run this call."
            self._host.report(ToolEnded(call_id, text, is_error=True))

    def item(self, item: object, *, ended: bool) -> None:
        match item:
            case v2.CommandExecutionThreadItem():
                call = self._describe(item.id, "exec_command", {"command": item.command})
                output, failed = item.aggregated_output or "", item.exit_code != 0
            case v2.FileChangeThreadItem():
                paths = tuple(Path(change.path) for change in item.changes)
                call = ToolCall(item.id, "apply_patch", ToolKind.EDIT, paths=paths)
                failed = item.status is not v2.PatchApplyStatus.completed
                output = "\n".join(
                    ["The patch failed:" if failed else "Patched:", *map(str, paths)]
                )
            case v2.McpToolCallThreadItem():
                name = self._servers.name(item.server, item.tool)
                call = ToolCall(item.id, name, ToolKind.MCP, _mapping(item.arguments))
                output = _text(item.result.content if item.result else "")
                output = item.error.message if item.error else output
                failed = item.status is not v2.McpToolCallStatus.completed
            case v2.WebSearchThreadItem():
                call = ToolCall(item.id, "web_search", ToolKind.WEB, {"query": item.query})
                output, failed = "", False
            case _:
                return
        self._without_item.discard(item.id)
        if item.id not in self._known:
            self._known.add(item.id)
            self._host.report(ToolStarted(call))
        if ended:
            self._host.report(ToolEnded(item.id, output, failed))

    def raw(self, item: Mapping[str, Any]) -> None:
        if item["type"] in ("function_call", "custom_tool_call"):
            self._raw[item["call_id"]] = item
        elif asked := self._raw.pop(item.get("call_id", ""), None):
            # Without its time, the same failure looks the same to the loop guard.
            self._last_output = output = _TIMING.sub("", _text(item.get("output", "")), count=1)
            name, namespace = asked["name"], asked.get("namespace") or "functions"
            if name == "exec" and (missing := _NO_SUCH_TOOL.match(output)):
                name = missing[1]
            if asked["call_id"] not in self._known and name not in _PLUMBING:
                name = name if namespace == "functions" else f"{namespace}__{name}"
                arguments = _parse(asked.get("arguments") or asked.get("input") or "{}")
                self._fail(self._describe(asked["call_id"], name, arguments, real=False), output)

    def _fail(self, call: ToolCall, output: str) -> None:
        self._host.report(ToolStarted(call))
        self._host.report(ToolEnded(call.call_id, output, is_error=True))

    def _describe(self, call_id: str, name: str, given: object, *, real: bool = True) -> ToolCall:
        arguments = _mapping(given)
        name = {"Bash": "exec_command", "webrun": "web_search"}.get(name, name)
        kind = PROFILE.tools.get(name, ToolKind.OTHER if real else ToolKind.FUNCTION)
        command, paths = None, []
        if self._servers.is_kit(name):
            name = name.split("__", 2)[2]
            if name in _READERS:
                return _READERS[name].call(call_id, arguments)
        elif name.startswith("mcp__"):
            server, _, tool = name.removeprefix("mcp__").partition("__")
            kind, name = ToolKind.MCP, self._servers.find(name) or self._servers.name(server, tool)
        elif kind is ToolKind.SHELL:
            command = str(arguments.get("command") or arguments.get("cmd", ""))
        elif kind is ToolKind.EDIT:
            paths = _PATCHED.findall(str(arguments.get("command", "")))
        elif kind is ToolKind.READ:
            paths = [str(arguments.get("path", "."))]
        return ToolCall(call_id, name, kind, arguments, command, tuple(map(Path, paths)))


def _parse(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments


def _mapping(arguments: object) -> Mapping[str, Any]:
    return arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(_mapping(part).get("text", "")) for part in content)
    return content if isinstance(content, str) else json.dumps(content)
