import json
import struct
import tracemalloc
from codecs import BOM_UTF8

import pytest

from agent_runtime_kit._gateway.wires import WireFormat, framing, wire_for
from tests.gateway.wires.support import (
    ANTHROPIC,
    AWS,
    BODIES,
    GEMINI,
    STREAMS,
    aws,
    aws_message,
    content,
    message,
    read,
    sse,
    text_block,
    with_crc,
)

PLAIN = sse(*STREAMS[GEMINI])
MULTI_LINE = b"".join(
    b"".join(b"data: %s\n" % line for line in json.dumps(event, indent=1).encode().split(b"\n"))
    + b"\n"
    for event in STREAMS[GEMINI]
)
SPELLINGS = {
    "cr": PLAIN.replace(b"\n", b"\r"),
    "mixed line ends": PLAIN.replace(b"\n\n", b"\r\n\n"),
    "bom": BOM_UTF8 + PLAIN,
    "no space": PLAIN.replace(b"data: ", b"data:"),
    "comments and other fields": PLAIN.replace(b"data:", b": hi\n\nid: 1\nretry: 5\n:\ndata:"),
    "empty events": PLAIN.replace(b"data:", b"data:\n\ndata\n\ndata:"),
    "multi-line": MULTI_LINE,
    "multi-line with crlf": MULTI_LINE.replace(b"\n", b"\r\n"),
    "no blank line at the end": PLAIN[:-1],
    "no line end at the end": PLAIN[:-2],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_of_a_stream_reads_alike(name):
    body, expected = SPELLINGS[name], read(GEMINI, PLAIN).comparable()
    assert read(GEMINI, body).comparable() == expected
    bytewise = [piece for byte in body for piece in (bytes([byte]), b"")]
    assert read(GEMINI, *bytewise).comparable() == expected


def test_unicode_line_separators_do_not_end_a_line():
    text = "a\u2028b\x85c"
    assert read(GEMINI, sse(content({"text": text}, reason="STOP"))).reply.text == text


def test_the_event_line_names_an_event_without_a_type():
    body = sse(*message()[:-1]) + b"event: message_stop\ndata: {}\n\n"
    assert read(ANTHROPIC, body).kind == "ok"


def test_finish_alone_reads_a_plain_body():
    wire, body, _ = BODIES["gemini-plain"]
    reader = wire_for(wire).reader(200, {})
    reader.feed(BOM_UTF8 + b"\n " + body)
    assert reader.finish() == reader.finish() == read(wire, body).reply


def test_aws_headers_of_other_types_and_other_events_are_skipped():
    others = b"\x01a\x00" + b"\x01b\x04" + bytes(4) + b"\x01c\x09" + bytes(16)
    body = aws_message({":event-type": "novelty"}, b"?") + aws(*message(), more_headers=others)
    assert read(ANTHROPIC, body, headers=AWS).kind == "ok"


def test_no_flipped_bit_in_an_aws_stream_goes_unnoticed():
    body = aws(*message())
    for at in range(len(body)):
        flipped = body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]
        assert read(ANTHROPIC, flipped, headers=AWS).kind == "server"


@pytest.mark.parametrize(
    "body",
    [
        with_crc(struct.pack(">II", 0, 0)),
        with_crc(struct.pack(">II", 2**31, 0)),
        aws({}, more_headers=b"\x01a\x63"),
        aws_message({":event-type": "chunk"}, b'{"bytes": "\xc3\xa9"}'),
        aws_message({":event-type": "chunk"}, b"[" * 100_000),
    ],
    ids=["too short", "too long", "header type", "not base64", "deep"],
)
def test_a_bad_aws_message_with_good_checksums_is_a_failure(body):
    assert read(ANTHROPIC, body, headers=AWS).kind == "server"


@pytest.mark.parametrize(
    "event",
    [
        b"data: {oops\n\n",
        b"data: 5\n\n",
        b"data: " + b"[" * 100_000 + b"\n\n",
        b'data: {"n": ' + b"9" * 5000 + b"}\n\n",
        sse(*text_block(5)),
        *(
            sse({"type": "message_delta", "usage": {"output_tokens": count}})
            for count in (-1, 1.5, True, "3", 10**30, float("nan"))
        ),
    ],
    ids=lambda event: repr(event[-30:]),
)
def test_one_malformed_event_fails_the_reply(event):
    start, *rest = message()
    outcome = read(ANTHROPIC, sse(start), event, sse(*rest))
    assert (outcome.kind, outcome.reply.usage.input_tokens) == ("server", 30)
    assert "malformed" in str(outcome.reply.failure)


@pytest.mark.parametrize("wire", WireFormat)
def test_a_web_page_with_a_good_status_points_to_the_base_url(wire):
    outcome = read(wire, b"\n<!doctype html>\n\n" + b"<p>Sign in</p>\n" * 1000)
    assert outcome.kind == "unknown"
    assert "base URL" in str(outcome.reply.failure)


@pytest.mark.parametrize(
    ("status", "piece"),
    [(200, b"data: x"), (200, b"data: x\n"), (200, b"{\n"), (200, b": no line end"), (500, b"x")],
)
def test_an_endless_frame_fails_in_bounded_memory(monkeypatch, status, piece):
    monkeypatch.setattr(framing, "MAX_FRAME_BYTES", 10_000)
    reader = wire_for(GEMINI).reader(status, {})
    chunk = piece * 10_000
    tracemalloc.start()
    try:
        for _ in range(1000):
            reader.feed(chunk)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert reader.finish().failure.kind == "server"
    assert peak < 2_000_000
