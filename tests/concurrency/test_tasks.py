import asyncio

import anyio
import pytest

from agent_runtime_kit._concurrency.tasks import Once, TaskOwner, in_cancel_scope

pytestmark = pytest.mark.anyio


async def test_an_owner_sees_each_failure_and_the_other_tasks_go_on():
    async def fail():
        raise KeyError

    owner = TaskOwner((failures := []).append)
    _, other = owner.start(fail()), owner.start(asyncio.sleep(0.01, "done"))
    await owner.wait(10)
    assert ([type(error) for error in failures], other.result()) == ([KeyError], "done")


async def test_shared_work_runs_once_and_again_only_after_a_failure():
    attempts = []

    async def work():
        attempts.append(1)
        1 / (len(attempts) - 1)

    once = Once(work)
    with pytest.raises(ZeroDivisionError):
        await once.done()
    await asyncio.gather(once.done(), once.done())
    assert len(attempts) == 2


async def test_a_shielded_clean_up_runs_to_its_end_however_often_it_is_cancelled():
    closing, closed = asyncio.Event(), []

    async def close_connections():
        with anyio.CancelScope(shield=True):
            closing.set()
            for connection in range(3):
                await asyncio.sleep(0.01)
                closed.append(connection)
        await asyncio.Event().wait()

    task = asyncio.create_task(in_cancel_scope(close_connections()))
    await closing.wait()
    while not task.done():
        task.cancel()
        await asyncio.sleep(0)
    with anyio.fail_after(10):
        while len(closed) < 3:
            await asyncio.sleep(0.01)
    assert task.cancelled()
