"""`agent-runtime compare`: one task on several runtimes at once, each on a private copy."""

import asyncio
import dataclasses
import json
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from .._core.protocol import AgentRuntime
from .._core.streaming import StreamingRuntime
from .._values import events
from .._values.errors import AgentRuntimeError, AgentRuntimeUnavailableError
from .._values.permissions import PermissionMode
from .._values.result import AgentResult, ArtifactRef, FinishReason
from .._values.task import AgentTask
from .._values.usage import SharedBudget, Usage
from . import wording
from .approval import Approver, open_keyboard
from .errors import in_flags, show_warnings
from .exits import CommandError, Exit
from .progress import Progress
from .recording import StrictJournal
from .run import Output
from .signals import on_interrupt
from .terminal import one_line, open_console, print_hanging, table, write_data


class _Attempt:
    def __init__(
        self, name: str, runtime: AgentRuntime, task: AgentTask[Any], progress: Progress
    ) -> None:
        self.name = name
        self.runtime = runtime
        self.task = task
        self.progress = progress
        self.result: AgentResult[Any] = AgentResult()
        self.passed: bool | None = None
        """The verdict of the last check, if any ran."""

    async def run(self, screen: asyncio.Lock | None) -> None:
        async def follow(event: events.AgentEvent) -> None:
            if isinstance(event, events.Verified):
                self.passed = event.passed
            # The texts of several agents would run through each other.
            if screen and not isinstance(event, events.OutputDelta):
                async with screen:
                    self.progress.show(event)

        task = dataclasses.replace(self.task, event_sink=[follow, *self.task.sinks])
        try:
            self.result = await self.runtime.run(task)
        except AgentRuntimeError as error:  # It shows only at the start. The others go on.
            self.result = AgentResult(finish_reason=FinishReason.FAILED, error=str(error))
        if screen:
            async with screen:
                mark = wording.GOOD if self.result.is_success else wording.BAD
                self.progress.line(mark, wording.ending_line(self.result))


def compare_runtimes(
    named: Sequence[tuple[str, AgentRuntime]], task: AgentTask[Any], output: Output
) -> int:
    if len(named) < 2:
        raise CommandError("name two or more runtimes, as in claude,codex.")
    console = open_console(stderr=True)
    show_warnings(console)
    journal = StrictJournal(output.journal) if output.journal else None
    task = dataclasses.replace(_on_one_budget(task), isolated=True, event_sink=journal)
    names = _distinct([one_line(name) for name, _ in named])
    width, workspace = max(map(len, names)) + 1, task.working_directory or Path()
    attempts = [
        _Attempt(name, runtime, task, Progress(console, workspace, indent=name.ljust(width)))
        for name, (_, runtime) in zip(names, named, strict=True)
    ]
    shows_progress = sys.stderr.isatty() if output.progress is None else output.progress
    signalled = asyncio.run(_run_all(attempts, task, shows_progress))
    if output.json:
        write_data(json.dumps([_as_data(attempt) for attempt in attempts]))
    else:
        if shows_progress:
            console.print()
        _report(open_console(), attempts)
    if journal and not journal.is_whole(console):
        return Exit.FAILED
    if signalled:
        return signalled[0]
    return Exit.DONE if any(attempt.result.is_success for attempt in attempts) else Exit.FAILED


def _on_one_budget(task: AgentTask[Any]) -> AgentTask[Any]:
    if not (task.budget_usd or task.budget_tokens):
        return task
    shared = SharedBudget(task.budget_usd, task.budget_tokens)
    return dataclasses.replace(task, shared_budget=shared, budget_usd=None, budget_tokens=None)


def _distinct(names: Sequence[str]) -> list[str]:
    return [
        f"{name}#{names[:place].count(name)}" if names.count(name) > 1 else name
        for place, name in enumerate(names, 1)
    ]


async def _run_all(
    attempts: Sequence[_Attempt], task: AgentTask[Any], shows_progress: bool
) -> list[int]:
    async def stop() -> None:
        await asyncio.gather(*(a.runtime.cancel(a.task.task_id) for a in attempts))

    screen = asyncio.Lock()
    async with AsyncExitStack() as stack:
        if task.permissions.mode is PermissionMode.CAUTIOUS:
            keyboard = stack.enter_context(open_keyboard())
            for attempt in attempts:
                approver = Approver(keyboard, attempt.progress, screen)
                attempt.task = dataclasses.replace(attempt.task, approve=approver.ask)
        for attempt in attempts:
            _require_ready(attempt)
            stack.push_async_callback(attempt.runtime.aclose)
        signalled = stack.enter_context(on_interrupt(stop))
        await asyncio.gather(*(a.run(screen if shows_progress else None) for a in attempts))
    return signalled


def _require_ready(attempt: _Attempt) -> None:
    """A missing login should not show only after the others have been paid for."""
    runtime = attempt.runtime
    for refusal in runtime.validate(attempt.task) if isinstance(runtime, StreamingRuntime) else ():
        raise refusal
    if not (state := runtime.availability()).available:
        raise AgentRuntimeUnavailableError(state.kind, state.message, state.reason)


def _report(console: Console, attempts: Sequence[_Attempt]) -> None:
    rows = table("Runtime", "Outcome", "Check", "Cost", "Time", "Lines changed")
    for attempt in attempts:
        result = attempt.result
        check = {True: Text("passed", "green"), False: Text("failed", "red"), None: Text("-")}
        rows.add_row(
            Text(attempt.name),
            Text(wording.outcome(result), "green" if result.is_success else "red"),
            check[attempt.passed],
            wording.dollars(result.cost_usd) if result.rounds else "-",
            wording.seconds(result.duration),
            _size(result.artifacts),
        )
    console.print(rows)
    if total := wording.spending(sum((attempt.result.usage for attempt in attempts), Usage())):
        console.print(Text(f"In all: {wording.dotted(total)}", "dim"))
    for attempt in attempts:
        _print_details(console, attempt.name, attempt.result)


def _print_details(console: Console, name: str, result: AgentResult[Any]) -> None:
    console.print(Text(f"\n{name}", "bold"))
    said = result.output if result.is_success else in_flags(result.error or "")
    for text in (one_line(said, 400), *wording.remarks(result)):
        print_hanging(console, "  ", Text(text, "dim"))
    if result.checkpoint_id and result.artifacts:
        for verb in ("diff", "apply"):
            command = f"  agent-runtime {verb} {result.checkpoint_id}"
            console.print(Text(command), soft_wrap=True)


def _as_data(attempt: _Attempt) -> dict[str, Any]:
    added, removed = _count_lines(attempt.result.artifacts)
    return {
        "runtime": attempt.name,
        "check_passed": attempt.passed,
        "lines_added": added,
        "lines_removed": removed,
        "result": json.loads(attempt.result.to_json()),
    }


def _size(changes: Sequence[ArtifactRef]) -> str:
    (added, removed), files = _count_lines(changes), wording.count(len(changes), "file")
    return f"+{added:,} -{removed:,} in {files}" if changes else "none"


def _count_lines(changes: Sequence[ArtifactRef]) -> tuple[int, int]:
    """Only in a hunk: a file's header has `+++`, and so has an added line that starts with `++`."""
    signs: Counter[str] = Counter()
    for change in changes:
        in_hunk = False
        for line in (change.diff or "").split("\n"):
            in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
            signs[line[:1]] += in_hunk
    return signs["+"], signs["-"]
