"""Each vendor's real binary hands a task to the next one's."""

import subprocess

import pytest

from agent_runtime_kit import AgentTask, FallbackRuntime, VendorTurn
from agent_runtime_kit.testing import Fail, RecordingEventSink, Reply, ScriptedModel, Shell
from agent_runtime_kit.testing.conformance.rig import check_events

pytestmark = pytest.mark.anyio
NEXT = {"claude": "codex", "codex": "antigravity", "antigravity": "claude"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_the_next_vendor_finishes_the_work(vendor, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    sink = RecordingEventSink()
    task = AgentTask(
        "Count to two.",
        working_directory=tmp_path,
        verify_command="grep -q two count",
        track_changes=True,
        budget_usd=1,
        event_sink=sink,
    )
    with (
        ScriptedModel([Shell("echo one > count; touch begun"), Fail("quota")]) as first,
        ScriptedModel(
            [Shell("grep -rl Count .; cat count; echo two >> count"), Reply("Counted.")]
        ) as second,
    ):
        runtimes = [
            first.runtime(vendor, data_dir=tmp_path / "sessions-1"),
            second.runtime(NEXT[vendor], data_dir=tmp_path / "sessions-2"),
        ]
        async with FallbackRuntime(runtimes) as runtime:
            result = await runtime.run(task)
    assert result.unwrap() == "Counted."
    told = second.requests[0].user_text
    assert "Count to two." in told and "echo one > count" in told
    seen = second.requests[1].tool_results[0]
    assert "one" in seen and "./sessions-1/" not in seen
    assert (tmp_path / "count").read_text() == "one\ntwo\n"

    check_events(sink.events, result)
    kinds = [runtime.kind for runtime in runtimes]
    assert [sink.events[0].runtime_kind, sink.events[-1].runtime_kind] == kinds
    [notice] = [event for event in sink.of(VendorTurn) if event.notice == "fallback"]
    assert notice.payload["reason"] == "quota"
    assert (result.rounds, len(result.tool_calls), result.usage.total_tokens) == (3, 2, 45)

    assert [change.path for change in result.artifacts] == ["begun", "count"]
    assert result.undo().files == ("begun", "count")
