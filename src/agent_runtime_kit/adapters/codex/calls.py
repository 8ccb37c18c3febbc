"""Follow one agent's tool calls, so that each is asked about once and ends once.

No one source shows them all in Codex 0.173. A hook sees each call of a real tool before it runs.
An item reports its ending, unless Codex refused it. Only the model's reply shows a
call of a tool that does not exist. The model chooses the ids, and may repeat them.
"""

import asyncio
import json
import re
import secrets
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from openai_codex.generated import v2_all as v2

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import (
    KIT_SERVER,
    Host,
    ModelReply,
    ToolEnded,
    ToolStarted,
    VendorError,
)

from .plan import READERS
from .profile import PROFILE

# These only start, wait for or look up other calls.
_PLUMBING = ("exec", "wait", "write_stdin", "tool_search", "wait_agent", "list_agents")
_OWN_NAMES = {"Bash": "exec_command", "webrun": "web_search", "web__run": "web_search"}
# A reply puts `__` between a namespace and its tool, and a hook puts nothing.
_NAMESPACE = re.compile(r"^(?:collaboration|multi_agent_v1|clock|image_gen)_*")
_KIT = re.compile(f"^mcp__{KIT_SERVER}2*__")
_KEPT_OUTPUT = 10_000
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)", re.MULTILINE)
_NO_SUCH_TOOL = re.compile(r"\AScript failed.*TypeError: tools\.(\w+) is not a function", re.DOTALL)
_TIMING = re.compile(r"^Wall time.*\nOutput:\s*", re.MULTILINE)
Outcome = asyncio.Future[str | VendorError]
"""An agent's last words, or its failure."""


class _State(Enum):
    ASKING = auto()
    ALLOWED = auto()
    OVERDUE = auto()
    """Allowed, and still without an item after its model call's tools were over."""
    RUNNING = auto()
    ENDED = auto()
    """Ended without an item. One that comes late is ignored."""


@dataclass(eq=False)
class _Call:
    codex_id: str
    call: ToolCall
    state: _State


