"""Faults that users of these agents have met, where the core alone decides the outcome."""

import asyncio
import dataclasses
import gc
import logging
import threading
from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator, BaseModel, field_serializer

from agent_runtime_kit import AgentTask, FakeAgentRuntime, ToolCompleted, ToolRequested, Usage
from agent_runtime_kit.testing import CallTool, Hang, RecordingEventSink, Reply, Together

pytestmark = pytest.mark.anyio
PROMPT = 10  # Seconds: this tells prompt from hung, and measures no speed.


@pytest.mark.parametrize("in_one_reply", [False, True])
async def test_a_reused_call_id_is_asked_about_again(in_one_reply):
    paid, asked, sink = [], [], RecordingEventSink()

    def pay(amount: int) -> None:
        paid.append(amount)

    def approve(call):
        asked.append(call.call_id)
        return call.arguments["amount"] == 1

    calls = [CallTool("pay", {"amount": amount}, call_id="same") for amount in (1, 1000, 1)]
    runtime = FakeAgentRuntime(script=[Together(calls)] if in_one_reply else calls)
    result = await runtime.run(AgentTask("g", tools=[pay], approve=approve, event_sink=sink))
    assert (paid, [audit.status for audit in result.tool_calls]) == ([1, 1], ["ok", "denied", "ok"])
    assert asked == ["same", "same#2", "same#3"] == [a.call_id for a in result.tool_calls]
    assert asked == [event.call.call_id for event in sink.of(ToolRequested)]
    assert asked == [event.audit.call_id for event in sink.of(ToolCompleted)]


def slow_tasks(block):
    """Tasks in which some code of the caller's calls `block`, each with its script."""
    Checked = Annotated[int, AfterValidator(lambda value: block() or value)]

    class SlowSchema(BaseModel):
        @classmethod
        def __get_pydantic_json_schema__(cls, schema, handler):
            return block() or handler(schema)

    class SlowToDump(BaseModel):
        value: int = 1

        @field_serializer("value")
        def dump(self, value):
            return block() or value

    class SlowToShow(Exception):
        def __str__(self):
            return block() or "shown"

    def checked(value: Checked) -> None: ...

    def returns() -> object:
        return SlowToDump()

    def raises() -> None:
        raise SlowToShow

    return {
        "a tool's validator": ({"tools": [checked]}, [CallTool("checked", {"value": 1})]),
        "a tool's result": ({"tools": [returns]}, [CallTool("returns")]),
        "a tool's error": ({"tools": [raises]}, [CallTool("raises")]),
        "a schema": ({"output_type": SlowSchema}, [Reply({})]),
        "an answer's validator": ({"output_type": Checked}, [Reply(1)]),
        "an answer's serializer": ({"output_type": SlowToDump}, [Reply({"value": 1})]),
        "metadata": ({"metadata": {"key": SlowToShow()}, "event_sink": lambda event: None}, []),
        "verify": ({"verify": lambda result: block()}, []),
        "a script": ({}, lambda request: block() or Reply()),
    }


@pytest.mark.parametrize("culprit", slow_tasks(lambda: None))
async def test_slow_code_in_one_run_does_not_delay_another(culprit):
    blocked, release, results = threading.Event(), threading.Event(), []

    def block():
        blocked.set()
        assert release.wait(PROMPT), "The other run did not end meanwhile."

    async def run_slow():
        fields, script = slow_tasks(block)[culprit]
        results.append(await FakeAgentRuntime(script=script).run(AgentTask("g", **fields)))

    async with anyio.create_task_group() as group:
        group.start_soon(run_slow)
        await anyio.to_thread.run_sync(blocked.wait)
        with anyio.fail_after(PROMPT / 2):
            other = await FakeAgentRuntime(script=[Hang()]).run(AgentTask("g", timeout=0.05))
        release.set()
    assert (other.finish_reason, results[0].finish_reason) == ("timed_out", "done")


async def test_a_run_can_be_cancelled_while_its_schema_hangs():
    blocked, release, runtime = threading.Event(), threading.Event(), FakeAgentRuntime()
    fields, _ = slow_tasks(lambda: blocked.set() or (release.wait(PROMPT) and None))["a schema"]

    async def cancel():
        await anyio.to_thread.run_sync(blocked.wait)
        assert await runtime.cancel("hung")

    async with anyio.create_task_group() as group:
        group.start_soon(cancel)
        result = await runtime.run(AgentTask("g", task_id="hung", **fields))
    release.set()
    assert result.finish_reason == "interrupted"


async def test_cancelling_none_cancels_nothing():
    runtime = FakeAgentRuntime(script=[Reply(delay=0.2)])
    async with runtime.stream(AgentTask("g")) as run:
        assert not await runtime.cancel(None)
        async for _ in run:
            pass
    assert run.result.is_success


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError, BaseException])
async def test_whatever_a_sink_or_a_tool_raises_is_only_its_own_failure(error, caplog):
    names = []

    async def sink(event):
        names.append(event.name)
        raise error

    async def tool() -> None:
        raise error

    task = AgentTask("g", tools=[tool], event_sink=sink)
    result = await FakeAgentRuntime(script=[CallTool("tool")]).run(task)
    assert (result.is_success, result.tool_calls[0].status) == (True, "error")
    assert names[-1] == "agent.task.completed" and "sink failed" in caplog.text


def test_a_replaced_count_changes_the_total_unless_that_was_given():
    assert dataclasses.replace(Usage(1, 2), input_tokens=100).total_tokens == 102
    assert dataclasses.replace(Usage(100, 2) + Usage(1), input_tokens=1).total_tokens == 3
    assert dataclasses.replace(Usage(1, 2), total_tokens=9).total_tokens == 9
    assert dataclasses.replace(Usage(total_tokens=9), cost_usd=1).total_tokens == 9


def test_a_run_changes_nothing_process_wide(monkeypatch):
    root, changes = logging.getLogger(), []
    before = [*root.handlers, *root.filters, root.level]
    for name in ("disable", "freeze"):
        monkeypatch.setattr(gc, name, lambda: changes.append("gc"))
    assert FakeAgentRuntime().run_sync(AgentTask("g")).is_success
    assert (changes, [*root.handlers, *root.filters, root.level]) == ([], before)
