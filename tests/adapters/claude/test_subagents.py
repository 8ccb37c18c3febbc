"""What is particular to Claude's subagents: the background, nesting, models and messages."""

import re

import pytest

from agent_runtime_kit import AgentTask, Compacted, PermissionProfile, Usage
from agent_runtime_kit.testing import CallTool, FullWindow, Poll, Reply, Shell, Subagent, Write

IN_THE_BACKGROUND = CallTool("Agent", {"description": "Count", "prompt": "Count the files."})


def delegating(main, work):
    """Start a subagent in the background, as a model does by default, and then play `main`."""

    def script(request):
        if request.purpose == "subagent":
            return work[len(request.tool_results)]
        return main(request) if request.tool_results else IN_THE_BACKGROUND

    return script


@pytest.mark.parametrize(("answer", "fields"), [("Seven.", {}), (7, {"output_type": int})])
def test_the_task_waits_for_a_subagent_in_the_background(run, model, workspace, answer, fields):
    work = [Shell("sleep 0.3; touch counted"), Write("note", "x"), Reply("THE-REPORT")]
    script = delegating(lambda r: Poll() if r.subagent_running else Reply(answer), work)
    result = run(script=script, max_repairs=0, **fields)
    assert (result.output, result.rounds) == (str(answer), len(model.requests))
    assert "THE-REPORT" in model.requests[-1].user_text
    assert {file.name for file in workspace.iterdir()} == {"counted", "note"}
    assert [(call.status, bool(call.agent_id)) for call in result.tool_calls] == [
        ("ok", False),
        ("ok", True),
        ("ok", True),
    ]


@pytest.mark.anyio
async def test_a_subagent_in_the_background_does_not_reach_the_next_task(model, workspace):
    def task(**fields):
        no_sandbox = PermissionProfile(disallowed_tools=["shell"])
        return AgentTask("Work.", working_directory=workspace, permissions=no_sandbox, **fields)

    work = [Write(f"file-{n}", "x", delay=0.1) for n in range(9)]
    async with model.runtime("claude", max_processes=1) as runtime:
        model.play(delegating(lambda request: Poll(), work))
        assert (await runtime.run(task(max_turns=4))).finish_reason == "max_turns"
        files = set(workspace.iterdir())
        model.play([Reply("Alone.", delay=0.3)])
        assert (await runtime.run(task())).output == "Alone."
    assert (len(model.requests), set(workspace.iterdir())) == (1, files)
    assert "Count" not in str(model.requests[0].body["messages"])


def test_a_subagents_server_and_a_monitor_do_not_hold_the_task(run):
    watch = {"description": "d", "timeout_ms": 600_000, "command": "sleep 600"}
    work = [Shell("sleep 600", background=True), Reply()]
    script = delegating(
        lambda r: Reply("fine") if r.tool_results[1:] else CallTool("Monitor", watch), work
    )
    assert run(script=script).output == "fine"


def test_a_message_continues_a_subagent(run, workspace):
    def script(request):
        if request.purpose == "subagent":
            asked = "One more." in request.user_text + request.system and not request.tool_results
            return Shell("touch more") if asked else Reply("Reported.")
        if not request.tool_results:
            return Subagent("Count the files.")
        if len(request.tool_results) == 1:
            agent = re.search(r"agentId: (\w+)", request.tool_results[0])[1]
            return CallTool("SendMessage", {"to": agent, "message": "One more."})
        return Reply()

    result = run(script=script)
    assert [(call.tool_name, call.status) for call in result.tool_calls] == [
        ("Agent", "ok"),
        ("SendMessage", "ok"),
        ("Bash", "ok"),
    ]
    assert (workspace / "more").exists()


def test_nested_subagents_are_audited_and_compact_as_themselves(run, model):
    paid, events = [], []

    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    inner = [CallTool("pay", {"amount": 2**70 + 1}), CallTool("Unknown"), FullWindow(), Shell(":")]
    outer = Subagent("The outer job.", [Subagent("The inner job.", inner)])
    result = run(outer, tools=[pay], event_sink=events.append, system="Spend little.")
    assert (result.is_success, paid) == (True, [2**70 + 1])
    *rest, second, first = result.tool_calls
    assert [call.status for call in rest] == ["ok", "denied", "ok", "ok"]
    (innermost,) = {call.agent_id for call in rest}
    assert len({first.agent_id, second.agent_id, innermost}) == 3
    assert [event.agent_id for event in events if isinstance(event, Compacted)] == [innermost]
    assert all("Spend little." in request.system for request in model.requests)


def test_a_subagent_is_priced_by_its_own_model(run, model):
    def cost(alias):
        work = [Reply(usage=Usage(input_tokens=50_000, output_tokens=0))]
        result = run(Subagent("Count.", work, model=alias), model="sonnet")
        assert alias in model.requests[1].model
        assert result.model == model.requests[0].model
        return result.usage.cost_usd

    assert cost("opus") > 2 * cost("haiku") > 0


@pytest.mark.parametrize("entry", ["subagent", "Agent", "Task"])
def test_a_deny_list_turns_subagents_off(run, model, entry):
    result = run(Subagent("Count."), permissions=PermissionProfile(disallowed_tools=[entry]))
    assert {request.purpose for request in model.requests} == {"main"}
    assert {"Agent", "SendMessage"}.isdisjoint(model.requests[0].tools)
    assert result.tool_calls[0].status != "ok"


@pytest.mark.parametrize("kind", ["fork", "Explore", "general-purpose"])
def test_each_kind_is_gated_also_below_another_in_the_background(run, model, workspace, kind):
    def script(request):
        last, prompt = "".join(request.tool_results[-1:]), request.user_text
        if request.purpose == "main":
            return Reply() if last else IN_THE_BACKGROUND
        if "INNER" not in prompt:
            inner = {"description": "d", "prompt": "INNER", "subagent_type": kind}
            return Reply() if last else CallTool("Agent", inner)
        if "Denied" in last:
            return Shell("touch yes; echo made")
        return Reply() if last == "made" else Shell("touch no")

    result = run(script=script, approve=lambda call: call.command != "touch no")
    assert [file.name for file in workspace.iterdir()] == ["yes"]
    assert sorted(call.status for call in result.tool_calls) == ["denied", "ok", "ok", "ok"]
    assert len({call.agent_id for call in result.tool_calls}) == 3
    assert (result.is_success, result.rounds) == (True, len(model.requests))
