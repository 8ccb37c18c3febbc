"""The core's promises, on the fake."""

import contextvars
import dataclasses
import threading
import time
from pathlib import Path

import anyio
import pytest

import agent_runtime_kit as kit
from agent_runtime_kit import AgentTask, FakeAgentRuntime, PermissionProfile, Usage
from agent_runtime_kit._core.bridge import delivery
from agent_runtime_kit.testing import (
    CallTool,
    Empty,
    Fail,
    Hang,
    RecordingEventSink,
    Reply,
    Shell,
    Write,
)

pytestmark = pytest.mark.anyio
PROMPT = 5  # Seconds: this tells prompt from hung, and measures no speed.


async def run(script, **fields):
    return await FakeAgentRuntime(script=script).run(AgentTask("goal", **fields))


async def test_a_run_emits_its_whole_story_in_order():
    sink = RecordingEventSink()
    result = await run(
        [Shell("ls"), Fail("rate_limit"), Reply("ok", reasoning="hm")], event_sink=sink
    )
    assert [event.name.removeprefix("agent.") for event in sink.events] == [
        *("task.started", "session.opened", "usage", "tool.requested", "tool.completed"),
        *("retry", "reasoning.delta", "output.delta", "usage", "task.completed"),
    ]
    assert sink.events[-1].result == result


async def test_async_callbacks_run_on_the_callers_loop_and_sync_ones_on_a_thread():
    seen, variable = {}, contextvars.ContextVar("variable")
    variable.set("caller")

    def note(name):
        seen[name] = threading.current_thread() is threading.main_thread(), variable.get()

    async def tool() -> None:
        """Do it."""
        await anyio.sleep(0)
        note("tool")

    approve, sink = lambda call: note("approve") or True, lambda event: note("sink")
    await run([CallTool("tool")], tools=[tool], approve=approve, event_sink=sink)
    assert seen == {
        "tool": (True, "caller"),
        "sink": (True, "caller"),
        "approve": (False, "caller"),
    }


@pytest.mark.parametrize(
    "verdict", [False, None, 1, "yes", "", SystemExit(), ValueError()], ids=repr
)
async def test_only_true_approves(verdict):
    def approve(call):
        if isinstance(verdict, BaseException):
            raise verdict
        return verdict

    result = await run([Write("file", "x")], approve=approve)
    assert [call.status for call in result.tool_calls] == ["denied"]
    assert not Path("file").exists()


async def test_a_link_swapped_while_approval_waits_does_not_get_through(tmp_path):
    def approve(call):
        Path("file").symlink_to(tmp_path / "outside")
        return True

    result = await run([Write("file", "x")], approve=approve)
    assert result.tool_calls[0].status == "denied"
    assert not (tmp_path / "outside").exists()


async def test_leaving_a_stream_stops_the_run_and_keeps_the_bodys_error():
    runtime = FakeAgentRuntime(script=[Hang("Hello")])
    with pytest.raises(KeyError), anyio.fail_after(PROMPT):
        async with runtime.stream(AgentTask("goal")) as stream:
            async for event in stream:
                if isinstance(event, kit.OutputDelta):
                    raise KeyError
    assert stream.result.finish_reason == "interrupted"


async def test_the_callers_cancellation_ends_the_run_and_propagates():
    sink = RecordingEventSink()
    with anyio.move_on_after(0.1) as scope:
        await run([Hang()], event_sink=sink)
    assert scope.cancelled_caught
    assert sink.events[-1].result.finish_reason == "interrupted"


@pytest.mark.parametrize("style", ["sync", "async", "shielded"])
async def test_a_running_tool_does_not_block_a_timeout(style):
    release = threading.Event()

    def blocking() -> None:
        release.wait(30)

    async def waiting() -> None:
        await (anyio.sleep(30) if style == "async" else anyio.to_thread.run_sync(blocking))

    tool, began = blocking if style == "sync" else waiting, time.monotonic()
    result = await run([CallTool(tool.__name__)], tools=[tool], timeout=0.2)
    release.set()
    assert time.monotonic() - began < PROMPT
    assert (result.finish_reason, result.tool_calls[0].status) == ("timed_out", "interrupted")


async def test_sinks_that_raise_or_hang_neither_stop_the_run_nor_starve_others(caplog):
    async def hangs(event):
        await anyio.sleep_forever()

    good = RecordingEventSink()
    with anyio.fail_after(PROMPT):
        result = await run([], event_sink=[hangs, lambda event: 1 / 0, good], timeout=0.5)
    assert result.is_success and good.events[-1].result == result
    assert "sink failed" in caplog.text and "too slow" in caplog.text


