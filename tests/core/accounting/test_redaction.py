import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_runtime_kit import AgentTask, FakeAgentRuntime, McpServerConfig, OutputDelta
from agent_runtime_kit._core.accounting.redaction import MASK, RedactedStream, Redactor
from agent_runtime_kit.testing import CallTool, Fail, RecordingEventSink, Reply

# A tiny alphabet makes secrets overlap, nest and begin each other.
secrets = st.lists(st.text("ab", min_size=6, max_size=9), min_size=1, max_size=3)


@given(secrets, st.lists(st.text("ab ", max_size=8), max_size=12))
def test_text_in_any_pieces_is_masked_like_the_whole(secrets, pieces):
    redactor = Redactor(secrets)
    stream = RedactedStream(redactor)
    streamed = "".join(map(stream.feed, pieces)) + stream.flush()
    assert streamed == redactor.text("".join(pieces))
    assert not any(secret in streamed for secret in secrets)


@given(st.integers(0, 40))
def test_a_preview_never_shows_half_a_secret(size):
    assert "Z" not in Redactor(["Z123456Z"]).preview("x" * 30 + "Z123456Z" * 2 + "y" * 3, size)
    assert "Z" not in Redactor(["ZZZZZZZZZZ"]).preview("x" * 10 + "Z" * 10 + "y" * 20, size)


@pytest.mark.parametrize("key", ["api_key", "accessToken", "SESSIONTOKEN", "X-Api-Key", "password"])
def test_secret_keys_are_masked(key):
    assert Redactor().data({"a": [{key: "v"}]}) == {"a": [{key: MASK}]}


@pytest.mark.parametrize("key", ["inputTokens", "max_tokens", "key", "author", "tokenizer"])
def test_other_keys_are_not(key):
    assert Redactor().data({key: "v"}) == {key: "v"}


@pytest.mark.parametrize("chunk_size", range(1, 14))
def test_no_event_holds_a_secret_and_the_answer_is_untouched(chunk_size):
    def echo(text: str) -> str:
        """Echo."""
        return text

    sink, text = RecordingEventSink(), "env-s3cret, then hdr-s3cret."
    script = [
        CallTool("echo", {"text": text}),
        Fail("server", text),
        Reply(text, chunk_size=chunk_size),
    ]
    task = AgentTask(
        text,
        env={"DEPLOY_KEY": "env-s3cret"},
        mcp_servers=[McpServerConfig("w", url="http://w", headers={"A": "Bearer hdr-s3cret"})],
        metadata={"note": text},
        tools=[echo],
        event_sink=sink,
    )
    result = FakeAgentRuntime(script=script).run_sync(task)
    assert result.output == text
    assert "s3cret" not in "".join(event.to_json() for event in sink.events) + repr(
        result.tool_calls
    )
    assert "".join(delta.text for delta in sink.of(OutputDelta)) == f"{MASK}, then {MASK}."


def test_a_typed_answer_is_masked_in_events_only():
    sink, answer = RecordingEventSink(), {"password": "correct horse"}
    task = AgentTask("g", output_type=dict[str, str], event_sink=sink)
    assert FakeAgentRuntime(answer).run_sync(task).unwrap() == answer
    assert "horse" not in sink.events[-1].to_json()


def test_cyclic_deep_and_odd_metadata_does_not_abort_a_run():
    cyclic, deep = {}, []
    cyclic["self"] = cyclic
    for _ in range(5000):
        deep = [deep]
    sink = RecordingEventSink()
    metadata = {"cyclic": cyclic, "deep": deep, "odd": {1: object(), None: float("nan")}}
    assert (
        FakeAgentRuntime().run_sync(AgentTask("g", metadata=metadata, event_sink=sink)).is_success
    )
    assert json.loads(sink.events[0].to_json())["metadata"]["cyclic"] == {"self": "[cycle]"}
