"""What shows only in a program of its own: its first task, and its exit."""

import subprocess
import sys

ONE_TASK = """
import sys
from agent_runtime_kit import AgentTask
from agent_runtime_kit.testing import Reply, ScriptedModel

with ScriptedModel([Reply()]) as model:
    result = model.runtime(sys.argv[1]).run_sync(AgentTask("Go."))
print(result.finish_reason, result.usage.cost_usd > 0)
"""


def test_the_first_call_is_priced_and_the_exit_leaves_nothing_open(vendor, tmp_path):
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", ONE_TASK, vendor]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "done True\n", run.stderr
    assert "unclosed transport" not in run.stderr
