"""Replies in the shapes that the Gemini API gives them."""

import time

import pytest

from agent_runtime_kit import OutputDelta, Retrying
from agent_runtime_kit.testing import Raw, RecordingEventSink, Reply

RPC = "type.googleapis.com/google.rpc"


def exhausted(message, quota=None, delay=None):
    details = [{"@type": f"{RPC}.QuotaFailure", "violations": [{"quotaId": quota}]}] * bool(quota)
    details += [{"@type": f"{RPC}.RetryInfo", "retryDelay": delay}] * bool(delay)
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Raw({"error": error}, status=429)


def event(text=None, reason=None):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}} if text else {}
    usage = {"promptTokenCount": 70, "candidatesTokenCount": 5, "totalTokenCount": 75}
    ending = {"finishReason": reason} if reason else {}
    return {"candidates": [candidate | ending], "usageMetadata": usage}


def test_a_limit_for_the_minute_is_waited_out_as_long_as_the_api_asks(model, run):
    limited = exhausted("Quota exceeded.", "GenerateRequestsPerMinutePerProjectPerModel", "0.5s")
    times, sink = [], RecordingEventSink()

    def script(request):
        times.append(time.monotonic())
        return limited if len(times) == 1 else Reply("Through.")

    assert run(script, event_sink=sink).output == "Through."
    assert times[1] - times[0] >= 0.5
    assert [retry.error_kind for retry in sink.of(Retrying)] == ["rate_limit"]
    assert model.requests[0].raw_body == model.requests[1].raw_body


@pytest.mark.parametrize(
    "reply",
    [
        exhausted("Quota exceeded.", "GenerateRequestsPerDayPerProjectPerModel-FreeTier", "31s"),
        exhausted("Your prepayment credits are depleted."),
    ],
    ids=["daily", "no-credit"],
)
def test_a_spent_quota_gets_one_request(run, model, reply):
    result = run(reply, Reply())
    assert (result.error_kind, result.retryable, len(model.requests)) == ("quota", False, 1)


@pytest.mark.parametrize(
    "events",
    [[event(reason="SAFETY")], [event("It begins"), event(reason="RECITATION")]],
    ids=["safety", "recitation"],
)
def test_a_blocked_reply_is_billed_once(run, model, events):
    result = run(Raw(events=events), Reply())
    assert (result.error_kind, result.retryable, len(model.requests)) == ("refusal", False, 1)
    assert (result.output, result.usage.total_tokens) == ("", 75)


def test_a_reply_with_usage_but_no_finish_reason_is_no_success(run):
    result = run(Raw(events=[event("Half")]), options={"max_retries": 0})
    assert (result.error_kind, result.output, result.rounds) == ("connection", "", 1)


def test_a_malformed_call_is_asked_for_again_but_not_without_end(run, model):
    malformed = Raw(events=[event(reason="MALFORMED_FUNCTION_CALL")])
    assert run(malformed, Reply("Mended.")).output == "Mended."
    assert not run(*[malformed] * 9, max_repeats=3).is_success
    assert len(model.requests) <= 4


def test_a_long_reply_streams_and_is_whole_in_the_next_request(run, model):
    words, sink = [f"{number} " for number in range(3000)], RecordingEventSink()
    long = Raw(events=[*map(event, words), event(reason="STOP")])
    verdicts = iter(["Again.", None])
    run(long, Reply("End."), event_sink=sink, verify=lambda result: next(verdicts))
    assert "".join(delta.text for delta in sink.of(OutputDelta)) == "".join(words) + "End."
    assert model.requests[1].body["contents"][1]["parts"] == [{"text": "".join(words)}]
