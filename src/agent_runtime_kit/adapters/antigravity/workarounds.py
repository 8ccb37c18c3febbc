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
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any

import websockets
from google.antigravity import types
from google.antigravity.connections.local import local_connection

from agent_runtime_kit.adapter import Prompt

# The harness silently cuts user text at about 192,000 bytes, and the SDK blanks these characters.
_MAX_TEXT = 128_000
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_ATTACHED = "My request is the attached text. Treat all of it as my own message."
COMMAND_PRELUDE = Path(__file__).with_name("command.bash").read_text()


def whole_content(prompt: Prompt) -> list[types.ContentPrimitive]:
    parts: list[types.ContentPrimitive] = [prompt.text]
    data = prompt.text.encode()
    if len(data) > _MAX_TEXT or _CONTROLS.search(prompt.text):
        parts = [_ATTACHED, types.Document(data=data, mime_type="text/plain")]
    return [*parts, *(types.Image(data=i.data, mime_type=i.media_type) for i in prompt.images)]


def tidy_reply(stream: bytes, new_arguments: Mapping[int, object]) -> bytes:
    """Join a reply's runs of plain text, and give each of its tool calls an id of its own.

    For each event the harness sends the SDK all of the text so far, which takes quadratic time.
    Of two calls with one id, it runs either and tells the model of the last. `new_arguments` goes
    by a call's place in the reply.
    """
    try:
        events = [json.loads(line[5:]) for line in stream.splitlines() if line[:5] == b"data:"]
        _amend_calls(events, new_arguments)
        runs = groupby(events, _text_kind)
        joined = [event for kind, run in runs for event in ([_join([*run])] if kind else run)]
    except (ValueError, LookupError, TypeError, AttributeError):
        if new_arguments:
            raise
        return stream  # The harness can judge what is unusual. `Gate` refuses a repeated id.
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in joined) or stream


def _parts(event: Any) -> list[Any]:
    candidates = event.get("candidates", ())
    return [part for each in candidates for part in each.get("content", {}).get("parts", ())]


def _amend_calls(events: list[Any], new_arguments: Mapping[int, object]) -> None:
    calls = [call for event in events for p in _parts(event) if (call := p.get("functionCall"))]
    for place, arguments in new_arguments.items():
        calls[place]["args"] = arguments
    seen = set()
    for call in calls:
        if call.get("id") and call["id"] in seen:
            call["id"] = str(uuid.uuid4())
        seen.add(call.get("id"))


def _text_kind(event: Any) -> str | None:
    """Return None for an event with anything but one part of text, such as a signature."""
    match _parts(event):
        case [{"text": str(), **rest}] if rest.keys() <= {"thought"}:
            if event["candidates"][0].keys() <= {"content", "index", "safetyRatings"}:
                return "thought" if rest.get("thought") else "answer"
    return None


def _join(events: list[Any]) -> Any:
    _parts(events[-1])[0]["text"] = "".join(_parts(event)[0]["text"] for event in events)
    return events[-1]


def block_video_encoder(home: Path) -> None:
    """The harness unpacks 16 MB into this folder on each turn, unless it is a file."""
    (home / ".gemini/antigravity").mkdir(parents=True)
    (home / ".gemini/antigravity/bin").touch()


def is_misread(path: str) -> bool:
    """The harness turns backslashes into slashes on every system, and then follows ".."."""
    return "\\" in path


@contextmanager
def sdk_contained() -> Iterator[list[subprocess.Popen[bytes]]]:
    """Make the SDK a good guest on this thread, and yield the processes that it starts there.

    It logs prompts through the root logger, which it thereby configures. It sends its loopback
    WebSocket to the program's proxy. It has no handle on its harness, and leaves the pipes open.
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
