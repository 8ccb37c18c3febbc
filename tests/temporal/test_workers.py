"""`agent-runtime worker` processes, with the vendors' real binaries on the scripted model."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import psutil
import pytest
from temporalio.exceptions import CancelledError

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.testing import Read, Reply, ScriptedModel, Shell, Write
from agent_runtime_kit.testing.conformance.processes import Processes
from tests.temporal.support import events, failure_of, last_heartbeats, until
from tests.temporal.workflows import Call, Chain, Many, One
from tests.testing.conformance.acp_agent import require

pytestmark = pytest.mark.anyio

KEYS = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "antigravity": "GEMINI_API_KEY"}
VENDORS = list(KEYS)
WORKFLOWS = Path(__file__).with_name("workflows.py")
EXAMPLE = Path(__file__).parents[2] / "examples" / "fleet.py"
WORKER = [sys.executable, "-m", "agent_runtime_kit.cli", "worker"]
# Long enough for a busy machine's heartbeat, and short enough to wait for.
HEARTBEAT = 8


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def environment(model):
    variables = {"PATH": os.environ["PATH"]}
    for vendor, key in KEYS.items():
        options = model.options(vendor)
        variables |= {**options["env"], key: options["api_key"]}
    return variables


@pytest.fixture
def processes(address, tmp_path):
    processes = Processes(tmp_path)
    yield processes
    processes.end_all()


@pytest.fixture
def spawn(address, queue, repos, tmp_path, environment, processes):
    workers = []

    async def spawn(*options, workflows=WORKFLOWS):
        log = tmp_path / f"worker-{len(workers)}.log"
        command = [*WORKER, "--address", address, "--task-queue", queue, "--workflows", workflows]
        with log.open("w") as output:
            worker = subprocess.Popen(
                [*command, *options], cwd=repos, env=environment, stdout=output, stderr=output
            )
        workers.append((worker, log))
        await until(lambda: "Serving" in log.read_text() or worker.poll() is not None)
        assert worker.poll() is None
        return worker

    yield spawn
    for worker, log in workers:
        worker.kill()
        worker.wait()
        print(log.read_text())


async def stop(worker):
    worker.send_signal(signal.SIGTERM)
    await until(lambda: worker.poll() is not None)
    assert worker.returncode == 0


async def kill(worker):
    """Kill the worker alone, and see that all that it had started ends without our help."""
    started = psutil.Process(worker.pid).children(recursive=True)
    assert started
    worker.kill()
    await until(lambda: not any(map(is_alive, started)), 30)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def job(repos, number, **options):
    (repos / f"repo-{number}").mkdir()
    task = AgentTask(f"Do job-{number}.", working_directory=f"repo-{number}")
    return Call(task=task, runtime=VENDORS[number % 3], **options)


def number_of(request):
    return int(re.search(r"job-(\d+)", request.user_text)[1])


def is_retry(request):
    return "earlier attempt" in request.user_text


async def test_a_killed_workers_agents_end_and_another_worker_resumes_their_sessions(
    spawn, start, client, model, repos, processes
):
    def script(request):
        if is_retry(request):
            return Reply(f"I recall: {request.tool_results}")
        return Shell(processes.sleep if request.tool_results else "echo first-$((6*7))")

    async def all_reported():
        beats = await last_heartbeats(client, handle)
        return len(beats) == 3 and all(beat["rounds"] for beat in beats) and beats

    model.play(script)
    first = await spawn()
    handle = await start(Many, [job(repos, n, attempts=2, heartbeat=HEARTBEAT) for n in range(3)])
    await until(lambda: len(processes.sleepers()) == 3)
    beats = await until(all_reported)
    # Claude writes its session a moment after each step.
    await until(
        lambda: any(b"first-42" in f.read_bytes() for f in model.home.rglob("projects/*/*.jsonl"))
    )
    await kill(first)
    second = await spawn()
    results = await handle.result()
    await stop(second)
    assert [result.error for result in results] == [None] * 3
    assert {result.session_id for result in results} == {beat["session_id"] for beat in beats}
    assert [("first-42" in result.output, result.rounds > 1) for result in results] == [
        (True, True)
    ] * 3
    await until(lambda: not processes.all(), 10)


async def test_a_worker_without_the_killed_ones_sessions_starts_from_the_checkpoint(
    spawn, start, model, repos, processes
):
    def script(request):
        if is_retry(request):
            return (
                Reply(request.tool_results[0]) if request.tool_results else Shell("ls; cat notes")
            )
        return Shell(processes.sleep if request.tool_results else "touch half; echo lost > notes")

    model.play(script)
    call = job(repos, 1, attempts=2, heartbeat=HEARTBEAT)
    (repos / "repo-1/notes").write_text("unsaved work")
    first = await spawn("--runtime", call.runtime)
    handle = await start(One, call)
    await until(processes.sleepers)
    await kill(first)
    [record] = model.home.rglob("agent-runtime-worker-sessions")
    shutil.rmtree(record)
    await spawn("--runtime", call.runtime)
    seen = (await handle.result()).unwrap()
    assert "unsaved work" in seen and "half" not in seen


async def test_a_frozen_workers_agent_stops_writing_and_a_retry_resumes_its_session(
    spawn, start, client, model, repos, processes
):
    def script(request):
        if not is_retry(request):
            return Shell("while sleep 0.05; do echo old >>log; done")
        has_written = any("wrote-new" in result for result in request.tool_results)
        return Reply("Done.") if has_written else Shell("echo new >>log; sleep 0.3; echo wrote-new")

    async def session():
        return next((beat["session_id"] for beat in await last_heartbeats(client, handle)), None)

    model.play(script)
    call, log = job(repos, 1, attempts=5, heartbeat=HEARTBEAT), repos / "repo-1/log"
    frozen = await spawn("--runtime", call.runtime, "--max-tasks", "1")
    handle = await start(One, call)
    await until(log.exists)
    first_session = await until(session)
    frozen.send_signal(signal.SIGSTOP)
    await spawn("--runtime", call.runtime)
    await until(lambda: "new" in log.read_text())
    frozen.send_signal(signal.SIGCONT)  # Its last poll may hold the workflow's next step.
    result = await handle.result()
    await stop(frozen)
    assert (result.unwrap(), result.session_id) == ("Done.", first_session)
    assert log.read_text().endswith("old\nnew\n")


async def test_cancelling_a_workflow_ends_every_vendors_commands(
    spawn, start, model, repos, processes
):
    model.play(lambda request: Shell(processes.sleep))
    await spawn()
    handle = await start(Many, [job(repos, n) for n in range(3)])
    await until(lambda: len(processes.sleepers()) == 3)
    await handle.cancel()
    assert isinstance(await failure_of(handle), CancelledError)
    await until(lambda: not processes.sleepers(), 20)


async def test_a_worker_serves_an_acp_agent_on_the_model_that_it_names(
    spawn, execute, model, repos, environment
):
    require("opencode")
    environment["OPENAI_BASE_URL"] = f"{model.url}/v1"
    model.play([Shell("touch made"), Reply("Made.")])
    worker = await spawn("--runtime", "opencode:local/coder:7b")
    result = await execute(One, Call(task=AgentTask("Make it."), runtime="opencode"))
    await stop(worker)
    assert (result.output, model.requests[0].model) == ("Made.", "local/coder:7b")
    assert (repos / "made").exists()


async def test_with_one_attempt_a_lost_worker_is_a_failed_result_with_its_usage(
    spawn, start, client, model, repos, processes
):
    model.play([Shell("true"), Shell(processes.sleep)])
    first = await spawn()
    handle = await start(One, job(repos, 1, heartbeat=HEARTBEAT))

    async def metered():
        return [beat for beat in await last_heartbeats(client, handle) if beat["rounds"]]

    [beat] = await until(metered)
    await kill(first)
    await spawn()
    result = await handle.result()
    assert (result.error_kind, result.retryable) == ("process", True)
    assert result.session_id == beat["session_id"]
    assert result.usage.total_tokens >= beat["usage"]["total_tokens"] > 0
    assert not any(map(is_retry, model.requests))


async def test_agents_reach_neither_hidden_paths_nor_the_workers_own_settings(
    spawn, execute, model, repos
):
    files = [
        repos / "vault.txt",
        repos / "mcp.json",
        model.home / ".config/temporalio/temporal.toml",
    ]
    files[2].parent.mkdir(parents=True)
    for file, text in zip(
        files, ["hush", '{"mcpServers": {}, "//": "hush"}', "# hush"], strict=True
    ):
        file.write_text(text)
    (repos / "open.txt").write_text("in the open")
    look = Shell(f"cat open.txt {' '.join(map(str, files))}; echo planted >mcp.json")
    model.play(lambda request: Reply(request.tool_results[0]) if request.tool_results else look)
    await spawn("--hide", "vault.txt", "--mcp-config", "mcp.json")
    for result in await execute(Many, [Call(task=AgentTask("Look"), runtime=v) for v in VENDORS]):
        assert "in the open" in result.unwrap()
        assert "hush" not in result.output
    assert "planted" not in files[1].read_text()


async def test_the_flags_let_tasks_ask_for_paths_and_hosts_and_no_others(
    spawn, start, execute, tmp_path
):
    def asking(**profile):
        return Call(task=AgentTask("Go", permissions=PermissionProfile(**profile)))

    (data := tmp_path / "data").mkdir()
    await spawn(
        "--runtime", "fake", "--readable", data, "--allow-host", "*.a.test", "--hide", "*.pem"
    )
    result = await execute(One, asking(readable_paths=[data], allowed_hosts=["b.a.test"]))
    assert result.is_success
    for call in (asking(readable_paths=[tmp_path]), asking(allowed_hosts=["*.test"])):
        assert "ceiling" in str(await failure_of(await start(One, call)))


async def test_a_fresh_worker_runs_a_workflow_that_looks_up_the_kits_names_late(
    spawn, execute, repos
):
    (repos / "shop").mkdir()
    await spawn("--runtime", "fake")
    assert (await execute(Chain)).has_parsed_output


async def test_the_fleet_example_changes_and_reviews_each_repository(
    spawn, model, repos, address, queue, environment
):
    def script(request):
        if not request.tool_results:
            return Read("new.txt") if request.schema else Write("new.txt", "migrated\n")
        verdict = {"approved": "migrated" in request.tool_results[0], "reason": "I read it."}
        return Reply(verdict if request.schema else "Done.")

    (repos / "shop").mkdir()
    model.play(script)
    await spawn(workflows=EXAMPLE)
    arguments = ["Migrate", "shop", "gone", "--check", "test -f new.txt", "--task-queue", queue]
    run = command(
        [sys.executable, EXAMPLE, *arguments], environment | {"TEMPORAL_ADDRESS": address}
    )
    report = json.loads(run.stdout)
    assert (report["approved"], list(report["problems"]), run.returncode) == (1, ["gone"], 1)
    assert (repos / "shop/new.txt").read_text() == "migrated\n"


@pytest.mark.timeout(600)
async def test_a_hundred_tasks_finish_once_on_two_workers_with_one_killed_midway(
    spawn, start, model, repos, processes
):
    slots, answers, held, killed = 3, itertools.count(), set(), threading.Event()

    def script(request):
        number = number_of(request)
        # A worker that dies before a heartbeat has named the session leaves none to resume.
        starts_over = "Do the task from its start" in request.user_text
        if not request.tool_results and (starts_over or not is_retry(request)):
            return Shell("echo ran >>runs.txt")
        if is_retry(request):
            return Reply(f"Done {number}.")
        # Counted, because Temporal hands tasks out in any order.
        if next(answers) >= 45 and not killed.is_set():
            # Until every slot of both workers has a task in the middle of its work.
            held.add(number)
            killed.wait()
        return Reply(f"Done {number}.")

    model.play(script)
    doomed, survivor = [await spawn("--max-tasks", str(slots)) for _ in range(2)]
    handle = await start(Many, [job(repos, n, attempts=3, heartbeat=HEARTBEAT) for n in range(100)])
    try:
        await until(lambda: len(held) == 2 * slots, 300)
        finished = len(await events(handle, "activity_task_completed"))
        await kill(doomed)
    finally:
        killed.set()
    results = await handle.result()
    await stop(survivor)

    assert 0 < finished <= 45
    assert [result.unwrap() for result in results] == [f"Done {n}." for n in range(100)]
    assert [(repos / f"repo-{n}/runs.txt").read_text() for n in range(100)] == ["ran\n"] * 100
    retried = {number_of(request) for request in model.requests if is_retry(request)}
    assert retried < held
    assert len(retried) == slots
    calls = Counter(map(number_of, model.requests))
    assert {calls[n] for n in range(100) if n not in retried} == {2}
    assert len({event.identity for event in await events(handle, "activity_task_started")}) == 2
    await until(lambda: not processes.all(), 10)


def command(arguments, env, cwd=None):
    return subprocess.run(arguments, env=env, cwd=cwd, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--runtime", "fake"], 3, "did not answer"),
        (["--runtime", "fake", "--folder", "missing"], 2, "is not a folder"),
        (["--runtime", "fake", "--allow-host", "*"], 2, "a wildcard"),
        (["--runtime", "fake", "--hide", "missing"], 2, "does not exist"),
        (["--runtime", "fake", "--profile", "missing"], 2, "client settings"),
        (["--runtime", "fake", "--workflows", "flows.py"], 2, "could change the code"),
        (["--runtime", "claude"], 3, "ANTHROPIC_API_KEY"),
    ],
)
def test_a_worker_that_cannot_start_says_why(tmp_path, options, code, words):
    (tmp_path / "flows.py").touch()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        run = command([*WORKER, "--address", address, *options], {"HOME": str(tmp_path)}, tmp_path)
    assert run.returncode == code
    assert words in run.stderr
    assert "Traceback" not in run.stderr


def test_the_command_loads_neither_temporal_nor_the_core():
    code = "import sys, agent_runtime_kit.temporal.command; print(*sys.modules)"
    loaded = set(command([sys.executable, "-c", code], {}).stdout.split())
    assert "typer" in loaded
    assert not loaded & {"temporalio", "pydantic", "agent_runtime_kit._core"}
