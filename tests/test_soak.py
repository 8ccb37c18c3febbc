import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parents[1] / "benchmarks" / "soak.py"


def test_a_short_seeded_soak_loses_mixes_and_leaves_nothing(vendor):
    command = [sys.executable, SOAK, vendor, "--tasks", "30", "--at-once", "4", "--seed", "3"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "30 tasks" in run.stdout and " 0 faults" not in run.stdout
