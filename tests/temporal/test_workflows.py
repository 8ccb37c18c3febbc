"""What a workflow sees, on a real server with the fake runtime."""

import dataclasses
import os
from datetime import date, timedelta
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.exceptions import CancelledError
from temporalio.worker import Replayer

from agent_runtime_kit import (
    AgentResult,
    AgentTask,
    AvailabilityReason,
    Checkpoint,
    FakeAgentRuntime,
    FallbackRuntime,
    McpServerConfig,
    RuntimeAvailability,
    Usage,
)
from agent_runtime_kit.temporal import AgentPlugin, Ceiling
from agent_runtime_kit.testing import CallTool, Fail, Hang, RecordingEventSink, Reply, Write
from tests.temporal.support import events, failure_of, last_heartbeats, until
from tests.temporal.workflows import ALL, Built, Call, Chain, Foreign, Many, One, Release

pytestmark = pytest.mark.anyio

STEP = Usage(input_tokens=90, output_tokens=10, cost_usd=0.1)


def failing(times, kind="server", retry_after=None):
    """Each attempt edits a file, and the first ones then fail."""
    failures = iter(range(times))

    def script(request):
        if not request.tool_results:
            return Write("a.txt", "a", usage=STEP)
        if next(failures, None) is None:
            return Reply("Done.", usage=STEP)
        return Fail(kind, retry_after=retry_after)

    return FakeAgentRuntime(script=script, max_retries=0)


def releasing(day):
    answer = {"day": day, "has_token": True}
    return FakeAgentRuntime(script=lambda request: Reply(answer if request.schema else "A plan."))


async def test_a_workflow_fans_out_and_gets_each_tasks_own_result(serve, execute):
    async with serve(FakeAgentRuntime(script=lambda request: Reply(request.user_text.upper()))):
        calls = [Call(task=AgentTask(f"job {n}", task_id=str(n))) for n in range(5)]
        results = await execute(Many, calls)
    assert [(r.task_id, r.unwrap()) for r in results] == [(str(n), f"JOB {n}") for n in range(5)]


async def test_a_workflow_chains_sessions_gets_typed_answers_and_replays(serve, start, repos):
    (repos / "shop").mkdir()
    async with serve(releasing("2030-01-01")) as runtime:
        handle = await start(Chain)
        result = await handle.result()
    assert result.unwrap() == Release(day=date(2030, 1, 1), has_token=True)
    first, second = runtime.tasks
    assert first.working_directory == repos / "shop"
    assert second.goal == first.task_id  # The default id was the same on replay.
    assert second.session_id == result.session_id
    replayer = Replayer(workflows=ALL, plugins=[AgentPlugin()])
    await replayer.replay_workflow(await handle.fetch_history())


async def test_an_answer_that_the_types_own_validator_rejects_is_a_failure(serve, execute, repos):
    (repos / "shop").mkdir()
    async with serve(releasing("2030-01-04")):
        result = await execute(Chain)
    assert (result.finish_reason, result.error_kind) == ("failed", "invalid_output")
    assert "Friday" in result.error


async def test_the_worker_binds_tools_sinks_and_named_servers(serve, execute, repos):
    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    async def bind(task):
        return dataclasses.replace(task, tools=[double], event_sink=sink)

    sink, notes = RecordingEventSink(), McpServerConfig("notes", "notes-server")
    ceiling = Ceiling([repos], mcp_servers=[notes, McpServerConfig("wiki", "wiki-server")])
    runtime = FakeAgentRuntime(script=[CallTool("double", {"number": 21})])
    async with serve(runtime, bind=bind, ceiling=ceiling):
        result = await execute(One, Call(task=AgentTask("Go"), servers=["notes"]))
    assert result.tool_calls[0].result_preview == "42"
    assert sink.events[-1].name == "agent.task.completed"
    assert runtime.tasks[0].mcp_servers == (notes,)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (Call(task=AgentTask("Go", working_directory="..")), "UnsupportedTaskInput", "ceiling"),
        (Call(task=AgentTask("Go", working_directory="no")), "UnsupportedTaskInput", "create it"),
        (Call(task=AgentTask("Go", session_id="a-persons")), "UnsupportedTaskInput", "session_id"),
        (Call(task=AgentTask("Go"), servers=["notes"]), "UnsupportedTaskInput", "no server"),
        (Call(task=AgentTask("Go"), runtime="codex"), "RuntimeNotRegistered", "Use one of: fake"),
    ],
)
async def test_a_refusal_raises_the_kits_error_and_is_not_retried(serve, start, call, error, words):
    async with serve(FakeAgentRuntime()) as runtime:
        handle = await start(One, call.model_copy(update={"attempts": 5}))
        failure = await failure_of(handle)
    assert failure.type == f"{error}Error"
    assert words in failure.message
    assert [event.attempt for event in await events(handle, "activity_task_started")] == [1]
    assert runtime.requests == []


