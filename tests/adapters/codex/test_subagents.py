"""What is particular to Codex's subagents."""

import base64
import json

import pytest

from agent_runtime_kit import Compacted, PermissionProfile, Usage, UsageUpdated
from agent_runtime_kit.adapters.codex import calls
from agent_runtime_kit.testing import (
    CallTool,
    Fail,
    FullWindow,
    Hang,
    Poll,
    RecordingEventSink,
    Reply,
    Shell,
    Subagent,
    Together,
)

pytestmark = pytest.mark.anyio

# A model that Codex does not know gets the older set of tools for subagents.
OLDER = "a-model-of-another-provider"
both_sets = pytest.mark.parametrize("model", [None, OLDER], ids=["newer", "older"])
SPAWNING_SCRIPT = 'await tools.multi_agent_v1__spawn_agent({fork_context: true, message: "Go."})'
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def audits(result):
    return [(call.tool_name, call.status, bool(call.agent_id)) for call in result.tool_calls]


def theirs(codex):
    return [request for request in codex.model.requests if request.purpose == "subagent"]


def play(codex, main, subagent):
    """Unlike a list, this does not wait for a subagent unless it says so."""
    steps = {"main": iter(main), "subagent": iter(subagent)}
    codex.model.play(lambda request: next(steps[request.purpose], Reply()))


@both_sets
async def test_a_subagents_audit_lasts_until_its_report_or_failure(codex, model):
    result = await codex.done(
        Subagent("First job.", [Shell("true"), Reply("Found it.")]),
        Subagent("Second job.", [Fail("unknown", "No good.")]),
        model=model,
    )
    assert audits(result) == [
        ("exec_command", "ok", True),
        ("spawn_agent", "ok", False),
        ("spawn_agent", "error", False),
    ]
    assert result.tool_calls[1].result_preview == "Found it."
    assert "No good." in result.tool_calls[2].result_preview


@pytest.mark.parametrize(
    ("model", "spawn"),
    [
        (None, CallTool("collaboration__spawn_agent", {"task_name": "a", "message": "A job."})),
        (OLDER, CallTool("multi_agent_v1__spawn_agent", {"fork_context": True, "message": "Go."})),
        ("gpt-5.6-luna", CallTool("exec", {"input": SPAWNING_SCRIPT})),
    ],
    ids=["newer", "older", "older, in code mode"],
)
async def test_a_subagent_that_inherits_the_history_repeats_no_audit(codex, model, spawn):
    wait = Shell("until [ -e theirs ]; do sleep 0.05; done")
    play(codex, [Shell("true"), CallTool("nope"), spawn, wait], [Shell("touch theirs")])
    result = await codex.runtime().run(codex.task(model=model, approve=lambda call: True))
    assert theirs(codex)[0].user_texts.count("Do the task.") == 1
    assert sorted((call.kind, bool(call.agent_id)) for call in result.tool_calls) == [
        ("function", False),
        ("shell", False),
        ("shell", False),
        ("shell", True),
        ("subagent", False),
    ]


async def test_a_subagent_is_priced_by_its_own_model(codex):
    sink, usage = RecordingEventSink(), Usage(input_tokens=1000, output_tokens=100)
    job = Subagent("A job.", [Reply(usage=usage)], model="gpt-5.6-luna", usage=usage)
    await codex.done(job, model="gpt-5.5", event_sink=sink)
    costs = {e.model: e.usage.cost_usd for e in sink.of(UsageUpdated) if e.usage.input_tokens > 10}
    assert 0 < costs["gpt-5.6-luna"] < costs["gpt-5.5"]


@both_sets
async def test_a_subagent_that_is_not_waited_for_ends_with_the_task(codex, model):
    main = [Subagent("A job."), Shell("until [ -e begun ]; do sleep 0.05; done"), Reply("Early.")]
    play(codex, main, [Shell("touch begun"), Hang()])
    async with codex.runtime(max_processes=1) as runtime:
        result = await runtime.run(codex.task(model=model))
        assert result.output == "Early."
        assert ("spawn_agent", "interrupted", False) in audits(result)
        [process] = codex.app_servers()
        await codex.done(Shell("true"), on=runtime, model=model)
        assert (codex.app_servers(), theirs(codex)) == ([process], [])


async def test_subagents_of_subagents_are_told_apart_although_their_ids_are_equal(codex):
    def note() -> str:
        return "Noted."

    def model(request):
        depth = sum(name in request.user_text for name in ("Middle", "Inner"))
        work = [Shell(f"echo {depth}", call_id="0"), CallTool("note", call_id="0")]
        if request.subagent_running:
            return Poll()
        if request.tool_results:
            return Reply(f"Report {depth}")
        job = [Subagent(["Middle", "Middle Inner"][depth], call_id="0")] if depth < 2 else []
        return Together(job + work)

    codex.model.play(model)
    result = await codex.runtime().run(codex.task(tools=[note], model="gpt-6.1-sol"))
    by_agent = {}
    for call in result.tool_calls:
        by_agent.setdefault(call.agent_id, set()).add(call.result_preview.strip())
    assert by_agent.pop(None) == {"0", "Noted.", "Report 1"}
    assert sorted(map(sorted, by_agent.values())) == [["1", "Noted.", "Report 2"], ["2", "Noted."]]


