"""The start-up cache is filled once, apart from every task, and no task can change it."""

import asyncio
import os
import shlex
import sys
from pathlib import Path

import pytest

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.adapter import WireFormat
from agent_runtime_kit.adapters.acp import AcpAgentRuntime, Preset
from agent_runtime_kit.adapters.acp.presets import OPENAI
from agent_runtime_kit.testing import CallTool, Reply

pytestmark = pytest.mark.anyio

SMALL_AGENT = Path(__file__).with_name("small_agent.py").read_text()


@pytest.fixture
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_RUNTIME_STARTUP_CACHE", str(tmp_path / "caches"))
    return tmp_path / "caches"


@pytest.fixture
def program(tmp_path):
    file = tmp_path / "agent"
    start = shlex.join([sys.executable, "-ISc", SMALL_AGENT])
    file.write_text(f'#!/bin/sh\n[ $# = 0 ] && exec {start}\neval "$1"\n')
    file.chmod(0o755)
    return file


@pytest.fixture
def run(model, workspace, program, caches):
    async def run(warm_up, command, **fields):
        variables = {"OPENAI_BASE_URL": "${url}", "OPENAI_API_KEY": "${key}", "CACHE": "${cache}"}
        preset = Preset(
            kind="x-small",
            command=(str(program),),
            warm_up=(warm_up,),
            wire=WireFormat.CHAT_COMPLETIONS,
            accounts=(OPENAI,),
            environment=variables,
        )
        call = CallTool("sh", {"line": command})
        model.play(lambda request: Reply(request.tool_results[0]) if request.tool_results else call)
        # The agent's own Python is not known from its script.
        readable = [sys.prefix, sys.base_prefix]
        permissions = PermissionProfile(readable_paths=readable, **fields.pop("permissions", {}))
        task = AgentTask("Go.", working_directory=workspace, permissions=permissions, **fields)
        return (await AcpAgentRuntime(preset=preset, base_url=model.url).run(task)).unwrap()

    return run


async def test_it_is_filled_once_and_stays_as_it_was(run, tmp_path):
    fill = 'mktemp "$CACHE/XXXXXXXX"; echo good > "$CACHE/code"'
    spoil = '(echo bad > "$CACHE/code"; rm -r "$CACHE") 2>/dev/null; ls "$CACHE"; cat "$CACHE/code"'
    seen = await asyncio.gather(run(fill, spoil), run(fill, spoil))
    seen.append(await run(fill, spoil, permissions={"writable_paths": [tmp_path]}))
    assert len(set(seen)) == 1
    assert seen[0].split()[2:] == ["good"]


async def test_the_start_that_fills_it_has_nothing_of_the_task(run, workspace):
    (workspace / "file").write_text("private")
    fill = f'(echo "[$WORD]"; ls; cat {workspace}/file; readlink /proc/self/ns/net) > "$CACHE/seen"'
    fields = {"env": {"WORD": "private"}, "permissions": {"network": True}}
    word, network = (await run(fill, 'cat "$CACHE/seen"', **fields)).splitlines()
    assert word == "[]"
    assert network.startswith("net:")
    assert network != str(Path("/proc/self/ns/net").readlink())


async def test_a_new_release_replaces_the_old_ones(run, program, caches):
    fill, look = 'mktemp "$CACHE/XXXXXXXX"', 'ls "$CACHE"'
    old = await run(fill, look)
    os.utime(program)
    new = await run(fill, look)
    assert old != new
    assert [file.name for file in caches.glob("*/*/*")] == [new]


async def test_filling_one_removes_those_that_no_task_has_used_for_a_month(run, caches):
    await run('touch "$CACHE/unused"', "pwd")
    await run('touch "$CACHE/used"', "pwd")
    for is_filled in caches.glob("*/*.filled"):
        os.utime(is_filled, (0, 0))
    await run('touch "$CACHE/used"', "pwd")
    await run('touch "$CACHE/new"', "pwd")
    assert sorted(file.name for file in caches.glob("*/*/*")) == ["new", "used"]


async def test_if_it_cannot_be_filled_each_task_has_an_empty_one(run):
    use = 'mkdir -p "$CACHE"; mktemp "$CACHE/XXXXXXXX" > /dev/null; ls "$CACHE" | wc -l'
    assert [await run('touch "$CACHE/half"; exit 1', use) for _ in range(2)] == ["1", "1"]
