import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime_kit._gateway.wires import WireFormat
from tests.gateway.wires.support import (
    ANTHROPIC,
    AWS,
    BODIES,
    DOCUMENTS,
    STREAMS,
    aws_message,
    document,
    message,
    read,
    sse,
    text_block,
)

ERROR = {
    "error": {
        "message": "Try again in 3s.",
        "code": 429,
        "type": "limit",
        "resets_at": 1,
        "resets_in_seconds": None,
        "details": [{"reason": "R", "retryDelay": "3s", "violations": [{"quotaId": "Q"}]}],
    }
}
texts = st.text(st.characters() | st.sampled_from("\ud83d\ude42\r\n\ufeff"), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts | st.just(10**400)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=4
)
syntax = st.sampled_from(
    [b"data:", b"event:", b"error", b"[DONE]", b"\n", b"\r", b"\n\n", b"{", b"{}", b"[", b"<", b'"']
)
noise = st.lists(syntax | st.binary(max_size=6), max_size=20).map(b"".join)


def places(value):
    """Yield each container within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def mutated(draw, original):
    value = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 3))):
        spots = list(places(value))
        container, key = spots[draw(st.integers(0, len(spots) - 1))]
        container[key] = draw(values)
    return value


def bytewise(body):
    return [bytes([byte]) for byte in body]


@pytest.mark.parametrize("name", BODIES)
def test_the_result_is_the_same_at_every_split_point(name):
    wire, body, headers = BODIES[name]
    whole = read(wire, body, headers=headers).comparable()
    for at in range(len(body)):
        assert read(wire, body[:at], body[at:], headers=headers).comparable() == whole
    assert read(wire, *bytewise(body), headers=headers).comparable() == whole


@pytest.mark.parametrize("name", BODIES)
def test_truncation_is_never_a_success(name):
    wire, body, headers = BODIES[name]
    # A stream's last line ends are optional.
    length = len(body if headers else body.rstrip())
    for at in range(length):
        outcome = read(wire, body[:at], headers=headers)
        assert (outcome.kind, outcome.complete) == ("connection", False)


@pytest.mark.parametrize("wire", WireFormat)
@given(body=noise, status=st.sampled_from([200, 200, 400]), headers=st.sampled_from([{}, {}, AWS]))
def test_arbitrary_bytes_fail_alike_whatever_the_chunking(wire, body, status, headers):
    whole = read(wire, body, status=status, headers=headers)
    assert whole.kind != "ok"
    split = read(wire, *bytewise(body), status=status, headers=headers)
    assert split.comparable() == whole.comparable()


@given(headers=st.binary(max_size=20), payload=noise)
def test_arbitrary_aws_messages_with_good_checksums_fail(headers, payload):
    body = aws_message({":event-type": "chunk"}, payload, headers)
    assert read(ANTHROPIC, body, headers=AWS).kind != "ok"


@pytest.mark.parametrize("wire", WireFormat)
@settings(max_examples=150)
@given(data=st.data())
def test_mutated_json_gives_a_reply_or_a_typed_failure(wire, data):
    for body in (
        sse(*data.draw(mutated(STREAMS[wire]))),
        document(data.draw(mutated(DOCUMENTS[wire]))),
    ):
        outcome = read(wire, body)
        assert outcome.complete or outcome.kind == "connection"


@given(body=mutated(ERROR), wait=texts, date=texts)
def test_a_mutated_error_is_still_a_failure(body, wait, date):
    headers = {"retry-after": wait, "date": date}
    for outcome in (
        read(ANTHROPIC, document(body), status=429, headers=headers),
        read(ANTHROPIC, sse(body)),
    ):
        assert 0 <= (outcome.reply.failure.retry_after or 0) < float("inf")


@given(pieces=st.lists(texts))
def test_text_does_not_depend_on_how_deltas_divide_it(pieces):
    divided = read(ANTHROPIC, sse(*message(*text_block(*pieces))))
    assert divided.reply == read(ANTHROPIC, sse(*message(*text_block("".join(pieces))))).reply
