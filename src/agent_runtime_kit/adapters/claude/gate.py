"""The callbacks through which Claude's binary asks before it acts."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from claude_agent_sdk import (
    HookContext,
    HookInput,
    HookJSONOutput,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from mcp.server import Server

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import KIT_SERVER, ToolOutput, ToolSpec, ToolStarted
from agent_runtime_kit.adapter.mcp import tool_server

from .calls import KIT_PREFIX, SEARCHES, wire_name
from .profile import ANSWER_TOOL
from .turn import Step
from .workarounds import CALL_ID_KEY, would_be_rounded

# Past this the binary would put a result in a file that the agent cannot read.
MAX_RESULT_CHARACTERS = 500_000
_READER_LAG = 0.5


class Gate:
    """Serves one process, and passes each question to the step that is running."""

    def __init__(self, interrupt: Callable[[], Awaitable[None]]) -> None:
        self.step: Step | None = None
        self.stopping = False
        self.held_back = False
        self.used_web = False
        self._call_allowed = False
        self._interrupt = interrupt

    def begin(self, step: Step) -> None:
        self.step, self._call_allowed = step, True
        self.held_back = self.used_web = False

    async def before_model_call(
        self, data: HookInput, call_id: str | None, context: HookContext
    ) -> HookJSONOutput:
        """Let one model call through in each step, and no compaction.

        After an output limit or an empty reply, the binary (2.1) calls the model again whatever
        `max_turns` says. PreCompact is the only hook on that path, so its threshold is set to zero.
        """
        allowed, self._call_allowed = self._call_allowed, False
        if self.step is None or self.stopping:
            await self._interrupt()
        elif not allowed:
            # The hook also runs after an overflow, where no call follows and the error must come.
            with suppress(TimeoutError):
                await asyncio.wait_for(self.step.wants_another_call.wait(), _READER_LAG)
                self.held_back = True
                await self._interrupt()
        return {"decision": "block", "reason": "Compaction is off."}

    async def before_tool(
        self, data: HookInput, call_id: str | None, context: HookContext
    ) -> HookJSONOutput:
        assert data["hook_event_name"] == "PreToolUse"
        verdict = await self._judge(data["tool_use_id"], data["tool_name"], data["tool_input"])
        if isinstance(verdict, str):
            return {
                "hookSpecificOutput": {
                    "hookEventName": "PreToolUse",
                    "permissionDecision": "deny",
                    "permissionDecisionReason": verdict,
                }
            }
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "allow",
                "updatedInput": verdict,
            }
        }

    async def can_use_tool(
        self, name: str, arguments: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        """Despite the hook, the binary asks about files that it finds sensitive, like .vscode."""
        if self.step is None or not self.step.open_calls.is_permitted(context.tool_use_id):
            return PermissionResultDeny(message="This call has not passed the task's permissions.")
        return PermissionResultAllow()

    async def _judge(
        self, call_id: str, name: str, arguments: Mapping[str, Any]
    ) -> dict[str, Any] | str:
        """Return the arguments to run with, or the reason not to."""
        if (step := self.step) is None or self.stopping:
            return "The task has ended."
        if name == ANSWER_TOOL:
            return dict(arguments)
        await step.open_calls.enter_gate(call_id, arguments)
        if name.startswith(KIT_PREFIX):
            return dict(arguments)  # `Host.call_tool` has its own gate.
        pinned = step.calls.pinned(name, arguments)
        call = step.calls.describe(call_id, name, pinned)
        if call.kind is ToolKind.MCP and would_be_rounded(
            await step.exact_arguments(call_id, name)
        ):
            step.host.report(ToolStarted(call))
            return "An integer past 2**53 would reach this tool rounded. Pass it as a string."
        if call.kind is ToolKind.WEB and (refusal := await self._meter_web(step)):
            step.host.report(ToolStarted(call))
            return refusal
        if (refusal := await step.host.permit(call)) is None:
            step.open_calls.permit(call_id)
            return pinned
        if name in SEARCHES and step.calls.hiding.in_the_way(call.paths[0]):
            others = "".join(f", or use {KIT_PREFIX}{t.name}" for t in step.calls.plan.kit_tools)
            return f"{refusal} Start the search in a narrower folder{others}."
        return refusal

    async def _meter_web(self, step: Step) -> str | None:
        """A web tool makes a model call of its own, whose usage is known when the step ends."""
        first, self.used_web = not self.used_web, True
        if not step.calls.plan.job.limits.metered:
            return None
        if not first:
            return "This task has a budget, so use one web tool at a time."
        await step.call_ended.wait()
        return None if await step.host.may_continue() else "The task has reached its limit."

    def kit_server(self, specs: tuple[ToolSpec, ...]) -> Server[Any]:
        by_name = {spec.name: spec for spec in specs}

        async def run(call: ToolCall) -> ToolOutput:
            step = self.step
            assert step is not None
            exact = await step.exact_arguments(call.call_id, wire_name(KIT_SERVER, call.tool_name))
            return await step.host.call_tool(by_name[call.tool_name].call(call.call_id, exact))

        # No tool is marked read-only, so the binary runs none beside a file tool. A command
        # therefore cannot swap a link between the check of a path and its use.
        limit = {"anthropic/maxResultSizeChars": MAX_RESULT_CHARACTERS}
        return tool_server(specs, run, id_key=CALL_ID_KEY, tool_meta=limit)
