"""`agent-runtime run`: one task, with the answer on standard output and the rest beside it."""

import asyncio
import dataclasses
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from rich.text import Text

from .._core.protocol import AgentRuntime
from .._core.streaming import StreamingRuntime
from .._values.events import AgentEvent
from .._values.permissions import PermissionMode
from .._values.result import AgentResult
from .._values.task import AgentTask
from ..sinks.offload import offload
from . import wording
from .approval import Approver, open_keyboard
from .errors import in_flags, say, show_warnings
from .exits import Exit
from .progress import Progress
from .recording import StrictJournal
from .signals import on_interrupt
from .terminal import one_line, open_console, printable, write_data


@dataclass(frozen=True)
class Output:
    json: bool
    events: bool
    progress: bool | None
    journal: Path | None


def run_task(runtime: AgentRuntime, task: AgentTask[Any], output: Output) -> int:
    return asyncio.run(_Command(runtime, task, output).run())


class _Command:
    def __init__(self, runtime: AgentRuntime, task: AgentTask[Any], output: Output) -> None:
        self._runtime = runtime
        self._task = task
        self._output = output
        self._console = open_console(stderr=True)
        self._progress = Progress(self._console, task.working_directory or Path())
        # On one terminal, the lines of --events would run through the status line.
        fits = sys.stderr.isatty() and not (output.events and sys.stdout.isatty())
        self._shows_progress = fits if output.progress is None else output.progress
        self._screen = asyncio.Lock()

    async def run(self) -> int:
        show_warnings(self._console)
        task, path = self._task, self._output.journal
        with ExitStack() as stack:
            if task.permissions.mode is PermissionMode.CAUTIOUS:
                keyboard = stack.enter_context(open_keyboard())
                approver = Approver(keyboard, self._progress, self._screen)
                task = dataclasses.replace(task, approve=approver.ask)
            journal = StrictJournal(path) if path else None
            task = dataclasses.replace(task, event_sink=journal)
            if self._shows_progress:
                stack.enter_context(self._progress)
            signalled = stack.enter_context(on_interrupt(self._stop))
            try:
                result = await self._follow(task)
            finally:
                await self._runtime.aclose()
        self._conclude(result)
        if journal and not journal.is_whole(self._console):
            return Exit.FAILED
        if result.is_success:
            return Exit.DONE
        return signalled[0] if signalled else Exit.FAILED

    async def _follow(self, task: AgentTask[Any]) -> AgentResult[Any]:
        if not isinstance(self._runtime, StreamingRuntime):  # The bare protocol has no stream.
            sinks = [*task.sinks, self._show]
            return await self._runtime.run(dataclasses.replace(task, event_sink=sinks))
        async with self._runtime.stream(task) as run:
            async for event in run:
                await self._show(event)
        return run.result

    async def _show(self, event: AgentEvent) -> None:
        async with self._screen:
            if self._output.events:
                # A reader that has stalled must not keep a signal from stopping the agent.
                await offload(partial(write_data, event.to_json()))
            if self._shows_progress:
                self._progress.show(event)

    async def _stop(self) -> None:
        self._progress.stopping()
        await self._runtime.cancel(self._task.task_id)

    def _conclude(self, result: AgentResult[Any]) -> None:
        if self._output.json:
            write_data(result.to_json())
        elif result.is_success and not self._output.events:
            self._print_answer(result.output)
        if self._shows_progress:
            self._progress.conclude(result)
            self._print_hints([*_checkpoint_hints(self._task, result), *_session_hints(result)])
        elif not (self._output.json or self._output.events):
            for warning in (*_handovers(result), *wording.remarks(result)):
                say(self._console, "warning", warning)
            for change in result.artifacts:
                self._console.print(wording.change_line(change))
            if self._task.isolated:  # Without its id, the work would be out of reach.
                self._print_hints(_checkpoint_hints(self._task, result))
        if not result.is_success:
            cause = "" if self._shows_progress else f"{wording.outcome(result)}: "
            say(self._console, "error", cause + in_flags(result.error or ""))

    def _print_hints(self, hints: Iterable[str]) -> None:
        for hint in hints:
            self._console.print(Text(f"  {hint}", "dim"), soft_wrap=True)

    def _print_answer(self, answer: str) -> None:
        if not sys.stdout.isatty():
            write_data(answer)
        elif not (sys.stderr.isatty() and self._progress.has_shown(answer)):
            open_console().print(Text(printable(answer)), soft_wrap=True)


def _checkpoint_hints(task: AgentTask[Any], result: AgentResult[Any]) -> Iterator[str]:
    name = result.checkpoint_id
    if name and not task.isolated:
        yield f"revert it with agent-runtime undo {name}"
    elif name and result.artifacts:
        yield f"see the changes with agent-runtime diff {name}"
        yield f"apply them with agent-runtime apply {name}"


def _session_hints(result: AgentResult[Any]) -> Iterator[str]:
    if result.session_id and result.rounds:
        owner = result.metadata.get("runtime")
        where = f" on {wording.short_name(owner)}" if owner else ""
        yield f"continue{where} with --resume {one_line(result.session_id)}"


def _handovers(result: AgentResult[Any]) -> Iterator[str]:
    for failed, following in pairwise(result.metadata.get("attempts", ())):
        reason = failed["error_kind"] or failed["outcome"]
        yield wording.handover(failed["runtime"], following["runtime"], reason, failed["error"])
