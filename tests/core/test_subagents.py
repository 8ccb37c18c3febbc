"""Subagents, compaction and checks as the core records them, on the fake."""

import pytest

from agent_runtime_kit import (
    AgentTask,
    Compacted,
    FakeAgentRuntime,
    OutputDelta,
    PermissionProfile,
    Verified,
    event_from_json,
)
from agent_runtime_kit.testing import (
    FullWindow,
    RecordingEventSink,
    Reply,
    Shell,
    Subagent,
    Together,
)


def run(script, **fields):
    sink, fake = RecordingEventSink(), FakeAgentRuntime(script=script)
    return fake.run_sync(AgentTask("Go.", event_sink=sink, **fields)), sink


def test_a_subagents_calls_carry_its_id_and_its_text_is_not_the_answer():
    result, sink = run([Subagent("Look.", [Shell("ls"), Reply("A report.")]), Reply("Done.")])
    theirs, ours = result.tool_calls
    assert (theirs.kind, ours.kind, ours.agent_id) == ("shell", "subagent", None)
    assert theirs.agent_id
    assert (ours.result_preview, result.rounds) == ("A report.", 4)
    assert "".join(event.text for event in sink.of(OutputDelta)) == "Done."


def test_a_function_plays_subagents_that_have_no_script():
    def play(request):
        if request.purpose == "subagent":
            return Reply(request.user_text.upper())
        return Reply(request.tool_results[0]) if request.tool_results else Subagent("look")

    assert run(play)[0].output == "LOOK"


def test_the_lists_can_rule_subagents_out():
    denied = PermissionProfile(disallowed_tools=["subagent"])
    result, _ = run([Subagent("Look.", [Shell("ls")])], permissions=denied)
    assert [(audit.kind, audit.status) for audit in result.tool_calls] == [("subagent", "denied")]


def test_subagents_that_each_make_the_same_call_are_no_loop():
    team = [Subagent(f"Number {number}.", [Shell("ls")] * 2) for number in range(4)]
    assert run([Together(team)], max_repeats=3)[0].is_success


def test_a_full_window_leaves_the_summary():
    def play(request):
        return Reply(request.user_text) if "So far" in request.user_text else FullWindow("So far.")

    result, sink = run(play)
    assert (result.output, len(sink.of(Compacted))) == ("So far.", 1)


@pytest.mark.parametrize("secret", ["", "a-secret-value"])
def test_each_check_is_an_event_without_secrets(secret):
    verdicts = iter([f"Not yet. {secret}", None])
    result, sink = run(
        [], verify_command="make test", verify=lambda _: next(verdicts), env={"MY_TOKEN": secret}
    )
    assert result.is_success
    assert [(event.command, event.passed, event.output) for event in sink.of(Verified)] == [
        ("make test", True, ""),
        (None, False, f"Not yet. {secret and '[redacted]'}"),
        ("make test", True, ""),
        (None, True, ""),
    ]
    assert [event_from_json(event.to_json()) for event in sink.of(Verified)] == sink.of(Verified)
