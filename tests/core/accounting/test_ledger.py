from hypothesis import given
from hypothesis import strategies as st

import agent_runtime_kit as kit
from agent_runtime_kit._core.accounting.ledger import Ledger
from agent_runtime_kit._core.accounting.redaction import Redactor
from agent_runtime_kit._values.ending import Ending

ids = st.sampled_from("abcd")
updates = st.one_of(
    st.tuples(st.just("add_text"), st.just(kit.OutputDelta), st.text("sx", max_size=4)),
    st.tuples(st.just("open_call"), ids.map(lambda id: kit.ToolCall(id, "tool", "read"))),
    st.tuples(st.just("close_call"), ids, st.sampled_from(kit.ToolStatus), st.just("out")),
    st.tuples(st.just("add_model_call"), st.builds(kit.Usage, st.integers(0, 99)), st.none()),
    st.tuples(st.just("open_session"), ids),
    st.tuples(st.just("add_notice"), ids, st.just({})),
    st.tuples(st.just("start")),
)


@given(st.lists(updates, max_size=30), st.lists(updates, max_size=5))
def test_the_rules_hold_for_any_updates_in_any_order(before, after):
    events = []
    ledger = Ledger("fake", kit.AgentTask("g"), Redactor(["secret"]), [events.append], {})
    for method, *arguments in before:
        getattr(ledger, method)(*arguments)
    ledger.announce(result := ledger.close(Ending()))
    for method, *arguments in after:
        getattr(ledger, method)(*arguments)

    def of(event_type):
        return [event for event in events if isinstance(event, event_type)]

    assert [event.seq for event in events] == list(range(len(events)))
    assert (of(kit.TaskStarted), of(kit.TaskCompleted)) == ([events[0]], [events[-1]])
    requested = {event.call.call_id: event.seq for event in of(kit.ToolRequested)}
    assert len(requested) == len(of(kit.ToolRequested)) == len(of(kit.ToolCompleted))
    assert all(requested.pop(e.audit.call_id) < e.seq for e in of(kit.ToolCompleted))
    assert result.tool_calls == tuple(event.audit for event in of(kit.ToolCompleted))
    assert result.usage == sum((event.usage for event in of(kit.UsageUpdated)), kit.Usage())
    assert result.rounds == len(of(kit.UsageUpdated))
    sent = "".join(update[2] for update in before if update[0] == "add_text")
    assert "".join(event.text for event in of(kit.OutputDelta)) == sent
    assert [kit.event_from_json(event.to_json()) for event in events] == events
