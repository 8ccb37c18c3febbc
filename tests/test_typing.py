import subprocess
import sys

PROGRAM = """
from dataclasses import dataclass
from typing import assert_type

from agent_runtime_kit import AgentResult, AgentRuntime, AgentTask, get_runtime


@dataclass
class Report:
    title: str


async def main(any_runtime: AgentRuntime) -> None:
    runtime = get_runtime("fake")
    task = AgentTask("g", output_type=Report)
    assert_type(await runtime.run(task), AgentResult[Report])
    assert_type(await any_runtime.run(task), AgentResult[Report])
    assert_type(runtime.run_sync(task).unwrap(), Report)
    several = await runtime.run(AgentTask("g", output_type=list[Report]))
    assert_type(several, AgentResult[list[Report]])
    either = await runtime.run(AgentTask("g", output_type=Report | int))
    assert_type(either, AgentResult[Report | int])
"""


def test_mypy_infers_the_result_from_the_task(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout + checked.stderr
