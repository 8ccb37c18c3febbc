"""`agent-runtime log`: read and check a journal."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import reduce
from itertools import groupby
from operator import add
from pathlib import Path

from rich.console import Console
from rich.text import Text

from .._values import events
from .._values.usage import Usage
from ..sinks.chain import FIRST_LINK, Entry
from ..sinks.journal import JournalError, read_entries
from . import wording
from .errors import say
from .exits import CommandError, Exit
from .story import Line, Story
from .terminal import one_line, open_console, print_hanging, write_data

_BLANK = Text("  ")
_NOTICEABLE_WAIT = 1.0  # Seconds.


def verify_journal(file: Path, expected: str | None) -> None:
    link, number = FIRST_LINK, 0
    missing = {expected.strip().lower()} - {link} if expected is not None else set()
    try:
        for entry in _entries(file):
            link, number = entry.link, number + bool(entry.event)
            missing.discard(link)
    except CommandError as error:
        last = f" The last valid hash is {link}." if number else ""
        raise CommandError(f"{error}{last}", error.code) from None
    if not number:
        raise CommandError(f"{file}: it has no event, so there is no chain to check.", Exit.FAILED)
    if missing:
        problem = "the expected hash is not in the chain: its end was cut off, or it was rewritten."
        raise CommandError(f"{file}: {problem}", Exit.FAILED)
    write_data(link)
    open_console(stderr=True).print(
        wording.GOOD + Text(f"The chain is intact: {wording.count(number, 'event')}.")
    )


def show_journal(file: Path) -> None:
    runs: dict[tuple[str, str], list[events.AgentEvent]] = {}
    broken = None
    try:
        for event in _events(file):
            runs.setdefault((event.task_id, event.run_id), []).append(event)
    except CommandError as error:
        broken = error  # What came before the break is sound, and worth seeing.
    console = open_console()
    for run in runs.values():
        _print_run(console, run)
    if broken:
        raise broken
    total = reduce(add, map(_usage, runs.values()), Usage())
    summary = [wording.count(len(runs), "run"), *wording.spending(total)]
    console.print(Text(wording.dotted(summary), "bold"))


def _entries(file: Path) -> Iterator[Entry]:
    try:
        for entry in read_entries(file):
            if not entry.event:
                note = f"line {entry.line} is incomplete, as after a crash. It holds no event."
                say(open_console(stderr=True), "warning", note)
            yield entry
    except JournalError as error:
        raise CommandError(str(error), Exit.FAILED) from None


def _events(file: Path) -> Iterator[events.AgentEvent]:
    for entry in _entries(file):
        try:
            if entry.event:
                yield events.event_from_json(entry.event)
        except ValueError:
            problem = f"{file}: line {entry.line} holds an event that this release does not know."
            raise CommandError(f"{problem} Upgrade agent-runtime-kit.", Exit.FAILED) from None


def _usage(run: Sequence[events.AgentEvent]) -> Usage:
    """A run that crashed has no result, and has still spent something."""
    for event in reversed(run):
        if isinstance(event, events.TaskCompleted | events.TaskFailed):
            return event.result.usage
        if isinstance(event, events.UsageUpdated):
            return event.total
    return Usage()


def _print_run(console: Console, run: Sequence[events.AgentEvent]) -> None:
    first = run[0]
    began = f"{first.timestamp.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    details = wording.dotted([began, f"task {first.task_id}"])
    name = wording.short_name(first.runtime_kind)
    console.print(Text.assemble((name, "bold"), (f" · {details}", "dim")))
    start = _start(run)
    if (waited := (start - first.timestamp).total_seconds()) >= _NOTICEABLE_WAIT:
        console.print(Text(f"{'':7} waited {wording.seconds(waited)} in the queue", "dim"))
    for event, mark, line in _timeline(run):
        offset = wording.seconds(max(0, (event.timestamp - start).total_seconds()))
        print_hanging(console, Text.assemble((f"{offset:>7} ", "dim"), mark), line)
    console.print()


def _start(run: Sequence[events.AgentEvent]) -> datetime:
    """Return when the run's `duration` began: after the queue, and before its process started."""
    last = run[-1]
    if isinstance(last, events.TaskCompleted | events.TaskFailed):
        return last.timestamp - timedelta(seconds=last.result.duration)
    return run[0].timestamp


def _timeline(run: Sequence[events.AgentEvent]) -> Iterator[tuple[events.AgentEvent, Text, Text]]:
    story = Story()
    for kind, alike in groupby(run, type):
        group = list(alike)
        if kind is events.OutputDelta:
            text = "".join(event.text for event in group if isinstance(event, events.OutputDelta))
            yield group[0], _BLANK, Text(one_line(text, 500))
        for event in group:
            yield from ((event, mark, line) for mark, line in _lines(event, story))
    last = run[-1]
    for call in story.open_calls.values():
        mark, line = story.open_line(wording.NOTE, call)
        yield last, mark, line + Text(" (no outcome)", "yellow")
    if not isinstance(last, events.TaskCompleted | events.TaskFailed):
        note = ["no ending: still running, or cut off", *wording.spending(_usage(run))]
        yield last, wording.NOTE, Text(wording.dotted(note))


def _lines(event: events.AgentEvent, story: Story) -> Iterator[Line]:
    if line := story.line(event):
        yield line
    match event:
        case events.TaskStarted(goal=goal, permissions=profile):
            access = [profile.effective_filesystem, "online" if profile.network else "offline"]
            yield Text("> ", "cyan"), Text(one_line(goal, 500))
            yield _BLANK, Text(wording.dotted([f"{profile.mode} mode", *access]), "dim")
        case events.SessionOpened(session_id=session_id, model=model):
            yield _BLANK, Text(wording.dotted([f"session {session_id}", model]), "dim")
        case events.UsageUpdated(usage=usage):
            yield _BLANK, Text(wording.dotted(["model call", *wording.spending(usage)]), "dim")
        case events.TaskCompleted(result=result) | events.TaskFailed(result=result):
            yield from ((_BLANK, wording.change_line(change)) for change in result.artifacts)
            yield from ((wording.NOTE, Text(remark)) for remark in wording.remarks(result))
            ending = wording.ending_line(result)
            if result.error:
                ending.append(f"\n{one_line(result.error, 500)}")
            yield wording.GOOD if result.is_success else wording.BAD, ending
