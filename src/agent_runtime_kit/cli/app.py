"""The commands and their flags. Each imports its work when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from ..temporal.command import worker
from .exits import CommandError
from .flags import (
    AllowHost,
    Directory,
    FilesystemFlag,
    Hide,
    NetworkFlag,
    Readable,
    Variables,
    Writable,
    flag,
    with_task_flags,
)


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        # typer 0.35 loads pydantic to check this flag's None, on the way to a subcommand's help.
        if option := super().get_help_option(ctx):
            option.default = False
        return option


# Plain help: rich's would take as long again as all the rest.
_SETTINGS: dict[str, Any] = {
    "cls": _Group,
    "add_completion": False,
    "no_args_is_help": True,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 100},
}
app = typer.Typer(**_SETTINGS)
log = typer.Typer(help="Print or verify a journal.", **_SETTINGS)

Runtimes = Annotated[
    list[str] | None,
    Argument(
        metavar="[RUNTIME]...", help="The runtimes to include. Default: all.", show_default=False
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Journal = Annotated[Path, Argument(metavar="FILE", help="The journal's file.")]
Goal = Annotated[
    str,
    Argument(metavar="GOAL", help="What the agent should do, or - to read it from standard input."),
]
MaxRetries = Annotated[
    int | None,
    flag("--max-retries", "N", "Retry a failed model call N times. Default: for two minutes."),
]
JournalFlag = Annotated[Path | None, flag("--journal", "FILE", "Append the events to a journal.")]
ProgressFlag = Annotated[
    bool | None,
    flag("--progress/--no-progress", None, "Show live progress. Default: only in a terminal."),
]
CheckpointId = Annotated[str, Argument(metavar="ID", help="A checkpoint's id, or a prefix of it.")]
LastRun = Annotated[
    str | None,
    Argument(
        metavar="[ID]",
        help="A checkpoint's id. Default: the workspace's last run.",
        show_default=False,
    ),
]
Force = Annotated[bool, flag("--force", None, "Overwrite files that have changed since the run.")]

_EXIT_CODES = (
    "Exit codes: 0 done, 1 failed or stopped, 2 refused or misused, 3 unavailable, 130 interrupted."
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"agent-runtime {version('agent-runtime-kit')}")
        raise typer.Exit


@app.callback(epilog="Start with 'agent-runtime demo'. It needs no key.")
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Send one task to any vendor's coding agent and get one result."""


@app.command(epilog=_EXIT_CODES)
@with_task_flags
def run(
    runtime: Annotated[
        str,
        Argument(
            metavar="RUNTIME",
            help=(
                "A runtime that 'doctor' lists, optionally with a model, as in claude:MODEL. In a "
                "list such as claude,codex, the next takes over after an outage or an exhausted "
                "quota."
            ),
        ),
    ],
    goal: Goal,
    fields: dict[str, Any],
    resume: Annotated[str | None, flag("--resume", "ID", "Continue this session.")] = None,
    fork: Annotated[
        bool, flag("--fork", None, "With --resume, continue in a copy of the session.")
    ] = False,
    data_dir: Annotated[
        Path | None, flag("--data-dir", "DIR", "Store sessions in this folder.")
    ] = None,
    task_id: Annotated[str | None, flag("--task-id", "ID", "The task's id in its events.")] = None,
    track_changes: Annotated[
        bool, flag("--track-changes", None, "List the files that the run changed.")
    ] = False,
    no_checkpoint: Annotated[
        bool, flag("--no-checkpoint", None, "Take no checkpoint, so the run cannot be undone.")
    ] = False,
    isolated: Annotated[
        bool, flag("--isolated", None, "Work on a private copy, which you can apply later.")
    ] = False,
    max_retries: MaxRetries = None,
    journal: JournalFlag = None,
    as_json: Annotated[bool, flag("--json", None, "Print the whole result as JSON.")] = False,
    events: Annotated[bool, flag("--events", None, "Print the events as JSON Lines.")] = False,
    progress: ProgressFlag = None,
) -> None:
    """Run one task and print the answer.

    By default the agent can edit and test its workspace. It cannot change anything else, and has
    no network.
    """
    from .. import AgentTask, FallbackRuntime
    from . import inputs
    from .run import Output, run_task

    if as_json and events:
        raise CommandError("give --json or --events, not both. The last event contains the result.")
    named = inputs.read_runtimes(
        runtime, fields.get("model"), data_dir=data_dir, max_retries=max_retries
    )
    agents = [agent for _, agent in named]
    if task_id is not None:
        fields["task_id"] = task_id
    task = AgentTask(
        inputs.read_goal(goal),
        session_id=resume,
        fork_session=fork,
        track_changes=track_changes,
        checkpoint=not no_checkpoint,
        isolated=isolated,
        **fields,
    )
    agent = FallbackRuntime(agents) if len(agents) > 1 else agents[0]
    raise typer.Exit(run_task(agent, task, Output(as_json, events, progress, journal)))


