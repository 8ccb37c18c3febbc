"""The pool, on a small adapter whose processes are real and only sleep."""

import asyncio
import os
import random
import subprocess
import tempfile
from contextlib import asynccontextmanager, suppress

import anyio
import pytest

from agent_runtime_kit import AgentRuntimeUnavailableError, AgentTask, SharedBudget, ToolCall, Usage
from agent_runtime_kit._core import readiness
from agent_runtime_kit._core.processes import pool, slot
from agent_runtime_kit.adapter import (
    ADAPTER_FIELDS,
    AdapterProfile,
    AdapterRuntime,
    Answer,
    ModelCall,
    Plan,
    ToolEnded,
    ToolStarted,
)
from tests.stub_adapter import StubAdapter

pytestmark = pytest.mark.anyio


FAULTS = {"cancels": asyncio.CancelledError, "exits": SystemExit, "raises": OSError}


async def misbehave(plan, step, child):
    """A task's `system`, such as "close hangs", says what goes wrong in the adapter."""
    when, _, fault = (plan.job.system or "").partition(" ")
    if when == step and fault == "hangs":
        while child.poll() is None:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)
    elif when == step:
        raise FAULTS[fault]


class Sleeper(StubAdapter):
    """Adapter, process and connection in one. Its answer is its process id."""

    reusable = True

    def __init__(self, blocks_loop=False, child=None):
        self.profile = AdapterProfile(
            kind="x-sleeper", fields=ADAPTER_FIELDS, blocks_loop=blocks_loop
        )
        self.child, self.children, self.most = child, [], 0

    def running(self):
        return [child for child in self.children if child.poll() is None]

    def plan(self, job):
        return Plan(job=job, process_key=job.system)

    @asynccontextmanager
    async def launch(self, plan, scratch):
        if plan.job.system == "broken":
            raise OSError("no binary")
        child = subprocess.Popen(["/bin/sleep", "300"], env=scratch.mark)
        self.children.append(child)
        self.most = max(self.most, len(self.running()))
        try:
            await asyncio.sleep(0.5 if plan.job.system == "slow" else 0)
            await misbehave(plan, "launch", child)
            yield Sleeper(child=child)
            await misbehave(plan, "exit", child)
        finally:
            child.kill()
            child.wait()

    @asynccontextmanager
    async def open(self, plan, temp):
        await misbehave(plan, "open", self.child)
        yield self
        await misbehave(plan, "close", self.child)

    @property
    def alive(self):
        return self.child.poll() is None

    async def turn(self, prompt, host):
        if prompt.text == "sneak":
            host.report(ToolStarted(ToolCall("1", "write", "edit")))
            host.report(ToolEnded("1", "written"))
        if prompt.text == "delegate":
            await host.call_tool(ToolCall("1", "fan_out", "function"))
        host.report(ModelCall(Usage(input_tokens=1)))
        await asyncio.sleep(0.01 if prompt.text == "quick" else 0.15)
        return Answer(str(self.child.pid))


@pytest.fixture(params=[False, True], ids=["on the engine", "on a thread"])
def adapter(request, tmp_path, monkeypatch):
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    yield (adapter := Sleeper(request.param))
    assert adapter.running() == list(temp.iterdir()) == []


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_outside_async_with_a_run_cleans_up_after_itself(adapter):
    assert (await AdapterRuntime(adapter).run(AgentTask("g"))).is_success
    assert (len(adapter.children), adapter.running()) == (1, [])


async def test_a_spare_is_started_only_for_a_job_that_has_come_twice(adapter):
    async with AdapterRuntime(adapter) as runtime:
        await runtime.run(AgentTask("g"))
        assert len(adapter.children) == 1
        for _ in range(4):
            await runtime.run(AgentTask("g"))
        assert len(adapter.children) == 2


async def test_a_one_off_task_that_uses_its_process_up_gets_no_spare(adapter, monkeypatch):
    monkeypatch.setattr(Sleeper, "reusable", False)
    async with AdapterRuntime(adapter) as runtime:
        for system in "abc":
            await runtime.run(AgentTask("g", system=system))
    assert len(adapter.children) == 3


