"""Translate one turn's notifications and hooks into updates."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from openai_codex.generated import v2_all as v2
from openai_codex.models import Notification, UnknownNotification

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import Answer, Host, Job, Notice, Route, VendorError

from .calls import Calls
from .failures import NO_EXECUTOR, hook_failure, turn_failure
from .mcp_servers import McpServers
from .relay import Link

T = TypeVar("T")

BEFORE_TOOL = "PreToolUse"
# These tell nothing that the gateway and the kit's own events do not.
_ROUTINE = (
    *("turn/started", "turn/diff/", "rawResponse/", "error", "fs/", "skills/"),
    *("item/agentMessage/", "item/reasoning/", "item/commandExecution/", "item/fileChange/"),
    *("thread/started", "thread/status/", "thread/readState/", "thread/settings/"),
    *("account/rateLimits/", "mcpServer/startup"),
)
Tell = Callable[[str], Awaitable[None]]
"""Sends the thread a request that has no other parameter."""


class Turn:
    def __init__(
        self, host: Host, job: Job, route: Route, servers: McpServers, link: Link, tell: Tell
    ) -> None:
        self.host = host
        self._job = job
        self._route = route
        self._link = link
        self._tell = tell
        self._id: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._calls = Calls(host, servers)
        self._hooks_started = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(0))
        self._message = ""
        self._failure: VendorError | None = None
        self._ending: v2.Turn | None = None

    def begin(self, turn_id: str | None) -> None:
        """Name the turn to those who wait to steer or interrupt it. None if it never began."""
        if not self._id.done():
            self._id.set_result(turn_id)

    async def id(self) -> str | None:
        return await asyncio.shield(self._id)

    def answer(self) -> Answer:
        ending = self._ending
        if self._failure:
            raise self._failure
        if ending and ending.error:
            raise turn_failure(ending.error)
        if not ending or ending.status is not v2.TurnStatus.completed:
            status = ending.status.value if ending else "a status that is not known"
            raise VendorError(ErrorKind.UNKNOWN, f"Codex ended the turn with {status}.")
        return Answer(self._message)

    def may_call_model(self) -> bool:
        """Codex is done with a reply, and asks for the next. On False the turn fails."""
        reply, limit = self._route.last_reply, self._job.limits.repeats
        if reply and self._calls.reply_is_over(reply) >= limit:
            message = f"The model ran one script {limit} times, and it called no tool."
            self._failure = VendorError(ErrorKind.LOOP, message)
        if not self._link.alive:
            self._failure = VendorError(ErrorKind.PROCESS, NO_EXECUTOR)
        return self._failure is None

    def notified(self, notification: Notification) -> None:
        match payload := notification.payload:
            case v2.ItemStartedNotification():
                self._calls.item(payload.item.root, ended=False)
            case v2.ItemCompletedNotification():
                if isinstance(item := payload.item.root, v2.AgentMessageThreadItem):
                    self._message = item.text
                elif isinstance(item, v2.ContextCompactionThreadItem):
                    self.host.report(Notice("compaction"))
                self._calls.item(item, ended=True)
            case v2.CommandExecutionOutputDeltaNotification():
                self._calls.printed(payload.delta)
            case v2.HookStartedNotification() | v2.HookCompletedNotification():
                self._hook_changed(payload.run)
            case v2.ThreadTokenUsageUpdatedNotification():
                self._calls.settle()
            case v2.TurnCompletedNotification():
                self._ending = payload.turn
            case UnknownNotification() if notification.method == "rawResponseItem/completed":
                self._calls.raw(payload.params["item"])
            case _ if notification.method.startswith(_ROUTINE):
                pass
            case UnknownNotification():
                self.host.report(Notice(notification.method, payload.params))
            case _:
                self.host.report(Notice(notification.method, payload.model_dump(mode="json")))

    async def hook(self, hook: Mapping[str, Any]) -> str | None:
        # Hooks come by another road, so each waits for its place among the notifications.
        await self._hooks_started[hook["tool_use_id"]].acquire()
        if hook["hook_event_name"] != BEFORE_TOOL:
            self._calls.after(hook)
            return None
        self._message = ""  # What the model says before a tool is no answer.
        return await self._while_waiting(self._calls.before, hook)

    async def permit_typing(self, text: str) -> str | None:
        self._message = ""
        return await self._while_waiting(self._calls.before_typing, text)

    async def _while_waiting(
        self, ask: Callable[[T], Awaitable[str | None]], about: T
    ) -> str | None:
        if not self._job.needs_approval:
            return await ask(about)
        # Otherwise the model would be called again and again, to poll a script that waits.
        await self._tell("thread/increment_elicitation")
        refusal = await ask(about)
        await self._tell("thread/decrement_elicitation")
        return refusal

    def _hook_changed(self, run: v2.HookRunSummary) -> None:
        if run.source is not v2.HookSource.session_flags:
            return  # An administrator's hooks cannot be turned off, and do not call us.
        errors = [entry.text for entry in run.entries if entry.kind is v2.HookOutputEntryKind.error]
        if run.status is v2.HookRunStatus.running:
            self._hooks_started[run.id.partition(f"{run.source_path.root}:")[2]].release()
        elif errors and run.event_name is v2.HookEventName.pre_tool_use:
            # Codex has blocked the call, and would block each further one.
            self._failure = hook_failure(errors[0])
