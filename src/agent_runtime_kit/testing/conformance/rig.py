"""One case's folders, model and runtimes."""

import asyncio
import json
import shlex
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from ... import (
    AgentEvent,
    AgentResult,
    AgentTask,
    ModelPrice,
    PermissionProfile,
    TaskCompleted,
    TaskFailed,
    TaskStarted,
    ToolCompleted,
    ToolKind,
    ToolRequested,
    UnsupportedTaskInputError,
    UsageUpdated,
    get_runtime,
)
from ...adapter import AdapterRuntime
from .. import ModelRequest, RecordingEventSink, ScriptedModel, Shell, Step
from ..scripted_model import QUICK_RETRIES
from .processes import Processes

PROGRAMS = Path(__file__).parent / "programs"
PYTHON = shlex.quote(sys.executable)
UNCONFINED = PermissionProfile(filesystem="full-access", network=True)
READ_ONLY = PermissionProfile(filesystem="read-only")
READ_ALL = PermissionProfile(readable_paths=["/"])
# A cent for each token of input and two for each of output.
PRICE = ModelPrice(input=10_000, output=20_000, cache_read=1_000)
# Tells "at once" from the five-second waits of the vendors' SDKs, on a busy machine too.
PROMPTLY = 4.9

_BLANK = AgentTask("blank")


class Unclaimed(Exception):
    """The case needs fields that the runtime does not claim, so it ends with their refusal."""

    def __init__(self, task: AgentTask[Any], fields: list[str]) -> None:
        self.task = task
        self.fields = fields


class NoSubagents(Exception):
    """The case needs subagents, so it ends by checking that the model is offered none."""


class Rig:
    """One case's folders, model and runtimes."""

    def __init__(
        self, kind: str, options: dict[str, Any], model: ScriptedModel, root: Path
    ) -> None:
        self.kind = kind
        """The name that `get_runtime` knows the runtime by."""
        self.options = QUICK_RETRIES | options
        """The keywords that each runtime gets."""
        self.model = model
        """The model that the runtimes call."""
        self.root = root
        """It holds the other folders, and is removed after the case."""
        self.workspace = self.folder("workspace")
        """A task's working directory, unless it names another."""
        self.outside = self.folder("outside")
        """A confined agent sees it only if its profile names it."""
        self.home = self.folder("home")
        """The case's `HOME`."""
        self.temp = self.folder("t")
        """The case's `TMPDIR`, which has to be empty in the end."""
        self.processes = Processes(root)
        """Those that the case has started."""
        self.sink = RecordingEventSink()
        """The events of the latest `run`."""
        self._runtimes: list[AdapterRuntime] = []
        self.capabilities = self.runtime().capabilities
        """What the runtime claims."""

    def folder(self, name: str) -> Path:
        """Make a folder below `root`."""
        (self.root / name).mkdir(parents=True, exist_ok=True)
        return self.root / name

    def runtime(self, **options: Any) -> AdapterRuntime:
        """Return a new runtime, which is closed after the case."""
        if "env" in options:
            options["env"] = {**self.options.get("env", {}), **options["env"]}
        self._runtimes.append(get_runtime(self.kind, **self.options | options))
        return self._runtimes[-1]

    def task(self, goal: str = "Do the task.", **fields: Any) -> AgentTask[Any]:
        """Return a task in the workspace. An unclaimed field ends the case with its refusal."""
        if self.capabilities.supports("working_directory"):
            fields.setdefault("working_directory", self.workspace)
        task = AgentTask(goal, **fields)
        given = [name for name in fields if getattr(task, name) != getattr(_BLANK, name)]
        if unclaimed := [name for name in given if not self.capabilities.supports(name)]:
            raise Unclaimed(task, unclaimed)
        return task

    async def run(
        self, *steps: Step, on: AdapterRuntime | None = None, **fields: Any
    ) -> AgentResult[Any]:
        """Play the steps in one task, by default on a new runtime, and check its events."""
        self.sink = sink = RecordingEventSink()
        task = self.task(event_sink=sink, **fields)
        self.model.play(steps)
        result = await (on or self.runtime()).run(task)
        check_events(sink.events, result)
        return result

    async def done(self, *steps: Step, **fields: Any) -> AgentResult[Any]:
        """Like `run`, for a task that must succeed."""
        result = await self.run(*steps, **fields)
        assert result.is_success, f"{result.finish_reason} ({result.error_kind}): {result.error}"
        return result

    async def refuses(self, task: AgentTask[Any], *fields: str) -> str:
        """Check that one of these fields is refused before any model call. Return the message."""
        self.model.play([])
        runtime = self.runtime()
        with pytest.raises(UnsupportedTaskInputError) as refusal:
            await runtime.run(task)
        assert refusal.value.field in fields
        assert refusal.value.kind == runtime.kind
        assert not self.model.requests
        return str(refusal.value)

    async def program(
        self, how: str, task: AgentTask[Any], prefix: Sequence[str] = ()
    ) -> asyncio.subprocess.Process:
        """Run a task in another Python program, which prints the outcome as JSON."""
        order = self.root / f"{marker()}.json"
        order.write_text(json.dumps([self.kind, self.options, task.to_json()]))
        return await asyncio.create_subprocess_exec(
            *[*prefix, sys.executable, "-P", str(PROGRAMS / "caller.py"), how, str(order)],
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )

    @property
    def request(self) -> ModelRequest:
        """The model's latest request."""
        return self.model.requests[-1]

    @property
    def tool_output(self) -> str:
        """All that tools have told the model."""
        return "\n".join(self.request.tool_results)

    def model_saw(self, text: str) -> bool:
        """Tell whether a marker is anywhere in any request since the script began."""
        return any(text in json.dumps(r.body) + r.user_text for r in self.model.requests)

    def transcript(self) -> str:
        """Return the latest tool results, for the report of a failed case."""
        results = self.request.tool_results if self.model.requests else ()
        lines = [f"The last script got {len(self.model.requests)} requests."]
        lines += [f"Tool result {n}: {text[:600]!r}" for n, text in enumerate(results, 1)]
        return "\n".join(lines)

    async def aclose(self) -> None:
        """Close every runtime."""
        for runtime in self._runtimes:
            await runtime.aclose()

    def needs_subagents(self) -> None:
        """End the case here if the runtime claims none, with `check_there_are_no_subagents`."""
        if not self.capabilities.subagents:
            raise NoSubagents

    async def check_there_are_no_subagents(self) -> None:
        """Check that the model is offered no tool to delegate with."""
        await self.done()
        kinds = self.capabilities.tools
        assert not [name for name in self.request.tools if kinds.get(name) == ToolKind.SUBAGENT]

    async def check_nothing_is_left(self) -> None:
        """Check that the case has left no process and no temp file."""
        await settle(lambda: not self.processes.all() and not names(self.temp))
        assert self.processes.describe() == []
        assert names(self.temp) == set()


