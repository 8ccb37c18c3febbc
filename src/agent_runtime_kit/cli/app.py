"""The commands and their flags. Each imports its work when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from ..temporal.command import worker
from .exits import CommandError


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
log = typer.Typer(help="Read and check a journal.", **_SETTINGS)

Mode = Literal["strict", "cautious", "default", "permissive"]
Filesystem = Literal["read-only", "workspace-write", "full-access"]
Runtimes = Annotated[
    list[str] | None, Argument(metavar="[RUNTIME]...", help="Only these.", show_default=False)
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Journal = Annotated[Path, Argument(metavar="FILE", help="A journal.")]


def _flag(names: str, metavar: str | None, text: str) -> Any:
    return Option(*names.split(), metavar=metavar, help=text, show_default=False)


# The flags that `run` and `sandbox` share.
Directory = Annotated[Path | None, _flag("-C --directory", "DIR", "The workspace. Default: here.")]
FilesystemFlag = Annotated[
    Filesystem,
    _flag("--filesystem", "ACCESS", "read-only, workspace-write (default) or full-access."),
]
NetworkFlag = Annotated[
    bool, _flag("--network/--no-network", None, "Let the agent go online. Default: no.")
]
Writable = Annotated[
    list[Path] | None, _flag("--writable", "PATH", "Allow writes here too. Repeatable.")
]
Hide = Annotated[
    list[Path] | None, _flag("--hide", "PATH", "Keep this from the agent. Repeatable.")
]
Variables = Annotated[
    list[str] | None, _flag("--env", "NAME[=VALUE]", "Give the shell a variable. Repeatable.")
]
Readable = Annotated[list[Path] | None, _flag("--readable", "PATH", "Show this too. Repeatable.")]
AllowHost = Annotated[
    list[str] | None,
    _flag("--allow-host", "HOST", "Reach this host, or localhost:PORT. Repeatable."),
]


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


@app.command(
    epilog="Exit codes: 0 done, 1 failed or stopped, 2 refused or misused, 3 unavailable, "
    "130 interrupted."
)
def run(
    runtime: Annotated[
        str, Argument(metavar="RUNTIME", help="claude, codex, antigravity or fake.")
    ],
    goal: Annotated[str, Argument(metavar="GOAL", help="What to do, or - for standard input.")],
    directory: Directory = None,
    model: Annotated[str | None, _flag("-m --model", "NAME", "Default: the vendor's own.")] = None,
    effort: Annotated[
        str | None, _flag("--reasoning-effort", "LEVEL", "low, medium, high or xhigh.")
    ] = None,
    system: Annotated[
        str | None, _flag("--system", "TEXT", "Add to the vendor's system prompt.")
    ] = None,
    image: Annotated[
        list[Path] | None, _flag("--image", "FILE", "Send an image. Repeatable.")
    ] = None,
    no_instructions: Annotated[
        bool, _flag("--no-project-instructions", None, "Ignore the project's agent files.")
    ] = False,
    mode: Annotated[
        Mode,
        _flag("--mode", "MODE", "strict, cautious (asks before each call), default or permissive."),
    ] = "default",
    filesystem: FilesystemFlag = "workspace-write",
    network: NetworkFlag = False,
    allow: Annotated[
        list[str] | None, _flag("--allow", "TOOLS", "Only these, as in read,edit. Repeatable.")
    ] = None,
    deny: Annotated[
        list[str] | None, _flag("--deny", "TOOLS", "Never these, as in shell. Repeatable.")
    ] = None,
    allow_host: AllowHost = None,
    readable: Readable = None,
    writable: Writable = None,
    hide: Hide = None,
    env: Variables = None,
    mcp_config: Annotated[
        list[Path] | None, _flag("--mcp-config", "FILE", "Use this file's MCP servers. Repeatable.")
    ] = None,
    schema: Annotated[
        Path | None, _flag("--schema", "FILE", "Answer in JSON that meets this JSON Schema.")
    ] = None,
    verify: Annotated[
        str | None, _flag("--verify", "COMMAND", "Accept the work only once this passes.")
    ] = None,
    max_repairs: Annotated[
        int | None, _flag("--max-repairs", "N", "Further tries for either. Default: 2.")
    ] = None,
    budget_usd: Annotated[float | None, _flag("--budget-usd", "USD", "Stop at this cost.")] = None,
    budget_tokens: Annotated[
        int | None, _flag("--budget-tokens", "N", "Stop at this many tokens.")
    ] = None,
    max_turns: Annotated[
        int | None, _flag("--max-turns", "N", "Stop at this many model calls.")
    ] = None,
    max_repeats: Annotated[
        int | None,
        _flag("--max-repeats", "N", "Stop at this many like calls in a row. Default: 10."),
    ] = None,
    timeout: Annotated[float | None, _flag("--timeout", "SECONDS", "Stop after this long.")] = None,
    stall_timeout: Annotated[
        float | None,
        _flag("--stall-timeout", "SECONDS", "Stop at a silence this long. Default: 600."),
    ] = None,
    resume: Annotated[str | None, _flag("--resume", "ID", "Continue a session.")] = None,
    fork: Annotated[bool, _flag("--fork", None, "Continue a copy of that session.")] = False,
    data_dir: Annotated[Path | None, _flag("--data-dir", "DIR", "Keep sessions here.")] = None,
    task_id: Annotated[str | None, _flag("--task-id", "ID", "Name the task in its events.")] = None,
    metadata: Annotated[
        list[str] | None, _flag("--metadata", "KEY=VALUE", "Label the task. Repeatable.")
    ] = None,
    track_changes: Annotated[
        bool, _flag("--track-changes", None, "List the files that the run changed.")
    ] = False,
    journal: Annotated[
        Path | None, _flag("--journal", "FILE", "Append the events to a journal.")
    ] = None,
    as_json: Annotated[bool, _flag("--json", None, "Print the whole result as JSON.")] = False,
    events: Annotated[bool, _flag("--events", None, "Print the events as JSON Lines.")] = False,
    progress: Annotated[
        bool | None,
        _flag("--progress/--no-progress", None, "Show the work. Default: in a terminal."),
    ] = None,
) -> None:
    """Run one task and print the answer.

    By default the agent can edit and test its workspace, changes nothing else, and is offline.
    """
    from .. import AgentTask, PermissionProfile, get_runtime, load_mcp_servers
    from . import inputs
    from .run import Output, run_task

    if as_json and events:
        raise CommandError("give --json or --events, not both. The last event holds the result.")
    agent = get_runtime(runtime, **({"data_dir": data_dir} if data_dir else {}))
    permissions = PermissionProfile(
        mode=mode,
        filesystem=filesystem,
        network=network,
        allowed_tools=inputs.split_names(allow, "--allow"),
        disallowed_tools=inputs.split_names(deny, "--deny"),
        allowed_hosts=allow_host or (),
        readable_paths=readable or (),
        writable_paths=writable or (),
        hidden_paths=inputs.paths_to_hide(hide or (), directory),
    )
    fields: dict[str, Any] = {
        "task_id": task_id,
        "metadata": inputs.read_pairs(metadata, "--metadata"),
        "system": system,
        "project_instructions": not no_instructions,
        "model": model,
        "reasoning_effort": effort,
        "images": image,
        "working_directory": directory,
        "permissions": permissions,
        "env": inputs.read_variables(env),
        "mcp_servers": [server for file in mcp_config or () for server in load_mcp_servers(file)],
        "output_schema": inputs.read_schema(schema) if schema else None,
        "verify_command": verify,
        "max_repairs": max_repairs,
        "budget_usd": budget_usd,
        "budget_tokens": budget_tokens,
        "max_turns": max_turns,
        "max_repeats": max_repeats,
        "stall_timeout": stall_timeout,
        "timeout": timeout,
        "session_id": resume,
        "fork_session": fork,
        "track_changes": track_changes,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    task = AgentTask(inputs.read_goal(goal), **given)
    raise typer.Exit(run_task(agent, task, Output(as_json, events, progress, journal)))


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
    """Run a command as an agent's would run, to try a profile.

    No model is called. Exits with the command's own code.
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
        bool, Option("--markdown", help="Print the vendors' page of the docs.")
    ] = False,
) -> None:
    """Show what each runtime keeps, and its limitations."""
    from .capabilities import print_capabilities

    if as_json and markdown:
        raise CommandError("give --json or --markdown, not both.")
    print_capabilities(runtimes or (), as_json=as_json, as_markdown=markdown)


@app.command()
def demo(runtimes: Runtimes = None) -> None:
    """Watch each vendor's binary fix a test, with no key.

    A scripted model on loopback drives each installed binary. Exits 1 if one falls short.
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
        str | None, _flag("--expect", "HASH", "Fail unless this earlier hash is in the chain.")
    ] = None,
) -> None:
    """Check the chain and print its last hash.

    Exits 1 at the first broken link.
    """
    from .log import verify_journal

    verify_journal(file, expect)


app.command()(worker)
app.add_typer(log, name="log")
