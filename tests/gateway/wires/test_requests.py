import gzip

import pytest

from agent_runtime_kit._gateway.wires import CallRequest, wire_for
from tests.gateway.wires.support import ANTHROPIC, CHAT, GEMINI, RESPONSES, document

VERTEX = "/v1/projects/p/locations/global/publishers"
ARN = "arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Ainference-profile%2Fm"


@pytest.mark.parametrize(
    ("wire", "path", "body", "model"),
    [
        (ANTHROPIC, "/v1/messages", {"model": "m", "max_tokens": 9}, "m"),
        (ANTHROPIC, "/anthropic/v1/messages", {"model": "m", "max_tokens": 9}, "m"),
        (ANTHROPIC, f"{VERTEX}/anthropic/models/m@1:streamRawPredict", {"max_tokens": 9}, "m@1"),
        (ANTHROPIC, f"{VERTEX}/anthropic/models/m%401:rawPredict", {"max_tokens": 9}, "m@1"),
        (ANTHROPIC, "/model/us.m-v1:0/invoke", {"max_tokens": 9}, "us.m-v1:0"),
        (
            ANTHROPIC,
            f"/model/{ARN}/invoke-with-response-stream",
            {"max_tokens": 9},
            "arn:aws:bedrock:eu-west-1:1:inference-profile/m",
        ),
        (RESPONSES, "/responses", {"model": "m", "max_output_tokens": 9}, "m"),
        (RESPONSES, "/v1/responses/compact", {"model": "m", "max_output_tokens": 9}, "m"),
        (CHAT, "/v1/chat/completions", {"model": "m", "max_tokens": 9}, "m"),
        (CHAT, "/chat/completions", {"model": 4, "max_completion_tokens": 9}, None),
        (
            GEMINI,
            "/v1beta/models/m:generateContent",
            {"generationConfig": {"maxOutputTokens": 9}},
            "m",
        ),
        (
            GEMINI,
            f"{VERTEX}/google/models/m:streamGenerateContent",
            {"generationConfig": {"maxOutputTokens": 9}},
            "m",
        ),
    ],
)
def test_a_call_names_its_model_and_output_limit(wire, path, body, model):
    assert wire_for(wire).is_call(path)
    assert wire_for(wire).read_request(path, document(body)) == CallRequest(model, 9)


@pytest.mark.parametrize(
    ("wire", "path"),
    [
        (ANTHROPIC, "/v1/messages/count_tokens"),
        (ANTHROPIC, "/v1/messages/batches"),
        (ANTHROPIC, f"{VERTEX}/anthropic/models/count-tokens:rawPredict"),
        (ANTHROPIC, "/model/m/count-tokens"),
        (RESPONSES, "/v1/responses/input_tokens"),
        (RESPONSES, "/v1/models"),
        (CHAT, "/v1/embeddings"),
        (GEMINI, "/v1beta/models/m:countTokens"),
    ],
)
def test_other_paths_are_not_calls(wire, path):
    assert not wire_for(wire).is_call(path)


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"[" * 100_000, gzip.compress(b'{"model": "m"}'), b'{"max_tokens": -1}'],
    ids=["empty", "array", "deep", "compressed", "negative"],
)
def test_an_unreadable_request_is_unknown(body):
    assert wire_for(ANTHROPIC).read_request("/v1/messages", body) == CallRequest()
