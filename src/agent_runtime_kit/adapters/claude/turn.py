"""One turn: the binary's messages become updates, and the model's own words come from the wire."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    Message,
    SystemMessage,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import (
    Host,
    ModelReply,
    Notice,
    Route,
    ToolEnded,
    ToolStarted,
    ToolUse,
    VendorError,
)

from .calls import Calls, CallsOfId
from .profile import ANSWER_TOOL
from .workarounds import NOTIFICATION

_ROUTINE = ("status", "thinking_tokens")
_BYPASSED = (
    "Claude's binary called its model past the kit's gateway. Take the endpoint out of the managed "
    "settings, and give it in the runtime's env."
)


class Turn:
    def __init__(self, host: Host, calls: Calls, route: Route, prompt: str) -> None:
        self.host = host
        self.calls = calls
        self.by_id: defaultdict[str, CallsOfId] = defaultdict(CallsOfId)
        self._route = route
        self._said = [prompt]
        self._steers: list[str] = []
        self._taken: list[ToolUse] = []

    @property
    def reply(self) -> ModelReply:
        if self._route.last_reply is None:
            raise VendorError(ErrorKind.UNKNOWN, _BYPASSED)
        return self._route.last_reply

    @property
    def typed_answer(self) -> str | None:
        answers = [use.arguments for use in self.reply.tool_uses if self._is_answer(use.name)]
        return (answers[-1] or "{}") if answers else None

    @property
    def steered(self) -> bool:
        return bool(self._steers)

    def steer(self, text: str) -> None:
        self._steers.append(text)
        self._said.append(text)

    def began_with(self, text: str) -> bool:
        return any(said.strip() in text for said in self._said if NOTIFICATION in said)

    def take_steers(self) -> list[str]:
        steers, self._steers = self._steers, []
        return steers

    def exact_arguments(self, call_id: str, name: str) -> Mapping[str, Any] | None:
        """Take the next such call as the model wrote it. The binary rounds large integers."""
        for use in self.reply.tool_uses:
            if (use.call_id, use.name) == (call_id, name) and not any(
                use is t for t in self._taken
            ):
                with suppress(ValueError, RecursionError):
                    if isinstance(arguments := json.loads(use.arguments or "{}"), dict):
                        self._taken.append(use)
                        return arguments
        return None

    def read(self, message: Message) -> None:
        match message:
            case AssistantMessage():
                if message.error is None and self._route.last_reply is None:
                    raise VendorError(ErrorKind.UNKNOWN, _BYPASSED)
                for block in message.content:
                    if isinstance(block, ToolUseBlock):
                        self.by_id[block.id].announce(block)
            case UserMessage():
                for part in message.content:
                    if isinstance(part, ToolResultBlock):
                        self._read_result(part)
            case SystemMessage(subtype="init"):
                self._check_tools(message.data["tools"])
            case SystemMessage(subtype="compact_boundary"):
                self.host.report(Notice("compaction", message.data))
            case SystemMessage():
                if message.subtype not in _ROUTINE:
                    self.host.report(Notice(message.subtype, message.data))
            case _:
                self.host.report(Notice(type(message).__name__, asdict(message)))

    def _is_answer(self, name: str) -> bool:
        return name == ANSWER_TOOL and self.calls.plan.job.schema is not None

    def _read_result(self, result: ToolResultBlock) -> None:
        call_id, output = result.tool_use_id, result.content or ""
        if not isinstance(output, str):
            output = "\n".join(part.get("text", f"[{part.get('type')}]") for part in output)
        if self.by_id[call_id].end(output):
            self.host.report(ToolEnded(call_id, output, bool(result.is_error)))
        for block, reason in self.by_id[call_id].take_rejected():
            if not self._is_answer(block.name):
                self.host.report(ToolStarted(self.calls.describe(call_id, block.name, block.input)))
                self.host.report(ToolEnded(call_id, reason, is_error=True))

    def _check_tools(self, offered: list[str]) -> None:
        asked = (*self.calls.plan.own_tools, ANSWER_TOOL)
        if extra := [name for name in offered if name not in asked and name[:5] != "mcp__"]:
            raise VendorError(
                ErrorKind.PROCESS,
                f"Claude's binary offers tools that the task did not ask for: {', '.join(extra)}. "
                "Install a supported version of claude-agent-sdk.",
            )