async def test_without_a_timeout_a_slow_sink_gets_everything_and_a_hung_one_is_left(monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE", 0.5)
    names = []

    async def slow(event):
        await anyio.sleep(0.15)
        names.append(event.name)

    with anyio.fail_after(PROMPT):
        await run([], event_sink=[slow, lambda event: anyio.sleep_forever()])
    assert names[-1] == "agent.task.completed"


async def test_queueing_is_outside_the_timeout_and_a_queued_task_can_be_cancelled():
    results = {}
    runtime = FakeAgentRuntime(
        script=lambda request: Hang() if "hang" in request.user_text else Reply(), max_processes=1
    )

    async def start(name, **fields):
        results[name] = await runtime.run(AgentTask(name, task_id=name, **fields))

    async with runtime, anyio.create_task_group() as group:
        group.start_soon(start, "hang")
        await anyio.sleep(0.05)
        group.start_soon(lambda: start("patient", timeout=0.4))
        group.start_soon(start, "dropped")
        await anyio.sleep(0.6)
        assert [await runtime.cancel(name) for name in ("dropped", "hang", "none")] == [1, 1, 0]
    reasons = {name: result.finish_reason for name, result in results.items()}
    assert reasons == {"hang": "interrupted", "patient": "done", "dropped": "interrupted"}


async def test_an_agent_can_delegate_to_its_own_full_runtime():
    def script(request):
        if request.user_text == "inner":
            return Reply("from inside")
        return (
            Reply(*request.tool_results)
            if request.tool_results
            else CallTool("ask", {"goal": "inner"})
        )

    runtime = FakeAgentRuntime(script=script, max_processes=1)
    ask = runtime.as_tool("ask", "Ask a colleague.", AgentTask("unused"))
    assert (
        await runtime.run(AgentTask("outer", tools=[ask], timeout=PROMPT))
    ).output == "from inside"


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"budget_usd": 0.3}, "budget_exceeded"),
        ({"budget_tokens": 30}, "budget_exceeded"),
        ({"max_turns": 3}, "max_turns"),
    ],
)
async def test_no_call_follows_the_one_that_reaches_a_limit(limit, reason):
    usage = Usage(input_tokens=10, cost_usd=0.1)
    calls = [Shell(str(number), usage=usage) for number in range(5)]
    stopped = await run(calls, **limit)
    assert (stopped.finish_reason, stopped.rounds, len(stopped.tool_calls)) == (reason, 3, 3)
    assert (await run([*calls[:2], Reply(usage=usage)], **limit)).is_success


async def test_a_call_without_usage_ends_a_budgeted_run():
    result = await run([Shell("a", usage=Usage()), Reply()], budget_tokens=100)
    assert (result.finish_reason, result.rounds) == ("budget_exceeded", 1)


async def test_a_spent_shared_budget_starts_nothing():
    budget = kit.SharedBudget(tokens=15)
    results = [await run([], shared_budget=budget) for _ in range(2)]
    assert [(r.finish_reason, r.rounds) for r in results] == [("done", 1), ("budget_exceeded", 0)]


async def test_the_runtimes_prices_cover_each_kind_of_token():
    runtime = FakeAgentRuntime(
        script=[Reply(usage=Usage(1000, 100, 10_000, 10))],
        prices={"fake": kit.ModelPrice(input=1, output=10, cache_read=0.1)},
    )
    assert (await runtime.run(AgentTask("goal"))).cost_usd == 0.00301


@pytest.mark.parametrize("step", [Shell("same"), Empty()], ids=["same call", "empty"])
async def test_a_model_that_goes_nowhere_ends_as_a_loop(step):
    result = await run(lambda request: step)
    assert (result.error_kind, result.rounds) == ("loop", 10)


async def test_a_silent_model_stalls_but_a_slow_approval_does_not():
    stalled = await run([Hang()], stall_timeout=0.1)
    assert (stalled.finish_reason, stalled.error_kind) == ("timed_out", "connection")
    slow = await run([Shell("ls")], stall_timeout=0.2, approve=lambda call: time.sleep(0.5) or True)
    assert slow.is_success


@pytest.mark.parametrize(("kind", "requests"), [("server", 4), ("authentication", 1)])
async def test_only_transient_faults_are_retried(kind, requests):
    runtime = FakeAgentRuntime(script=[Fail(kind)])
    result = await runtime.run(AgentTask("goal"))
    assert (result.error_kind, result.retryable, result.output) == (kind, requests > 1, "")
    assert len(runtime.requests) == requests


