import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_runtime_kit import AgentTask, JournalSink, OpenTelemetrySink, read_journal
from agent_runtime_kit.testing import Reply, ScriptedModel, Shell

PROVIDERS = {"claude": "anthropic", "codex": "openai", "antigravity": "gcp.gen_ai"}


@pytest.mark.parametrize("vendor", PROVIDERS)
def test_a_real_run_is_traced_and_recorded_without_its_secret(vendor, tmp_path):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    journal, workspace = tmp_path / "runs.jsonl", tmp_path / "repo"
    workspace.mkdir()
    task = AgentTask(
        "Go",
        working_directory=workspace,
        env={"DEPLOY_TOKEN": "made-up-secret"},
        event_sink=[JournalSink(journal), OpenTelemetrySink(provider, capture_content=True)],
    )
    with (
        ScriptedModel([Shell("echo got $DEPLOY_TOKEN"), Reply("It is made-up-secret.")]) as model,
        provider.get_tracer("app").start_as_current_span("request"),
    ):
        result = model.runtime(vendor).run_sync(task).raise_for_failure()

    tool, run, request = exporter.get_finished_spans()
    assert (tool.parent, run.parent) == (run.context, request.context)
    assert "got [redacted]" in tool.attributes["gen_ai.tool.call.result"]
    assert run.attributes["gen_ai.provider.name"] == PROVIDERS[vendor]
    assert run.attributes["gen_ai.conversation.id"] == result.session_id
    assert run.attributes["gen_ai.request.model"] == result.model
    assert run.attributes["gen_ai.usage.input_tokens"] == 20
    assert read_journal(journal)[-1].result.tool_calls == result.tool_calls
    assert "made-up-secret" not in journal.read_text() + run.to_json()
