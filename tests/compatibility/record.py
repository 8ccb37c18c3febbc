"""Record what the installed release exports and stores, for the tests of later releases.

    python tests/compatibility/record.py CHECKOUT OUTPUT

CHECKOUT has the release's docs and examples. It needs all extras, and `temporal` on PATH. Paths end
up in the files, so run it in a container or another place whose paths say nothing about you.
"""

import asyncio
import dataclasses
import importlib
import inspect
import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import typer.main
from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from agent_runtime_kit import AgentTask, FakeAgentRuntime, JournalSink, PermissionProfile
from agent_runtime_kit.cli.app import app
from agent_runtime_kit.temporal import AgentPlugin, Ceiling
from agent_runtime_kit.testing import Fail, Reply, ScriptedModel, Shell, Write

MODULES = ["", ".adapter", ".adapters", ".sinks.journal", ".temporal", ".testing"]
EXAMPLES = ["approval.py", "batch.py", "fleet.py", "review_bot.py"]
# The part of each vendor's data folder that holds conversations.
SESSIONS = {"claude": "projects", "codex": "sessions", "antigravity": "sessions"}
_PROSE = re.compile(rb"(?<![\\\w])(?:[A-Za-z][a-z']*[,.:;]? ){4,}[a-z]+")


def public_api() -> dict[str, list[str]]:
    """Map each public name to its members and parameters, and each command to its flags."""
    commands = {"agent-runtime": typer.main.get_command(app)}
    api = {}
    while commands:
        name, command = commands.popitem()
        api[name] = [flag for p in command.params for flag in (*p.opts, *p.secondary_opts)]
        commands |= {f"{name} {n}": below for n, below in getattr(command, "commands", {}).items()}
    for module in (importlib.import_module(f"agent_runtime_kit{name}") for name in MODULES):
        api |= {f"{module.__name__}.{n}": _parts(getattr(module, n)) for n in module.__all__}
    return api


def _parts(value: object) -> list[str]:
    names = set(inspect.signature(value).parameters) if inspect.isfunction(value) else set()
    for cls in inspect.getmro(value) if inspect.isclass(value) else ():
        if cls.__module__.startswith("agent_runtime_kit"):
            names |= {*vars(cls), *inspect.get_annotations(cls)}
    return sorted(name for name in names if not name.startswith("_"))


def copy_programs(checkout: Path, output: Path) -> None:
    (output / "docs").mkdir()
    for page in [checkout / "README.md", *checkout.glob("docs/**/*.md")]:
        if blocks := re.findall(r"(?ms)^```(?:python|py)\n.*?^```\n", page.read_text()):
            (output / "docs" / page.name).write_text("\n".join(blocks))
    adapter = checkout / "examples/third_party_adapter/src/tiny_agent"
    shutil.copytree(adapter, output / "examples/tiny_agent")
    for name in EXAMPLES:
        shutil.copy(checkout / "examples" / name, output / "examples")


def record_runs(workspace: Path, output: Path) -> None:
    task = AgentTask(
        "Remember the lighthouse.",
        working_directory=workspace,
        permissions=PermissionProfile(hidden_paths=["secrets"]),
        output_schema={"type": "object", "properties": {"place": {"type": "string"}}},
        budget_usd=1,
        track_changes=True,
    )
    (output / "task.json").write_text(task.to_json())
    journalled = dataclasses.replace(task, event_sink=JournalSink(output / "journal.jsonl"))
    for vendor, sessions in SESSIONS.items():
        edit = Write(workspace / f"{vendor}.txt", "A note.\n")
        script = [Shell("echo on the $((6 * 7))nd rock"), edit, Reply({"place": "harbour"})]
        data_dir = workspace.with_name(vendor)
        with ScriptedModel(script) as model:
            result = model.runtime(vendor, data_dir=data_dir).run_sync(journalled)
        (output / f"{vendor}.json").write_text(result.raise_for_failure().to_json())
        pack(data_dir / sessions, output / f"{vendor}.tar.xz")


def pack(sessions: Path, file: Path) -> None:
    """Sessions quote the vendor's prompts, which are not ours to copy. Blank them in place."""
    for path in filter(Path.is_file, sessions.rglob("*")):
        path.write_bytes(_PROSE.sub(lambda text: b"x" * len(text[0]), path.read_bytes()))
    with tarfile.open(file, "w:xz") as archive:
        archive.add(sessions, sessions.name)


async def record_history(workspace: Path, output: Path) -> None:
    """Run the fleet example, with a first attempt that fails and is retried."""
    sys.path.insert(0, str(output / "examples"))
    fleet = importlib.import_module("fleet")
    attempts = iter([Fail("server"), Reply("Changed.")])
    runtimes = {
        "codex": FakeAgentRuntime(script=lambda request: next(attempts), max_retries=0),
        "claude": FakeAgentRuntime({"approved": False, "reason": "It has no test."}),
    }
    plugin = AgentPlugin(runtimes, ceiling=Ceiling([workspace.parent]))
    async with await WorkflowEnvironment.start_local(
        dev_server_existing_path=shutil.which("temporal"),
        dev_server_extra_args=["--dynamic-config-value", "frontend.enableServerVersionCheck=false"],
        dev_server_log_level="never",
    ) as server:
        address = server.client.service_client.config.target_host
        client = await Client.connect(address, plugins=[plugin], identity="worker")
        async with Worker(client, task_queue="agents", workflows=[fleet.Migrate]):
            job = fleet.Job(goal="Add type hints", repos=[workspace.name])
            run = await client.start_workflow(fleet.Migrate.run, job, id="1", task_queue="agents")
            assert (await run.result()).problems == {workspace.name: "It has no test."}
            history = (await run.fetch_history()).to_json_dict()
    (output / "fleet.json").write_text(json.dumps(history))


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    checkout, output = map(Path, sys.argv[1:])
    output.mkdir()
    lines = (f"{name}: {' '.join(parts)}".strip() for name, parts in sorted(public_api().items()))
    (output / "api.txt").write_text("\n".join(lines) + "\n")
    copy_programs(checkout, output)
    with tempfile.TemporaryDirectory() as folder:
        (workspace := Path(folder, "shop")).mkdir()
        record_runs(workspace, output)
        asyncio.run(record_history(workspace, output))
