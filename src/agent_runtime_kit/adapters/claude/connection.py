"""A conversation, driven one model call at a time.

The binary runs with `max_turns=1`, so it stops after each call's tools. A user message with no
content makes it go on and adds nothing to the conversation. No model call can therefore start
unless the core has agreed to it, even if this program dies.
"""

import base64
from collections.abc import Mapping
from typing import Any

from claude_agent_sdk import Message, ResultMessage, SystemMessage

from agent_runtime_kit import ErrorKind, FinishReason, Usage
from agent_runtime_kit.adapter import Answer, Host, ModelCall, Prompt, Session, VendorError

from .calls import Calls
from .client import Client
from .failures import step_failure
from .gate import Gate
from .profile import ANSWER_TOOL
from .turn import Step

_START_OVER = "Your last reply was cut off and did not arrive. Send it again from its start."
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadInputTokens",
    "cache_creation_tokens": "cacheCreationInputTokens",
}
Totals = Mapping[str, Mapping[str, Any]]
"""The binary's running token counts, by model."""


class ClaudeConnection:
    def __init__(
        self, client: Client, gate: Gate, calls: Calls, session: Session, totals: Totals
    ) -> None:
        self.session = session
        self.used = False
        self._client = client
        self._gate = gate
        self._calls = calls
        self._totals: Totals = totals
        self._running = False
        self._unsent: list[dict[str, Any]] = []

    @property
    def alive(self) -> bool:
        return self._client.alive

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        if not (prompt.retry and self.used):
            self._unsent += _blocks(prompt)
        self.used = self._running = True
        try:
            while not self._gate.stopping:
                step = await self._step(host)
                if (step.answer is not None or not step.tools) and not self._unsent:
                    return Answer(step.text if step.answer is None else step.answer)
                if not await host.may_continue():
                    break
            raise VendorError(None, "The run was stopped.", FinishReason.INTERRUPTED)
        finally:
            self._running = False

    async def steer(self, text: str) -> bool:
        if self._running:
            self._unsent += _blocks(Prompt(text))
        return self._running

    async def interrupt(self) -> None:
        self._gate.stopping = True
        await self._client.interrupt()

    async def _step(self, host: Host) -> Step:
        step, gate = Step(host, self._calls), self._gate
        content, self._unsent = self._unsent, []

        def read(message: Message) -> None:
            if isinstance(message, SystemMessage) and message.subtype == "init":
                self._check_tools(message.data["tools"])
            step.read(message)

        gate.begin(step)
        try:
            # `client_composed` keeps `@path` and `/command` from being expanded.
            result = await self._client.ask(content, read, client_composed=True)
        finally:
            gate.step = None
            step.end_call()
        self._count_web_calls(step, result)
        failure = step_failure(result, step.stop_reason, step.error_name, held_back=gate.held_back)
        if failure is None:
            return step
        if step.text and not step.tools:
            # The binary keeps half a reply, and the model would send only the other half.
            self._unsent += _blocks(Prompt(_START_OVER))
        raise failure

    def _check_tools(self, offered: list[str]) -> None:
        asked = (*self._calls.plan.own_tools, ANSWER_TOOL)
        if extra := [name for name in offered if name not in asked and name[:5] != "mcp__"]:
            raise VendorError(
                ErrorKind.PROCESS,
                f"Claude's binary offers tools that the task did not ask for: {', '.join(extra)}. "
                "Install a supported version of claude-agent-sdk.",
            )

    def _count_web_calls(self, step: Step, result: ResultMessage) -> None:
        """A web tool's own model call is not streamed. It shows only in the running totals."""
        now: Totals = result.model_usage or self._totals
        before, self._totals = self._totals, now
        if not self._gate.used_web:
            return
        for model, totals in now.items():
            streamed = step.usage if model.partition("[")[0] == self.session.model else Usage()
            counts = {
                ours: totals[theirs]
                - before.get(model, {}).get(theirs, 0)
                - (getattr(streamed, ours) or 0)
                for ours, theirs in _COUNTS.items()
            }
            if min(counts.values()) >= 0 and any(counts.values()):
                step.host.report(ModelCall(Usage(**counts), model.partition("[")[0]))


def _blocks(prompt: Prompt) -> list[dict[str, Any]]:
    sources = (
        {"type": "base64", "media_type": i.media_type, "data": base64.b64encode(i.data).decode()}
        for i in prompt.images
    )
    images: list[dict[str, Any]] = [{"type": "image", "source": source} for source in sources]
    return [*images, {"type": "text", "text": prompt.text}]
