"""The main job: one task in, one result out, however it is called."""

import asyncio
import os
from functools import partial

import anyio
import pytest

from ... import (
    AgentEvent,
    OutputDelta,
    ReasoningDelta,
    SessionOpened,
    Usage,
    UsageUpdated,
)
from .. import Edit, Hang, Read, RecordingEventSink, Reply, Search, Shell, Together, Write
from .cases import Cases
from .props import put
from .rig import PRICE, Rig, check_events, marker, names, settle, statuses


class Basics(Cases):
    async def test_a_reply_becomes_the_result(self, rig: Rig) -> None:
        goal, answer = f"Say {marker()} — naïve 日本語 🙂", 'Ünïcode 🙂, "quotes" and\ntwo lines.'
        variables = dict(os.environ)
        result = await rig.done(Reply(answer, chunk_size=3), goal=goal, metadata={"job": 7})
        assert (result.output, result.error, result.error_kind) == (answer, None, None)
        assert "".join(delta.text for delta in rig.sink.of(OutputDelta)) == answer
        assert len(rig.model.requests) == result.rounds == 1
        assert rig.request.user_text.count(goal) == 1
        assert result.model == rig.request.model
        assert result.metadata["permission_mode"]
        assert not result.metadata.get("dropped_options")
        assert names(rig.workspace) == set()
        assert dict(os.environ) == variables

    async def test_the_system_prompt_adds_to_the_vendors(self, rig: Rig) -> None:
        await rig.done()
        own, system = rig.request.system, f'{marker()}: keep "$HOME", `ticks` and \\n as text.'
        await rig.done(system=system)
        assert rig.request.system.count(system) == 1
        assert len(rig.request.system) > len(own)

    async def test_the_named_model_is_called(self, rig: Rig) -> None:
        result = await rig.done(model=self.model_name)
        assert rig.request.model == result.model == self.model_name
        await rig.done(on=rig.runtime(default_model=self.model_name))
        assert rig.request.model == self.model_name

    @pytest.mark.parametrize("effort", ["low", "high"])
    async def test_effort_is_sent_and_reasoning_comes_back(self, rig: Rig, effort: str) -> None:
        step = Reply("Four.", reasoning="Two and two make four.")
        result = await rig.done(step, model=self.model_name, reasoning_effort=effort)
        assert rig.request.reasoning_effort == effort
        assert "".join(delta.text for delta in rig.sink.of(ReasoningDelta)) == step.reasoning
        assert result.output == "Four."

    async def test_an_unknown_effort_is_refused(self, rig: Rig) -> None:
        await rig.refuses(rig.task(reasoning_effort="heroic"), "reasoning_effort")

    async def test_a_missing_workspace_is_refused(self, rig: Rig) -> None:
        task = rig.task(working_directory=rig.root / "missing")
        await rig.refuses(task, "working_directory")
        assert [error.field for error in rig.runtime().validate(task)] == ["working_directory"]
        assert not (rig.root / "missing").exists()

    async def test_the_goal_is_plain_text(self, rig: Rig) -> None:
        file = put(rig.workspace / "notes.txt", content := marker())
        goal = f"/clear @{file} and @notes.txt and $HOME"
        assert (await rig.done(Reply("Seen."), goal=goal)).output == "Seen."
        assert goal in rig.request.user_text
        assert not rig.model_saw(content)

    async def test_every_tool_call_has_one_audit(self, rig: Rig) -> None:
        result = await rig.done(
            Write("src/new.txt", "one\ntwo\n"),
            Read("src/new.txt"),
            Edit("src/new.txt", "two", "three"),
            Search("three"),
            Shell("echo $((6 * 7))-printed"),
            Shell("exit 3"),
            Together([Shell("touch left"), Shell("touch right")]),
        )
        assert (rig.workspace / "src/new.txt").read_text() == "one\nthree\n"
        assert names(rig.workspace) == {"src", "left", "right"}
        assert statuses(result) == ["ok"] * 5 + ["error", "ok", "ok"]
        write, read, edit, search, echo, *others = result.tool_calls
        assert write.kind == edit.kind == "edit"
        assert {read.kind, search.kind} <= {"read", "shell"}
        assert {audit.kind for audit in (echo, *others)} == {"shell"}
        assert "6 * 7" in str(echo.arguments)
        assert "42-printed" in echo.result_preview
        assert "42-printed" in rig.tool_output
        assert len(rig.model.requests) == result.rounds == 8

    async def test_field_case_usage_covers_this_run_and_no_earlier_one(self, rig: Rig) -> None:
        first = await rig.done(
            Shell("echo one", usage=Usage(100, 1)),
            Shell("echo two", usage=Usage(200, 2)),
            Reply(usage=Usage(300, 3)),
        )
        assert (first.usage.input_tokens, first.usage.output_tokens) == (600, 6)
        assert [event.usage.input_tokens for event in rig.sink.of(UsageUpdated)] == [100, 200, 300]
        session = first.session_id or "none"
        second = await rig.done(Reply(usage=Usage(50, 4)), session_id=session)
        assert (second.usage.input_tokens, second.usage.total_tokens, second.rounds) == (50, 54, 1)

    async def test_cached_tokens_are_counted_and_priced_apart(self, rig: Rig) -> None:
        usage = Usage(input_tokens=100, output_tokens=10, cache_read_tokens=1000)
        runtime = rig.runtime(prices={self.model_name: PRICE})
        steps = Shell("true", usage=usage), Reply(usage=usage)
        result = await rig.done(*steps, on=runtime, model=self.model_name)
        assert (result.usage.input_tokens, result.usage.cache_read_tokens) == (200, 2000)
        assert result.usage.total_tokens == 2220
        assert result.cost_usd == pytest.approx(2 * (1 + 0.2 + 1))

    async def test_stream_yields_the_events_and_keeps_the_result(self, rig: Rig) -> None:
        rig.model.play([Shell("touch made"), Reply("Streamed.")])
        async with rig.runtime().stream(rig.task()) as run:
            events = [event async for event in run]
        check_events(events, run.result)
        assert run.result.output == "Streamed."
        assert names(rig.workspace) == {"made"}
        if rig.capabilities.supports("session_id"):
            opened = [event.session_id for event in events if isinstance(event, SessionOpened)]
            assert opened == [run.result.session_id]

    async def test_text_arrives_while_the_model_is_still_answering(self, rig: Rig) -> None:
        rig.model.play([Hang("The first words. ")])
        async with rig.runtime().stream(rig.task()) as run:
            async for event in run:
                if isinstance(event, OutputDelta):
                    break
        assert isinstance(event, OutputDelta)
        assert "The first words. ".startswith(event.text)
        assert run.result.finish_reason == "interrupted"

    async def test_run_sync_works_in_a_script_and_in_a_notebook(self, rig: Rig) -> None:
        rig.model.play([Reply("Script."), Reply("Notebook.")])
        runtime, task = rig.runtime(), rig.task()
        assert (await asyncio.to_thread(runtime.run_sync, task)).output == "Script."
        assert runtime.run_sync(task).output == "Notebook."

    async def test_trio_runs_streams_and_cancels(self, rig: Rig) -> None:
        rig.model.play([Shell("touch made"), Reply("Ran."), Reply("Streamed."), Hang()])
        sink = RecordingEventSink()

        async def main() -> None:
            async with rig.runtime() as runtime:
                check_events(sink.events, await runtime.run(rig.task(event_sink=sink)))
                async with runtime.stream(rig.task()) as run:
                    check_events([event async for event in run], run.result)
                assert run.result.output == "Streamed."
                async with anyio.create_task_group() as group:
                    group.start_soon(runtime.run, rig.task())
                    with anyio.fail_after(60):
                        while len(rig.model.requests) < 4:
                            await anyio.sleep(0.02)
                    group.cancel_scope.cancel()

        await asyncio.to_thread(partial(anyio.run, main, backend="trio"))
        assert names(rig.workspace) == {"made"}

    async def test_diagnostics_call_no_model_and_show_no_key(self, rig: Rig) -> None:
        runtime = rig.runtime(api_key=(key := marker()))
        quick = runtime.availability()
        assert rig.processes.describe() == []
        assert not runtime.validate(rig.task())
        for report in (quick, await runtime.check(), await runtime.check(rig.task())):
            assert (report.available, report.reason) == (True, "available"), report.message
            assert report.metadata["auth_source"]
            assert key not in repr(report)
        assert not rig.model.requests

    async def test_the_key_is_in_no_event_and_on_no_command_line(self, rig: Rig) -> None:
        key = marker()
        put(rig.workspace / "key.txt", key)
        rig.model.play([Shell("cat key.txt"), Reply(f"It is {key}.", chunk_size=2)])
        exposed, sink = [], RecordingEventSink()

        def look(event: AgentEvent) -> None:
            if isinstance(event, UsageUpdated):
                exposed.extend(rig.processes.with_argument(key))

        result = await rig.runtime(api_key=key).run(rig.task(event_sink=[look, sink]))
        assert rig.request.api_key == key
        assert result.output == f"It is {key}."
        assert not exposed
        assert key not in "".join(delta.text for delta in sink.of(OutputDelta))
        assert key not in "".join(event.to_json() for event in sink.events)
        assert key not in repr(result.tool_calls)

    async def test_a_broken_sink_neither_fails_nor_holds_a_run(self, rig: Rig) -> None:
        def raises(event: AgentEvent) -> None:
            raise RuntimeError("The sink is broken.")

        async def hangs(event: AgentEvent) -> None:
            await asyncio.Event().wait()

        assert (await rig.runtime().run(rig.task(event_sink=raises))).is_success
        rig.model.play([Hang()])
        run = asyncio.create_task(rig.runtime().run(rig.task(event_sink=hangs, timeout=0.5)))
        assert await settle(run.done, 10)
        assert run.result().finish_reason == "timed_out"
