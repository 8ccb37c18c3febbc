"""`agent-runtime worker`. The command line loads this on every start, so it imports little."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Names = list[str] | None
Paths = list[Path] | None


def _option(metavar: str | None, text: str, **checks: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, **checks)


def worker(
    address: Annotated[
        str | None, _option("HOST:PORT", "Default: Temporal's client settings, or localhost:7233.")
    ] = None,
    task_queue: Annotated[
        str, _option("NAME", "Take tasks from here. Default: agents.")
    ] = "agents",
    namespace: Annotated[str | None, _option("NAME", "The Temporal namespace.")] = None,
    profile: Annotated[
        str | None, _option("NAME", "A profile in Temporal's client settings, for TLS and keys.")
    ] = None,
    runtime: Annotated[
        Names,
        _option("NAME[:MODEL]", "Serve this runtime. Repeatable. Default: each available one."),
    ] = None,
    max_tasks: Annotated[int, _option("N", "Tasks at once. Default: 4.", min=1)] = 4,
    workflows: Annotated[
        Paths,
        _option("FILE", "Serve this file's workflows. Repeatable.", exists=True, dir_okay=False),
    ] = None,
    results_dir: Annotated[
        Path | None, _option("DIR", "Save results that are too large for Temporal here.")
    ] = None,
    grace: Annotated[
        float, _option("SECONDS", "Let tasks go on this long after a stop. Default: 0.", min=0)
    ] = 0,
    folder: Annotated[
        Paths, _option("DIR", "Tasks may use this folder. Repeatable. Default: here.")
    ] = None,
    mode: Annotated[
        Literal["strict", "default", "permissive"],
        _option("MODE", "The loosest mode: strict, default or permissive."),
    ] = "default",
    filesystem: Annotated[
        Literal["read-only", "workspace-write", "full-access"],
        _option("ACCESS", "The loosest: read-only, workspace-write (default) or full-access."),
    ] = "workspace-write",
    network: Annotated[bool, _option(None, "Tasks may ask to go online. Default: no.")] = False,
    allow_host: Annotated[
        Names, _option("HOST", "Tasks may ask to reach this host, or localhost:PORT. Repeatable.")
    ] = None,
    allow: Annotated[Names, _option("TOOLS", "Only these, as in read,edit. Repeatable.")] = None,
    deny: Annotated[Names, _option("TOOLS", "Never these, as in shell. Repeatable.")] = None,
    allow_command: Annotated[
        Names, _option("WORDS", "Only these commands, as in 'git diff'. Repeatable.")
    ] = None,
    deny_command: Annotated[
        Names, _option("WORDS", "Never these commands, as in 'git push'. Repeatable.")
    ] = None,
    readable: Annotated[
        Paths, _option("PATH", "Tasks may ask to read here too. Repeatable.", exists=True)
    ] = None,
    writable: Annotated[
        Paths, _option("PATH", "Tasks may ask to write here too. Repeatable.", exists=True)
    ] = None,
    hide: Annotated[
        Paths, _option("PATH", "Keep this path or pattern from every agent. Repeatable.")
    ] = None,
    allow_env: Annotated[Names, _option("NAME", "Tasks may set this variable. Repeatable.")] = None,
    mcp_config: Annotated[
        Paths, _option("FILE", "Tasks may name this file's MCP servers. Repeatable.")
    ] = None,
) -> None:
    """Run tasks from a Temporal task queue.

    The flags from --folder on are the ceiling: a task that asks for more is refused.
    """
    if find_spec("temporalio") is None:
        typer.echo("error: the worker needs temporalio. Install the temporal extra.", err=True)
        raise typer.Exit(3)

    import asyncio

    from .. import AgentRuntimeError, PermissionProfile, load_mcp_servers
    from .._sandbox.view.patterns import is_pattern
    from . import AgentPlugin, Ceiling, serving

    def announce() -> None:
        names, folders = ", ".join(runtimes), ", ".join(map(str, ceiling.folders))
        typer.echo(f"Serving {names} on task queue {task_queue!r}, in {folders}.", err=True)

    try:
        hidden = list(hide or ())
        for path in hidden:
            if not (is_pattern(path) or path.expanduser().exists()):
                raise ValueError(f"--hide names {str(path)!r}, which does not exist. Correct it.")
        if filesystem != "full-access":  # Which hides nothing by default, so needs no sandbox.
            hidden += (*(mcp_config or ()), *serving.credential_files(profile))
        ceiling = Ceiling(
            folder or ["."],
            PermissionProfile(
                mode=mode,
                filesystem=filesystem,
                network=network,
                allowed_tools=_split(allow),
                disallowed_tools=_split(deny),
                allowed_commands=allow_command or (),
                disallowed_commands=deny_command or (),
                writable_paths=writable or (),
                hidden_paths=hidden,
                readable_paths=readable or (),
                allowed_hosts=_split(allow_host),
            ),
            mcp_servers=[server for file in mcp_config or () for server in load_mcp_servers(file)],
            env=_split(allow_env),
        )
        runtimes = serving.usable_runtimes(_split(runtime), max_tasks)
        asyncio.run(
            serving.serve(
                AgentPlugin(runtimes, ceiling=ceiling, results_dir=results_dir),
                serving.connection(address, namespace, profile),
                task_queue=task_queue,
                workflows=serving.load_workflows(workflows or (), ceiling),
                max_tasks=max_tasks,
                grace=grace,
                on_ready=announce,
            )
        )
    except (AgentRuntimeError, ValueError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(3 if isinstance(error, serving.UnavailableError) else 2) from None


def _split(given: Names) -> list[str]:
    names = [name.strip() for text in given or () for name in text.split(",")]
    if not all(names):  # An empty --allow would allow everything.
        raise ValueError("a list of names holds a blank one. Remove it.")
    return names
