"""Full disks, few file descriptors and file names that are not UTF-8, on the real binaries."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agent_runtime_kit import AgentTask
from agent_runtime_kit._core import shortages
from agent_runtime_kit._sandbox.backends.bubblewrap import find_bubblewraps
from agent_runtime_kit._values.ending import failure
from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel, Shell
from tests.sandbox.support import needs_sandbox

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's mounts and limits.")

FILLS_ITS_DATA_DIR = """
import contextlib, json, pathlib, sys
from agent_runtime_kit import AgentRuntimeUnavailableError, AgentTask
from agent_runtime_kit.testing import Reply, ScriptedModel

def fill(request):
    with contextlib.suppress(OSError), (small / "filler").open("ab") as filler:
        filler.write(bytes(41_000_000))
    return Reply("The answer.")

vendor, small, work = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3]
with ScriptedModel(fill) as model:
    runtime = model.runtime(vendor, data_dir=small / "data")
    task = AgentTask("Go", working_directory=work, timeout=90)
    result = runtime.run_sync(task)
    fill(None)  # A binary frees some room as it exits.
    try:
        runtime.run_sync(task)
    except AgentRuntimeUnavailableError as refusal:
        print(json.dumps([result.output, result.error, str(refusal), len(model.requests)]))
"""
HAS_FEW_FILES = """
import json, resource, sys
from agent_runtime_kit import AgentRuntimeError, AgentTask, get_runtime

vendor, options, work = json.loads(sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
try:
    result = get_runtime(vendor, **options).run_sync(AgentTask("Go", working_directory=work))
    print(json.dumps(result.error))
except AgentRuntimeError as error:
    print(json.dumps(str(error)))
"""


def program(source, *arguments, prefix=()):
    return json.loads(subprocess.check_output([*prefix, sys.executable, "-c", source, *arguments]))


@needs_sandbox
@on_linux
def test_a_data_dir_that_fills_up_fails_the_run_and_refuses_the_next(vendor, tmp_path):
    for folder in (small := tmp_path / "small", work := tmp_path / "work"):
        folder.mkdir()
    disk = ["--dev-bind", "/", "/", "--size", "40000000", "--tmpfs", small]
    prefix = [find_bubblewraps()[-1].program, *disk]
    output, error, refusal, calls = program(FILLS_ITS_DATA_DIR, vendor, small, work, prefix=prefix)
    assert (output, calls) == ("The answer.", 1)
    for message in (error, refusal):
        assert "No space left on device" in message and str(small / "data") in message


@needs_sandbox
@on_linux
def test_with_forty_descriptors_a_task_works_or_names_the_limit(vendor, tmp_path):
    with ScriptedModel([Shell("echo $((6 * 7))-ran"), Reply("Done.")]) as model:
        error = program(HAS_FEW_FILES, json.dumps([vendor, model.options(vendor), str(tmp_path)]))
    if error is None:
        assert "42-ran" in model.requests[-1].tool_results[0]
    else:
        assert "ulimit -n" in error and "Reinstall" not in error


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (OSError(24, "Too many open files"), "ulimit -n"),
        (RuntimeError("No file descriptors available (os error 24)"), "ulimit -n"),
        (RuntimeError("database or disk is full"), "Make room"),
        (FileNotFoundError("codex"), "Reinstall"),
    ],
)
def test_a_failed_start_advises_a_reinstall_only_if_nothing_is_short(cause, words):
    error = RuntimeError("Reinstall it.")
    error.__cause__ = cause
    message = shortages.start_failure(error, str(error))
    assert words in message and ("Reinstall" in message) == (words == "Reinstall")


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_crash_under_a_low_limit_names_it(monkeypatch, anyio_backend):
    monkeypatch.setattr(shortages, "_file_limit", lambda: 40)
    ending = await shortages.with_shortage(failure("process", "It exited."), None)
    assert "40 open files" in ending.error and "It exited." in ending.error


def test_a_file_name_that_is_not_utf8_reaches_the_model_by_every_way(vendor, tmp_path):
    name, problems = Path(os.fsdecode(b"caf\xe9.txt")), [None]
    problems.append(f"Missing: {name}")

    def look(quietly: bool):
        raise ValueError(f"Unreadable: {name}")

    task = AgentTask(
        "Go",
        working_directory=tmp_path,
        timeout=90,
        tools=[look],
        approve=lambda call: not call.arguments["quietly"] or f"Closed: {name}",
        verify=lambda result: problems.pop(),
    )
    calls = [CallTool("look", {"quietly": quietly}) for quietly in (False, True)]
    with ScriptedModel([*calls, Reply("Done."), Reply("Mended.")]) as model:
        result = model.runtime(vendor).run_sync(task)
    assert result.unwrap() == "Mended."
    assert [audit.status for audit in result.tool_calls] == ["error", "denied"]
    told = "\n".join([*model.requests[-1].tool_results, model.requests[-1].user_text])
    assert all(rf"{word}: caf\udce9.txt" in told for word in ("Unreadable", "Closed", "Missing"))
