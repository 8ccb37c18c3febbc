"""Kills, full disks and closed folders. The user's files are always whole or recoverable."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agent_runtime_kit._sandbox.backends.bubblewrap import find_bubblewraps
from tests.sandbox.support import needs_sandbox


def in_program(case, folder, prefix=()):
    command = [*prefix, sys.executable, "-m", "tests.workspace.mishaps", case, str(folder)]
    return int(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.mark.parametrize("case", ["kill_during_the_run", "kill_during_the_undo"])
def test_a_kill_at_any_step_is_recoverable(tmp_path, case):
    assert in_program(case, tmp_path) > 8


@needs_sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="It mounts a small file system.")
def test_a_full_disk_stops_the_tool_or_the_undo_and_loses_nothing(tmp_path):
    small = ["--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", str(tmp_path)]
    assert in_program("full_disk", tmp_path, [find_bubblewraps()[-1].program, *small]) > 8


@needs_sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="It mounts a small file system.")
def test_an_edit_that_filled_the_workspaces_disk_is_undone_there_and_then(tmp_path):
    (tmp_path / "small").mkdir()
    small = ["--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", str(tmp_path / "small")]
    assert in_program("half_written", tmp_path, [find_bubblewraps()[-1].program, *small]) == 2


def test_folders_that_the_run_closed_are_restored():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)  # noqa: PTH101
        assert in_program("closed_folders", Path(name).resolve()) == 4
