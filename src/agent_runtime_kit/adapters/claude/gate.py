"""The callbacks through which Claude's binary asks before it acts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from claude_agent_sdk import (
    HookContext,
    HookInput,
    HookJSONOutput,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    PreToolUseHookInput,
    ToolPermissionContext,
)
from claude_agent_sdk.types import PreToolUseHookSpecificOutput
from mcp.server import Server

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import KIT_SERVER, ToolOutput, ToolSpec, ToolStarted
from agent_runtime_kit.adapter.mcp import tool_server

from .calls import KIT_PREFIX, SEARCHES, wire_name
from .profile import ANSWER_TOOL
from .turn import Turn
from .workarounds import CALL_ID_KEY, NOTIFICATION, past_deny_rules, would_be_rounded

# Past this the binary would put a result in a file, and give the model only its start.
MAX_RESULT_CHARACTERS = 500_000
# If the conversation goes on, the model reads this reason.
_PAUSE: HookJSONOutput = {"continue_": False, "stopReason": "Go on with the user's next message."}


class Gate:
    """Serves one process, and passes each question to the turn that is running."""

    def __init__(self) -> None:
        self.turn: Turn | None = None
        self._prompt_id: object = None

    @contextmanager
    def serving(self, turn: Turn) -> Iterator[Turn]:
        self.turn = turn
        try:
            yield turn
        finally:
            self.turn = None

    async def before_prompt(
        self, data: HookInput, call_id: str | None, context: HookContext
    ) -> HookJSONOutput:
        """News of a background command may join a turn, but starts none."""
        assert data["hook_event_name"] == "UserPromptSubmit"
        text, prompt_id = data["prompt"], data.get("prompt_id")
        if not text.startswith(NOTIFICATION) or (self.turn and self.turn.began_with(text)):
            self._prompt_id = prompt_id
        return {} if prompt_id == self._prompt_id else _PAUSE

    async def before_tool(
        self, data: HookInput, call_id: str | None, context: HookContext
    ) -> HookJSONOutput:
        assert data["hook_event_name"] == "PreToolUse"
        verdict = await self._judge(data)
        output: PreToolUseHookSpecificOutput = {"hookEventName": "PreToolUse"}
        if isinstance(verdict, str):
            output |= {"permissionDecision": "deny", "permissionDecisionReason": verdict}
        else:
            output |= {"permissionDecision": "allow", "updatedInput": verdict}
        return {"hookSpecificOutput": output}

    async def after_tools(
        self, data: HookInput, call_id: str | None, context: HookContext
    ) -> HookJSONOutput:
        """Pause for steering. Stop at a typed answer too: the core judges it and counts repairs."""
        turn = self.turn
        return {} if turn and not turn.steered and turn.typed_answer is None else _PAUSE

    async def after_text(
        self, data: HookInput, call_id: str | None, context: HookContext
    ) -> HookJSONOutput:
        """The binary would ask again for a missing typed answer, whatever `max_repairs` says."""
        return _PAUSE

    async def can_use_tool(
        self, name: str, arguments: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        """Despite the hook, the binary asks about files that it finds sensitive, like .vscode."""
        if self.turn is None or not self.turn.by_id[context.tool_use_id or ""].permitted:
            return PermissionResultDeny(message="This call has not passed the task's permissions.")
        return PermissionResultAllow()

    async def _judge(self, data: PreToolUseHookInput) -> dict[str, Any] | str:
        """Return the arguments to run with, or the reason not to."""
        if (turn := self.turn) is None:
            return "The task has ended."
        call_id, name, arguments = data["tool_use_id"], data["tool_name"], data["tool_input"]
        written = [use.arguments for use in turn.reply.tool_uses if use.call_id == call_id]
        await turn.by_id[call_id].enter_gate(arguments)
        if name == ANSWER_TOOL or name.startswith(KIT_PREFIX):
            return dict(arguments)  # The answer runs nothing, and `Host.call_tool` has a gate.
        pinned = turn.calls.pinned(name, arguments, data["cwd"])
        call = turn.calls.describe(call_id, name, pinned)
        if call.kind is ToolKind.MCP and any(map(would_be_rounded, written)):
            turn.host.report(ToolStarted(call))
            return "An integer past 2**53 would reach this tool rounded. Pass it as a string."
        if name == "Monitor" and "ws" in arguments:
            turn.host.report(ToolStarted(call))
            return "The WebSocket would be outside the sandbox. Open it with a command."
        if (refusal := await turn.host.permit(call)) is None:
            turn.by_id[call_id].permit()
            return pinned | ({"command": past_deny_rules(call.command)} if call.command else {})
        if name in SEARCHES and set(call.paths[1:]) & set(turn.calls.unsearchable):
            others = "".join(f", or use {KIT_PREFIX}{t.name}" for t in turn.calls.plan.kit_tools)
            return f"{refusal} Start the search in a narrower folder{others}."
        return refusal

    def kit_server(self, specs: tuple[ToolSpec, ...]) -> Server[Any]:
        by_name = {spec.name: spec for spec in specs}

        async def run(call: ToolCall) -> ToolOutput:
            turn = self.turn
            assert turn is not None
            exact = turn.exact_arguments(call.call_id, wire_name(KIT_SERVER, call.tool_name))
            if exact is not None:
                call = by_name[call.tool_name].call(call.call_id, exact)
            return await turn.host.call_tool(call)

        limit = {"anthropic/maxResultSizeChars": MAX_RESULT_CHARACTERS}
        return tool_server(specs, run, id_key=CALL_ID_KEY, tool_meta=limit)