async def test_a_missing_login_raises_with_its_fix(serve, start):
    state = RuntimeAvailability("fake", False, AvailabilityReason.MISSING_CREDENTIALS, "Log in.")
    async with serve(FakeAgentRuntime(availability=state)):
        failure = await failure_of(await start(One, Call(task=AgentTask("Go"), attempts=5)))
    assert failure.type == "AgentRuntimeUnavailableError"
    assert failure.message == "fake is unavailable: Log in."


@pytest.mark.parametrize(
    "request_",
    [
        {"runtime": "fake", "task": {"goal": "Go", "mcp_servers": [{"name": "x", "command": "x"}]}},
        {"runtime": "fake", "task": {"goal": "Go", "output_type": "str"}},
        {"runtime": "fake", "task": {"goal": "Go", "colour": "red"}},
        "no request",
    ],
)
async def test_the_worker_checks_a_request_that_did_not_come_through_run_agent(
    serve, start, request_
):
    async with serve(FakeAgentRuntime()) as runtime:
        failure = await failure_of(await start(Foreign, request_))
    assert failure.cause.non_retryable
    assert runtime.tasks == []


async def test_a_task_waits_for_an_agent_above_it_that_could_swap_its_folder_for_a_link(
    serve, start, client, repos, tmp_path
):
    (repos / "shop").mkdir()
    async with serve(FakeAgentRuntime(script=[Hang()])) as runtime:
        outers = [await start(One, Call(task=AgentTask("Outer"))) for _ in range(2)]
        await until(lambda: len(runtime.requests) == 2)  # One folder is no nesting.
        inner = await start(One, Call(task=AgentTask("Inner", working_directory="shop")))
        await until(lambda: last_heartbeats(client, inner))
        (repos / "shop").rmdir()
        (repos / "shop").symlink_to(tmp_path)
        for outer in outers:
            await outer.cancel()
        assert "ceiling" in (await failure_of(inner)).message
    assert [task.goal for task in runtime.tasks] == ["Outer", "Outer"]


async def test_there_is_one_attempt_by_default(serve, execute):
    async with serve(failing(1)) as runtime:
        result = await execute(One, Call(task=AgentTask("Go")))
    assert (result.error_kind, result.retryable, result.usage) == ("server", True, STEP)
    assert len(runtime.tasks) == 1


@pytest.mark.parametrize(("kind", "wait"), [("authentication", None), ("quota", 3600)])
async def test_a_failure_that_is_not_retryable_is_not_retried(serve, execute, kind, wait):
    async with serve(failing(1, kind, wait)) as runtime:
        result = await execute(One, Call(task=AgentTask("Go"), attempts=5))
    assert (result.error_kind, result.retry_after) == (kind, wait)
    assert len(runtime.tasks) == 1


@pytest.mark.parametrize(("named", "delay"), [(600, 600), (0.001, 0), (None, 0), (1e30, 86400)])
async def test_a_named_wait_delays_the_retry_and_never_hastens_it(serve, start, named, delay):
    # The deadline comes before a long wait ends, so Temporal gives up at once.
    call = Call(task=AgentTask("Go"), attempts=2, deadline=timedelta(seconds=100))
    async with serve(failing(2, "rate_limit", named)) as runtime:
        handle = await start(One, call)
        result = await handle.result()
    [failed] = await events(handle, "activity_task_failed")
    assert failed.failure.application_failure_info.next_retry_delay.ToNanoseconds() == delay * 10**9
    assert (result.error_kind, result.retry_after) == ("rate_limit", named)
    assert len(runtime.tasks) == (1 if delay else 2)


async def test_heartbeats_go_on_while_the_kit_waits_out_a_failure(serve, execute):
    script = [Fail("rate_limit", retry_after=4), Reply("Done.")]
    async with serve(FakeAgentRuntime(script=script, max_retries=None)):
        result = await execute(One, Call(task=AgentTask("Go"), heartbeat=3))
    assert result.unwrap() == "Done."


@pytest.mark.parametrize("name", ["chain", "failed"])
async def test_a_history_of_the_first_release_replays(name):
    history = Path(__file__).with_name("stored_v1").joinpath(f"{name}.json").read_text()
    replayer = Replayer(workflows=ALL, plugins=[AgentPlugin()])
    await replayer.replay_workflow(WorkflowHistory.from_json(name, history))


