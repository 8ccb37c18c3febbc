"""The callbacks through which Claude's binary asks before it acts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from claude_agent_sdk import (
    HookJSONOutput,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from claude_agent_sdk.types import PreToolUseHookSpecificOutput

from agent_runtime_kit import ToolCall
from agent_runtime_kit.adapter import Compaction, HttpRequest, ModelReply, ToolOutput, ToolStarted

from .calls import KIT_PREFIX
from .turn import Turn
from .workarounds import NOTIFICATION, past_deny_rules

HookData = Mapping[str, Any]

# If the conversation goes on, the model reads this reason.
_PAUSE: HookJSONOutput = {"continue_": False, "stopReason": "Go on with the user's next message."}


class Gate:
    """Serves one process, and passes each question to the turn that is running."""

    def __init__(self) -> None:
        self.turn: Turn | None = None
        self._expected = ""
        self._prompt_id: object = None

    @contextmanager
    def serving(self, turn: Turn) -> Iterator[Turn]:
        self.turn = turn
        try:
            yield turn
        finally:
            self.turn = None

    def expect(self, prompt: str) -> None:
        """The caller's own text may look like the binary's news."""
        self._expected = prompt.strip()

    async def before_prompt(self, data: HookData, *_: object) -> HookJSONOutput:
        """News of a background command may join the model's work, but only a report wakes it."""
        text = data["prompt"].strip()
        is_report = self.turn and any(agent in text for agent in self.turn.calls.subagents.values())
        if is_report or text == self._expected or not text.startswith(NOTIFICATION):
            self._prompt_id = data.get("prompt_id")
        return {} if data.get("prompt_id") == self._prompt_id else _PAUSE

    async def before_tool(self, data: HookData, *_: object) -> HookJSONOutput:
        verdict = await self._judge(self.turn, data) if self.turn else "The task has ended."
        output: PreToolUseHookSpecificOutput = {"hookEventName": "PreToolUse"}
        if isinstance(verdict, str):
            output |= {"permissionDecision": "deny", "permissionDecisionReason": verdict}
        else:
            output |= {"permissionDecision": "allow", "updatedInput": verdict}
        return {"hookSpecificOutput": output}

    async def after_tools(self, data: HookData, *_: object) -> HookJSONOutput:
        """Stop at the first typed answer: the core judges it and counts repairs."""
        answered = self.turn is None or self.turn.typed_answer is not None
        return _PAUSE if answered and "agent_id" not in data else {}

    async def after_text(self, *_: object) -> HookJSONOutput:
        """The binary would ask again for a missing typed answer, whatever `max_repairs` says."""
        return _PAUSE

    async def after_compaction(self, data: HookData, *_: object) -> HookJSONOutput:
        if self.turn:
            self.turn.host.report(Compaction(data.get("agent_id")))
        return {}

    async def after_reply(self, request: HttpRequest, reply: ModelReply) -> None:
        if self.turn:
            self.turn.note_reply(reply)

    async def can_use_tool(
        self, name: str, arguments: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        """Despite the hook, the binary asks about files that it finds sensitive, like .vscode."""
        if self.turn and self.turn.calls_of(context.tool_use_id or "", context.agent_id).permitted:
            return PermissionResultAllow()
        return PermissionResultDeny(message="This call has not passed the task's permissions.")

    async def run_kit_tool(self, call: ToolCall) -> ToolOutput:
        assert self.turn
        return await self.turn.run_kit_call(call)

    async def _judge(self, turn: Turn, data: HookData) -> dict[str, Any] | str:
        """Return the arguments to run with, or the reason not to."""
        call_id, name, given = data["tool_use_id"], data["tool_name"], data["tool_input"]
        calls, agent_id = turn.calls, data.get("agent_id")
        same_id = turn.calls_of(call_id, agent_id)
        await same_id.enter_gate(given)
        if calls.is_answer(name):
            return dict(given)
        pinned = calls.pinned(name, given, data["cwd"])
        call = calls.describe(same_id.call_id, name, pinned, agent_id)
        if name.startswith(KIT_PREFIX):  # `Host.call_tool` has the gate.
            turn.expect_kit_call(call_id, call)
            return pinned
        if escape := calls.escape(call):
            turn.host.report(ToolStarted(call))
            return escape
        if refusal := await turn.host.permit(call):
            return refusal + calls.advice(call)
        same_id.permit()
        return pinned | ({"command": past_deny_rules(call.command)} if call.command else {})
