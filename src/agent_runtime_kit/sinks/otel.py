"""Runs and tool calls as OpenTelemetry spans, after the GenAI semantic conventions.

The names are literals because the Python constants (0.67b2) are deprecated and stale.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._values import events
from .._values.kinds import AgentRuntimeKind
from .._values.permissions import ToolCall, ToolKind
from .._values.result import AgentResult, ToolCallAudit, ToolStatus
from .._values.usage import Usage
from .offload import offload

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram, MeterProvider
    from opentelemetry.trace import Span, TracerProvider

_SCOPE = "agent_runtime_kit"
_SUBAGENT = "subagent"
_PROVIDERS: Mapping[str, str] = {
    AgentRuntimeKind.CLAUDE_AGENT_SDK: "anthropic",
    AgentRuntimeKind.CODEX_AGENT_SDK: "openai",
    AgentRuntimeKind.ANTIGRAVITY_AGENT_SDK: "gcp.gen_ai",  # Gemini's API or Vertex.
}
# A metric gets only the attributes that take few values.
_DIMENSIONS = (
    *("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.agent.name"),
    *("gen_ai.request.model", "gen_ai.tool.name", "gen_ai.tool.type", "error.type"),
)
_SECONDS = tuple(0.01 * 2**step for step in range(19))  # Up to 44 minutes.


@dataclass
class _Operation:
    span: "Span"
    began: int
    attributes: dict[str, Any]
    duration: "Histogram"
    tools: dict[str, "_Operation"] = field(default_factory=dict)
    subagents: dict[str, "_Operation"] = field(default_factory=dict)
    last_heard: int = 0

    def set(self, attributes: Mapping[str, Any]) -> None:
        self.attributes |= _known(attributes)
        self.span.set_attributes(_known(attributes))

    def end(self, ended: int, description: str | None) -> None:
        from opentelemetry.trace import StatusCode

        if "error.type" in self.attributes:
            self.span.set_status(StatusCode.ERROR, description)
        dimensions = _known({name: self.attributes.get(name) for name in _DIMENSIONS})
        self.duration.record(max(0, ended - self.began) / 1e9, dimensions)
        self.span.end(ended)


class OpenTelemetrySink:
    """Makes an `invoke_agent` span under the caller's current one, and `execute_tool` below it.

    A subagent's tools are below an `invoke_agent` span of its own.
    Goals, answers, arguments, tool results and error texts stay out unless `capture_content`.
    """

    def __init__(
        self,
        tracer_provider: "TracerProvider | None" = None,
        *,
        meter_provider: "MeterProvider | None" = None,
        agent_name: str | None = None,
        capture_content: bool = False,
    ) -> None:
        try:
            trace = import_module("opentelemetry.trace")
            metrics = import_module("opentelemetry.metrics")
        except ImportError as error:
            raise ImportError(
                "OpenTelemetrySink needs OpenTelemetry. Install this package's [otel] extra "
                "(agent-runtime-kit[otel]), or run: pip install 'opentelemetry-api>=1.30'"
            ) from error
        self._tracer = trace.get_tracer(_SCOPE, tracer_provider=tracer_provider)
        meter = metrics.get_meter(_SCOPE, meter_provider=meter_provider)
        self._durations = {
            operation: meter.create_histogram(
                f"gen_ai.{operation}.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
            )
            for operation in ("invoke_agent", "execute_tool")
        }
        self._agent_name = agent_name
        self._capture_content = capture_content
        self._runs: dict[tuple[str, str], _Operation] = {}

    async def emit(self, event: events.AgentEvent) -> None:
        """Start, add to or end the span that an event belongs to."""
        key = event.task_id, event.run_id
        if isinstance(event, events.TaskStarted):
            self._runs[key] = self._start_run(event)
        if (run := self._runs.get(key)) is None:
            return
        match event:
            case events.SessionOpened(session_id=session_id, model=model):
                run.set({"gen_ai.conversation.id": session_id, "gen_ai.request.model": model})
            case events.Retrying(attempt=attempt, error_kind=kind):
                details: dict[str, Any] = {"attempt": attempt, "error.type": kind.value}
                run.span.add_event(event.name, details, _nanoseconds(event))
            case events.Compacted(agent_id=agent_id):
                self._agent(event, agent_id, run).span.add_event(
                    event.name, {}, _nanoseconds(event)
                )
            case events.Verified(passed=passed):
                run.span.add_event(event.name, {"passed": passed}, _nanoseconds(event))
            case events.VendorTurn(notice="fallback", payload=payload):
                change = {name: payload.get(name) for name in ("from", "to", "reason")}
                run.span.add_event("agent.fallback", _known(change), _nanoseconds(event))
                run.set(_runtime(event.runtime_kind))
            case events.ToolRequested(call=call):
                run.tools[call.call_id] = self._start_tool(event, call, run)
            case events.ToolCompleted(audit=audit) if audit.call_id in run.tools:
                self._agent(event, audit.agent_id, run)
                await self._end_tool(event, audit, run.tools.pop(audit.call_id))
            case events.TaskCompleted(result=result) | events.TaskFailed(result=result):
                await self._end_run(event, result, self._runs.pop(key))

    def _start_run(self, event: events.TaskStarted) -> _Operation:
        name = self._agent_name or event.runtime_kind
        attributes = {
            **_runtime(event.runtime_kind),
            "gen_ai.agent.name": name,
            "agent_runtime.task.id": event.task_id,
            "agent_runtime.run.id": event.run_id,
        }
        if self._capture_content:
            attributes["gen_ai.input.messages"] = _messages("user", event.goal)
        return self._start("invoke_agent", name, event, attributes, parent=None)

    def _agent(self, event: events.AgentEvent, agent_id: str | None, run: _Operation) -> _Operation:
        """Return an agent's span. A subagent's runs from its first event to its last."""
        if agent_id is None:
            return run
        if agent_id not in run.subagents:
            attributes = {
                "gen_ai.provider.name": run.attributes["gen_ai.provider.name"],
                "gen_ai.agent.name": _SUBAGENT,
                "gen_ai.agent.id": agent_id,
            }
            run.subagents[agent_id] = self._start(
                "invoke_agent", _SUBAGENT, event, attributes, parent=run.span
            )
        run.subagents[agent_id].last_heard = _nanoseconds(event)
        return run.subagents[agent_id]

    def _start_tool(self, event: events.AgentEvent, call: ToolCall, run: _Operation) -> _Operation:
        agent = self._agent(event, call.agent_id, run)
        attributes = {
            "gen_ai.tool.name": call.tool_name,
            "gen_ai.tool.call.id": call.call_id,
            "gen_ai.tool.type": "function" if call.kind is ToolKind.FUNCTION else "extension",
            "gen_ai.agent.name": agent.attributes["gen_ai.agent.name"],
            "gen_ai.conversation.id": run.attributes.get("gen_ai.conversation.id"),
            "agent_runtime.tool.kind": call.kind.value,
        }
        if self._capture_content:
            attributes["gen_ai.tool.call.arguments"] = json.dumps(call.arguments)
        return self._start("execute_tool", call.tool_name, event, attributes, parent=agent.span)

    def _start(
        self,
        operation: str,
        subject: str,
        event: events.AgentEvent,
        attributes: Mapping[str, Any],
        parent: "Span | None",
    ) -> _Operation:
        from opentelemetry.trace import set_span_in_context

        known, began = (
            _known({"gen_ai.operation.name": operation, **attributes}),
            _nanoseconds(event),
        )
        context = set_span_in_context(parent) if parent else None
        span = self._tracer.start_span(
            f"{operation} {subject}", context, attributes=known, start_time=began
        )
        return _Operation(span, began, known, self._durations[operation])

    async def _end_tool(
        self, event: events.AgentEvent, audit: ToolCallAudit, tool: _Operation
    ) -> None:
        tool.set({"agent_runtime.tool.status": audit.status.value})
        if audit.status is not ToolStatus.OK:
            tool.set({"error.type": audit.status.value})
        if self._capture_content:
            tool.set({"gen_ai.tool.call.result": audit.result_preview})
        await self._end(tool, event, None)

    async def _end_run(
        self, event: events.AgentEvent, result: AgentResult[Any], run: _Operation
    ) -> None:
        for subagent in run.subagents.values():
            await offload(partial(subagent.end, subagent.last_heard, None))
        reason = result.finish_reason.value
        run.set({"gen_ai.response.finish_reasons": [reason], **_usage(result.usage)})
        if result.is_success:
            run.set({"gen_ai.output.type": "json" if result.has_parsed_output else "text"})
        else:
            run.set({"error.type": result.error_kind.value if result.error_kind else reason})
        if self._capture_content and result.output:
            answer = _messages("assistant", result.output, finish_reason=reason)
            run.set({"gen_ai.output.messages": answer})
        await self._end(run, event, result.error if self._capture_content else None)

    async def _end(self, operation: _Operation, event: events.AgentEvent, why: str | None) -> None:
        # A simple span processor exports there and then, over the network.
        await offload(partial(operation.end, _nanoseconds(event), why))


def _runtime(kind: str) -> dict[str, Any]:
    return {"gen_ai.provider.name": _PROVIDERS.get(kind, kind), "agent_runtime.kind": kind}


def _usage(usage: Usage) -> dict[str, Any]:
    inputs = (usage.input_tokens, usage.cache_read_tokens, usage.cache_creation_tokens)
    known = [count for count in inputs if count is not None]
    return {
        "gen_ai.usage.input_tokens": sum(known) if known else None,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        # The conventions keep cache counts off an internal span, and have no name for cost.
        "agent_runtime.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "agent_runtime.usage.cache_write.input_tokens": usage.cache_creation_tokens,
        "agent_runtime.usage.cost_usd": usage.cost_usd,
    }


def _messages(role: str, text: str, **more: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}], **more}])


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(event: events.AgentEvent) -> int:
    return round(event.timestamp.timestamp() * 1e6) * 1000
