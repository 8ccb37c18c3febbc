"""Builders of replies in each format, and a way to read one."""

import base64
import json
import struct
import zlib
from dataclasses import dataclass, replace

from agent_runtime_kit._gateway.wires import ModelReply, WireFormat, wire_for
from agent_runtime_kit._values.updates import Reasoning, Text

ANTHROPIC = WireFormat.ANTHROPIC_MESSAGES
RESPONSES = WireFormat.OPENAI_RESPONSES
CHAT = WireFormat.CHAT_COMPLETIONS
GEMINI = WireFormat.GEMINI
AWS = {"content-type": "application/vnd.amazon.eventstream"}
DONE = b"data: [DONE]\n\n"
BIG = 12345678901234567890123


@dataclass
class Outcome:
    updates: list
    reply: ModelReply
    complete: bool

    @property
    def kind(self):
        """The failure's kind or its reason, or "ok"."""
        failure = self.reply.failure
        return "ok" if failure is None else failure.kind or failure.reason

    def comparable(self):
        failure = str(self.reply.failure)
        return self.updates, replace(self.reply, failure=None), self.complete, self.kind, failure


def read(wire, *chunks, status=200, headers=None):
    """Read a reply, and check what must hold of any."""
    reader = wire_for(wire).reader(status, headers or {})
    updates = [update for chunk in chunks for update in reader.feed(chunk)] + reader.flush()
    reply = reader.finish()
    assert reply.text == "".join(update.text for update in updates if isinstance(update, Text))
    assert all(isinstance(update, Text | Reasoning) and update.text for update in updates)
    assert len(str(reply.failure)) < 2200
    texts = [update.text for update in updates] + [str(reply.failure), reply.model or ""]
    texts += [f"{use.call_id}{use.name}{use.arguments}" for use in reply.tool_uses]
    "".join(texts).encode()
    return Outcome(updates, reply, reader.complete)


def document(value):
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def sse(*events):
    return b"".join(b"data: " + document(event) + b"\n\n" for event in events)


def aws_message(headers, payload, more_headers=b""):
    block = more_headers + b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    lengths = struct.pack(">II", 16 + len(block) + len(payload), len(block))
    return with_crc(with_crc(lengths) + block + payload)


def with_crc(data):
    return data + zlib.crc32(data).to_bytes(4)


def aws(*events, more_headers=b""):
    payloads = ({"bytes": base64.b64encode(document(e)).decode(), "p": "abc"} for e in events)
    headers = {":message-type": "event", ":event-type": "chunk"}
    return b"".join(aws_message(headers, document(each), more_headers) for each in payloads)


def block(start, *deltas, index=0):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def text_block(*pieces, index=0):
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
    return block({"type": "text", "text": ""}, *deltas, index=index)


def message(*events, reason="end_turn", usage=None, final_usage=None):
    usage = {"input_tokens": 30, "output_tokens": 1} | (usage or {})
    final_usage = {"output_tokens": 7} | (final_usage or {})
    return [
        {"type": "message_start", "message": {"model": "m-1", "content": [], "usage": usage}},
        *events,
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": final_usage},
        {"type": "message_stop"},
    ]