class Calls:
    def __init__(self, host: Host, agent_id: str | None) -> None:
        self.agent_id = agent_id
        self._host = host
        self._calls: list[_Call] = []
        self._hooked: set[tuple[str, str]] = set()
        self._scripts: dict[str, str] = {}
        self._idle_scripts: list[list[str]] = []
        self._last_output = ""
        self._typed: dict[str, str] = {}
        """What commands have printed since each text was typed, by its call's id."""

    async def before(self, hook: Mapping[str, Any], threads: Collection[str]) -> str | None:
        """Return None if the call may run, else the reason."""
        call_id, name = hook["tool_use_id"], _own_name(hook["tool_name"])
        self._hooked.add((call_id, name))
        # The core asks about the kit's tools when they are called.
        if name in _PLUMBING or _KIT.match(name):
            return None
        call = self._describe(call_id, hook["tool_name"], hook["tool_input"])
        if reason := _escape(call, threads):
            self._fail(call, reason)
            return reason
        asked = self._add(call, _State.ASKING)
        refusal = await self._host.permit(asked.call)
        if refusal is None:
            asked.state = _State.ALLOWED
        else:
            self._calls.remove(asked)
        return refusal

    async def before_typing(self, process: str, text: str) -> str | None:
        """Text for a running command is a call of its own, since that may be a shell."""
        call_id = f"stdin-{secrets.token_hex(8)}"
        call = ToolCall(call_id, "write_stdin", ToolKind.SHELL, {"chars": text}, command=text)
        call = replace(call, agent_id=self.agent_id, typed_into=process)
        if (refusal := await self._host.permit(call)) is None:
            self._typed[call_id] = ""
        return refusal

    def printed(self, text: str) -> None:
        self._typed = {key: (seen + text)[:_KEPT_OUTPUT] for key, seen in self._typed.items()}

    def after(self, hook: Mapping[str, Any]) -> None:
        for allowed in self._find(hook["tool_use_id"], _State.ALLOWED, _State.OVERDUE):
            if allowed.call.arguments == _mapping(hook["tool_input"]):
                self._end(allowed, _text(hook["tool_response"]), failed=False)
                return

    def link(self, call_id: str, subagent: Outcome) -> None:
        """A call that starts a subagent returns at once. For us it lasts until the report."""
        allowed = self._find(call_id, _State.ALLOWED, _State.OVERDUE)
        if known := next((c for c in allowed if c.call.tool_name == "spawn_agent"), None):
            known.state = _State.RUNNING
            subagent.add_done_callback(partial(self._reported, known))

    def _reported(self, known: _Call, subagent: Outcome) -> None:
        self._close(known, str(report := subagent.result()), isinstance(report, VendorError))

    def settle(self) -> None:
        """The tools of a model call are over. Those that showed no ending were refused."""
        for call_id in list(self._typed):
            self._host.report(ToolEnded(call_id, self._typed.pop(call_id), False))
        output, self._last_output = self._last_output, ""
        for allowed in self._find(None, _State.ALLOWED, _State.OVERDUE):
            if output and not output.startswith("Script running"):
                self._end(allowed, output, failed=True)
            elif allowed.state is _State.OVERDUE:
                self._end(allowed, "Codex did not run this call.", failed=True)
            else:
                # A script that has yielded, or whose output we do not see, gets one more round.
                allowed.state = _State.OVERDUE

    def item(self, item: object, *, ended: bool) -> None:
        match item:
            case v2.CommandExecutionThreadItem():
                call = self._describe(item.id, "exec_command", {"command": item.command})
                output, failed = item.aggregated_output or "", item.exit_code != 0
            case v2.FileChangeThreadItem():
                paths = tuple(Path(change.path) for change in item.changes)
                call = ToolCall(item.id, "apply_patch", ToolKind.EDIT, paths=paths)
                failed = item.status is not v2.PatchApplyStatus.completed
                output = "\n".join(map(str, ["Not patched:" if failed else "Patched:", *paths]))
            case v2.WebSearchThreadItem():
                call = ToolCall(item.id, "web_search", ToolKind.WEB, {"query": item.query})
                output, failed = "", False
            case v2.ResultThreadItem():
                call = self._describe(item.id, "imagegen", {"prompt": item.revised_prompt})
                output = item.saved_path.root if item.saved_path else "No image was saved."
                failed = item.status != "completed"
            case _:
                return
        states = (_State.RUNNING,) * ended + (_State.ALLOWED, _State.OVERDUE, _State.ENDED)
        if candidates := self._find(item.id, *states):
            known = max(candidates, key=_likeness(call)) if candidates[1:] else candidates[0]
        else:
            known = self._add(call, _State.RUNNING)
            self._host.report(ToolStarted(known.call))
        if ended:
            self._close(known, output, failed)
        elif known.state is not _State.ENDED:
            known.state = _State.RUNNING

    def reply_is_over(self, reply: ModelReply) -> int:
        """Audit its calls that no hook saw. Count the equal replies in a row that did nothing."""
        for use in reply.tool_uses:
            call_id, name = use.call_id or "", _own_name(use.name)
            if name not in _PLUMBING and (call_id, name) not in self._hooked:
                call = self._describe(call_id, use.name, _parse(use.arguments), real=False)
                self._fail(call, "Codex has no such tool, or it takes other arguments.")
        scripts = [use.arguments for use in reply.tool_uses if use.name == "exec"]
        equal = [earlier for earlier in self._idle_scripts if earlier == scripts]
        is_idle = scripts and not (self._hooked or self._find(None, _State.RUNNING))
        self._idle_scripts, self._hooked = [*equal, scripts] if is_idle else [], set()
        return len(self._idle_scripts)

    def raw(self, item: Any) -> None:
        """Take a script, or a result as the model gets it. A resumed session shows neither."""
        if item.get("name") == "exec":
            self._scripts[item["call_id"]] = item.get("input", "")
        elif "output" in item:
            # Without its time, the same failure looks the same to the loop guard.
            self._last_output = output = _TIMING.sub("", _text(item["output"]), count=1)
            script = self._scripts.pop(item.get("call_id"), None)
            if script and (missing := _NO_SUCH_TOOL.match(output)):
                self._fail(self._describe(item["call_id"], missing[1], script, real=False), output)

    def _find(self, codex_id: str | None, *states: _State) -> list[_Call]:
        found = [known for known in self._calls if codex_id in (None, known.codex_id)]
        return [known for state in states for known in found if known.state is state]

    def _add(self, call: ToolCall, state: _State) -> _Call:
        """Calls that are open at once get different ids, so that each gets its own ending."""
        taken = {known.call.call_id for known in self._calls if known.state is not _State.ENDED}
        stem = f"{self.agent_id}/{call.call_id}" if self.agent_id else call.call_id
        ids = (f"{stem}#{n}" if n > 1 else stem for n in count(1))
        free = next(call_id for call_id in ids if call_id not in taken)
        added = _Call(call.call_id, replace(call, call_id=free, agent_id=self.agent_id), state)
        self._calls.append(added)
        return added

    def _end(self, known: _Call, output: str, failed: bool) -> None:
        if known.state is not _State.ENDED:
            known.state = _State.ENDED
            self._host.report(ToolEnded(known.call.call_id, output, failed))

    def _close(self, known: _Call, output: str, failed: bool) -> None:
        self._end(known, output, failed)
        self._calls.remove(known)

    def _fail(self, call: ToolCall, output: str) -> None:
        known = self._add(call, _State.RUNNING)
        self._host.report(ToolStarted(known.call))
        self._close(known, output, failed=True)

    def _describe(self, call_id: str, shown: str, given: object, *, real: bool = True) -> ToolCall:
        name, arguments = _own_name(shown), _mapping(given)
        kind = PROFILE.tools.get(name, ToolKind.OTHER if real else ToolKind.FUNCTION)
        command, paths = None, []
        if _KIT.match(name):
            name = _KIT.sub("", name)
            if name in READERS:
                return READERS[name].call(call_id, arguments)
        elif name == "imagegen":
            images = arguments.get("referenced_image_paths")
            paths = list(map(str, images)) if isinstance(images, list) else []
        elif _NAMESPACE.match(shown) or name == "spawn_agent":  # A hook may show it bare.
            kind = ToolKind.READ if shown.startswith("clock") else ToolKind.SUBAGENT
        elif kind is ToolKind.SHELL:
            command = str(arguments.get("command") or arguments.get("cmd", ""))
        elif kind is ToolKind.EDIT:
            paths = _PATCHED.findall(str(arguments.get("command", "")))
        elif name == "view_image":
            paths = [str(arguments.get("path", "."))]
        return ToolCall(call_id, name, kind, arguments, command, tuple(map(Path, paths)))


