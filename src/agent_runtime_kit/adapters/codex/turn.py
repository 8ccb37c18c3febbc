"""Translate one turn's notifications and hooks into updates."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from openai_codex.generated import v2_all as v2
from openai_codex.models import Notification, UnknownNotification

from agent_runtime_kit import ErrorKind, Usage
from agent_runtime_kit.adapter import (
    Alive,
    Answer,
    Host,
    ModelCall,
    Notice,
    Reasoning,
    Text,
    VendorError,
    VendorRetry,
)

from . import gate
from .calls import Calls
from .failures import hook_failure, turn_failure
from .mcp_servers import McpServers

# These tell nothing that the kit's own events do not.
_ROUTINE = (
    *("turn/started", "turn/diff/", "hook/", "rawResponse/", "item/reasoning/", "error"),
    *("item/commandExecution/", "item/fileChange/", "account/rateLimits/", "mcpServer/startup"),
    *(
        "thread/started",
        "thread/status/",
        "thread/readState/",
        "thread/settings/",
        "fs/",
        "skills/",
    ),
)


class Turn:
    def __init__(self, host: Host, servers: McpServers, interrupt: Callable[[], object]) -> None:
        self.host = host
        self.id: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.prompt_recorded = False
        self._interrupt = interrupt
        self._failure: VendorError | None = None
        self._calls = Calls(host, servers)
        self._hooks_started = asyncio.Semaphore(0)
        self._hooks_lost = 0
        self._called_model = False
        self._streamed: set[str] = set()
        self._message = ""
        self._ending: v2.Turn | None = None

    @property
    def cut_short(self) -> bool:
        """Tell whether a command may have outlived the turn."""
        completed = self._ending and self._ending.status is v2.TurnStatus.completed
        return not completed or self._calls.running

    def begin(self, turn_id: str | None) -> None:
        """Name the turn to those who wait to steer or interrupt it. None if it never began."""
        if not self.id.done():
            self.id.set_result(turn_id)

    def answer(self) -> Answer:
        ending = self._ending
        if self._failure:
            raise self._failure
        if ending and ending.error:
            raise turn_failure(ending.error)
        if not ending or ending.status is not v2.TurnStatus.completed:
            status = ending.status.value if ending else "a status that is not known"
            raise VendorError(ErrorKind.UNKNOWN, f"Codex ended the turn with {status}.")
        if not self._called_model:
            raise VendorError(ErrorKind.UNKNOWN, "Codex ended the turn and reported no model call.")
        return Answer(self._message)

    def notified(self, notification: Notification) -> None:
        match payload := notification.payload:
            case v2.AgentMessageDeltaNotification():
                self._streamed.add(payload.item_id)
                self.host.report(Text(payload.delta))
            case v2.ReasoningSummaryTextDeltaNotification() | v2.ReasoningTextDeltaNotification():
                self.host.report(Reasoning(payload.delta))
            case v2.ItemStartedNotification():
                self._item(payload.item.root, ended=False)
            case v2.ItemCompletedNotification():
                self._item(payload.item.root, ended=True)
            case v2.HookStartedNotification() if not _is_managed(payload.run):
                self._hooks_started.release()
            case v2.HookCompletedNotification() if not _is_managed(payload.run):
                self._hook_ended(payload.run)
            case v2.ThreadTokenUsageUpdatedNotification():
                self._calls.settle()
            case v2.ErrorNotification(will_retry=True):
                failure = turn_failure(payload.error)
                self.host.report(VendorRetry(failure.kind or ErrorKind.UNKNOWN, str(failure)))
            case v2.TurnCompletedNotification():
                self._ending = payload.turn
            case UnknownNotification() if notification.method == "rawResponseItem/completed":
                self._raw_item(payload.params["item"])
            case _ if notification.method.startswith(_ROUTINE):
                pass
            case UnknownNotification():
                self.host.report(Notice(notification.method, payload.params))
            case _:
                self.host.report(Notice(notification.method, payload.model_dump(mode="json")))

    async def hook(self, hook: Mapping[str, Any]) -> str | None:
        # Hooks come by another road, so each waits for its place among the notifications.
        await self._hooks_started.acquire()
        while self._hooks_lost:
            self._hooks_lost -= 1
            await self._hooks_started.acquire()
        match hook["hook_event_name"]:
            case gate.BEFORE_TOOL:
                self._message = ""  # What the model says before a tool is no answer.
                return await self._calls.before(hook)
            case gate.AFTER_TOOL:
                self._calls.after(hook)
            case gate.AFTER_MODEL if hook["status"] == "completed" or hook["token_usage"]:
                # No notification has the usage of a call that ran into the output limit.
                self._called_model = True
                self.host.report(ModelCall(_usage(hook["token_usage"]), hook["model"]))
            case gate.BEFORE_MODEL if self._called_model and not await self.host.may_continue():
                # This hook cannot deny, so it holds the call back until the interrupt.
                await asyncio.Event().wait()
        return None

    def _hook_ended(self, run: v2.HookRunSummary) -> None:
        errors = [entry.text for entry in run.entries if entry.kind is v2.HookOutputEntryKind.error]
        if errors and run.event_name is v2.HookEventName.pre_tool_use:
            # Codex has blocked the call. It would block each further one too, with no audit.
            self._failure = hook_failure(errors[0])
            self._interrupt()
        elif errors:
            self._hooks_lost += 1

    def _raw_item(self, item: Any) -> None:
        if item["type"] in ("function_call", "custom_tool_call"):
            name, namespace = item["name"], item.get("namespace") or "functions"
            name = name if namespace == "functions" else f"{namespace}__{name}"
            arguments = item.get("arguments") or item.get("input", "")
            self._calls.requested(item["call_id"], name, arguments)
        elif "output" in item:
            self._calls.answered(item.get("call_id", ""), item["output"])

    def _item(self, item: object, *, ended: bool) -> None:
        match item:
            case v2.UserMessageThreadItem():
                self.prompt_recorded = True
            case v2.AgentMessageThreadItem() if ended:
                self._message = item.text
                if item.text and item.id not in self._streamed:
                    self.host.report(Text(item.text))
            case v2.ReasoningThreadItem():
                self.host.report(Alive())
            case v2.ContextCompactionThreadItem() if ended:
                self.host.report(Notice("compaction"))
        self._calls.item(item, ended=ended)


def _is_managed(run: v2.HookRunSummary) -> bool:
    """An administrator's hooks cannot be turned off, and do not call us."""
    return run.source is not v2.HookSource.session_flags


def _usage(counts: Mapping[str, int] | None) -> Usage:
    if counts is None:
        return Usage()
    read, written = counts["cached_input_tokens"], counts["cache_write_input_tokens"]
    return Usage(
        input_tokens=max(0, counts["input_tokens"] - read - written),
        output_tokens=counts["output_tokens"],
        cache_read_tokens=read,
        cache_creation_tokens=written,
    )
