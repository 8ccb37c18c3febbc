"""One turn: the binary's messages become updates, and the model's own words come from the wire."""

import json
from dataclasses import asdict, replace

from claude_agent_sdk import (
    AssistantMessage,
    Message,
    ResultMessage,
    SystemMessage,
    TaskStartedMessage,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from agent_runtime_kit import ErrorKind, ToolCall
from agent_runtime_kit.adapter import (
    Answer,
    Host,
    ModelReply,
    Notice,
    Route,
    ToolEnded,
    ToolOutput,
    ToolStarted,
    ToolUse,
    VendorError,
)

from .calls import KIT_PREFIX, Calls, CallsOfId
from .failures import check_result
from .profile import ANSWER_TOOL
from .workarounds import rounds_to

_ROUTINE = ("status", "thinking_tokens", "compact_boundary", "task_progress")


class Turn:
    def __init__(self, host: Host, calls: Calls, route: Route) -> None:
        self.host = host
        self.calls = calls
        self._by_id: dict[str, dict[str | None, CallsOfId]] = {}
        self._route = route
        self._unclaimed: list[ToolUse] = []
        self._expected: list[tuple[ToolCall, ToolCall]] = []

    @property
    def typed_answer(self) -> str | None:
        uses = reply.tool_uses if (reply := self._route.last_reply) else ()
        answers = [use.arguments for use in uses if self.calls.is_answer(use.name)]
        return (answers[-1] or "{}") if answers else None

    @property
    def answer(self) -> Answer:
        """With no reply, the binary has bypassed the gateway, and the core fails the run."""
        reply = self._route.last_reply
        return Answer(self.typed_answer or (reply.text if reply else ""))

    def calls_of(self, call_id: str, agent_id: str | None) -> CallsOfId:
        """A server that numbers each conversation's calls gives several agents the same id."""
        by_agent = self._by_id.setdefault(call_id, {})
        name = f"{call_id}@{agent_id}" if by_agent else call_id
        return by_agent.setdefault(agent_id, CallsOfId(name))

    def expect_kit_call(self, call_id: str, call: ToolCall) -> None:
        """The kit's server will not be told the agent, and will get large integers rounded."""
        served = replace(call, call_id=call_id, agent_id=None)
        for use in self._unclaimed:
            if use.call_id == call_id and rounds_to(use.arguments, call.arguments):
                self._unclaimed.remove(use)
                call = replace(call, arguments=json.loads(use.arguments))
                break
        self._expected.append((served, call))

    async def run_kit_call(self, served: ToolCall) -> ToolOutput:
        index = [expected for expected, _ in self._expected].index(served)
        return await self.host.call_tool(self._expected.pop(index)[1])

    def note_reply(self, reply: ModelReply) -> None:
        self._unclaimed += [use for use in reply.tool_uses if use.name.startswith(KIT_PREFIX)]

    def read(self, message: Message) -> None:
        agent_id = self.calls.subagents.get(getattr(message, "parent_tool_use_id", ""))
        match message:
            case AssistantMessage():
                for block in message.content:
                    if isinstance(block, ToolUseBlock):
                        self.calls_of(block.id, agent_id).announce(block)
            case UserMessage():
                for part in message.content:
                    if isinstance(part, ToolResultBlock):
                        self._read_result(part, agent_id)
            case ResultMessage():
                check_result(message)
            case SystemMessage(subtype="init"):
                self._check_tools(message.data["tools"])
            case TaskStartedMessage(task_type="local_agent", tool_use_id=str(call_id)):
                self.calls.subagents[call_id] = message.task_id
            case SystemMessage():
                if message.subtype not in _ROUTINE:
                    self.host.report(Notice(message.subtype, message.data))
            case _:
                self.host.report(Notice(type(message).__name__, asdict(message)))

    def _read_result(self, result: ToolResultBlock, agent_id: str | None) -> None:
        same_id, output = self.calls_of(result.tool_use_id, agent_id), result.content or ""
        if not isinstance(output, str):
            output = "\n".join(part.get("text", f"[{part.get('type')}]") for part in output)
        if same_id.end(output):
            self.host.report(ToolEnded(same_id.call_id, output, bool(result.is_error)))
        for block, reason in same_id.take_rejected():
            if not self.calls.is_answer(block.name):
                call = self.calls.describe(same_id.call_id, block.name, block.input, agent_id)
                self.host.report(ToolStarted(call))
                self.host.report(ToolEnded(call.call_id, reason, is_error=True))

    def _check_tools(self, offered: list[str]) -> None:
        asked = (*self.calls.plan.own_tools, ANSWER_TOOL)
        if extra := [name for name in offered if name not in asked and name[:5] != "mcp__"]:
            raise VendorError(
                ErrorKind.PROCESS,
                f"Claude's binary offers tools that the task did not ask for: {', '.join(extra)}. "
                "Install a supported version of claude-agent-sdk.",
            )