async def test_a_pool_full_of_one_off_jobs_makes_room_for_the_next(adapter):
    async with AdapterRuntime(adapter, max_processes=3) as runtime:
        await runtime.warm(promised := AgentTask("quick", system="promised"))
        for system in "abcd":
            assert (await runtime.run(AgentTask("quick", system=system))).is_success
        await until(lambda: len(adapter.running()) < 3)
        assert (await runtime.run(promised)).output == str(adapter.children[0].pid)


async def test_warm_prepares_the_process_that_the_task_gets(adapter):
    tasks = [AgentTask("g", model=name) for name in "ab"]
    async with AdapterRuntime(adapter) as runtime:
        await runtime.warm(tasks[0])
        await runtime.warm(AgentTask("g", system="other"))
        prepared = adapter.children[0].pid
        assert (await runtime.run(tasks[1])).output != str(prepared)
        assert (await runtime.run(tasks[0])).output == str(prepared)


async def test_max_processes_holds_across_different_jobs(adapter):
    async with AdapterRuntime(adapter, max_processes=2) as runtime:
        tasks = [AgentTask("g", system=str(number % 3)) for number in range(9)]
        results = await asyncio.gather(*map(runtime.run, tasks))
    assert all(result.is_success for result in results)
    assert adapter.most == 2


async def test_idle_processes_expire(adapter):
    async with AdapterRuntime(adapter, idle_timeout=0.1) as runtime:
        await runtime.run(AgentTask("g"))
        with anyio.fail_after(5):
            while adapter.running():
                await anyio.sleep(0.02)
        assert (await runtime.run(AgentTask("g"))).output == str(adapter.children[1].pid)


async def test_a_process_that_died_while_idle_is_replaced(adapter):
    async with AdapterRuntime(adapter) as runtime:
        await runtime.warm(AgentTask("g"))
        adapter.children[0].kill()
        adapter.children[0].wait()
        assert (await runtime.run(AgentTask("g"))).output == str(adapter.children[1].pid)


async def test_a_failed_launch_is_typed_and_frees_its_slot(adapter):
    async with AdapterRuntime(adapter, max_processes=1) as runtime:
        with pytest.raises(AgentRuntimeUnavailableError, match="no binary"):
            await runtime.run(AgentTask("g", system="broken"))
        assert (await runtime.check(AgentTask("g", system="broken"))).reason == "setup-failed"
        assert (await runtime.run(AgentTask("g"))).is_success


async def test_the_timeout_covers_the_start(adapter):
    async with AdapterRuntime(adapter) as runtime:
        result = await runtime.run(AgentTask("g", system="slow", timeout=0.2))
        assert (result.finish_reason, adapter.running()) == ("timed_out", [])


async def test_a_tool_that_ran_without_approval_fails_the_run(adapter):
    result = await AdapterRuntime(adapter).run(AgentTask("sneak", approve=lambda call: True))
    assert "without passing the kit's permission check" in result.error


@pytest.fixture
def impatient(monkeypatch):
    for module in (pool, slot):
        monkeypatch.setattr(module, "ORDERLY", 0.2)
    monkeypatch.setattr(readiness, "_LEAST_PATIENCE", 0.3)


@pytest.mark.parametrize("fault", [*FAULTS, "hangs"])
@pytest.mark.parametrize("step", ["close", "exit"])
async def test_after_a_failed_clean_up_the_next_task_runs(adapter, impatient, step, fault):
    faulty = AgentTask("quick", system=f"{step} {fault}")
    with anyio.fail_after(20):
        async with AdapterRuntime(adapter, max_processes=1) as runtime:
            for task in (faulty, faulty, AgentTask("quick")):
                assert (await runtime.run(task)).is_success
    assert adapter.most == 1


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("step", ["launch", "open"])
async def test_whatever_breaks_a_start_is_a_typed_error(adapter, step, fault):
    async with AdapterRuntime(adapter, max_processes=1) as runtime:
        with pytest.raises(AgentRuntimeUnavailableError, match="did not start"):
            await runtime.run(AgentTask("g", system=f"{step} {fault}"))
        assert (await runtime.run(AgentTask("quick"))).is_success


@pytest.mark.parametrize("step", ["launch", "open"])
async def test_a_start_that_hangs_has_an_end(adapter, impatient, step):
    task = AgentTask("g", system=f"{step} hangs", stall_timeout=0.1)
    result = await AdapterRuntime(adapter).run(task)
    assert (result.error_kind, adapter.running()) == ("process", [])
    await until(lambda: not os.listdir(tempfile.gettempdir()))  # noqa: PTH208


