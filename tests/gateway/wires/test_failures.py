import time
from email.utils import formatdate

import pytest

from agent_runtime_kit._gateway.wires import WireFormat
from tests.gateway.wires.support import (
    ANTHROPIC,
    AWS,
    CHAT,
    GEMINI,
    RESPONSES,
    STREAMS,
    aws,
    aws_message,
    chunk,
    content,
    document,
    read,
    response,
    sse,
)

NOON = "Tue, 05 Jan 2027 12:00:00 GMT"
NOON_SECONDS = 1799150400
PLAN_SPENT = {"anthropic-ratelimit-unified-status": "rejected"}


def error(message="Sorry.", **fields):
    return {"error": {"message": message, **fields}}


def google_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "7.5s"}]
    return error("You exceeded your current quota.", status="RESOURCE_EXHAUSTED", details=details)


def failure_of(status, body, headers=None, wire=CHAT):
    body = body if isinstance(body, bytes) else document(body)
    return read(wire, body, status=status, headers=headers).reply.failure


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (302, b"", "unknown"),
        (400, error("Level 'low' is not supported for this model."), "unknown"),
        (
            400,
            error("Bad schema: 'daily limit' is no type.", code="invalid_json_schema"),
            "unknown",
        ),
        (401, error(type="authentication_error"), "authentication"),
        (403, b"<html>Forbidden</html>", "authentication"),
        (400, error("API key not valid.", status="INVALID_ARGUMENT"), "authentication"),
        (400, [error(details=[{"reason": "API_KEY_INVALID"}])], "authentication"),
        (402, b"", "quota"),
        (400, error("Your credit balance is too low."), "quota"),
        (400, error("You have reached your specified API usage limits."), "quota"),
        (403, error(details=[{"reason": "BILLING_DISABLED"}]), "quota"),
        (429, error(type="insufficient_quota"), "quota"),
        (429, error(code="project_spend_limit_exceeded"), "quota"),
        (429, error(type="usage_not_included", code=None), "quota"),
        (429, error(type="usage_limit_reached"), "quota"),
        (429, error("Limit reached on tokens per day.", code="rate_limit_exceeded"), "quota"),
        (429, error("Your prepayment credits are depleted."), "quota"),
        (429, error("Your project has exceeded its monthly spending cap."), "quota"),
        (429, google_quota("RequestsPerDayPerProject"), "quota"),
        (429, google_quota("RequestsPerMinutePerProject"), "rate_limit"),
        (429, error("The input token count per minute is too high."), "rate_limit"),
        (429, b"Slow down", "rate_limit"),
        (404, error(type="not_found_error"), "model_not_found"),
        (403, error(code="model_not_found"), "model_not_found"),
        (
            400,
            {"detail": "The 'x' model is not supported when using this login."},
            "model_not_found",
        ),
        (400, {"message": "The provided model identifier is invalid."}, "model_not_found"),
        (400, {"error": "model 'x' not found"}, "model_not_found"),
        (413, b"", "context_overflow"),
        (400, error("prompt is too long: 9 tokens > 8 maximum"), "context_overflow"),
        (400, error("input length and `max_tokens` exceed context limit"), "context_overflow"),
        (400, {"message": "Input is too long for requested model."}, "context_overflow"),
        (400, error(code="context_length_exceeded"), "context_overflow"),
        (400, error("This model's maximum context length is 8 tokens."), "context_overflow"),
        (400, error("The input token count (9) is above the maximum."), "context_overflow"),
        (400, error(code=400, type="exceed_context_size_error"), "context_overflow"),
        (400, error("the request exceeds the available context size"), "context_overflow"),
        (500, error("Context size has been exceeded.", type="server_error"), "context_overflow"),
        (400, error(code="content_filter"), "refusal"),
        (400, error(code="bio_policy"), "refusal"),
        (408, b"", "connection"),
        (429, error(code="flex_unavailable"), "server"),
        (502, b"<html>Bad gateway</html>", "server"),
        (504, error("context deadline exceeded"), "server"),
        (529, error(type="overloaded_error"), "server"),
    ],
)
def test_http_errors_are_classified_alike_in_every_format(status, body, kind):
    assert {failure_of(status, body, wire=wire).kind for wire in WireFormat} == {kind}


