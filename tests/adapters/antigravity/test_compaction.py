"""The harness's own compaction. The conformance suite has what holds for every vendor."""

import pytest

from agent_runtime_kit import Compacted, PermissionProfile, Usage
from agent_runtime_kit.testing import Fail, FullWindow, Read, RecordingEventSink, Reply, Subagent


def test_the_smallest_compact_at_leaves_room_for_the_longest_prompt_and_result(run, workspace):
    (workspace / "long").write_text("".join(f"{n} {'word ' * 40}\n" for n in range(800)))
    sink = RecordingEventSink()
    result = run(
        *[Read("long")] * 3,
        Reply("Over."),
        goal="word " * 25_000,
        system="rule " * 20_000,
        compact_at=1,
        permissions=PermissionProfile(network=True),
        event_sink=sink,
    )
    assert (result.error, result.output) == (None, "Over.")
    assert sink.of(Compacted)


def test_an_answer_that_is_longer_than_compact_at_does_no_harm(run):
    long = Reply("Over.", usage=Usage(input_tokens=10, output_tokens=60_000))
    verdicts = iter(["Again.", None])
    result = run(long, Reply("Fine."), compact_at=40_000, verify=lambda r: next(verdicts))
    assert (result.error, result.output) == (None, "Fine.")


def test_a_subagent_compacts_its_own_history(run):
    sink = RecordingEventSink()
    result = run(Subagent("Do your part.", [FullWindow("Do your part.")]), event_sink=sink)
    (agent,) = {audit.agent_id for audit in result.tool_calls} - {None}
    assert [event.agent_id for event in sink.of(Compacted)] == [agent]


@pytest.mark.parametrize("cause", ["server", "context_overflow", "max_turns"])
def test_a_session_outlives_a_summary_that_it_did_not_get(run, model, cause):
    def play(request):
        return Fail(cause) if request.purpose == "compaction" else FullWindow()

    result = run(play, max_turns=1 if cause == "max_turns" else None)
    assert cause in (result.finish_reason, result.error_kind)
    assert run(Reply("Again."), session_id=result.session_id).output == "Again."
    assert [request.purpose for request in model.requests] == ["compaction", "main"]


def test_a_typed_answer_that_fills_the_window_ends_the_task(run):
    assert run(Reply(7, usage=Usage(output_tokens=256_000)), output_type=int).unwrap() == 7