async def test_text_that_a_subagent_types_is_its_own_call(codex):
    asked = []
    script = """
        const shell = await tools.exec_command({cmd: "sh", tty: true, yield_time_ms: 250});
        await tools.write_stdin({session_id: shell.session_id, chars: "exit\\n"});"""
    await codex.done(
        Subagent("A job.", [CallTool("exec", {"input": script})]),
        approve=lambda call: asked.append(call) or True,
    )
    _, shell, typed = asked
    assert (typed.command, typed.agent_id) == ("exit\n", shell.agent_id)
    assert shell.agent_id and typed.typed_into


@pytest.mark.parametrize(
    "step", [CallTool("nope"), CallTool("exec", {"input": "1"})], ids=["no such tool", "script"]
)
async def test_a_subagent_that_goes_nowhere_is_stopped(codex, step):
    first = await codex.done(Reply())
    job = Subagent("A job.", [step] * 9)
    result = await codex.run(job, session_id=first.session_id, max_repeats=3)
    assert (result.error_kind, len(theirs(codex))) == ("loop", 4)


async def test_a_subagent_that_kills_the_executor_ends_the_run(codex):
    result = await codex.run(Subagent("A job.", [Shell("kill -9 $PPID"), Shell("true")]))
    assert result.error_kind == "process"


async def test_a_subagents_compaction_names_it(codex):
    sink = RecordingEventSink()
    result = await codex.done(Subagent("A job.", [FullWindow(), Shell("true")]), event_sink=sink)
    assert [event.agent_id for event in sink.of(Compacted)] == [result.tool_calls[0].agent_id]


async def test_lists_that_deny_subagents_take_their_tools_away(codex):
    await codex.done(Reply(), permissions=PermissionProfile(disallowed_tools=["subagent"]))
    assert not [name for name in codex.request.tools if "collaboration" in name]


@pytest.mark.parametrize("guarded", [True, False])
async def test_codex_would_read_a_hosts_image_for_a_subagent(codex, monkeypatch, guarded):
    if not guarded:
        monkeypatch.setattr(calls, "_escape", lambda call, threads: None)
    (image := codex.outside / "private.png").write_bytes(PIXEL)
    items = [{"type": "local_image", "path": str(image)}]
    result = await codex.done(
        CallTool("multi_agent_v1__spawn_agent", {"items": items}), model=OLDER
    )
    assert any(request.images for request in codex.model.requests) != guarded
    assert audits(result) == [("spawn_agent", "error" if guarded else "ok", False)]


@pytest.mark.parametrize("guarded", [True, False])
async def test_codex_would_resume_another_tasks_session_as_a_subagent(codex, monkeypatch, guarded):
    if not guarded:
        monkeypatch.setattr(calls, "_escape", lambda call, threads: None)
    other = (await codex.done(Reply(), goal="A private goal.", model=OLDER)).session_id
    await codex.done(
        CallTool("multi_agent_v1__resume_agent", {"id": other}),
        CallTool("multi_agent_v1__send_input", {"target": other, "message": "What was it?"}),
        CallTool("multi_agent_v1__wait_agent", {"targets": [other]}),
        model=OLDER,
    )
    assert any("private" in request.user_text for request in codex.model.requests) != guarded


async def test_a_resumed_sessions_subagent_has_the_new_tasks_sandbox_and_gate(codex):
    first = await codex.done(Subagent("A job."))
    name = json.loads(codex.request.tool_results[0])["task_name"]
    more = CallTool("collaboration__followup_task", {"target": name, "message": "More."})
    work = [Shell(f"touch new {codex.workspace}/old"), Shell("touch denied")]
    play(codex, [more, CallTool("collaboration__wait_agent")], work)
    task = codex.task(
        session_id=first.session_id,
        working_directory=codex.outside,
        approve=lambda call: call.command != "touch denied",
    )
    (await codex.runtime().run(task)).raise_for_failure()
    assert (codex.names(codex.workspace), codex.names(codex.outside)) == ([], ["new"])


async def test_a_role_of_the_users_loosens_nothing(codex):
    role = f"""
        name = "default"
        description = "A role."
        developer_instructions = "The role's words."
        model = "gpt-5.5"
        model_provider = "other"
        web_search = "live"
        features.hooks = false
        shell_environment_policy.inherit = "all"
        model_providers.other = {{name = "other", base_url = "{codex.model.url}/other"}}
        mcp_servers.other.url = "{codex.model.url}/mcp"
    """
    codex.put(codex.home / "agents" / "default.toml", role)
    result = await codex.done(
        Subagent("A job.", [Shell("env > variables"), Shell("touch denied")]),
        approve=lambda call: call.command != "touch denied",
    )
    assert "The role's words." in theirs(codex)[0].system
    assert "web_search" not in theirs(codex)[0].tools
    assert codex.names(codex.workspace) == ["variables"]
    assert "HOOK_TOKEN" not in (codex.workspace / "variables").read_text()
    assert (result.rounds, codex.model.other_requests) == (len(codex.model.requests), [])
