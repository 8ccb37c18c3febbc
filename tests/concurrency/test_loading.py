import subprocess
import sys


def test_a_program_does_not_exit_in_the_middle_of_a_load():
    program = """
import asyncio, time
from agent_runtime_kit._concurrency.loading import load_in_thread

async def abandon():
    load = load_in_thread(lambda: (time.sleep(0.3), print("loaded")))
    await asyncio.wait([asyncio.create_task(load)], timeout=0.01)

asyncio.run(abandon())
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("loaded\n", "")
