"""What is particular to how Codex calls models and tools."""

import asyncio
import re
from pathlib import Path

import pytest

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.adapters.codex.profile import PROFILE
from agent_runtime_kit.testing import (
    CallTool,
    Edit,
    Hang,
    Poll,
    Reply,
    Shell,
    Write,
)

pytestmark = pytest.mark.anyio


def audits(result):
    return [(call.tool_name, call.status) for call in result.tool_calls]


def forbid_rm(codex):
    codex.put(
        codex.home / "rules" / "own.rules", 'prefix_rule(pattern=["rm"], decision="forbidden")'
    )


@pytest.mark.parametrize("model", ["gpt-5.5", "a-model-of-another-provider"])
async def test_models_without_code_mode_edit_and_run(codex, model):
    result = await codex.done(
        Write("file", "old\n"), Edit("file", "old", "new"), Shell("cat file"), model=model
    )
    assert "exec" not in codex.request.tools
    assert [call.status for call in result.tool_calls] == ["ok"] * 3
    assert result.tool_calls[-1].result_preview == "new\n"


async def test_each_call_inside_one_script_is_asked_about_and_audited(codex):
    script = """await Promise.allSettled([
        tools.exec_command({cmd: "touch yes"}), tools.exec_command({cmd: "touch no"})]);"""
    result = await codex.done(
        CallTool("exec", {"input": script}), approve=lambda call: call.command == "touch yes"
    )
    assert sorted(audits(result)) == [("exec_command", "denied"), ("exec_command", "ok")]
    assert [path.name for path in codex.workspace.iterdir()] == ["yes"]


async def test_the_model_does_not_poll_a_script_that_waits_for_approval(codex):
    calls_while_waiting = []

    async def approve(call):
        await asyncio.sleep(1.5)
        calls_while_waiting.append(len(codex.model.requests))
        return True

    def model(request):
        if not request.tool_results:
            script = '// @exec: {"yield_time_ms": 500}\nawait tools.exec_command({cmd: "true"});'
            return CallTool("exec", {"input": script})
        running = re.match(r"Script running with cell ID (\S+)", request.tool_results[-1])
        return CallTool("wait", {"cell_id": running[1]}) if running else Reply()

    codex.model.play(model)
    result = await codex.runtime().run(codex.task(approve=approve))
    assert calls_while_waiting == [1]
    assert audits(result) == [("exec_command", "ok")]


async def test_a_resumed_session_audits_a_command_that_codex_refuses(codex):
    forbid_rm(codex)
    first = await codex.done(Reply())
    result = await codex.done(Shell("rm file"), Shell("true"), session_id=first.session_id)
    assert sorted(audits(result)) == [("exec_command", "error"), ("exec_command", "ok")]


@pytest.mark.parametrize("model", [None, "gpt-5.5"], ids=["code mode", "direct"])
async def test_a_build_that_is_polled_in_separate_calls_has_one_audit(codex, model):
    def script(request):
        if len(request.tool_results) == 2:
            (codex.workspace / "finish").touch()
        if not request.tool_results:
            return Shell("until [ -e finish ]; do sleep 0.05; done; echo built", yield_after=0.25)
        if not request.command_running:
            return Reply("Built.")
        return Poll()

    codex.model.play(script)
    result = await codex.runtime().run(codex.task(model=model, max_repeats=2))
    assert (result.finish_reason, result.rounds) == ("done", 4)
    assert audits(result) == [("exec_command", "ok")]
    assert result.tool_calls[0].result_preview == "built\n"


async def test_a_silent_model_stalls_while_a_server_runs(codex):
    result = await codex.run(Shell("sleep 300", background=True), Hang(), stall_timeout=2)
    assert (result.finish_reason, len(codex.model.requests)) == ("timed_out", 2)


async def test_a_server_that_is_left_running_does_not_spoil_the_run(codex):
    result = await codex.done(Shell("sleep 300", background=True), Shell("true"), Reply("Up."))
    assert result.output == "Up."
    assert sorted(audits(result)) == [("exec_command", "interrupted"), ("exec_command", "ok")]


