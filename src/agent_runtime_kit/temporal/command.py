"""`agent-runtime worker`. The command line loads this on every start, so it imports little."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def _ceiling(*names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Ceiling", **more)


def worker(
    task_queue: Annotated[str, typer.Option(help="The queue to take tasks from.")] = "agents",
    address: Annotated[
        str | None,
        typer.Option(help="host:port. Default: Temporal's client settings, else localhost:7233."),
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="The Temporal namespace.")] = None,
    profile: Annotated[
        str | None, typer.Option(help="A profile in Temporal's client settings, for TLS and keys.")
    ] = None,
    runtime: Annotated[
        list[str] | None,
        typer.Option(help="A runtime to serve; repeatable. Default: every available vendor."),
    ] = None,
    max_tasks: Annotated[int, typer.Option(min=1, help="Tasks at once.")] = 4,
    workflows: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="A Python file whose workflows to serve."),
    ] = None,
    results_dir: Annotated[
        Path | None, typer.Option(help="Where results that are too large for Temporal are saved.")
    ] = None,
    grace: Annotated[
        float,
        typer.Option(min=0, help="Seconds that running tasks get when the worker is stopped."),
    ] = 0,
    folder: Annotated[
        list[Path] | None,
        _ceiling(help="A folder that tasks may use; repeatable. Default: the current one."),
    ] = None,
    mode: Annotated[
        Literal["strict", "default", "permissive"], _ceiling(help="The loosest mode.")
    ] = "default",
    filesystem: Annotated[
        Literal["read-only", "workspace-write", "full-access"],
        _ceiling(help="The loosest file access."),
    ] = "workspace-write",
    network: Annotated[bool, _ceiling("--network", help="Let tasks ask for the network.")] = False,
    allow_tool: Annotated[
        list[str] | None, _ceiling(help="Tasks may list only these tools; repeatable.")
    ] = None,
    deny_tool: Annotated[list[str] | None, _ceiling(help="A tool for no task; repeatable.")] = None,
    hide: Annotated[
        list[Path] | None, _ceiling(help="A path hidden from every task; repeatable.")
    ] = None,
    allow_env: Annotated[
        list[str] | None, _ceiling(help="A variable that tasks may set; repeatable.")
    ] = None,
    mcp_config: Annotated[
        Path | None, _ceiling(help="A file of the MCP servers that tasks may name.")
    ] = None,
) -> None:
    """Run tasks from a Temporal task queue, until interrupted."""
    if find_spec("temporalio") is None:
        typer.echo("The worker needs temporalio. Install the kit's `temporal` extra.", err=True)
        raise typer.Exit(2)

    import asyncio

    from .. import AgentRuntimeError, PermissionProfile, load_mcp_servers
    from . import AgentPlugin, Ceiling, serving

    try:
        hidden = list(hide or ())
        if filesystem != "full-access":  # Which hides nothing by default, so needs no sandbox.
            hidden += filter(None, [mcp_config, *serving.credential_files(profile)])
        loosest = PermissionProfile(
            mode, filesystem, network, allow_tool or (), deny_tool or (), hidden_paths=hidden
        )
        servers = load_mcp_servers(mcp_config) if mcp_config else ()
        ceiling = Ceiling(folder or ["."], loosest, mcp_servers=servers, env=allow_env or ())
        runtimes = serving.usable_runtimes(runtime or (), max_tasks)
        asyncio.run(
            serving.serve(
                AgentPlugin(runtimes, ceiling=ceiling, results_dir=results_dir),
                serving.connection(address, namespace, profile),
                task_queue=task_queue,
                workflows=serving.load_workflows(workflows or (), ceiling),
                max_tasks=max_tasks,
                grace=grace,
                on_ready=lambda: typer.echo(
                    f"Serving {', '.join(runtimes)} on task queue {task_queue!r}, "
                    f"in {', '.join(map(str, ceiling.folders))}.",
                    err=True,
                ),
            )
        )
    except (AgentRuntimeError, ValueError) as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
