"""What `run` reads: the goal, a schema file, and lists and pairs in flags."""

import json
import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, BinaryIO

from .._mcp_files import MAX_FILE_BYTES, _without_repeats
from .._values.sizes import MAX_GOAL_BYTES
from .exits import CommandError


def read_goal(given: str) -> str:
    if given != "-":
        return given
    if sys.stdin is None:
        raise CommandError("standard input is closed. Give the goal as an argument.")
    if sys.stdin.isatty():
        sys.stderr.write("Type the goal, then press Ctrl-D on an empty line.\n")
    data = _read("the goal on standard input", sys.stdin.buffer, MAX_GOAL_BYTES)
    try:
        goal = data.decode("utf-8-sig")
        if "\0" in goal:
            raise UnicodeError
    except UnicodeError:
        raise CommandError("the goal on standard input is not UTF-8. Save it as UTF-8.") from None
    return goal.replace("\r\n", "\n").replace("\r", "\n").strip("\n")


def read_schema(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        data = _read(str(file), stream, MAX_FILE_BYTES)
    try:
        schema = json.loads(data, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise CommandError(f"{file}: byte {error.start} is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise CommandError(f"{file}: it is not JSON: {error}. Correct it.") from None
    except ValueError as error:
        raise CommandError(f"{file}: {error}") from None
    except RecursionError:
        raise CommandError(f"{file}: it is nested too deeply. Flatten it.") from None
    if not isinstance(schema, dict):
        raise CommandError(f'{file}: it is no JSON Schema. Give an object, as {{"type": "array"}}.')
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


def _read(name: str, stream: BinaryIO, limit: int) -> bytes:
    if len(data := stream.read(limit + 1)) > limit:
        raise CommandError(f"{name} is over {limit:,} bytes. Shorten it.")
    return data
