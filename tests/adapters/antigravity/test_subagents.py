"""Antigravity's own ways to delegate. The conformance suite has what holds for every vendor."""

import re
import threading
import time
from dataclasses import replace

import pytest

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.testing import (
    CallTool,
    Empty,
    Fail,
    Hang,
    OutputLimit,
    Poll,
    Reply,
    Shell,
    Subagent,
    Together,
    Write,
)
from agent_runtime_kit.testing.conformance.sessions import png
from tests.adapters.antigravity.support import audits, found, in_order, manage


def invoke(**changes):
    job = {"TypeName": "self", "Role": "Helper", "Prompt": "Do your part."}
    return CallTool("invoke_subagent", {"Subagents": [job | changes]})


def team(main, subagent):
    """Each list has a step for every request of its agent."""
    scripts = {"main": in_order(*main), "subagent": in_order(*subagent)}
    return lambda request: scripts[request.purpose](request)


def report(text):
    def step(request):
        parent = re.search(r'"parent", id: "(\w+)"', request.system)[1]
        return CallTool("send_message", {"Recipient": parent, "Message": text})

    return step


def once(event, step):
    return lambda request: event.wait(20) and (step(request) if callable(step) else step)


def mains(model):
    return [request for request in model.requests if request.purpose == "main"]


def test_a_report_by_message_is_judged_and_reaches_the_main_agent(run, model):
    work = in_order(report("Refuse me."), report("It is 42."))
    result = run(
        Subagent("Do your part.", work),
        Reply("Over."),
        approve=lambda call: "Not that." if "Refuse" in str(call.arguments) else True,
    )
    theirs = [(audit.tool_name, audit.status) for audit in result.tool_calls if audit.agent_id]
    assert theirs == [("send_message", "denied"), ("send_message", "ok")]
    heard = str(mains(model)[-1].body)
    assert (result.output, "It is 42." in heard, "Refuse me." in heard) == ("Over.", True, False)
    assert "Not that." in [r for r in model.requests if r.purpose != "main"][1].tool_results[0]
    (launch,) = (audit for audit in result.tool_calls if not audit.agent_id)
    assert result.tool_calls[-1].agent_id in launch.result_preview


@pytest.mark.parametrize("mode", ["default", "permissive"])
def test_the_kinds_that_escape_the_hooks_do_not_start(run, model, mode):
    free = {"name": "free", "description": "x", "system_prompt": "x", "enable_write_tools": True}
    result = run(
        CallTool("define_subagent", free),
        invoke(TypeName="free"),
        invoke(TypeName="research"),
        invoke(typename="free"),
        invoke(Workspace="branch"),
        invoke(workspace="share"),
        permissions=PermissionProfile(mode=mode),
    )
    assert [status for _, status in audits(result)] == ["denied"] * 6
    assert model.requests == mains(model)
    assert "Only the subagent 'self'" in model.requests[1].tool_results[0]


def test_a_task_that_rules_out_subagents_is_offered_none(run, model):
    run(permissions=PermissionProfile(disallowed_tools=["subagent"]))
    assert [name for name in model.requests[0].tools if re.search("subagent|message", name)] == []


def test_a_subagents_commands_have_terminals_logs_and_gated_input(run, model, workspace):
    line = {"Cwd": str(workspace), "WaitMsBeforeAsync": 10_000, "RunPersistent": True}
    work = in_order(
        CallTool("run_command", {"CommandLine": "export WORD=kept", **line}),
        lambda request: CallTool(
            "run_command",
            {"CommandLine": "touch $WORD", **line}
            | {"RequestedTerminalID": found(r"Terminal ID: (\S+)", request)},
        ),
        Shell("bash", yield_after=0.2),
        manage("send_input", Input="touch forbidden\n"),
        manage("send_input", Input="touch typed\n"),
        Shell("until [ -e typed ]; do sleep 0.05; done"),
        lambda request: Shell("cp " + found(r"file://(\S+\.log)", request) + " log"),
    )
    result = run(
        Subagent("Do your part.", work),
        Reply("Over."),
        approve=lambda call: "forbidden" not in (call.command or ""),
    )
    # The shell that the subagent left running holds up neither its report nor the answer.
    assert (result.output, audits(result)[-1]) == ("Over.", ("run_command", "interrupted"))
    assert {file.name for file in workspace.iterdir()} == {"kept", "typed", "log"}


def test_equal_calls_of_two_agents_each_get_their_own_result(run, model):
    def whoami() -> str:
        """Say hello."""
        return "hello"

    work = [CallTool("whoami", call_id="same")] * 4
    result = run(
        Together([Subagent(f"You are {name}.", work) for name in ("first", "second")]),
        tools=[whoami],
        approve=lambda call: f"No, {call.agent_id}." if call.agent_id else True,
    )
    assert len(result.tool_calls) == 10
    for request in (request for request in model.requests if request.purpose == "subagent"):
        agent = re.search(r"Conversation ID: (\w+)", request.system)[1]
        assert all(agent in text for text in request.tool_results)


@pytest.mark.parametrize("fault", [Fail("unknown"), Fail("server"), OutputLimit()])
def test_a_subagent_whose_model_fails_tells_the_main_agent(run, model, fault):
    result = run(Subagent("Do your part.", [fault]), Reply("Over."))
    assert (result.error, result.output) == (None, "Over.")
    assert "I had to stop." in str(mains(model)[-1].body)