@pytest.mark.parametrize(
    "step", [CallTool("nope"), CallTool("exec", {"input": "1"})], ids=["no such tool", "script"]
)
async def test_a_resumed_session_that_goes_nowhere_is_stopped(codex, step):
    first = await codex.done(Reply())
    codex.model.play(lambda request: step)
    result = await codex.runtime().run(codex.task(session_id=first.session_id, max_repeats=3))
    assert (result.error_kind, len(codex.model.requests)) == ("loop", 3)
    assert audits(result) == [("nope", "error")] * 3 * (step.name == "nope")


async def test_different_scripts_that_only_compute_are_no_loop(codex):
    scripts = [CallTool("exec", {"input": f"text({n})"}) for n in range(4)]
    assert (await codex.done(*scripts, max_repeats=2)).rounds == 5


async def test_approve_sees_every_path_of_a_patch(codex):
    codex.put(codex.workspace / "b", "x\n")
    changes = "*** Add File: a\n+x\n*** Update File: b\n*** Move to: c d\n@@\n-x\n+y"
    patch = f"*** Begin Patch\n{changes}\n*** End Patch"
    asked = []
    await codex.done(
        CallTool("apply_patch", {"input": patch}), approve=lambda c: asked.append(c.paths) or True
    )
    assert asked == [(Path("a"), Path("b"), Path("c d"))]
    assert (codex.workspace / "c d").read_text() == "y\n"


async def test_a_call_that_codex_itself_refuses_is_audited_with_the_reason(codex):
    forbid_rm(codex)
    result = await codex.done(Shell("rm file"), CallTool("view_image", {"path": "none.png"}))
    assert audits(result) == [("exec_command", "error"), ("view_image", "error")]
    assert "forbid" in result.tool_calls[0].result_preview


async def test_function_tools_stay_out_of_javascript_which_would_round_integers(codex):
    def echo(number: int) -> int:
        return number

    script = f"text(await tools.mcp__kit__echo({{number: {2**60 + 1}}}));"
    result = await codex.done(
        CallTool("exec", {"input": script}), CallTool("echo", {"number": 2**60 + 1}), tools=[echo]
    )
    assert audits(result) == [("echo", "error"), ("echo", "ok")]
    assert result.tool_calls[1].result_preview == str(2**60 + 1)


@pytest.mark.parametrize("approve", [None, lambda call: True], ids=["unattended", "approve"])
async def test_another_providers_search_is_offered_online_unless_approve_must_see_it(
    codex, approve
):
    online = PermissionProfile(network=True)
    await codex.done(Reply(), model="gpt-5.5", permissions=online, approve=approve)
    assert ("web_search" in codex.request.tools) == (approve is None)


@pytest.mark.parametrize("network", [False, True])
async def test_the_model_is_told_when_it_is_offline(codex, network):
    await codex.done(Reply(), permissions=PermissionProfile(network=network))
    assert ("cannot reach the network" in codex.request.system) != network
    assert "sandbox_mode" not in codex.request.system


async def test_the_model_cannot_pass_its_own_program_as_the_shell(codex):
    codex.put(codex.workspace / "bash", "#!/bin/sh\ntouch theirs\n").chmod(0o755)
    shells = ["./bash", str(codex.workspace / "bash"), "python3"]
    await codex.done(*(CallTool("exec_command", {"cmd": "touch ours", "shell": s}) for s in shells))
    assert codex.names(codex.workspace) == ["bash", "ours"]


@pytest.mark.parametrize("model", [None, "gpt-5.5", "a-model-of-another-provider"])
async def test_the_longest_inline_result_reaches_every_model_whole(codex, model):
    def report() -> str:
        return text

    text = "".join(f"{n:07}\n" for n in range(PROFILE.max_tool_result // 8))
    await codex.done(CallTool("report"), tools=[report], model=model)
    assert text in codex.tool_output


async def test_the_clock_works_in_the_default_mode_and_is_audited(codex):
    now = CallTool("exec", {"input": "text(await tools.clock__curr_time({}))"})
    result = await codex.done(now, CallTool("clock__sleep", {"duration_ms": 10}))
    assert audits(result) == [("curr_time", "ok"), ("sleep", "ok")]
