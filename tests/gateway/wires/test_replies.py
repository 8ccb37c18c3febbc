import pytest

from agent_runtime_kit import Usage
from agent_runtime_kit._gateway.wires import ToolUse, wire_for
from agent_runtime_kit._values.updates import Billing, Reasoning, Text
from tests.gateway.wires.support import (
    ANTHROPIC,
    ARGUMENTS,
    BODIES,
    CHAT,
    DONE,
    GEMINI,
    RESPONSES,
    STREAMS,
    block,
    chunk,
    content,
    document,
    item_done,
    message,
    read,
    response,
    said,
    sse,
    text_block,
    text_delta,
)


@pytest.mark.parametrize("name", BODIES)
def test_one_reply_means_the_same_in_every_format(name):
    wire, body, headers = BODIES[name]
    outcome = read(wire, body, headers=headers)
    reply, usage = outcome.reply, outcome.reply.usage
    assert (outcome.kind, outcome.complete, reply.empty, reply.model) == ("ok", True, False, "m-1")
    assert reply.text == "Café 🙂"
    assert [each for each in outcome.updates if isinstance(each, Reasoning)] == [Reasoning("Hm.")]
    assert reply.tool_uses == (ToolUse("c1", "pay", ARGUMENTS),)
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (30, 20, 7)
    assert usage.total_tokens == 57


@pytest.mark.parametrize("wire", STREAMS)
def test_text_is_live_and_only_the_last_event_completes(wire):
    reader = wire_for(wire).reader(200, {})
    updates = reader.feed(sse(*STREAMS[wire][:-1]))
    assert updates == [Reasoning("Hm."), Text("Café "), Text("🙂")]
    assert not reader.complete
    assert reader.feed(sse(STREAMS[wire][-1])) == []
    assert reader.complete


@pytest.mark.parametrize("wire", STREAMS)
def test_unknown_events_and_a_proxys_done_are_ignored(wire):
    first, *rest = STREAMS[wire]
    unknown = sse({"type": "novelty", "delta": 3, "error": "none"}) + b"event: ping\ndata: hi\n\n"
    noisy = read(wire, sse(first), unknown, sse(*rest), DONE)
    assert noisy.comparable() == read(wire, sse(first, *rest)).comparable()


def ending_in(wire, reason):
    if wire is ANTHROPIC:
        return sse(*message(*text_block("Hi"), reason=reason))
    if wire is RESPONSES:
        details = {"reason": reason}
        return sse(*response(text_delta("Hi"), ending="incomplete", incomplete_details=details))
    if wire is CHAT:
        return sse(chunk(reason, content="Hi")) + DONE
    return sse(content({"text": "Hi"}, reason=reason))


@pytest.mark.parametrize(
    ("wire", "reason", "kind"),
    [
        (ANTHROPIC, "stop_sequence", "ok"),
        (ANTHROPIC, "pause_turn", "ok"),
        (ANTHROPIC, "max_tokens", "max_tokens"),
        (ANTHROPIC, "refusal", "refusal"),
        (ANTHROPIC, "model_context_window_exceeded", "context_overflow"),
        (ANTHROPIC, "novel", "unknown"),
        (ANTHROPIC, None, "connection"),
        (RESPONSES, "max_output_tokens", "max_tokens"),
        (RESPONSES, "content_filter", "refusal"),
        (RESPONSES, "novel", "unknown"),
        (RESPONSES, None, "unknown"),
        (CHAT, "stop", "ok"),
        (CHAT, "length", "max_tokens"),
        (CHAT, "content_filter", "refusal"),
        (CHAT, "error", "server"),
        (CHAT, "novel", "unknown"),
        (CHAT, None, "connection"),
        (GEMINI, "MALFORMED_FUNCTION_CALL", "ok"),
        (GEMINI, "MAX_TOKENS", "max_tokens"),
        (GEMINI, "SAFETY", "refusal"),
        (GEMINI, "RECITATION", "refusal"),
        (GEMINI, "PROHIBITED_CONTENT", "refusal"),
        (GEMINI, "OTHER", "unknown"),
        (GEMINI, "FINISH_REASON_UNSPECIFIED", "connection"),
        (GEMINI, None, "connection"),
    ],
)
def test_the_finish_reason_decides_the_outcome(wire, reason, kind):
    outcome = read(wire, ending_in(wire, reason))
    assert (outcome.kind, outcome.reply.text) == (kind, "Hi")