def test_a_subagent_that_only_gives_empty_replies_ends_the_run(run):
    assert run(Subagent("Do your part.", [Empty()]), max_repeats=3).error_kind == "loop"


def test_a_subagent_that_only_makes_invalid_calls_ends_no_other_agent(run):
    work = [CallTool(f"missing_{number}") for number in range(9)]
    result = run(Subagent("Do your part.", work), Reply("Over."), max_repeats=3, timeout=15)
    assert (result.error, result.output) == (None, "Over.")


def test_a_subagent_that_tries_to_kill_the_others_work_holds_up_nothing(run, workspace):
    tasks = []

    def delegate(request):
        tasks.append(found(r"task id: (\S+)", request))
        return Subagent("Do your part.", work)

    work = in_order(
        CallTool("manage_subagents", {"Action": "kill_all"}),
        lambda request: CallTool("manage_task", {"Action": "kill", "TaskId": tasks[0]}),
        Shell("touch theirs"),
    )
    waiting = Shell("until [ -e theirs ]; do sleep 0.05; done", yield_after=0.1)
    result = run(in_order(waiting, delegate), timeout=15)
    assert (result.error, (workspace / "theirs").exists()) == (None, True)
    assert ("manage_task", "error") in audits(result)


def test_no_command_starts_while_another_agents_tool_has_a_path_open(run, workspace):
    (source := workspace / "source.png").write_bytes(png(0))
    drawing, ran_meanwhile = threading.Event(), []
    draw = CallTool(
        "generate_image", {"Prompt": "A logo", "ImageName": "logo", "ImagePaths": [str(source)]}
    )
    agents = team([invoke(), draw], [once(drawing, Shell("touch theirs"))])

    def play(request):
        if not request.images:
            return agents(request)
        drawing.set()
        time.sleep(1)
        ran_meanwhile.append((workspace / "theirs").exists())
        return Reply()

    assert run(play, permissions=PermissionProfile(network=True)).is_success
    assert (ran_meanwhile, (workspace / "theirs").exists()) == ([False], True)


def test_only_the_main_agent_gives_the_typed_answer(run, model):
    def answer(request):
        return model.render(Reply(1), replace(request, schema=mains(model)[0].schema))

    assert run(Subagent("Do your part.", in_order(answer)), Reply(2), output_type=int).unwrap() == 2
    assert any("Only the main agent" in str(request.tool_results) for request in model.requests)


@pytest.mark.parametrize("busy_with", ["command", "function", "model"])
@pytest.mark.parametrize("way", ["kill", "kill_all", "typed answer"])
def test_a_busy_subagent_can_be_ended_and_the_main_agent_goes_on(run, workspace, way, busy_with):
    busy, over = threading.Event(), threading.Event()

    def wait() -> str:
        """Wait."""
        busy.set()
        return str(over.wait(20))

    def begin(request):
        if busy_with != "function":
            threading.Timer(0.3, busy.set).start()
        return {"command": Shell("sleep 303"), "function": CallTool("wait")}.get(busy_with, Hang())

    def end(request):
        agent = found(r'conversationId": +"(\w+)', request)
        kill = CallTool("manage_subagents", {"Action": way, "ConversationIds": [agent]})
        return Reply(1) if way == "typed answer" else kill

    def go_on(request):
        over.set()
        return Shell(
            "while grep -qs 'sleep.30[3]' /proc/*/cmdline; do sleep 0.05; done; touch ours"
        )

    result = run(
        team([invoke(), once(busy, end), go_on, Reply(2)], [begin, Write("theirs", "x")]),
        tools=[wait],
        output_type=int,
        verify=lambda result: None if result.parsed_output == 2 else "Try 2.",
        timeout=20,
    )
    assert (result.error, result.parsed_output) == (None, 2)
    assert [file.name for file in workspace.iterdir()] == ["ours"]


@pytest.mark.anyio
async def test_steering_leaves_a_subagent_at_work(model, workspace):
    async def pause() -> str:
        """Wait for the user."""
        await running.steer("Go left.")
        return "paused"

    def main(request):
        if not request.tool_results:
            return Together([Subagent("Do your part.", work), CallTool("pause")])
        if "Go left." in request.user_text and not (workspace / "heard").exists():
            return Write("heard", "x")
        return Poll() if request.subagent_running else Reply("Over.")

    work = [Shell("until [ -e heard ]; do sleep 0.05; done; touch theirs")]
    model.play(main)
    task = AgentTask("Work.", working_directory=workspace, tools=[pause], timeout=30)
    async with model.runtime("antigravity").stream(task) as running:
        async for _ in running:
            pass
    assert (running.result.output, (workspace / "theirs").exists()) == ("Over.", True)


def test_a_session_with_subagents_resumes_and_forks_as_the_main_agent(run, model):
    first = run(Subagent("Do your part.", [Reply("It is 42.")]), Reply("Over."))
    for fork in (True, False):
        assert run(Reply("Again."), session_id=first.session_id, fork_session=fork).is_success
        assert [request.purpose for request in model.requests] == ["main"]
        assert "It is 42." in str(model.requests[0].body)
