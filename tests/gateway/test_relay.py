"""A model call's way through the gateway, seen from the vendor, the endpoint and the result."""

import asyncio
import socket
import sys
import time

import pytest

from agent_runtime_kit import OutputDelta, Retrying, SharedBudget, ToolCall, Usage
from agent_runtime_kit._gateway import relay
from agent_runtime_kit.adapter import HttpResponse
from agent_runtime_kit.testing import (
    Cut,
    Empty,
    Fail,
    Hang,
    OutputLimit,
    Pause,
    Raw,
    RecordingEventSink,
    Reply,
)
from tests.gateway.agent import KEY

pytestmark = pytest.mark.anyio
SIDE = {"x-side": "yes"}


async def test_text_usage_and_cost_come_from_the_wire(agent, model):
    model.play([Reply("Hello there, world.", usage=Usage(1000, 100))])
    result = await agent.run(event_sink=(sink := RecordingEventSink()))
    assert "".join(event.text for event in sink.of(OutputDelta)) == "Hello there, world."
    assert (result.rounds, result.usage.total_tokens, result.cost_usd) == (1, 1100, 0.0045)
    assert model.requests[0].api_key == KEY != agent.route.key


async def test_text_arrives_while_the_vendor_still_waits_for_the_whole_reply(agent, model):
    model.play([Hang("Early")])
    result = await agent.run(event_sink=(sink := RecordingEventSink()), stall_timeout=0.5)
    assert [event.text for event in sink.of(OutputDelta)] == ["Early"]
    assert (result.finish_reason, result.usage.input_tokens) == ("timed_out", 10)
    assert 200 not in agent.statuses


async def test_on_reply_sees_the_good_replies_of_main_and_side_calls(agent, model):
    async def on_reply(request, reply):
        seen.append(("x-side" in request.headers, len(agent.statuses)))

    async def work():
        for headers in (SIDE, SIDE, None):
            await agent.call(headers=headers)

    seen, agent.hooks = [], {"on_reply": on_reply}
    model.play([Fail("unknown"), Reply()])
    (await agent.run(work)).raise_for_failure()
    assert seen == [(True, 1), (False, 2)]


@pytest.mark.parametrize(("calls", "kind"), [(1, "context_overflow"), (2, None)])
async def test_a_restated_overflow_stands_until_the_vendor_overcomes_it(agent, model, calls, kind):
    async def work():
        replies.extend([await agent.call() for _ in range(calls)])

    replies = []
    agent.aim(model.url, overflow_reply=HttpResponse(200, [], b"Too long."))
    model.play([Fail("context_overflow"), Reply()])
    assert ((await agent.run(work)).error_kind, replies[0]) == (kind, b"Too long.")


async def test_the_vendor_sees_no_retry(agent, model):
    faults = [Fail("rate_limit"), Fail(status=503), Cut(), Cut(cleanly=True), Fail("connection")]
    model.play([*faults, Reply("whole")])
    result = await agent.run(event_sink=(sink := RecordingEventSink()))
    assert result.is_success and agent.statuses == [200]
    kinds = ["rate_limit", "server", "connection", "connection", "connection"]
    assert [(e.attempt, e.error_kind) for e in sink.of(Retrying)] == list(enumerate(kinds, 1))


async def test_a_named_wait_is_kept_and_is_no_stall(agent, model):
    times = []

    def script(request):
        times.append(time.monotonic())
        return Reply() if times[1:] else Fail("rate_limit", retry_after=1)

    model.play(script)
    assert (await agent.run(stall_timeout=0.6)).is_success
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(("named", "timeout"), [(301, None), (90, 60)])
async def test_a_wait_that_is_too_long_is_left_to_the_caller(agent, model, named, timeout):
    model.play([Fail("rate_limit", retry_after=named)])
    result = await agent.run(timeout=timeout)
    assert (result.error_kind, result.retryable, result.retry_after) == ("rate_limit", True, named)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        (Fail("quota"), ("failed", "quota")),
        (Fail("authentication"), ("failed", "authentication")),
        (Fail("refusal"), ("failed", "refusal")),
        (OutputLimit(), ("max_tokens", None)),
        (
            Raw(b"<html>Sign in</html>", headers={"content-type": "text/html"}),
            ("failed", "unknown"),
        ),
        (Raw({}, status=500, headers={"x-should-retry": "false"}), ("failed", "server")),
    ],
    ids=["quota", "key", "refusal", "output limit", "html", "no retry"],
)
async def test_a_final_fault_gets_no_second_request_whatever_the_vendor_does(
    agent, model, step, outcome
):
    async def insist():
        while True:
            await agent.call()

    model.play([step])
    result = await agent.run(insist)
    assert ((result.finish_reason, result.error_kind), len(model.requests)) == (outcome, 1)