def _own_name(shown: str) -> str:
    return _OWN_NAMES.get(shown) or _NAMESPACE.sub("", shown)


def _escape(call: ToolCall, threads: Collection[str]) -> str | None:
    """Codex 0.173 would read these files and sessions by itself, outside the sandbox."""
    if call.kind is not ToolKind.SUBAGENT:
        return None
    if any(_mapping(item).get("type") != "text" for item in call.arguments.get("items") or ()):
        return "Only text can be sent to an agent. Name a file in the text, for it to open."
    if call.tool_name == "resume_agent" and call.arguments.get("id") not in threads:
        return "Only an agent that this turn started can be resumed. Start a new one."
    return None


def _likeness(shown: ToolCall) -> Callable[[_Call], tuple[bool, bool]]:
    """Rank the calls that share an id by how well each fits what an item shows."""
    # An item shows a command behind its shell, as in `/bin/bash -c 'make all'`.
    arguments = {"command": shlex.split(shown.command)[-1]} if shown.command else shown.arguments
    return lambda c: (c.call.tool_name == shown.tool_name, c.call.arguments == arguments)


def _parse(arguments: str) -> object:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments


def _mapping(arguments: object) -> Mapping[str, Any]:
    return arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(_mapping(part).get("text", "")) for part in content)
    return content if isinstance(content, str) else json.dumps(content)