async def test_a_retry_resumes_the_session_with_what_is_left_of_the_limits(serve, execute):
    task = AgentTask("Go", budget_usd=1, budget_tokens=1000, max_turns=10)
    async with serve(failing(2)) as runtime:
        result = await execute(One, Call(task=task, attempts=5))
    assert [(t.budget_usd, t.budget_tokens, t.max_turns, t.session_id) for t in runtime.tasks] == [
        (1, 1000, 10, None),
        (0.9, 900, 9, result.session_id),
        (0.8, 800, 8, result.session_id),
    ]
    assert result.is_success
    assert (result.cost_usd, result.rounds, result.metadata["attempt"]) == (0.4, 4, 3)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"budget_usd": 0.25}, "budget_exceeded"), ({"max_turns": 3}, "max_turns")],
)
async def test_retries_end_with_the_budget(serve, execute, limit, reason):
    async with serve(failing(100)):
        result = await execute(One, Call(task=AgentTask("Go", **limit), attempts=100))
    assert (result.finish_reason, result.cost_usd) == (reason, 0.3)


async def test_a_retry_starts_afresh_if_the_vendor_never_saved_the_session(serve, execute):
    steps = iter([Fail("server"), Fail("session_not_found"), Reply("Done.")])
    async with serve(FakeAgentRuntime(script=lambda _: next(steps), max_retries=0)) as runtime:
        result = await execute(One, Call(task=AgentTask("Go"), attempts=2))
    assert result.is_success
    assert [task.session_id is None for task in runtime.tasks] == [True, False, True]


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def playing(*steps):
    """One script for all attempts. A function among the steps is someone else at work."""
    pending = iter(steps)

    def script(_):
        while callable(step := next(pending)):
            step()
        return step

    return FakeAgentRuntime(script=script, max_retries=0)


async def test_a_retry_without_its_session_starts_from_the_checkpoint(serve, execute, repos):
    (repos / "notes").write_text("mine")
    runtime = playing(
        *(Write("notes", "first"), Fail("server")),
        *(Write("half", "second"), Fail("server")),
        lambda: (repos / "theirs").write_text("since"),
        Fail("session_not_found"),
        *(Write("whole", "third"), Reply()),
    )
    async with serve(runtime):
        result = await execute(One, Call(task=AgentTask("Go"), attempts=3))
    assert contents(repos) == {"notes": "mine", "theirs": "since", "whole": "third"}
    assert "taken back" in runtime.tasks[-1].goal and "checkpoint_ids" not in result.metadata
    assert result.undo().files == ("whole",)


async def test_a_retry_keeps_a_file_that_someone_has_changed_since(serve, execute, repos):
    runtime = playing(
        *(Write("notes", "first"), Write("half", "first"), Fail("server")),
        lambda: (repos / "notes").write_text("theirs"),
        *(Fail("session_not_found"), Reply()),
    )
    async with serve(runtime):
        result = await execute(One, Call(task=AgentTask("Go"), attempts=2))
    assert result.is_success and contents(repos) == {"notes": "theirs", "half": "first"}
    assert "Check the state" in runtime.tasks[-1].goal


async def test_a_retry_keeps_the_work_of_a_run_beside_it(serve, execute, repos):
    other = FakeAgentRuntime(script=[Write("theirs", "meanwhile")])
    runtime = playing(
        Write("half", "first"),
        lambda: other.run_sync(AgentTask("Other", working_directory=repos)),
        *(Fail("server"), Fail("session_not_found"), Reply()),
    )
    async with serve(runtime):
        await execute(One, Call(task=AgentTask("Go"), attempts=2))
    assert contents(repos) == {"half": "first", "theirs": "meanwhile"}


async def test_a_resumed_task_names_the_checkpoint_of_each_attempt(serve, execute, repos):
    runtime = playing(Write("a", ""), Fail("server"), Write("b", ""), Fail("server"), Reply())
    async with serve(runtime):
        result = await execute(One, Call(task=AgentTask("Go"), attempts=3))
    ids = result.metadata["checkpoint_ids"]
    assert (result.checkpoint_id, result.untouched) == (ids[0], False)
    assert [Checkpoint.open(name).undo().files for name in ids] == [("b",), ("a",)]


async def test_an_isolated_retry_starts_on_a_new_copy(serve, execute, repos):
    runtime = playing(Write("half", ""), Fail("server"), Write("whole", ""), Reply())
    async with serve(runtime):
        task = AgentTask("Go", isolated=True, compact_at=90_000)
        result = await execute(One, Call(task=task, attempts=2))
    assert [(task.session_id, task.compact_at) for task in runtime.tasks] == [(None, 90_000)] * 2
    assert (contents(repos), len(Checkpoint.all(repos))) == ({}, 1)
    assert result.apply().files == ("whole",)


