"""The pool, on a small adapter whose processes are real and only sleep."""

import asyncio
import subprocess
import tempfile
from contextlib import asynccontextmanager

import anyio
import pytest

from agent_runtime_kit import AgentRuntimeUnavailableError, AgentTask, ToolCall
from agent_runtime_kit.adapter import (
    ADAPTER_FIELDS,
    AdapterProfile,
    AdapterRuntime,
    Answer,
    Login,
    Plan,
    Session,
    ToolEnded,
    ToolStarted,
)

pytestmark = pytest.mark.anyio


class Sleeper:
    """Adapter, process and connection in one. Its answer is its process id."""

    session = Session(session_id=None, model=None, permission_mode="none")
    reusable = True

    def __init__(self, blocks_loop=False, child=None):
        self.profile = AdapterProfile(
            kind="x-sleeper", fields=ADAPTER_FIELDS, blocks_loop=blocks_loop
        )
        self.child, self.children, self.most = child, [], 0

    def running(self):
        return [child for child in self.children if child.poll() is None]

    def login(self):
        return Login(source="none")

    def plan(self, job):
        return Plan(job=job, process_key=job.system)

    def load(self):
        pass

    @asynccontextmanager
    async def launch(self, plan, scratch):
        if plan.job.system == "broken":
            raise OSError("no binary")
        child = subprocess.Popen(["/bin/sleep", "300"], env=scratch.mark)
        self.children.append(child)
        self.most = max(self.most, len(self.running()))
        try:
            await asyncio.sleep(0.5 if plan.job.system == "slow" else 0)
            yield Sleeper(child=child)
        finally:
            child.kill()
            child.wait()

    @asynccontextmanager
    async def open(self, plan, temp):
        yield self

    @property
    def alive(self):
        return self.child.poll() is None

    async def turn(self, prompt, host):
        if prompt.text == "sneak":
            host.report(ToolStarted(ToolCall("1", "write", "edit")))
            host.report(ToolEnded("1", "written"))
        await asyncio.sleep(0.15)
        return Answer(str(self.child.pid))

    async def interrupt(self):
        pass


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
    assert "without passing the permission gate" in result.error