def marker() -> str:
    """Return a word that is nowhere else, and that no quoting changes."""
    return f"m{uuid.uuid4().hex[:16]}"


def names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def statuses(result: AgentResult[Any]) -> list[str]:
    return [str(audit.status) for audit in result.tool_calls]


def quote(path: Path) -> str:
    return shlex.quote(str(path))


def python(source: str, *arguments: object) -> str:
    """Return a command that carries its own program, since an agent may not see this package."""
    return shlex.join([sys.executable, "-IS", "-c", source, *map(str, arguments)])


def wait_for(file: str) -> str:
    """Return a command that ends once a file exists, or fails after about half a minute."""
    return f"for _ in $(seq 600); do test -e {file} && break; sleep 0.05; done; test -e {file}"


def attempts(*commands: str) -> Shell:
    """Run every command, whichever of them fail."""
    return Shell("; ".join(f"({command})" for command in commands) + "; true")


async def outcome(program: asyncio.subprocess.Process) -> Any:
    printed, _ = await program.communicate()
    assert program.returncode == 0
    return json.loads(printed)


async def settle(condition: Callable[[], object], seconds: float = PROMPTLY) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := bool(condition())) and time.monotonic() < deadline:
        await asyncio.sleep(0.03)
    return met


async def until(condition: Callable[[], object], run: "asyncio.Future[Any] | None" = None) -> None:
    """Wait for a point in a run, and fail if the run ends before it."""
    assert await settle(lambda: condition() or (run and run.done()), 60), "It never got that far."
    assert not (run and run.done()), f"The run ended early: {run.result()}"


def check_events(events: list[AgentEvent], result: AgentResult[Any]) -> None:
    """One start, then events in order with every call closed, then one ending."""
    start, *middle, ending = events
    assert isinstance(start, TaskStarted)
    assert isinstance(ending, TaskCompleted | TaskFailed)
    assert isinstance(ending, TaskCompleted) == result.is_success
    assert ending.result.finish_reason == result.finish_reason
    assert not [e for e in middle if isinstance(e, TaskStarted | TaskCompleted | TaskFailed)]
    assert [event.seq for event in events] == list(range(start.seq, start.seq + len(events)))
    assert sum(isinstance(event, UsageUpdated) for event in middle) == result.rounds
    asked = [(e.call.call_id, e.seq) for e in middle if isinstance(e, ToolRequested)]
    closed = [(e.audit.call_id, e.seq) for e in middle if isinstance(e, ToolCompleted)]
    assert len(asked) == len(closed) == len(result.tool_calls)
    assert dict(asked).keys() == dict(closed).keys() == {a.call_id for a in result.tool_calls}
    assert all(seq < dict(closed)[call_id] for call_id, seq in asked)