async def test_a_worker_serves_a_fallback_and_retries_it_from_the_checkpoint(serve, execute, repos):
    first = playing(Write("a", ""), Fail("quota"), Fail("quota"))
    second = playing(Write("b", ""), Fail("server"), Write("c", ""), Reply())
    async with serve(FallbackRuntime([first, second])):
        result = await execute(One, Call(task=AgentTask("Go"), attempts=2))
    assert result.is_success and (contents(repos), result.rounds) == ({"c": ""}, 4)


async def test_changes_are_not_tracked_over_retries_so_that_is_refused(serve, start):
    async with serve(FakeAgentRuntime()):
        call = Call(task=AgentTask("Go", track_changes=True), attempts=2)
        assert "track_changes" in (await failure_of(await start(One, call))).message


async def test_heartbeats_carry_progress_and_a_cancellation_stops_the_agent(serve, start, client):
    sink = RecordingEventSink()
    runtime = FakeAgentRuntime(script=[Write("a.txt", "a", usage=STEP), Hang()])
    async with serve(runtime, bind=lambda task: dataclasses.replace(task, event_sink=sink)):
        handle = await start(One, Call(task=AgentTask("Go"), heartbeat=600))

        async def metered():
            return [beat for beat in await last_heartbeats(client, handle) if beat["rounds"]]

        [beat] = await until(metered)
        await handle.cancel()
        assert isinstance(await failure_of(handle), CancelledError)
        result = sink.events[-1].result
    assert result.finish_reason == "interrupted"
    assert (beat["session_id"], Usage(**beat["usage"])) == (result.session_id, STEP)


async def test_temporals_deadline_is_a_timed_out_result_and_stops_the_agent(serve, execute):
    sink = RecordingEventSink()
    runtime = FakeAgentRuntime(script=[Hang()])
    async with serve(runtime, bind=lambda task: dataclasses.replace(task, event_sink=sink)):
        result = await execute(One, Call(task=AgentTask("Go"), deadline=timedelta(seconds=3)))
        await until(lambda: sink.events[-1].name == "agent.task.failed")
    assert (result.finish_reason, result.retryable) == ("timed_out", False)


async def test_a_file_name_that_is_no_unicode_does_not_cost_the_result(serve, execute, repos):
    def make() -> None:
        """Make a file."""
        (repos / os.fsdecode(b"caf\xe9.txt")).write_text("new")

    runtime = FakeAgentRuntime(script=[CallTool("make")])
    async with serve(runtime, bind=lambda task: dataclasses.replace(task, tools=[make])):
        result = await execute(One, Call(task=AgentTask("Go", track_changes=True)))
    assert result.is_success
    assert [artifact.path[:3] for artifact in result.artifacts] == ["caf"]


async def test_a_stopped_worker_hands_its_task_to_one_that_lacks_the_session(serve, start):
    async with serve(FakeAgentRuntime(script=[Write("a.txt", "a", usage=STEP), Hang()])) as first:
        handle = await start(One, Call(task=AgentTask("Go", budget_usd=1), attempts=2))
        await until(lambda: len(first.requests) == 2)
    async with serve(FakeAgentRuntime(script=[Reply("Done.", usage=STEP)])) as second:
        result = await handle.result()
    assert (result.output, result.cost_usd) == ("Done.", 0.2)
    [task] = second.tasks
    assert (task.session_id, task.budget_usd) == (None, 0.9)
    assert "earlier attempt" in task.goal


async def test_an_answer_too_large_for_temporal_is_saved_and_is_no_success(serve, execute):
    answer = "long " * 1_000_000
    async with serve(FakeAgentRuntime(answer)) as runtime:
        result = await execute(One, Call(task=AgentTask("Go"), attempts=3))
    file = Path(result.metadata["full_result"]["path"])
    assert (result.is_success, result.output, len(runtime.tasks)) == (False, "", 1)
    assert str(file) in result.error
    assert AgentResult.from_json(file.read_text()).unwrap() == answer
    assert file.stat().st_mode & 0o077 == 0


async def test_large_audits_give_way_before_the_answer(serve, execute):
    def store(text: str) -> None:
        """Store a text."""

    runtime = FakeAgentRuntime(script=[CallTool("store", {"text": "x" * 3_000_000})])
    async with serve(runtime, bind=lambda task: dataclasses.replace(task, tools=[store])):
        result = await execute(One, Call(task=AgentTask("Go")))
    assert result.unwrap() == "Done."
    assert "full_result" in result.tool_calls[0].result_preview
    whole = AgentResult.from_json(Path(result.metadata["full_result"]["path"]).read_text())
    assert len(whole.tool_calls[0].arguments["text"]) == 3_000_000


async def test_a_task_too_large_for_temporal_is_refused(serve, start):
    async with serve(FakeAgentRuntime()):
        failure = await failure_of(await start(Built, {"goal": "go "}, 1_000_000))
    assert "cannot honor goal: the task is over 1,500,000 bytes" in failure.message
