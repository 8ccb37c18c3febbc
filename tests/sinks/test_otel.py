import json
import subprocess
import sys
import threading

import anyio
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from agent_runtime_kit import AgentTask, FakeAgentRuntime, FallbackRuntime, OpenTelemetrySink, Usage
from agent_runtime_kit.testing import (
    CallTool,
    Fail,
    FullWindow,
    Hang,
    RecordingEventSink,
    Reply,
    Shell,
    Subagent,
)

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


class Exporter(InMemorySpanExporter):
    def __init__(self):
        super().__init__()
        self.threads = set()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self))

    def export(self, spans):
        self.threads.add(threading.current_thread())
        return super().export(spans)

    async def spans_of(self, script, sink_options=None, **fields):
        sink = OpenTelemetrySink(self.provider, **(sink_options or {}))
        self.recording = RecordingEventSink()
        task = AgentTask("private goal", event_sink=[sink, self.recording], **fields)
        self.result = await FakeAgentRuntime(script=script).run(task)
        return self.get_finished_spans()


@pytest.fixture
def exporter():
    return Exporter()


def look_up(word: str) -> str:
    """Look a word up."""
    return "private result"


LOOK_UP = CallTool("look_up", {"word": "private argument"}, usage=Usage(cost_usd=0.0))


async def test_a_subagents_tools_are_below_a_span_of_its_own(exporter):
    script = [Subagent("Look.", [LOOK_UP, FullWindow(), LOOK_UP]), FullWindow()]
    *tools, delegation, subagent, run = await exporter.spans_of(
        script, tools=[look_up], verify=lambda result: None
    )
    assert subagent.name == "invoke_agent subagent"
    assert subagent.attributes["gen_ai.agent.id"] == exporter.result.tool_calls[0].agent_id
    assert [tool.parent.span_id for tool in tools] == [subagent.context.span_id] * 2
    assert subagent.parent.span_id == delegation.parent.span_id == run.context.span_id
    assert (subagent.start_time, subagent.end_time) == (tools[0].start_time, tools[1].end_time)
    assert [event.name for event in subagent.events] == ["agent.compacted"]
    assert [event.name for event in run.events] == ["agent.compacted", "agent.verified"]


async def test_a_run_and_its_tools_follow_the_conventions(exporter):
    usage = Usage(100, 7, cache_read_tokens=20, cache_creation_tokens=3, cost_usd=0.5)
    script = [LOOK_UP, Reply(usage=usage)]
    tool, run = await exporter.spans_of(script, {"agent_name": "fixer"}, tools=[look_up], model="m")
    first, *_, last = exporter.recording.events
    assert (run.name, tool.name) == ("invoke_agent fixer", "execute_tool look_up")
    assert run.kind is tool.kind is SpanKind.INTERNAL
    assert tool.parent.span_id == run.context.span_id
    assert run.start_time <= tool.start_time <= tool.end_time <= run.end_time
    assert run.end_time / 1e9 == pytest.approx(last.timestamp.timestamp(), abs=1e-5, rel=0)
    shared = {"gen_ai.agent.name": "fixer", "gen_ai.conversation.id": exporter.result.session_id}
    assert dict(run.attributes) == shared | {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "fake",
        "gen_ai.request.model": "m",
        "gen_ai.output.type": "text",
        "gen_ai.response.finish_reasons": ("done",),
        "gen_ai.usage.input_tokens": 123,
        "gen_ai.usage.output_tokens": 7,
        "agent_runtime.kind": "fake",
        "agent_runtime.task.id": first.task_id,
        "agent_runtime.run.id": first.run_id,
        "agent_runtime.usage.cache_read.input_tokens": 20,
        "agent_runtime.usage.cache_write.input_tokens": 3,
        "agent_runtime.usage.cost_usd": 0.5,
    }
    assert dict(tool.attributes) == shared | {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look_up",
        "gen_ai.tool.call.id": "call-1",
        "gen_ai.tool.type": "function",
        "agent_runtime.tool.kind": "function",
        "agent_runtime.tool.status": "ok",
    }
    assert threading.current_thread() not in exporter.threads


async def test_two_runs_of_one_task_each_sit_under_their_callers_span(exporter):
    runtime = FakeAgentRuntime(script=[Shell("ls", delay=0.02)])
    task = AgentTask("Go", event_sink=OpenTelemetrySink(exporter.provider))

    async def handle(name):
        with exporter.provider.get_tracer("app").start_as_current_span(name):
            await runtime.run(task)

    async with anyio.create_task_group() as group:
        group.start_soon(handle, "a")
        group.start_soon(handle, "b")
    traces = {}
    for span in exporter.get_finished_spans():
        traces.setdefault(span.context.trace_id, []).append(span)
    assert len(traces) == 2
    for tool, run, request in traces.values():
        assert (tool.parent, run.parent) == (run.context, request.context)


async def test_content_stays_out_by_default(exporter):
    script = [LOOK_UP, Fail("server", "private cause"), Fail("refusal", "private error")]
    spans = await exporter.spans_of(script, tools=[look_up], metadata={"note": "private"})
    assert [event.name for event in spans[1].events] == ["agent.retry"]
    assert "private" not in "".join(span.to_json() for span in spans)


async def test_content_is_captured_on_request(exporter):
    script = [LOOK_UP, Reply("private answer")]
    tool, run = await exporter.spans_of(script, {"capture_content": True}, tools=[look_up])
    assert json.loads(tool.attributes["gen_ai.tool.call.arguments"]) == LOOK_UP.arguments
    assert tool.attributes["gen_ai.tool.call.result"] == "private result"
    for name, text in (("input", "private goal"), ("output", "private answer")):
        [message] = json.loads(run.attributes[f"gen_ai.{name}.messages"])
        assert message["parts"] == [{"type": "text", "content": text}]


async def test_a_denial_and_a_timeout_are_errors(exporter):
    spans = await exporter.spans_of([Shell("ls"), Hang()], approve=lambda _: False, timeout=1)
    assert [span.attributes["error.type"] for span in spans] == ["denied", "timed_out"]
    assert {span.status.status_code for span in spans} == {StatusCode.ERROR}


async def test_durations_are_metrics_without_ids(exporter):
    reader = InMemoryMetricReader()
    meters = MeterProvider([reader], shutdown_on_exit=False)
    await exporter.spans_of([Shell("ls"), Shell("ls")], {"meter_provider": meters})
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    assert {m.name: [point.count for point in m.data.data_points] for m in metrics} == {
        "gen_ai.execute_tool.duration": [2],
        "gen_ai.invoke_agent.duration": [1],
    }


def test_without_the_extra_the_import_works_and_use_names_the_fix():
    code = (
        "import sys; sys.modules['opentelemetry'] = None\n"
        "from agent_runtime_kit import OpenTelemetrySink\n"
        "print('imported'); OpenTelemetrySink()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "imported\n"
    assert "pip install 'opentelemetry-api" in done.stderr.splitlines()[-1]


async def test_a_fallback_is_one_span_with_an_event_for_the_change(exporter):
    runtime = FallbackRuntime([FakeAgentRuntime(script=[Fail("quota")]), FakeAgentRuntime()])
    await runtime.run(AgentTask("goal", event_sink=OpenTelemetrySink(exporter.provider)))
    [span] = exporter.get_finished_spans()
    [change] = span.events
    assert (change.name, change.attributes["reason"]) == ("agent.fallback", "quota")
