"""What is particular to Codex's compaction."""

import pytest

from agent_runtime_kit import Compacted, OutputDelta
from agent_runtime_kit.testing import Fail, FullWindow, RecordingEventSink, Reply, Shell

pytestmark = pytest.mark.anyio

# A local server's, which Codex itself does not take for an overflow.
TOO_LONG = Fail("unknown", "This model's maximum context length is 32768 tokens.")


def purposes(codex):
    return [request.purpose for request in codex.model.requests]


async def test_openai_compacts_at_its_endpoint_and_the_session_resumes(codex):
    codex.config.write_text("analytics.enabled = false\n")
    sink = RecordingEventSink()
    steps = [step for n in range(3) for step in (Shell(f"echo {n}"), FullWindow(f"Summary {n}."))]
    result = await codex.done(*steps, Reply("Answer."), event_sink=sink)
    assert purposes(codex) == ["main", "main", "compaction"] * 3 + ["main"]
    assert codex.model.requests[2].body["input"][-1]["type"] == "compaction_trigger"
    assert (result.usage.total_tokens, len(sink.of(Compacted))) == (10 * 15, 3)
    assert "".join(delta.text for delta in sink.of(OutputDelta)) == "Answer."

    await codex.done(Reply(), session_id=result.session_id, system="Be brief.")
    assert "Summary 2." in codex.request.user_texts


@pytest.mark.parametrize("overflow", [Fail("context_overflow"), TOO_LONG], ids=["OpenAI", "local"])
async def test_an_overflow_leads_to_compaction(codex, overflow):
    step = Shell("echo x >> tally")
    result = await codex.done(step, overflow, step, overflow, Reply("Answer."))
    assert purposes(codex) == ["main", "main", "compaction"] * 2 + ["main"]
    assert (result.output, (codex.workspace / "tally").read_text()) == ("Answer.", "x\nx\n")
    assert codex.request.user_texts.count("Do the task.") == 1


async def test_a_history_too_long_to_summarize_is_cut_until_it_fits(codex):
    def model(request):
        if len(request.tool_results) > 1:
            return TOO_LONG
        if request.purpose == "compaction":
            return Reply("A summary.")
        return Reply() if "A summary." in request.user_text else Shell("true")

    codex.model.play(model)
    (await codex.runtime().run(codex.task())).raise_for_failure()
    assert purposes(codex).count("compaction") > 1
    assert "Do the task." in codex.request.user_texts


async def test_a_goal_that_alone_overflows_is_not_shortened(codex):
    result = await codex.run(Fail("context_overflow"))
    assert (result.error_kind, purposes(codex)) == ("context_overflow", ["main"])


async def test_a_resumed_session_that_overflows_at_once_gets_its_whole_goal(codex):
    first, goal = await codex.done(Reply()), "word " * 50_000
    await codex.done(TOO_LONG, Reply(), goal=goal, session_id=first.session_id)
    assert purposes(codex) == ["main", "compaction", "main"]
    assert codex.request.user_texts[-1].strip() == goal.strip()


@pytest.mark.parametrize("kind", ["rate_limit", "server", "context_overflow"])
async def test_a_compaction_that_fails_ends_the_run_with_its_kind(codex, kind):
    codex.model.play(lambda r: Fail(kind) if r.purpose == "compaction" else FullWindow())
    result = await codex.runtime(max_retries=0).run(codex.task())
    assert result.error_kind == kind