async def test_a_vendor_may_mend_a_request_or_refresh_its_own_token(agent, model):
    async def try_thrice():
        for _ in range(3):
            await agent.call(headers={"x-api-key": "the-vendors-token"})

    agent.aim(model.url, key=None)
    model.play([Fail("unknown"), Fail("authentication"), Reply()])
    assert (await agent.run(try_thrice)).is_success
    assert (agent.statuses, model.requests[0].api_key) == ([400, 401, 200], "the-vendors-token")


async def test_an_error_that_the_vendor_swallows_is_still_the_outcome(agent, model):
    model.play([Fail("context_overflow")])
    assert (await agent.run()).error_kind == "context_overflow"


@pytest.mark.parametrize(
    ("step", "kind", "requests"), [(Fail("unknown"), "unknown", 5), (Empty(), "loop", 10)]
)
async def test_a_vendor_cannot_ask_for_ever(agent, model, step, kind, requests):
    async def insist():
        while True:
            await agent.call()

    model.play([step])
    assert ((await agent.run(insist)).error_kind, len(model.requests)) == (kind, requests)


async def test_a_side_call_is_metered_but_neither_its_text_nor_its_failure_is_the_runs(
    agent, model
):
    async def work():
        await agent.call(headers=SIDE)
        await agent.call()
        await agent.call(headers=SIDE)

    model.play([Reply("summary"), Reply("answer"), Fail("model_not_found")])
    result = await agent.run(work, event_sink=(sink := RecordingEventSink()))
    assert (result.is_success, result.rounds, agent.statuses) == (True, 2, [200, 200, 404])
    assert [event.text for event in sink.of(OutputDelta)] == ["answer"]


async def test_a_reply_that_did_not_pass_the_gateway_stops_the_run(agent):
    verdicts = []

    async def use_a_tool():
        verdicts.append(await agent.host.permit(ToolCall("1", "read", "read")))

    for work in (lambda: asyncio.sleep(0), use_a_tool):
        assert "did not pass the kit's gateway" in (await agent.run(work)).error
    assert None not in verdicts


@pytest.mark.parametrize(
    "limit",
    [
        lambda: {"budget_tokens": 200},
        lambda: {"budget_usd": 0.001},
        lambda: {"max_turns": 2},
        lambda: {"shared_budget": SharedBudget(tokens=200)},
    ],
    ids=["tokens", "usd", "turns", "shared"],
)
async def test_parallel_calls_overshoot_by_one_call_at_most(agent, model, limit):
    model.play([Reply(usage=Usage(100, 20), delay=0.05)])
    result = await agent.run(lambda: agent.calls_at_once(6), **limit())
    assert result.finish_reason in ("budget_exceeded", "max_turns")
    assert len(model.requests) == result.rounds == 2


async def test_calls_run_in_parallel_while_the_budget_covers_their_worst_case(agent, model):
    model.play([Hang()])
    await agent.run(lambda: agent.calls_at_once(4), budget_usd=1, stall_timeout=1)
    assert len(model.requests) == 4


async def test_any_byte_resets_the_stall_timeout(agent, model):
    pings = [Pause(0.2), b": still thinking\n\n"] * 6
    model.play([Raw(events=pings, ending="drop"), Reply()])
    assert (await agent.run(stall_timeout=0.7)).is_success


async def test_a_silent_model_stalls_although_a_tool_call_is_open(agent, model):
    async def work():
        await agent.call()
        await agent.host.permit(ToolCall("1", "serve", "shell"))
        await agent.call()

    model.play([Reply(), Hang()])
    assert (await agent.run(work, stall_timeout=0.5)).error_kind == "connection"


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [("MAX_REPLY_BYTES", 1 << 20, "grew past 1 MiB"), ("MAX_CALL_SECONDS", 0.5, "had not ended")],
)
async def test_an_endless_reply_is_a_typed_error(agent, model, monkeypatch, limit, value, said):
    monkeypatch.setattr(relay, limit, value)
    model.play([Raw(events=[b": padding\n\n" * 200_000], ending="hang")])
    result = await agent.run()
    assert (result.error_kind, len(model.requests)) == ("unknown", 1)
    assert said in result.error


async def test_an_endpoint_that_never_answered_is_not_waited_for(agent):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        agent.aim(f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = await agent.run(options={"retry_delay": 0.5}, timeout=20)
    assert (result.finish_reason, result.error_kind) == ("failed", "connection")
    assert "could not be reached" in result.error


async def test_a_gateway_that_cannot_start_ends_the_run_with_the_cause(agent, monkeypatch):
    monkeypatch.setitem(sys.modules, "agent_runtime_kit._gateway.server", None)
    result = await agent.run(asyncio.Event().wait)
    assert result.finish_reason == "failed"
    assert "gateway could not start (ModuleNotFoundError" in result.error