@pytest.mark.parametrize(
    ("status", "headers", "kind", "should_retry"),
    [
        (429, PLAN_SPENT | {"x-should-retry": "true"}, "quota", True),
        (429, {"anthropic-ratelimit-unified-status": "allowed"}, "rate_limit", None),
        (409, {"x-should-retry": "true"}, "server", True),
        (500, {"x-should-retry": "false"}, "server", False),
        (400, {"x-amzn-errortype": "ThrottlingException:http://x/"}, "rate_limit", None),
        (424, {"x-amzn-errortype": "ModelErrorException"}, "server", None),
    ],
)
def test_headers_bear_on_an_error(status, headers, kind, should_retry):
    outcome = read(ANTHROPIC, document(error()), status=status, headers=headers)
    assert (outcome.kind, outcome.reply.should_retry) == (kind, should_retry)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({}, error("Please try again later."), None),
        ({"retry-after": "12"}, error("Try again in 5s."), 12),
        ({"retry-after": "0"}, error(), 0),
        ({"retry-after": "2", "retry-after-ms": "1500"}, error(), 1.5),
        ({"retry-after": "Tue, 05 Jan 2027 12:01:30 GMT", "date": NOON}, error(), 90),
        ({"retry-after": "Tue, 05 Jan 2027 11:00:00 GMT", "date": NOON}, error(), 0),
        ({"retry-after": "-3", "retry-after-ms": "nan"}, error(), None),
        ({"retry-after": "inf"}, error(), None),
        ({"retry-after": "soon"}, error(), None),
        ({}, google_quota("PerMinute"), 7.5),
        ({}, error(resets_in_seconds=900, resets_at=1), 900),
        ({"date": NOON}, error(resets_at=NOON_SECONDS + 60), 60),
        (
            PLAN_SPENT
            | {"anthropic-ratelimit-unified-reset": f"{NOON_SECONDS + 60}", "date": NOON},
            error(),
            60,
        ),
        ({"anthropic-ratelimit-unified-reset": "4102444800"}, error(), None),
        ({}, error("Please try again in 250ms."), 0.25),
        ({}, error("Please try again in 1h2m3.5s. See the docs."), 3723.5),
        ({}, error("Please retry in 4.25s."), 4.25),
        ({}, error("Retry after 2 minutes."), 120),
        ({}, error("Try again in 1 hour 500 milliseconds."), 3600.5),
        ({}, error("Retry after 2 more requests have ended."), None),
    ],
)
def test_the_wait_that_the_api_names_is_read(headers, body, seconds):
    assert failure_of(429, body, headers).retry_after == seconds


def test_a_date_counts_from_our_clock_if_the_server_gives_none():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert failure_of(503, b"", headers).retry_after == pytest.approx(3600, abs=200)


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"type": "api_error"}, "server"),
        ({"type": "timeout_error"}, "server"),
        ({"type": "overloaded_error"}, "server"),
        ({"code": "never_seen"}, "server"),
        ({"type": "rate_limit_error"}, "rate_limit"),
        ({"code": "rate_limit_exceeded", "type": "invalid_request_error"}, "rate_limit"),
        ({"code": 429}, "rate_limit"),
        ({"code": "insufficient_quota"}, "quota"),
        ({"code": "context_length_exceeded"}, "context_overflow"),
        ({"code": "invalid_prompt"}, "refusal"),
        ({"code": "cyber_policy"}, "refusal"),
        (
            {"type": "invalid_request_error", "message": "Blocked by content filtering policy"},
            "refusal",
        ),
        ({"type": "authentication_error"}, "authentication"),
        ({"code": "invalid_image"}, "unknown"),
    ],
)
def test_an_error_inside_a_stream_is_classified(fields, kind):
    body = error(**fields)
    outcomes = [
        read(ANTHROPIC, sse(STREAMS[ANTHROPIC][0], {"type": "error", **body})),
        read(RESPONSES, sse(*response(ending="failed", **body))),
        read(CHAT, sse(chunk(content="Ha"), body)),
        read(CHAT, document(body)),
        read(
            GEMINI,
            sse(content({"text": "Ha"})),
            b'{\n\n  "error": ',
            document(body["error"]),
            b"\n}",
        ),
    ]
    for outcome in outcomes:
        assert (outcome.kind, outcome.complete) == (kind, True)
        assert str(outcome.reply.failure) == body["error"]["message"]


def test_the_first_error_counts_and_later_usage_is_still_read():
    limit = {"type": "error", "code": "rate_limit_exceeded", "message": "Try again in 10s."}
    events = response(limit, ending="failed", usage={"input_tokens": 4}, **error())
    reply = read(RESPONSES, sse(*events)).reply
    assert (reply.failure.kind, reply.failure.retry_after) == ("rate_limit", 10)
    assert reply.usage.total_tokens == 4


@pytest.mark.parametrize(
    ("headers", "payload", "kind"),
    [
        ({":exception-type": "throttlingException"}, {"message": "Wait."}, "rate_limit"),
        ({":exception-type": "throttlingException"}, {"message": "Too many per day."}, "quota"),
        ({":exception-type": "internalServerException"}, {"message": "Oops."}, "server"),
        ({":exception-type": "validationException"}, {"message": "Bad."}, "unknown"),
        ({":error-code": "InternalFailure", ":error-message": "Oops."}, None, "server"),
    ],
)
def test_bedrocks_exception_frames_are_classified(headers, payload, kind):
    body = aws(STREAMS[ANTHROPIC][0]) + aws_message(headers, document(payload))
    outcome = read(ANTHROPIC, body, headers=AWS)
    assert (outcome.kind, outcome.reply.usage.input_tokens) == (kind, 30)


def test_a_long_message_is_cut_but_never_inside_a_key():
    message = "word " * 398 + "sk-made-up-key-0123456789 " + "word " * 100_000
    failure = failure_of(401, message.encode())
    assert str(failure) == "HTTP 401: " + "word " * 398 + "[cut]"