@pytest.mark.parametrize(
    ("wire", "body", "words"),
    [
        (RESPONSES, sse(*response({"type": "response.refusal.delta", "delta": "No."})), "No."),
        (
            RESPONSES,
            sse(
                *response(
                    output=[{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]
                )
            ),
            "No.",
        ),
        (CHAT, sse(chunk(refusal="N"), chunk("stop", refusal="o.")) + DONE, "No."),
        (GEMINI, sse({"promptFeedback": {"blockReason": "OTHER"}}), "blocked (OTHER)"),
    ],
)
def test_a_refusal_is_a_failure_and_not_text(wire, body, words):
    outcome = read(wire, body)
    assert (outcome.kind, outcome.updates) == ("refusal", [])
    assert words in str(outcome.reply.failure)


@pytest.mark.parametrize(
    ("wire", "events", "empty"),
    [
        (ANTHROPIC, message(), True),
        (ANTHROPIC, message(reason="pause_turn"), True),
        (ANTHROPIC, message(*text_block("\n ")), True),
        (ANTHROPIC, message(*block({"type": "redacted_thinking", "data": "x"})), True),
        (ANTHROPIC, message(*block({"type": "server_tool_use"}), reason="pause_turn"), False),
        (ANTHROPIC, message(*block({"type": "compaction"}), reason="compaction"), False),
        (RESPONSES, response(item_done({"type": "reasoning", "summary": [{"text": "Hm"}]})), True),
        (RESPONSES, response(item_done({"type": "compaction"})), False),
        (CHAT, [chunk("stop", reasoning="Hm") | {"usage": {"prompt_tokens": 1}}], True),
        (GEMINI, [content({"text": "", "thoughtSignature": "x"}, reason="STOP")], True),
        (GEMINI, [content({"text": "I will call"}, reason="MALFORMED_FUNCTION_CALL")], True),
        (GEMINI, [content({"inlineData": {"data": ""}}, reason="STOP")], False),
    ],
)
def test_a_reply_is_empty_without_usable_output(wire, events, empty):
    outcome = read(wire, sse(*events))
    assert (outcome.kind, outcome.reply.empty) == ("ok", empty)


@pytest.mark.parametrize(
    ("events", "output", "texts"),
    [
        ([item_done(said("ab"))], [], ["ab"]),
        ([], [said("ab")], ["ab"]),
        ([item_done(said("ab"))], [said("ab")], ["ab"]),
        ([text_delta("ab")], [said("ab")], ["ab"]),
        ([text_delta("a"), item_done(said("ab"))], [said("ab")], ["a", "b"]),
        ([text_delta("a"), item_done(said("a")), item_done(said("a"))], [], ["a", "a"]),
        ([item_done(said("a"))], [{"type": "reasoning"}, said("a"), said("b")], ["a", "b"]),
        (
            [text_delta("a"), text_delta("b"), item_done(said("a")), item_done(said("b"))],
            [],
            ["a", "b"],
        ),
    ],
)
def test_responses_text_is_emitted_once_wherever_it_comes(events, output, texts):
    assert read(RESPONSES, sse(*response(*events, output=output))).updates == [*map(Text, texts)]


def test_responses_tool_calls_keep_their_namespace_and_exact_input():
    calls = [
        {"type": "function_call", "namespace": "mcp__db", "name": "get", "arguments": "{ }"},
        {"type": "custom_tool_call", "namespace": "functions", "name": "exec", "input": "a\r\n"},
    ]
    reply = read(RESPONSES, sse(*response(*map(item_done, calls), output=calls))).reply
    assert reply.tool_uses == (ToolUse(None, "mcp__db__get", "{ }"), ToolUse(None, "exec", "a\r\n"))


def test_a_compactions_history_is_not_an_answer():
    usage = {"input_tokens": 9, "output_tokens": 2}
    body = {"object": "response.compaction", "output": [said("Old"), {"type": "compaction"}]}
    outcome = read(RESPONSES, document(body | {"usage": usage}))
    assert (outcome.kind, outcome.updates, outcome.reply.empty) == ("ok", [], False)
    assert outcome.reply.usage.total_tokens == 11


@pytest.mark.parametrize("index", [0, None])
def test_chat_tool_calls_that_share_an_index_stay_apart(index):
    calls = [{"index": index, "id": i, "function": {"name": "f", "arguments": "{}"}} for i in "ab"]
    reply = read(
        CHAT, sse(*(chunk(tool_calls=[call]) for call in calls), chunk("stop")), DONE
    ).reply
    assert reply.tool_uses == (ToolUse("a", "f", "{}"), ToolUse("b", "f", "{}"))


def test_chat_tool_calls_may_interleave():
    starts = [
        {"index": i, "id": f"c{i}", "function": {"name": "f", "arguments": "["}} for i in (0, 1)
    ]
    ends = [{"index": i, "function": {"arguments": f"{i}]"}} for i in (1, 0)]
    reply = read(CHAT, sse(chunk(tool_calls=starts), chunk("stop", tool_calls=ends)), DONE).reply
    assert reply.tool_uses == (ToolUse("c0", "f", "[0]"), ToolUse("c1", "f", "[1]"))


def test_chat_content_may_come_in_parts():
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Hi"}]
    assert read(CHAT, sse(chunk("stop", content=parts)), DONE).updates == [
        Reasoning("Hm"),
        Text("Hi"),
    ]


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 15}, Usage(9, 6)),
        (
            {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4},
            Usage(5, 2, 4),
        ),
        ({"prompt_tokens": 9.0, "completion_tokens": None}, Usage(9)),
        (None, None),
    ],
)
def test_chat_usage_in_its_variations(usage, counts):
    assert read(CHAT, sse(chunk("stop") | {"usage": usage}), DONE).reply.usage == counts


