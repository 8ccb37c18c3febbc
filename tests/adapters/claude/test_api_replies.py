"""Replies in the forms that Anthropic's API and Bedrock give, and the outcome of each."""

import time
from dataclasses import replace

import pytest

from agent_runtime_kit import Retrying, Usage
from agent_runtime_kit.testing import Fail, Pause, Raw, Reply

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": "made-up-token"}


@pytest.fixture
def on_bedrock(model):
    env = {**BEDROCK, "ANTHROPIC_BEDROCK_BASE_URL": model.url, "AWS_EC2_METADATA_DISABLED": "true"}
    return {"api_key": None, "env": env}


def error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def breaking_off(model, event, times=1):
    """A script whose first replies end in `event`, right after they begin."""

    def script(request):
        whole = model.render(Reply("fine"), request)
        broken = replace(whole, events=[whole.events[0], event])
        return broken if len(model.requests) <= times else whole

    return script


def test_a_named_wait_is_kept(run, model):
    times = []

    def script(request):
        times.append(time.monotonic())
        return Fail("rate_limit", retry_after=1) if len(times) == 1 else Reply()

    assert run(script=script).is_success
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("kind", ["api_error", "timeout_error", "overloaded_error"])
def test_an_error_event_in_a_stream_is_retried(run, model, kind):
    events = []
    result = run(script=breaking_off(model, error(kind, "Trouble.")), event_sink=events.append)
    assert (result.output, len(model.requests)) == ("fine", 2)
    assert len([event for event in events if isinstance(event, Retrying)]) == 1


def test_a_content_filter_is_a_refusal(run, model):
    blocked = error("invalid_request_error", "Output blocked by content filtering policy")
    assert run(script=breaking_off(model, blocked)).error_kind == "refusal"
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("exception", "kind"),
    [("internalServerException", "server"), ("throttlingException", "rate_limit")],
)
def test_an_exception_in_bedrocks_stream_has_its_kind(run, model, on_bedrock, exception, kind):
    script = breaking_off(model, {"exception": exception, "message": "Trouble."}, times=99)
    result = run(script=script, options=on_bedrock)
    assert (result.error_kind, result.retryable) == (kind, True)


@pytest.mark.parametrize("retry_after", [None, 9000])
def test_a_quota_gets_one_request(run, model, retry_after):
    result = run(Fail("quota", retry_after=retry_after))
    assert (result.error_kind, result.retryable, len(model.requests)) == ("quota", False, 1)
    assert result.retry_after == pytest.approx(retry_after, abs=5)


def test_a_one_hour_cache_write_costs_twice_the_input_price(run, model):
    def script(request):
        whole = model.render(Reply(usage=Usage(0, 0, cache_creation_tokens=50_000)), request)
        usage = whole.events[0]["message"]["usage"]
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": 50_000}
        return whole

    assert run(script=script, model="claude-sonnet-4-6").usage.cost_usd == pytest.approx(0.3)


def test_a_regional_bedrock_model_has_its_own_price(run, on_bedrock):
    step, name = Reply(usage=Usage(1000, 100)), "us.anthropic.claude-sonnet-4-6"
    result = run(step, options=on_bedrock, model=name, budget_usd=1)
    assert result.usage.cost_usd == pytest.approx(0.0045 * 1.1)


def test_pings_are_no_stall(run, model):
    def script(request):
        start, *rest = model.render(Reply(), request).events
        return Raw(events=[start, *[Pause(0.25), {"type": "ping"}] * 12, *rest])

    assert run(script=script, stall_timeout=2).is_success