async def until(condition):
    with anyio.fail_after(10):
        while not condition():
            await anyio.sleep(0.005)


@pytest.mark.parametrize("method", ["warm", "check"])
async def test_closing_ends_a_process_that_is_still_being_prepared(adapter, method):
    async with AdapterRuntime(adapter) as runtime:
        preparing = asyncio.create_task(getattr(runtime, method)(AgentTask("g", system="slow")))
        await until(lambda: adapter.children)
    assert adapter.running() == []
    await preparing
    assert adapter.running() == []


@pytest.mark.parametrize("warm", [False, True])
async def test_queued_tasks_start_no_process_once_the_shared_budget_is_spent(adapter, warm):
    budget = SharedBudget(tokens=2)
    runtime = AdapterRuntime(adapter, max_processes=1, reuse_process=warm)
    tasks = [AgentTask("quick", system=str(n), shared_budget=budget) for n in range(200)]
    reasons = [result.finish_reason for result in await asyncio.gather(*map(runtime.run, tasks))]
    await runtime.aclose()
    assert (reasons.count("done"), reasons.count("budget_exceeded")) == (2, 198)
    assert len(adapter.children) == 2


@pytest.mark.parametrize("starter", ["tool", "sink"])
async def test_each_depth_of_nesting_has_max_processes_of_its_own(adapter, starter):
    inner = []

    async def fan_out() -> None:
        inner.extend(await asyncio.gather(*(runtime.run(AgentTask("quick")) for _ in range(12))))

    async def sink(event):
        if event.seq == 0:
            await fan_out()

    task = (
        AgentTask("delegate", tools=[fan_out])
        if starter == "tool"
        else AgentTask("g", event_sink=sink)
    )
    async with AdapterRuntime(adapter, max_processes=1) as runtime:
        assert (await runtime.run(task)).is_success
    assert [result.is_success for result in inner] == [True] * 12
    assert adapter.most <= 2


async def test_runtimes_that_delegate_to_each_other_do_not_deadlock(adapter):
    first, second = (AdapterRuntime(adapter, max_processes=1) for _ in range(2))
    both_running = asyncio.Barrier(2)

    def delegating_to(other):
        async def fan_out() -> str:
            await both_running.wait()
            return (await other.run(AgentTask("quick"))).finish_reason

        return AgentTask("delegate", tools=[fan_out], timeout=20)

    results = await asyncio.gather(
        first.run(delegating_to(second)), second.run(delegating_to(first))
    )
    assert [result.tool_calls[0].result_preview for result in results] == ["done", "done"]


@pytest.mark.parametrize("seed", range(3))
async def test_runs_cancels_and_closes_in_any_order_leave_nothing(adapter, seed):
    chance = random.Random(seed)

    async def act(runtime):
        system = chance.choice([None, None, "other", "close cancels", "exit raises"])
        task = AgentTask("quick", system=system, timeout=chance.choice([None, 0.005]))
        action = chance.choice([runtime.run, runtime.run, runtime.warm, lambda _: runtime.aclose()])
        delay, patience = chance.uniform(0, 0.3), chance.choice([None, None, 0.002, 0.02])
        await anyio.sleep(delay)
        with anyio.move_on_after(patience):
            await action(task)

    with anyio.fail_after(30):
        async with AdapterRuntime(adapter, max_processes=2, idle_timeout=0.03) as runtime:
            await asyncio.gather(*(act(runtime) for _ in range(30)))
            assert (await runtime.run(AgentTask("quick"))).is_success
    assert adapter.running() == []


async def test_a_full_pool_waits_for_a_process_that_is_still_closing_its_context(
    adapter, monkeypatch
):
    @asynccontextmanager
    async def open_slowly_closed(self, plan, temp):
        self.reusable = False
        yield self
        await asyncio.sleep(0.1)
        self.reusable = plan.job.model != "spoils"

    monkeypatch.setattr(Sleeper, "open", open_slowly_closed)
    async with AdapterRuntime(adapter, max_processes=1) as runtime:
        pids = [
            (await runtime.run(AgentTask("quick", model=m))).output for m in ("a", "spoils", "b")
        ]
    assert pids[0] == pids[1] != pids[2]
