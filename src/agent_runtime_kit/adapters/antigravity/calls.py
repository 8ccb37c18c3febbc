"""Describe the harness's calls, and refuse those that it would run otherwise than described."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import EXACT_FLOATS, Access, Boundary, ToolSpec

from . import workarounds
from .failures import ToolFailed
from .names import LABELS, rename_arguments
from .profile import PROFILE, SDK_NAMES

_COMMAND_ARGUMENTS = {"run_command": "CommandLine", "manage_task": "Input"}
_PATH_ARGUMENTS = {
    **dict.fromkeys(("create_file", "edit_file"), "TargetFile"),
    "view_file": "AbsolutePath",
    "list_directory": "DirectoryPath",
    "find_file": "SearchDirectory",
    "search_directory": "SearchPath",
    "generate_image": "ImagePaths",
}
_JUDGED = {*_COMMAND_ARGUMENTS.values(), *_PATH_ARGUMENTS.values(), "Url", "Subagents", "Workspace"}
ONLY_SELF = "Only the subagent 'self' can be invoked, and only in the inherited workspace."


def describe(
    written: Mapping[str, Any], agent_id: str | None, own: Mapping[str, ToolSpec], app_folder: Path
) -> ToolCall:
    name = SDK_NAMES.get(written["name"], written["name"])
    text = json.dumps({k: v for k, v in (written.get("args") or {}).items() if k not in LABELS})
    given = json.loads(text, parse_int=_number, parse_float=_number)
    if name in own:
        return own[name].call(written["id"], rename_arguments(given, to_wire=False), agent_id)
    kind, command = PROFILE.tools.get(name, ToolKind.FUNCTION), None
    if name in _COMMAND_ARGUMENTS:
        kind, command = ToolKind.SHELL, str(given.get(_COMMAND_ARGUMENTS[name], ""))
    paths = [Path(path) for path in _given_paths(name, given)]
    # The harness sends the model to its own folder for fetched pages, images and logs.
    if kind is not ToolKind.EDIT:
        paths = [path for path in paths if ".." in path.parts or app_folder not in path.parents]
    to = str(given.get("TaskId")) if command and name == "manage_task" else None
    return ToolCall(
        written["id"], name, kind, given, command, tuple(paths), agent_id, typed_into=to
    )


def _number(text: str) -> float:
    """Gemini has only floats. One that may be rounded stays so, and the core asks for a string."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < EXACT_FLOATS else value


def _given_paths(name: str, arguments: Mapping[str, Any]) -> list[str]:
    given = arguments.get(_PATH_ARGUMENTS[name], []) if name in _PATH_ARGUMENTS else []
    return [str(path) for path in (given if isinstance(given, list) else [given])]


def check(call: ToolCall) -> None:
    """Refuse what the harness might read in another way than the gate does, or run unjudged."""
    name = call.tool_name
    subagents = call.arguments["Subagents"] if name == "invoke_subagent" else ()
    # Other types escape the hooks or the door, and git would make another workspace on the host.
    asked = {(each["TypeName"], each.get("Workspace") or "inherit") for each in subagents}
    if name == "define_subagent" or asked - {("self", "inherit")}:
        raise ToolFailed(ONLY_SELF)
    if any(workarounds.is_ambiguous({*each, *_JUDGED}) for each in (call.arguments, *subagents)):
        raise ToolFailed("Spell each argument's name as the tool's schema does, and give it once.")
    for given in _given_paths(name, call.arguments):
        if not given.startswith("/") or "\0" in given or workarounds.is_misread(given):
            raise ToolFailed("Give a plain absolute path with no backslash, or use the shell.")
    if name == "read_url_content" and not re.match("(?i)https?://", str(call.arguments.get("Url"))):
        raise ToolFailed("Give an http or https URL.")


@contextmanager
def pinned(call: ToolCall, boundary: Boundary) -> Iterator[dict[str, Any]]:
    """Yield arguments that name the very files that are checked here, with no link on the way."""
    name, paths = call.tool_name, _given_paths(call.tool_name, call.arguments)
    paths = [_resolve(call, path, boundary) if Path(path) in call.paths else path for path in paths]
    edits = name == "edit_file"
    with workarounds.encoding_kept(Path(f"{boundary.root}/{paths[0]}")) if edits else nullcontext():
        yield {_PATH_ARGUMENTS[name]: paths if name == "generate_image" else paths[0]}


def _resolve(call: ToolCall, path: str, boundary: Boundary) -> str:
    target = boundary.resolve(path)
    enough = {Access.WRITE} if call.kind is ToolKind.EDIT else {Access.WRITE, Access.READ}
    if not target or workarounds.is_misread(str(target)) or boundary.access(target) not in enough:
        raise ToolFailed("A link on this path leads where this tool cannot follow.")
    return str(target)
