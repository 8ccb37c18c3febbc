"""What `run` reads: the runtimes, the goal, a schema file, and lists and pairs in flags."""

import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from .._core.runtime import AdapterRuntime
from .._mcp_files import parse_settings
from .._registry import get_runtime
from .._values.sizes import MAX_GOAL_BYTES
from .._values.text import saved_text
from .exits import CommandError


def read_runtimes(
    given: str, model_flag: str | None, **options: object
) -> list[tuple[str, AdapterRuntime]]:
    """Read `claude,codex:MODEL`, and return each entry with its runtime."""
    entries = [entry.strip() for entry in given.split(",")]
    options = {name: value for name, value in options.items() if value is not None}
    if len(entries) > 1 and "data_dir" in options:
        raise CommandError("--data-dir is for one runtime. Drop it, or name only one.")
    runtimes = []
    for entry in entries:
        kind, colon, model = entry.partition(":")
        if not kind or (colon and not model):
            raise CommandError(f"{given!r} has a blank name. Write it as claude,codex:MODEL.")
        if model and model_flag:
            raise CommandError(f"{entry} already names a model. Drop --model, or write {kind}.")
        own = {"default_model": model} if model else {}
        runtimes.append((entry, get_runtime(kind, **options | own)))
    return runtimes


def read_goal(given: str) -> str:
    if given != "-":
        return given
    if sys.stdin is None:
        raise CommandError("standard input is closed. Give the goal as an argument.")
    if sys.stdin.isatty():
        sys.stderr.write("Type the goal, then press Ctrl-D on an empty line.\n")
    data, name = sys.stdin.buffer.read(MAX_GOAL_BYTES + 1), "the goal on standard input"
    if len(data) > MAX_GOAL_BYTES:
        raise CommandError(
            f"{name} is over {MAX_GOAL_BYTES:,} bytes. "
            "Put the text in a file, and name that file in the goal."
        )
    try:
        return saved_text(data).lstrip("\n").rstrip()
    except ValueError as error:
        raise CommandError(f"{name}: {error}") from None


def read_schema(file: Path) -> dict[str, Any]:
    try:
        schema = parse_settings(file)
    except ValueError as error:
        raise CommandError(f"{file}: {error}") from None
    except RecursionError:
        raise CommandError(f"{file}: it is nested too deeply. Flatten it.") from None
    if not isinstance(schema, dict):
        raise CommandError(
            f'{file}: it holds no JSON Schema. Give an object, such as {{"type": "array"}}.'
        )
    return schema


def split_names(given: Iterable[str] | None, flag: str) -> list[str]:
    names = [name.strip() for entry in given or () for name in entry.split(",") if name.strip()]
    if given and not names:
        # `--allow "$UNSET"` must not come to mean every tool.
        raise CommandError(f"{flag} is empty. Name a tool, or drop the flag.")
    return names


def read_pairs(given: Iterable[str] | None, flag: str) -> dict[str, str]:
    pairs = {}
    for entry in given or ():
        name, equals, value = entry.partition("=")
        if not equals:
            raise CommandError(f"{flag} {name} has no value. Write {flag} {name}=VALUE.")
        pairs[name] = value
    return pairs


def read_variables(given: Iterable[str] | None) -> dict[str, str]:
    """A bare name passes our own value on, which keeps a secret out of the process list."""
    entries = [f"{e}={os.environ[e]}" if e in os.environ else e for e in given or ()]
    return read_pairs(entries, "--env")


def paths_to_hide(given: Collection[Path], workspace: Path | None) -> list[Path]:
    """A relative path starts at the workspace. The shell completes it from here, so hide both."""
    nearby = [path.absolute() for path in given if workspace and os.path.lexists(path)]
    return list(dict.fromkeys([*given, *nearby]))
