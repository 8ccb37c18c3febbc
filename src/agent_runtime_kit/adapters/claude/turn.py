"""One model call with its tools: Claude's messages in, the kit's updates out."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    Message,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from agent_runtime_kit import Usage
from agent_runtime_kit.adapter import (
    Alive,
    Host,
    ModelCall,
    Notice,
    Reasoning,
    Text,
    ToolEnded,
    ToolStarted,
)

from .calls import Calls, OpenCalls
from .profile import ANSWER_TOOL

_ROUTINE = ("init", "status", "thinking_tokens")


class Step:
    def __init__(self, host: Host, calls: Calls) -> None:
        self.host = host
        self.calls = calls
        self.usage = Usage()
        self.stop_reason: str | None = None
        self.error_name: str | None = None
        self.text = ""
        self.answer: str | None = None
        """The structured answer, as JSON text."""
        self.tools: list[ToolUseBlock] = []
        self.open_calls = OpenCalls()
        self.call_ended = asyncio.Event()
        self.wants_another_call = asyncio.Event()
        self._requests = 0
        self._streamed = False
        self._model: str | None = None
        self._tokens: dict[str, Any] | None = None
        self._json: list[str] = []
        self._exact: defaultdict[tuple[str, str], asyncio.Queue[dict[str, Any]]] = defaultdict(
            asyncio.Queue
        )

    def read(self, message: Message) -> None:
        match message:
            case StreamEvent():
                self._read_event(message.event)
            case AssistantMessage(error=None):
                self._read_reply(message)
            case AssistantMessage():
                self.error_name = message.error
            case UserMessage():
                for part in message.content:
                    if isinstance(part, ToolResultBlock):
                        self._read_tool_result(part)
            case SystemMessage(subtype="status", data={"status": "requesting"}):
                self._requests += 1
                if self._requests > 1:
                    self.wants_another_call.set()
            case SystemMessage():
                if message.subtype not in _ROUTINE:
                    self.host.report(Notice(message.subtype, message.data))
            case _:
                self.host.report(Notice(type(message).__name__, asdict(message)))

    def end_call(self) -> None:
        """Report the model call, if one has begun. One that broke off has cost its input."""
        if (tokens := self._tokens) is None:
            return
        self._tokens = None
        usage = Usage(
            input_tokens=tokens.get("input_tokens"),
            output_tokens=tokens.get("output_tokens"),
            cache_read_tokens=tokens.get("cache_read_input_tokens"),
            cache_creation_tokens=tokens.get("cache_creation_input_tokens"),
        )
        self.usage += usage
        self.host.report(ModelCall(usage, self._model))
        self.call_ended.set()

    async def exact_arguments(self, call_id: str, name: str) -> Mapping[str, Any]:
        """Return a call's arguments as the model wrote them. A callback can outrun the reader."""
        return await self._exact[call_id, name].get()

    def _begin_call(self, model: str | None, tokens: Mapping[str, Any] | None) -> None:
        self.end_call()
        self._model, self._tokens = model, dict(tokens or {})
        self.text, self.stop_reason = "", None
        self.host.report(Alive())

    def _read_reply(self, message: AssistantMessage) -> None:
        # Behind a gateway that cannot stream, the blocks come whole and there are no events.
        if not self._streamed and self._model is None:
            self._begin_call(message.model, message.usage)
            self.stop_reason = message.stop_reason
            self.end_call()
        for block in message.content:
            if isinstance(block, TextBlock):
                self.text += block.text
                if not self._streamed:
                    self.host.report(Text(block.text))
            elif isinstance(block, ToolUseBlock):
                self._read_tool_use(block)

    def _read_event(self, event: Mapping[str, Any]) -> None:
        match event:
            case {"delta": {"type": "text_delta", "text": text}}:
                self.host.report(Text(text))
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                self.host.report(Reasoning(text))
            case {"delta": {"type": "input_json_delta", "partial_json": part}}:
                self._json.append(part)
                self.host.report(Alive())
            case {"type": "content_block_start"}:
                self._json.clear()
            case {"type": "message_start", "message": message}:
                self._streamed = True
                self._begin_call(message.get("model"), message.get("usage"))
            case {"type": "message_delta", "delta": delta} if self._tokens is not None:
                counts = (event.get("usage") or {}).items()
                self._tokens |= {name: count for name, count in counts if count is not None}
                self.stop_reason = delta.get("stop_reason")
                if self.stop_reason:
                    self.end_call()

    def _read_tool_use(self, block: ToolUseBlock) -> None:
        # The binary rounds integers past 2**53, but its stream has the model's own text.
        arguments = block.input
        with suppress(ValueError, RecursionError):
            if isinstance(exact := json.loads("".join(self._json)), dict):
                arguments = exact
        if block.name == ANSWER_TOOL and self.calls.plan.job.schema is not None:
            self.answer = json.dumps(arguments, ensure_ascii=False)
        else:
            self.tools.append(block)
            self.open_calls.announce(block)
            if "__unparsedToolInput" not in arguments:
                self._exact[block.id, block.name].put_nowait(arguments)

    def _read_tool_result(self, result: ToolResultBlock) -> None:
        call_id, output = result.tool_use_id, result.content or ""
        if not isinstance(output, str):
            output = "\n".join(part.get("text", f"[{part.get('type')}]") for part in output)
        if rejected := self.open_calls.end(call_id, output):
            call_id = rejected.id
            self.host.report(
                ToolStarted(self.calls.describe(call_id, rejected.name, rejected.input))
            )
        self.host.report(ToolEnded(call_id, output, bool(result.is_error)))