def said(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


def item_done(item):
    return {"type": "response.output_item.done", "item": item}


def text_delta(text):
    return {"type": "response.output_text.delta", "delta": text}


def response(*events, ending="completed", **fields):
    return [
        {"type": "response.created", "response": {"model": "m-1", "status": "in_progress"}},
        *events,
        {"type": f"response.{ending}", "response": fields},
    ]


def chunk(reason=None, **delta):
    return {"model": "m-1", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def content(*parts, reason=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": reason}
    return {"candidates": [candidate], "modelVersion": "m-1", **fields}


# One reply in each format, streamed and plain: a thought, some text, and a call of `pay`.
ARGUMENTS = f'{{"cents": {BIG}}}'
_THOUGHT = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
_CALL = {"type": "function_call", "call_id": "c1", "name": "pay", "arguments": ARGUMENTS}
_RESPONSE = {
    "status": "completed",
    "model": "m-1",
    "error": None,
    "output": [_THOUGHT, said("Café 🙂"), _CALL],
    "usage": {
        "input_tokens": 50,
        "input_tokens_details": {"cached_tokens": 20},
        "output_tokens": 7,
    },
}
_CHAT_USAGE = {
    "prompt_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 20},
    "completion_tokens": 7,
}
_GEMINI_USAGE = {
    "promptTokenCount": 45,
    "toolUsePromptTokenCount": 5,
    "cachedContentTokenCount": 20,
    "candidatesTokenCount": 4,
    "thoughtsTokenCount": 3,
}
_PARTS = [
    {"text": "Hm.", "thought": True},
    {"text": "Café "},
    {"text": "🙂"},
    {"functionCall": {"id": "c1", "name": "pay", "args": {"cents": BIG}}},
]

STREAMS = {
    ANTHROPIC: message(
        *block({"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": "Hm."}),
        *text_block("Café ", "🙂", index=1),
        *block(
            {"type": "tool_use", "id": "c1", "name": "pay", "input": {}},
            {"type": "input_json_delta", "partial_json": ARGUMENTS[:5]},
            {"type": "input_json_delta", "partial_json": ARGUMENTS[5:]},
            index=2,
        ),
        reason="tool_use",
        usage={"cache_read_input_tokens": 20},
    ),
    RESPONSES: response(
        {"type": "response.reasoning_summary_text.delta", "delta": "Hm."},
        item_done(_THOUGHT),
        text_delta("Café "),
        text_delta("🙂"),
        item_done(said("Café 🙂")),
        item_done(_CALL),
        **_RESPONSE,
    ),
    CHAT: [
        chunk(reasoning_content="Hm."),
        chunk(content="Café "),
        chunk(content="🙂"),
        chunk(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "pay", "arguments": ""}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": ARGUMENTS}}]),
        chunk("tool_calls"),
        {"choices": [], "usage": _CHAT_USAGE},
    ],
    GEMINI: [
        *map(content, _PARTS[:-1]),
        content(_PARTS[-1], reason="STOP", usageMetadata=_GEMINI_USAGE),
    ],
}
DOCUMENTS = {
    ANTHROPIC: {
        "type": "message",
        "model": "m-1",
        "content": [
            {"type": "thinking", "thinking": "Hm."},
            {"type": "text", "text": "Café 🙂"},
            {"type": "tool_use", "id": "c1", "name": "pay", "input": {"cents": BIG}},
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 30, "cache_read_input_tokens": 20, "output_tokens": 7},
    },
    RESPONSES: _RESPONSE,
    CHAT: {
        "model": "m-1",
        "choices": [
            {
                "message": {
                    "reasoning": "Hm.",
                    "content": "Café 🙂",
                    "tool_calls": [
                        {"id": "c1", "function": {"name": "pay", "arguments": ARGUMENTS}}
                    ],
                },
                "finish_reason": "tool_calls",
            }
        ],
        "usage": _CHAT_USAGE,
    },
    GEMINI: content(*_PARTS, reason="STOP", usageMetadata=_GEMINI_USAGE),
}
BODIES = {
    **{f"{wire}-stream": (wire, sse(*events), {}) for wire, events in STREAMS.items()},
    **{f"{wire}-plain": (wire, document(value), {}) for wire, value in DOCUMENTS.items()},
    "bedrock-stream": (ANTHROPIC, aws(*STREAMS[ANTHROPIC]), AWS),
    "gemini-crlf": (GEMINI, sse(*STREAMS[GEMINI]).replace(b"\n", b"\r\n"), {}),
    "gemini-array": (GEMINI, json.dumps(STREAMS[GEMINI], indent=1).encode(), {}),
}
