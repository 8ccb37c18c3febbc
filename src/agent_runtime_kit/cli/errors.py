"""Turns the library's errors into a message in the command's own terms, and an exit code."""

import logging

from pydantic import ValidationError
from rich.console import Console
from rich.text import Text

from .._values.errors import (
    AgentRuntimeError,
    AgentRuntimeUnavailableError,
    CheckpointError,
    UnsupportedTaskInputError,
)
from .exits import CommandError, Exit
from .terminal import open_console, printable

# The fields whose flag is not their own name with dashes. None where there is no single flag.
_FLAGS = {
    "goal": None,
    "permissions": None,
    "approve": "--mode",
    "working_directory": "--directory",
    "images": "--image",
    "allowed_tools": "--allow",
    "disallowed_tools": "--deny",
    "allowed_commands": "--allow-command",
    "disallowed_commands": "--deny-command",
    "skills": "--skill",
    "shared_budget": "--budget-usd",
    "checkpoint": "--no-checkpoint",
    "mcp_servers": "--mcp-config",
    "output_schema": "--schema",
    "verify_command": "--verify",
    "session_id": "--resume",
}
_WAYS_OUT = {
    "readable_paths": "--readable",
    "allowed_hosts": "--allow-host",
    "disallowed_tools=['shell']": "--deny shell",
    "set no verify_command": "drop --verify",
    "set filesystem='full-access' with network=True": "pass --filesystem full-access --network",
    "set filesystem='full-access'": "pass --filesystem full-access",
    "set project_instructions=False": "pass --no-project-instructions",
    "pass another data_dir": "pass --data-dir",
    "disallowed_commands contains": "--deny-command has",
    "allowed_commands contains": "--allow-command has",
    "writable_paths contains": "--writable names",
    "Pass prices to the runtime, or use budget_tokens": "Use --budget-tokens, or another --model",
    "Name one, or give the runtime default_model": "Name one, as in RUNTIME:MODEL",
    "Give each one its default_model": "Name a model for each, as in claude:MODEL,codex:MODEL",
    "that the result's metadata['runtime'] names": "that finished that run",
    "overwrite them with force": "overwrite them with --force",
    "Set isolated=True": "Pass --isolated",
    "set checkpoint=False": "pass --no-checkpoint",
    "drop isolated": "drop --isolated",
    "fork_session needs the session_id to fork": "--fork needs the session to fork: --resume ID",
}


def in_flags(message: str) -> str:
    for python, flags in _WAYS_OUT.items():
        message = message.replace(python, flags)
    return message


def report(error: Exception) -> Exit:
    """Print an expected error and return its exit code. Any other is a bug, and is raised."""
    code = Exit.REFUSED
    match error:
        case CommandError():
            message, code = str(error), error.code
        case AgentRuntimeUnavailableError():
            message, code = str(error), Exit.UNAVAILABLE
        case UnsupportedTaskInputError(kind=kind, field=field, reason=reason):
            message = f"{kind} cannot honor {_named(field)}: {reason}"
        case CheckpointError():
            message, code = str(error), Exit.FAILED
        case AgentRuntimeError():
            message = str(error)
        case ValidationError() if "no field 'data_dir'" in str(error):
            message = "this runtime does not store sessions on disk. Remove --data-dir."
        case ValidationError():
            message = "\n".join(
                "".join(f"{_named(part)}: " for part in problem["loc"][:1])
                + problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            )
        case RuntimeError() if "home directory" in str(error):
            message, code = (
                "the home folder is not known. Set HOME, or write the path without ~.",
                Exit.UNAVAILABLE,
            )
        case OSError(filename=None):
            message, code = str(error), Exit.FAILED
        case OSError():
            message = f"{error.filename}: {error.strerror}. Check the path."
        case _:
            raise error
    say(open_console(stderr=True), "error", in_flags(message))
    return code


def say(console: Console, level: str, message: str) -> None:
    style = "bold red" if level == "error" else "bold yellow"
    console.print(Text.assemble((f"{level}:", style), " ", printable(message)), soft_wrap=True)


def show_warnings(console: Console) -> None:
    """Print what the kit and the SDKs log as one line each, with no traceback."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            cause = f" ({record.exc_info[1]})" if record.exc_info else ""
            say(console, "warning", record.getMessage() + cause)

    logging.basicConfig(handlers=[Handler()])


def _named(field: str | int) -> str:
    name = "goal" if isinstance(field, int) else field  # Pydantic numbers positional arguments.
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if flag is None:
        return name
    return flag if flag == f"--{name}" else f"{name} ({flag})"
