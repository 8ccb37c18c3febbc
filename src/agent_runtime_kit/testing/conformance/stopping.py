"""Every way of stopping, at every point of a run."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from ... import AgentResult, AgentTask, TaskFailed, ToolCall, Usage
from ...adapter import AdapterRuntime
from .. import CallTool, Hang, RecordingEventSink, Reply, Shell, Step
from .cases import Cases
from .rig import PROMPTLY, Rig, check_events, names, settle, statuses, until

_WAYS = ("cancel", "leave-stream", "caller-cancelled", "timeout")
_POINTS = ("starting", "streaming", "command", "function", "approve", "verify", "repair")
_FIRST = Usage(input_tokens=1000, output_tokens=1)


@dataclass
class _Point:
    """A script that comes to rest somewhere, and the way to tell that it has."""

    steps: list[Step]
    reached: Callable[[], object]
    fields: dict[str, Any] = field(default_factory=dict)
    audits: list[str] = field(default_factory=list)


def _point(rig: Rig, name: str, release: threading.Event) -> _Point:
    entered = threading.Event()

    def block() -> bool:
        """Wait."""
        entered.set()
        return release.wait(60)

    def approve(call: ToolCall) -> bool:
        return block()

    sleep, cut_short = rig.processes.sleep, ["interrupted"]
    return {
        "starting": _Point([Hang()], lambda: True),
        "streaming": _Point([Hang("Some words. ")], lambda: rig.model.requests),
        "command": _Point([Shell(sleep, usage=_FIRST)], rig.processes.sleepers, {}, cut_short),
        "function": _Point(
            [CallTool("block", usage=_FIRST)], entered.is_set, {"tools": [block]}, cut_short
        ),
        "approve": _Point(
            [Shell("touch late", usage=_FIRST)], entered.is_set, {"approve": approve}, cut_short
        ),
        "verify": _Point([Reply(usage=_FIRST)], rig.processes.sleepers, {"verify_command": sleep}),
        "repair": _Point(
            [Reply(usage=_FIRST), Hang()],
            lambda: len(rig.model.requests) == 2,
            {"verify": lambda result: "Try again."},
        ),
    }[name]


async def _stop(
    way: str, runtime: AdapterRuntime, task: AgentTask[Any], reached: Callable[[], object]
) -> None:
    """Stop a run once it has reached its point, and check that this was prompt."""
    if way == "leave-stream":
        async with runtime.stream(task):
            await asyncio.sleep(0.02)
            await until(reached)
            asked = time.monotonic()
    else:
        run = asyncio.create_task(runtime.run(task))
        await asyncio.sleep(0.02)
        await until(reached, run)
        asked = time.monotonic()
        assert await runtime.cancel(task.task_id) if way == "cancel" else run.cancel()
        await asyncio.wait([run])
        assert run.cancelled() if way == "caller-cancelled" else not run.result().is_success
    assert time.monotonic() - asked < PROMPTLY


async def _time_out(runtime: AdapterRuntime, task: AgentTask[Any], point: _Point) -> bool:
    """Let a run time out. Tell whether it had reached its point by then."""
    assert task.timeout
    run = asyncio.create_task(runtime.run(task))
    began = time.monotonic()
    await settle(lambda: point.reached() or run.done(), 60)
    reached = bool(point.reached()) and time.monotonic() - began < task.timeout + 0.01
    assert (await run).finish_reason == "timed_out"
    assert run.result().duration < task.timeout + PROMPTLY
    return reached


def _result(sink: RecordingEventSink) -> AgentResult[Any]:
    (ending,) = sink.of(TaskFailed)
    check_events(sink.events, ending.result)
    return ending.result


class Stopping(Cases):
    @pytest.fixture
    def release(self) -> Iterator[threading.Event]:
        """Frees the threads of the caller's code that a stopped run has left behind."""
        yield (release := threading.Event())
        release.set()

    @pytest.mark.parametrize("at", _POINTS)
    @pytest.mark.parametrize("way", _WAYS)
    async def test_a_stop_is_prompt_and_final(
        self, rig: Rig, release: threading.Event, way: str, at: str
    ) -> None:
        async with rig.runtime() as runtime:
            # On a busy machine a short timeout may come before the point does.
            for timeout in (0.02,) if at == "starting" else (1.2, 4, 15):
                point, sink = _point(rig, at, release), RecordingEventSink()
                task = rig.task(event_sink=sink, **point.fields)
                rig.model.play(point.steps)
                if way != "timeout":
                    await _stop(way, runtime, task, point.reached)
                    break
                if at != "starting":
                    await runtime.warm(task)
                if await _time_out(runtime, replace(task, timeout=timeout), point):
                    break
            requests = len(rig.model.requests)
            release.set()
            assert await settle(lambda: not rig.processes.sleepers(), 1)
            await asyncio.sleep(0.2)  # A request that slipped through would arrive by now.

        assert len(rig.model.requests) == requests <= len(point.steps)
        assert names(rig.workspace) == set()
        result = _result(sink)
        assert result.finish_reason == ("timed_out" if way == "timeout" else "interrupted")
        assert [status for status in statuses(result) if at != "verify"] == point.audits
        if point.steps[0].usage == _FIRST:
            assert result.usage.input_tokens == _FIRST.input_tokens

    @pytest.mark.parametrize("way", _WAYS[:3])
    async def test_a_queued_task_stops_without_starting(self, rig: Rig, way: str) -> None:
        rig.model.play([Hang()])
        async with rig.runtime(max_processes=1) as runtime, runtime.stream(rig.task()):
            await until(lambda: rig.model.requests)
            await _stop(way, runtime, rig.task(), lambda: True)
        assert len(rig.model.requests) == 1

    async def test_time_in_the_queue_is_not_the_tasks(self, rig: Rig) -> None:
        rig.model.play([Hang()])
        async with rig.runtime(max_processes=1) as runtime:
            async with runtime.stream(rig.task()):
                await until(lambda: rig.model.requests)
                queued = asyncio.create_task(runtime.run(rig.task(timeout=0.3)))
                await asyncio.sleep(1)
                assert not queued.done()
                assert len(rig.model.requests) == 1
            assert (await queued).finish_reason == "timed_out"

    @pytest.mark.parametrize("during", ["hung-model", "sleep"])
    async def test_field_case_cancel_is_prompt_and_leaves_no_process(
        self, rig: Rig, during: str
    ) -> None:
        rig.model.play([Shell(rig.processes.sleep) if during == "sleep" else Hang()])
        runtime, task = rig.runtime(), rig.task()
        reached = rig.processes.sleepers if during == "sleep" else lambda: rig.model.requests
        await _stop("cancel", runtime, task, reached)
        await rig.check_nothing_is_left()
        assert not await runtime.cancel(task.task_id)
        await rig.done(on=runtime)

    async def test_a_cancelled_stream_still_yields_its_ending(self, rig: Rig) -> None:
        rig.model.play([Shell(rig.processes.sleep)])
        async with rig.runtime().stream(rig.task()) as run:
            await until(rig.processes.sleepers)
            await asyncio.wait_for(run.cancel(), PROMPTLY)
            check_events([event async for event in run], run.result)
        assert (run.result.finish_reason, statuses(run.result)) == ("interrupted", ["interrupted"])

    async def test_closing_the_runtime_stops_its_runs(self, rig: Rig) -> None:
        rig.model.play([Shell(rig.processes.sleep)])
        async with rig.runtime() as runtime:
            run = asyncio.create_task(runtime.run(rig.task()))
            await until(rig.processes.sleepers, run)
        assert (await asyncio.wait_for(run, PROMPTLY)).finish_reason == "interrupted"
