"""A task that ends while its worker cannot reach the server."""

import asyncio
from contextlib import suppress

import pytest
from temporalio.client import Client
from temporalio.service import RetryConfig
from temporalio.worker import Worker

from agent_runtime_kit import AgentTask, FakeAgentRuntime
from agent_runtime_kit.temporal import AgentPlugin, Ceiling
from agent_runtime_kit.temporal.freeze_guard import FreezeGuard
from agent_runtime_kit.testing import CallTool, Reply
from tests.temporal.workflows import Call, One

pytestmark = pytest.mark.anyio


class Cable:
    """Joins a worker to the server, until it is pulled."""

    def __init__(self, address):
        self.is_plugged = True
        self._server = address.split(":")
        self._ends = []

    def pull(self):
        self.is_plugged = False
        for end in self._ends:
            end.transport.abort()

    async def carry(self, reader, writer):
        if not self.is_plugged:
            writer.transport.abort()
            return
        far_reader, far_writer = await asyncio.open_connection(*self._server)
        self._ends += [writer, far_writer]
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()


async def test_a_task_that_ends_during_an_outage_is_reported_after_it(
    address, client, queue, repos, start, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    cable, loop = Cable(address), asyncio.get_running_loop()

    async def cut_off() -> None:
        cable.pull()
        loop.call_later(2, setattr, cable, "is_plugged", True)

    def bind(task):
        return AgentTask(task.goal, working_directory=task.working_directory, tools=[cut_off])

    runtime = FakeAgentRuntime(script=[CallTool("cut_off"), Reply("Done.")])
    plugin = AgentPlugin({"fake": runtime}, ceiling=Ceiling([repos]), bind=bind)
    # So the worker gives a call up at once, and not after ten seconds.
    impatient = RetryConfig(initial_interval_millis=10, max_elapsed_time_millis=50, max_retries=1)
    async with await asyncio.start_server(cable.carry, "127.0.0.1", 0) as server:
        through = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        far = await Client.connect(through, plugins=[plugin], retry_config=impatient)
        async with Worker(client, task_queue=queue, workflows=[One]), Worker(far, task_queue=queue):
            result = await (await start(One, Call(task=AgentTask("Go")))).result()
        cable.pull()
    assert (result.error, result.output, result.metadata["attempt"]) == (None, "Done.", 1)


async def test_no_agent_begins_after_its_worker_was_frozen():
    runtime, guard = FakeAgentRuntime(), FreezeGuard(0.01)
    with guard.watching():
        await asyncio.sleep(0.02)
        result = await runtime.run(AgentTask("Go"))
    assert (result.error_kind, runtime.requests) == ("process", [])
    assert "heartbeat_timeout" in result.error
