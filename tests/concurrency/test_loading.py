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


def test_a_package_and_its_module_load_side_by_side(tmp_path):
    (package := tmp_path / "slow").mkdir()
    (package / "__init__.py").write_text("import time; time.sleep(0.3); from .part import NAME")
    (package / "part.py").write_text("import slow.other; NAME = 'whole'")
    (package / "other.py").write_text("")
    program = """
import asyncio
from agent_runtime_kit._concurrency.loading import import_in_thread

async def both():
    first = asyncio.create_task(import_in_thread("slow"))
    await asyncio.sleep(0.1)
    await asyncio.gather(first, import_in_thread("slow.part"))

asyncio.run(both())
import slow
print(slow.NAME)
"""
    command = [sys.executable, "-c", program]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (run.stdout, run.stderr) == ("whole\n", "")