@pytest.mark.parametrize(
    ("wire", "events"),
    [
        (RESPONSES, response(usage=None)),
        (GEMINI, [content(reason="STOP", usageMetadata={"trafficType": "ON_DEMAND"})]),
    ],
)
def test_missing_usage_is_unknown_and_not_zero(wire, events):
    outcome = read(wire, sse(*events))
    assert (outcome.kind, outcome.reply.usage) == ("ok", None)


def test_anthropic_usage_and_billing_span_two_events():
    first = {
        "cache_creation_input_tokens": 500,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 400},
        "service_tier": "standard",
        "speed": "fast",
    }
    last = {
        "input_tokens": 80,
        "cache_creation_input_tokens": 0,
        "server_tool_use": {"web_search_requests": 2},
        "iterations": [
            {"type": "compaction", "input_tokens": 1000, "output_tokens": 100},
            {"type": "message", "input_tokens": 80, "output_tokens": 7},
        ],
    }
    reply = read(ANTHROPIC, sse(*message(usage=first, final_usage=last))).reply
    assert reply.usage == Usage(1080, 107, cache_creation_tokens=500)
    assert reply.billing == Billing(
        long_cache_tokens=400, service_tier="standard", speed="fast", web_searches=2
    )


def test_responses_billing_counts_searches_but_not_opened_pages():
    calls = [{"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")]
    events = response(*map(item_done, calls), output=calls, service_tier="priority")
    billing = read(RESPONSES, sse(*events)).reply.billing
    assert billing == Billing(service_tier="priority", web_searches=1)


def test_gemini_billing_has_its_tier_and_searches():
    event = content(reason="STOP", usageMetadata={"trafficType": "ON_DEMAND_FLEX"})
    event["candidates"][0]["groundingMetadata"] = {"webSearchQueries": ["a", "b", ""]}
    billing = read(GEMINI, sse(event, event)).reply.billing
    assert billing == Billing(service_tier="flex", web_searches=2)


def test_a_reply_that_broke_off_keeps_what_it_had():
    outcome = read(ANTHROPIC, sse(*message(*text_block("Hal"))[:-3]))
    assert (outcome.kind, outcome.complete, outcome.reply.text) == ("connection", False, "Hal")
    assert outcome.reply.usage == Usage(30, 1)


def test_a_split_surrogate_pair_is_joined_and_a_lone_half_replaced():
    events = message(*text_block("a\ud83d", "\ude42", "\ud83db\udc00", "\ufeff"))
    assert read(ANTHROPIC, sse(*events)).reply.text == "a🙂\ufffdb\ufffd\ufeff"
