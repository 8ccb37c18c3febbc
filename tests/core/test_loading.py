import asyncio
import gc
import subprocess
import sys
import threading

import pytest

from agent_runtime_kit._core.loading import import_in_thread, load_in_thread


def test_the_collector_rests_until_the_last_load_has_ended_even_badly():
    async def load_two():
        release = threading.Event()
        slow = load_in_thread(lambda: (release.wait(), 1 / 0))
        while gc.isenabled():
            await asyncio.sleep(0.001)
        assert await load_in_thread(gc.isenabled) is False
        assert not gc.isenabled()
        release.set()
        await slow

    with pytest.raises(ZeroDivisionError):
        asyncio.run(load_two())
    assert gc.isenabled()


@pytest.mark.parametrize(("choose", "undo"), [(gc.disable, gc.enable), (gc.freeze, gc.unfreeze)])
def test_a_programs_own_choice_for_the_collector_stays(choose, undo):
    def state():
        return gc.isenabled(), gc.get_freeze_count() > 1000

    async def load():
        await load_in_thread(int)

    choose()
    try:
        before = state()
        asyncio.run(load())
        assert state() == before
    finally:
        undo()


def test_an_import_that_is_done_leaves_the_collector_alone(monkeypatch):
    asyncio.run(import_in_thread("json"))
    pauses = []
    monkeypatch.setattr(gc, "disable", lambda: pauses.append(1))
    asyncio.run(import_in_thread("json"))
    assert pauses == []


def test_a_program_does_not_exit_in_the_middle_of_a_load():
    program = """
import asyncio, time
from agent_runtime_kit._core.loading import load_in_thread

async def abandon():
    load_in_thread(lambda: (time.sleep(0.3), print("loaded")))

asyncio.run(abandon())
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("loaded\n", "")
