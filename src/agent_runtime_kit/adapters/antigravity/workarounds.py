"""What leans on undocumented behaviour of google-antigravity 0.1.22.

Each has a test on the bare SDK, which fails when the vendor no longer needs it.
"""

import json
import logging
import re
import subprocess
import sys
import threading
import uuid
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import websockets
from google.antigravity import types
from google.antigravity.connections.local import event_processor, local_connection

from agent_runtime_kit.adapter import Job, Prompt

from .failures import ToolFailed
from .names import LABELS

# The harness silently cuts user text at about 192,000 bytes, and the SDK blanks these characters.
_MAX_TEXT = 128_000
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_ATTACHED = "My request is the attached text. Treat all of it as my own message."
COMMAND_PRELUDE = Path(__file__).with_name("command.bash").read_text()
SEARCH_SCRIPT = Path(__file__).with_name("search.sh").read_text()
# It cuts a tool's result here, counts three bytes as a token, and compacts at this many tokens.
_MAX_RESULT, _BYTES_PER_TOKEN, _WINDOW = 50_000, 3, 256_000
_OWN_TOKENS = 17_000  # Its prompt and tools, at most.
# These tools pass no hook. Each repeats one bad argument to the model, and needs some others.
UNHOOKED = {
    "manage_task": ("TaskId", {"Action": "status"}),
    "send_message": ("Recipient", {"Message": "-"}),
    "manage_subagents": ("ConversationIds", {"Action": "kill"}),
    "define_subagent": ("name", {"description": "-", "system_prompt": "-"}),
}


def token_threshold(job: Job) -> int | None:
    """The harness fails if one message does not fit below its threshold, so leave room for any."""
    fixed = len(repr((job.system, job.functions, job.schema)).encode())
    least = _OWN_TOKENS + (fixed + _MAX_RESULT) // _BYTES_PER_TOKEN
    return job.compact_at and min(max(job.compact_at, least), _WINDOW)


def whole_content(prompt: Prompt, job: Job) -> list[types.ContentPrimitive]:
    parts: list[types.ContentPrimitive] = [prompt.text]
    data = prompt.text.encode()
    if len(data) > (_MAX_RESULT if job.compact_at else _MAX_TEXT) or _CONTROLS.search(prompt.text):
        parts = [_ATTACHED, types.Document(data=data, mime_type="text/plain")]
    return [*parts, *(types.Image(data=i.data, mime_type=i.media_type) for i in prompt.images)]


async def send(connection: Any, content: types.Content) -> None:
    """After a message, the SDK takes the next agent that it hears from for the main one."""
    main = connection._processor.main_trajectory_id
    await connection.send(content)
    connection._processor.main_trajectory_id = main


def mend_call(written: dict[str, Any], taken_ids: Collection[str]) -> None:
    """The harness mends a name after we have read it, and loses one of two calls with one id."""
    written["name"] = re.sub(r"[^A-Za-z0-9_.:-]", "_", written.get("name", ""))
    if not written.get("id") or written["id"] in taken_ids:
        written["id"] = str(uuid.uuid4())


def refused_arguments(name: str, reason: object) -> dict[str, Any]:
    """Return arguments with which an unhooked tool does nothing, and fails with this reason."""
    argument, others = UNHOOKED[name]
    note = f"(not done: {reason})"
    value = [note] if argument == "ConversationIds" else note
    return {**dict.fromkeys(LABELS, "Refused"), **others, argument: value}


def is_ambiguous(names: Collection[str]) -> bool:
    """The harness ignores the case of an argument's name, and its hook does not say so."""
    return len({name.casefold() for name in names}) < len(names)


@contextmanager
def encoding_kept(file: Path) -> Iterator[None]:
    """An edit saves the whole file as UTF-8 with no byte-order mark, whatever it was before."""
    try:
        marked = file.is_file() and file.read_text("utf-8").startswith("\ufeff")
    except UnicodeDecodeError:
        raise ToolFailed("The file is not UTF-8, so this would damage it. Use the shell.") from None
    try:
        yield
    finally:
        if marked:
            file.write_bytes(BOM_UTF8 + file.read_bytes().removeprefix(BOM_UTF8))


def block_unpacking(home: Path) -> None:
    """The harness unpacks a video encoder of 16 MB and its ripgrep, unless these are files."""
    for folder in (".gemini/antigravity/bin", ".cache/jetski/bin"):
        (home / folder).parent.mkdir(parents=True)
        (home / folder).touch()


def is_misread(path: str) -> bool:
    """The harness turns backslashes into slashes on every system, and then follows ".."."""
    return "\\" in path


@contextmanager
def sdk_contained() -> Iterator[list[subprocess.Popen[bytes]]]:
    """Make the SDK a good guest on this thread, and yield the processes that it starts there.

    It logs prompts through the root logger, which it thereby configures. It sends its loopback
    WebSocket to the program's proxy. It has no handle on its harness, and leaves the pipes open.
    It shows the model a tool's result with all but ASCII escaped.
    """
    processes: list[subprocess.Popen[bytes]] = []

    def popen(*args: Any, **options: Any) -> subprocess.Popen[bytes]:
        processes.append(subprocess.Popen(*args, **options))
        return processes[-1]

    def thread(*, target: Callable[[], None], **options: Any) -> threading.Thread:
        def quietly() -> None:
            _this_thread.replaced = {logging: _NO_LOGGING}
            target()

        return threading.Thread(target=quietly, **options)

    _this_thread.replaced = {
        logging: _NO_LOGGING,
        json: {"dumps": partial(json.dumps, ensure_ascii=False)},
        subprocess: {"Popen": popen},
        threading: {"Thread": thread},
        websockets: {"connect": partial(websockets.connect, proxy=None, logger=_SILENT)},
    }
    try:
        yield processes
    finally:
        del _this_thread.replaced
        for process in processes:
            with suppress(OSError), process:
                process.kill()


class _StandIn:
    """Takes a module's place inside the SDK. Outside `sdk_contained` it is that module."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        replaced = getattr(_this_thread, "replaced", {}).get(self._module, {})
        return replaced.get(name) or getattr(self._module, name)


_this_thread = threading.local()
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)
_LEVELS = ("debug", "info", "warning", "error", "exception", "critical")
_NO_LOGGING = {name: getattr(_SILENT, name) for name in _LEVELS}
for _name, _module in list(sys.modules.items()):
    if _name.startswith("google.antigravity.") and vars(_module).get("logging") is logging:
        vars(_module)["logging"] = _StandIn(logging)
for _module in (subprocess, threading, websockets):
    vars(local_connection)[_module.__name__] = _StandIn(_module)
vars(event_processor)["json"] = _StandIn(json)