@app.command(
    epilog=_EXIT_CODES.replace("0 done, 1 failed or stopped", "0 an attempt succeeded, 1 none did")
)
@with_task_flags
def compare(
    runtimes: Annotated[
        str,
        Argument(
            metavar="RUNTIME,RUNTIME...",
            help="Two or more runtimes, as in claude,codex or claude:MODEL,claude:OTHER.",
        ),
    ],
    goal: Goal,
    fields: dict[str, Any],
    max_retries: MaxRetries = None,
    journal: JournalFlag = None,
    as_json: Annotated[bool, flag("--json", None, "Print the attempts as JSON.")] = False,
    progress: ProgressFlag = None,
) -> None:
    """Try one task on several runtimes at once.

    Each attempt works on a private copy, so the workspace does not change until you apply one.
    --budget-usd and --budget-tokens apply to all attempts together.
    """
    from .. import AgentTask
    from . import inputs
    from .compare import compare_runtimes
    from .run import Output

    named = inputs.read_runtimes(runtimes, fields.get("model"), max_retries=max_retries)
    task = AgentTask(inputs.read_goal(goal), **fields)
    raise typer.Exit(compare_runtimes(named, task, Output(as_json, False, progress, journal)))


@app.command()
def undo(checkpoint: LastRun = None, directory: Directory = None, force: Force = False) -> None:
    """Revert what a run did to its workspace.

    This also works after a crash. If something that it would restore has changed since the run,
    it changes nothing and exits 1.
    """
    from .checkpoints import undo_run

    undo_run(checkpoint, directory, force=force)


@app.command()
def diff(checkpoint: LastRun = None, directory: Directory = None) -> None:
    """Print a run's changes as a patch."""
    from .checkpoints import print_diff

    print_diff(checkpoint, directory)


@app.command()
def apply(checkpoint: CheckpointId, force: Force = False) -> None:
    """Apply an isolated run's changes to its workspace.

    If one of those files has changed in the workspace since, it changes nothing and exits 1.
    """
    from .checkpoints import apply_attempt

    apply_attempt(checkpoint, force=force)


@app.command()
def checkpoints(directory: Directory = None, as_json: AsJson = False) -> None:
    """List the workspace's runs that can be undone or applied."""
    from .checkpoints import list_checkpoints

    list_checkpoints(directory, as_json=as_json)


@app.command(context_settings={"allow_interspersed_args": False})
def sandbox(
    command: Annotated[
        list[str],
        Argument(
            metavar="-- COMMAND", help="A program with its arguments, or one quoted line of bash."
        ),
    ],
    directory: Directory = None,
    filesystem: FilesystemFlag = "workspace-write",
    network: NetworkFlag = False,
    allow_host: AllowHost = None,
    readable: Readable = None,
    writable: Writable = None,
    hide: Hide = None,
    env: Variables = None,
) -> None:
    """Run a command in the sandbox that an agent would get.

    Use this to try out permissions. No model is called. Exits with the command's own code.
    """
    from .. import AgentTask, PermissionProfile
    from . import inputs
    from .sandbox import run_in_sandbox

    permissions = PermissionProfile(
        filesystem=filesystem,
        network=network,
        allowed_hosts=allow_host or (),
        readable_paths=readable or (),
        writable_paths=writable or (),
        hidden_paths=inputs.paths_to_hide(hide or (), directory),
    )
    variables = inputs.read_variables(env)
    task = AgentTask("Try it.", working_directory=directory, permissions=permissions, env=variables)
    raise typer.Exit(run_in_sandbox(task, command))


@app.command()
def doctor(runtimes: Runtimes = None, as_json: AsJson = False) -> None:
    """Check each runtime's package, login and sandbox.

    No model is called. Exits 3 if a runtime that you name is not ready.
    """
    from .doctor import examine

    raise typer.Exit(examine(runtimes or (), as_json=as_json))


@app.command()
def capabilities(
    runtimes: Runtimes = None,
    as_json: AsJson = False,
    markdown: Annotated[
        bool, Option("--markdown", help="Print Markdown, as in docs/capabilities.md.")
    ] = False,
) -> None:
    """Show what each runtime supports, and its limitations."""
    from .capabilities import print_capabilities

    if as_json and markdown:
        raise CommandError("give --json or --markdown, not both.")
    print_capabilities(runtimes or (), as_json=as_json, as_markdown=markdown)


@app.command()
def demo(runtimes: Runtimes = None) -> None:
    """Watch each installed agent fix a test, without a key.

    The agents are real, and the model is scripted. Exits 1 if an agent fails a check.
    """
    from .demo import demonstrate

    raise typer.Exit(demonstrate(runtimes or ()))


@log.command()
def show(file: Journal) -> None:
    """Print each run's timeline, tools and cost."""
    from .log import show_journal

    show_journal(file)


@log.command()
def verify(
    file: Journal,
    expect: Annotated[
        str | None, flag("--expect", "HASH", "Fail unless this earlier hash is in the chain.")
    ] = None,
) -> None:
    """Verify the journal's hash chain and print its last hash.

    Exits 1 at the first line that breaks the chain.
    """
    from .log import verify_journal

    verify_journal(file, expect)


app.command()(worker)
app.add_typer(log, name="log")
