"""`agent-runtime undo`, `diff`, `apply` and `checkpoints`: what runs have left, by their ids."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from .. import Checkpoint, CheckpointState, Restored
from . import wording
from .errors import say
from .exits import CommandError, Exit
from .terminal import one_line, open_console, printable, table, write_data

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MOST_IN_A_FOLDER = 50


def undo_run(name: str | None, folder: Path | None, *, force: bool) -> None:
    checkpoint = Checkpoint.latest(folder or Path()) if name is None else Checkpoint.open(name)
    _report(checkpoint, checkpoint.undo(force=force), "undo", "Undid")


def apply_attempt(name: str, *, force: bool) -> None:
    checkpoint = Checkpoint.open(name)
    _report(checkpoint, checkpoint.apply(force=force), "apply", "Applied")


def print_diff(name: str | None, folder: Path | None) -> None:
    checkpoint = _newest(folder or Path()) if name is None else Checkpoint.open(name)
    console, changes = open_console(), checkpoint.artifacts()
    if name is None:
        which = f"Run {checkpoint.id} of {_began(checkpoint)}: {_state(checkpoint)}"
        open_console(stderr=True).print(Text(which, "dim"), soft_wrap=True)
    for patch in (change.diff for change in changes if change.diff):
        if sys.stdout.isatty():
            lines = printable(patch).removesuffix("\n").split("\n")
            styled = (Text(line, _DIFF_STYLES.get(line[:1], "")) for line in lines)
            console.print(Text("\n").join(styled), soft_wrap=True)
        else:
            write_data(patch.removesuffix("\n"))
    if missing := [change.path for change in changes if not change.diff]:
        raise CommandError(f"the patch leaves out {wording.listed(missing)}.", Exit.FAILED)


def list_checkpoints(folder: Path | None, *, as_json: bool) -> None:
    found = Checkpoint.all(folder or Path())
    if as_json:
        fields = ("id", "created", "state", "isolated", "task_id", "workspace")
        entries = [{name: getattr(checkpoint, name) for name in fields} for checkpoint in found]
        write_data(json.dumps(entries, default=str))
        return
    rows = table("Id", "Began", "State", "Task")
    for checkpoint in found:
        rows.add_row(
            checkpoint.id,
            _began(checkpoint),
            _state(checkpoint),
            Text(one_line(checkpoint.task_id)),
        )
    open_console().print(rows if found else "This folder has no checkpoints.")


def _newest(folder: Path) -> Checkpoint:
    """An attempt that waits to be applied has not changed the folder, but is worth a look."""
    found = Checkpoint.all(folder)
    waiting = found and found[0].isolated and found[0].state is CheckpointState.ENDED
    return found[0] if waiting else Checkpoint.latest(folder)


def _state(checkpoint: Checkpoint) -> str:
    return checkpoint.state + (", isolated" if checkpoint.isolated else "")


def _began(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.created.astimezone():%Y-%m-%d %H:%M:%S}"


def _by_folder(files: Sequence[str]) -> Iterator[str]:
    """A folder with many files, such as a new virtualenv, gets one line and hides no other."""
    folders: dict[str, list[str]] = {}
    for file in files:
        folders.setdefault(file.partition("/")[0], []).append(file)
    for folder, names in folders.items():
        if len(names) > _MOST_IN_A_FOLDER:
            yield f"{folder}/ ({wording.count(len(names), 'file')})"
        else:
            yield from names


def _report(checkpoint: Checkpoint, restored: Restored, verb: str, did: str) -> None:
    console = open_console()
    run = f"{checkpoint.id} of {_began(checkpoint)}"
    where = printable(str(checkpoint.workspace))
    for name in (*_by_folder(restored.files), *restored.refs):
        console.print(Text(f"  {one_line(str(name))}"), soft_wrap=True)
    if restored.files or restored.refs:
        refs = [wording.count(len(restored.refs), "ref")] if restored.refs else []
        size = " and ".join([wording.count(len(restored.files), "file"), *refs])
        console.print(wording.GOOD + Text(f"{did} run {run}: {size} in {where}"), soft_wrap=True)
    else:
        console.print(Text(f"Run {run} has nothing left to {verb} in {where}"), soft_wrap=True)
    if restored.replaced:
        kept = f"  What was replaced is saved in {printable(str(restored.replaced))}"
        console.print(Text(kept, "dim"), soft_wrap=True)
    if restored.not_restored:
        left = (
            "not restored, because the checkpoint does not include them: "
            f"{wording.listed(restored.not_restored)}."
        )
        say(open_console(stderr=True), "warning", left)