async def test_a_timeout_while_retrying_keeps_the_cause():
    runtime = FakeAgentRuntime(script=[Fail("rate_limit")], retry_delay=10)
    result = await runtime.run(AgentTask("goal", timeout=0.2))
    assert (result.finish_reason, result.error_kind) == ("timed_out", "rate_limit")


async def test_bad_answers_and_failed_checks_share_one_repair_loop():
    script = [Reply("prose"), Reply(1), Reply(2)]
    fields = {
        "output_type": int,
        "verify": lambda result: None if result.unwrap() == 2 else "More.",
    }
    assert (await run(script, **fields)).unwrap() == 2
    assert (await run(script, max_repairs=1, **fields)).error_kind == "verification"
    assert (await run(script, max_repairs=0, **fields)).error_kind == "invalid_output"


@pytest.mark.parametrize("verify", [lambda result: 1 / 0, lambda result: False])
async def test_a_broken_verifier_fails_the_run(verify):
    result = await run([], verify=verify)
    assert (result.error_kind, result.rounds) == ("verification", 1)


async def test_steering_reaches_the_model_before_the_run_ends():
    runtime = FakeAgentRuntime(script=[Reply("first", delay=0.3), Reply("second")])
    async with runtime.stream(AgentTask("goal")) as stream:
        async for event in stream:
            if isinstance(event, kit.SessionOpened):
                await stream.steer("Also this.")
        with pytest.raises(kit.AgentRuntimeError, match="has ended"):
            await stream.steer("Too late.")
    assert "Also this." in runtime.requests[-1].user_text


async def test_run_sync_works_inside_a_running_loop():
    assert FakeAgentRuntime("hi").run_sync(AgentTask("goal")).output == "hi"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"working_directory": "missing"}, "working_directory"),
        ({"goal": "x" * 1_000_001}, "goal"),
        ({"goal": "\ud800"}, "goal"),
        ({"system": "x" * 500_001}, "system"),
        ({"metadata": {"big": "x" * 10_000_001}}, "metadata"),
        ({"images": ["missing.png"]}, "images"),
        ({"images": [__file__]}, "images"),
        ({"permissions": PermissionProfile(mode="cautious")}, "approve"),
        ({"permissions": PermissionProfile(mode="strict", network=True)}, "permissions"),
        ({"permissions": PermissionProfile(allowed_tools=["shel"])}, "permissions"),
        ({"permissions": PermissionProfile(writable_paths=["missing"])}, "permissions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_cannot_be_kept_is_refused_before_any_event(fields, field):
    runtime, sink = FakeAgentRuntime(), RecordingEventSink()
    task = AgentTask(**{"goal": "goal", "event_sink": sink, **fields})
    assert [refusal.field for refusal in runtime.validate(task)] == [field]
    with pytest.raises(kit.UnsupportedTaskInputError, match=f"fake cannot honor {field}"):
        await runtime.run(task)
    with pytest.raises(kit.UnsupportedTaskInputError):
        async with runtime.stream(task):
            pytest.fail("The stream was entered.")
    assert sink.events == runtime.requests == []


async def test_a_field_that_nobody_claims_is_refused():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class LaterTask(AgentTask):
        novelty: int = 0

    refusals = FakeAgentRuntime().validate(LaterTask("goal", novelty=1))
    assert [refusal.field for refusal in refusals] == ["novelty"]


async def test_the_fake_refuses_like_a_vendor_and_can_be_unavailable():
    task = AgentTask("goal", reasoning_effort="ludicrous")
    assert (await FakeAgentRuntime().run(task)).is_success
    assert [r.field for r in FakeAgentRuntime(like="claude").validate(task)] == ["reasoning_effort"]
    down = kit.RuntimeAvailability("fake", False, "missing-credentials", "Log in.")
    with pytest.raises(kit.AgentRuntimeUnavailableError, match="Log in"):
        await FakeAgentRuntime(availability=down).run(task)


async def test_project_instructions_are_read_as_saved_but_not_through_a_link_out(tmp_path):
    (tmp_path / "private").write_text("private")
    Path("AGENTS.md").symlink_to(tmp_path / "private")
    Path("CLAUDE.md").write_bytes(b"\xef\xbb\xbfUse tabs.\r\n")
    runtime = FakeAgentRuntime()
    await runtime.run(AgentTask("goal"))
    await runtime.run(AgentTask("goal", project_instructions=False))
    assert [request.user_text for request in runtime.requests] == [
        '<project-instructions file="CLAUDE.md">\nUse tabs.\n</project-instructions>\n\ngoal',
        "goal",
    ]
