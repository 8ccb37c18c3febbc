"""The flags that describe a task. This loads with every command, so it imports little."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

Mode = Literal["strict", "cautious", "default", "permissive"]
Filesystem = Literal["read-only", "workspace-write", "full-access"]


def flag(names: str, metavar: str | None, text: str) -> Any:
    return Option(*names.split(), metavar=metavar, help=text, show_default=False)


# The flags that `sandbox` has too.
Directory = Annotated[
    Path | None, flag("-C --directory", "DIR", "The workspace. Default: the current directory.")
]
FilesystemFlag = Annotated[
    Filesystem,
    flag("--filesystem", "ACCESS", "read-only, workspace-write (default) or full-access."),
]
NetworkFlag = Annotated[
    bool, flag("--network/--no-network", None, "Allow all network access. Default: no.")
]
Writable = Annotated[
    list[Path] | None,
    flag("--writable", "PATH", "Also let the agent write to this path. Repeatable."),
]
Hide = Annotated[
    list[Path] | None,
    flag("--hide", "PATH", "Hide this path or pattern from the agent. Repeatable."),
]
Variables = Annotated[
    list[str] | None,
    flag("--env", "NAME[=VALUE]", "Set a variable in the agent's shell. Repeatable."),
]
Readable = Annotated[
    list[Path] | None, flag("--readable", "PATH", "Also let the agent read this path. Repeatable.")
]
AllowHost = Annotated[
    list[str] | None,
    flag("--allow-host", "HOST", "Allow this host, or localhost:PORT. Repeatable."),
]


def with_task_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put the flags of `_task_fields` in the place of a command's `fields` parameter."""
    flags = inspect.signature(_task_fields).parameters
    own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        command(fields=_task_fields(**{name: given.pop(name) for name in flags}), **given)

    merged = [p for mine in own for p in (flags.values() if mine.name == "fields" else [mine])]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in merged}
    vars(with_flags)["__signature__"] = inspect.Signature(merged)
    return with_flags


def _task_fields(
    directory: Directory = None,
    model: Annotated[
        str | None, flag("-m --model", "NAME", "The model. Default: the agent's own.")
    ] = None,
    effort: Annotated[
        str | None,
        flag(
            "--reasoning-effort", "LEVEL", "low, medium, high, or another level that the agent has."
        ),
    ] = None,
    system: Annotated[
        str | None, flag("--system", "TEXT", "Add text to the agent's system prompt.")
    ] = None,
    image: Annotated[
        list[Path] | None, flag("--image", "FILE", "Send an image with the goal. Repeatable.")
    ] = None,
    no_instructions: Annotated[
        bool,
        flag(
            "--no-project-instructions",
            None,
            "Ignore the project's AGENTS.md, skills and deny rules.",
        ),
    ] = False,
    skill: Annotated[
        list[Path] | None,
        flag("--skill", "DIR", "Give the agent the skills in this folder. Repeatable."),
    ] = None,
    compact_at: Annotated[
        int | None, flag("--compact-at", "TOKENS", "Summarize the conversation at this size.")
    ] = None,
    mode: Annotated[
        Mode,
        flag("--mode", "MODE", "strict, cautious (asks before each call), default or permissive."),
    ] = "default",
    filesystem: FilesystemFlag = "workspace-write",
    network: NetworkFlag = False,
    allow: Annotated[
        list[str] | None,
        flag("--allow", "TOOLS", "Allow only these tools, as in read,edit. Repeatable."),
    ] = None,
    deny: Annotated[
        list[str] | None, flag("--deny", "TOOLS", "Deny these tools, as in shell. Repeatable.")
    ] = None,
    allow_command: Annotated[
        list[str] | None,
        flag(
            "--allow-command", "WORDS", "Allow only these commands, as in 'git diff'. Repeatable."
        ),
    ] = None,
    deny_command: Annotated[
        list[str] | None,
        flag("--deny-command", "WORDS", "Deny these commands, as in 'git push'. Repeatable."),
    ] = None,
    allow_host: AllowHost = None,
    readable: Readable = None,
    writable: Writable = None,
    hide: Hide = None,
    env: Variables = None,
    mcp_config: Annotated[
        list[Path] | None, flag("--mcp-config", "FILE", "Use this file's MCP servers. Repeatable.")
    ] = None,
    schema: Annotated[
        Path | None, flag("--schema", "FILE", "Require an answer that matches this JSON Schema.")
    ] = None,
    verify: Annotated[
        str | None, flag("--verify", "COMMAND", "Accept the work only if this command succeeds.")
    ] = None,
    max_repairs: Annotated[
        int | None,
        flag("--max-repairs", "N", "Tries to fix a failed --schema or --verify. Default: 2."),
    ] = None,
    budget_usd: Annotated[
        float | None, flag("--budget-usd", "USD", "Stop at this cost in dollars.")
    ] = None,
    budget_tokens: Annotated[
        int | None, flag("--budget-tokens", "N", "Stop at this many tokens.")
    ] = None,
    max_turns: Annotated[
        int | None, flag("--max-turns", "N", "Stop at this many model calls.")
    ] = None,
    max_repeats: Annotated[
        int | None,
        flag("--max-repeats", "N", "Stop at this many identical tool calls in a row. Default: 10."),
    ] = None,
    timeout: Annotated[
        float | None, flag("--timeout", "SECONDS", "Stop after this many seconds.")
    ] = None,
    stall_timeout: Annotated[
        float | None,
        flag(
            "--stall-timeout", "SECONDS", "Stop if the model is silent for this long. Default: 600."
        ),
    ] = None,
    metadata: Annotated[
        list[str] | None,
        flag("--metadata", "KEY=VALUE", "Label the task in its events. Repeatable."),
    ] = None,
) -> dict[str, Any]:
    from .. import PermissionProfile, load_mcp_servers
    from . import inputs

    permissions = PermissionProfile(
        mode=mode,
        filesystem=filesystem,
        network=network,
        allowed_tools=inputs.split_names(allow, "--allow"),
        disallowed_tools=inputs.split_names(deny, "--deny"),
        allowed_commands=allow_command or (),
        disallowed_commands=deny_command or (),
        allowed_hosts=allow_host or (),
        readable_paths=readable or (),
        writable_paths=writable or (),
        hidden_paths=inputs.paths_to_hide(hide or (), directory),
    )
    fields: dict[str, Any] = {
        "metadata": inputs.read_pairs(metadata, "--metadata"),
        "system": system,
        "project_instructions": not no_instructions,
        "skills": skill,
        "compact_at": compact_at,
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
    }
    return {name: value for name, value in fields.items() if value is not None}
