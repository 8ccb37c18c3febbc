"""Translate one turn's notifications and hooks into updates, for the agent and its subagents."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from openai_codex.generated import v2_all as v2
from openai_codex.models import Notification, UnknownNotification

from agent_runtime_kit import ErrorKind, ToolCall
from agent_runtime_kit.adapter import (
    Compaction,
    Host,
    Job,
    ModelReply,
    Notice,
    ToolOutput,
    VendorError,
    in_thread,
)

from .calls import Calls, Outcome
from .client import AppServer
from .failures import NO_EXECUTOR, NO_HOOK, turn_failure
from .images import copy_images
from .relay import Link

AFTER_TOOL = "PostToolUse"
# These tell nothing that the gateway and the kit's own events do not.
_ROUTINE = (
    *("turn/diff/", "rawResponse/", "error", "fs/", "skills/"),
    *("item/agentMessage/", "item/reasoning/", "item/commandExecution/", "item/fileChange/"),
    *("thread/started", "thread/status/", "thread/readState/", "thread/settings/"),
    *("account/rateLimits/", "mcpServer/startup"),
)
_Question = Callable[[Calls], Awaitable[str | None]]


@dataclass
class _Agent:
    calls: Calls
    message: str = ""
    last_reply: ModelReply | None = None
    outcome: Outcome = field(default_factory=asyncio.Future)

    def conclude(self, outcome: str | VendorError) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


class Turn:
    """One turn of the kit's. In Codex's terms, each agent takes turns of its own within it."""

    def __init__(self, host: Host, job: Job, thread_id: str, server: AppServer, link: Link) -> None:
        self.running: dict[str, str] = {}
        """Codex's unfinished turns, by their threads."""
        self.begun = asyncio.Event()
        self._host = host
        self._job = job
        self._thread_id = thread_id
        self._server = server
        self._link = link
        self._main = _Agent(Calls(host, None))
        self._agents = {thread_id: self._main}
        self._turn_ids: set[str | None] = {None}
        self._hooks_started = defaultdict[object, asyncio.Semaphore](lambda: asyncio.Semaphore(0))

    async def take(self, method: str, **params: object) -> str | VendorError:
        """Send a request that starts a turn of the main agent's, and await its end."""
        self._main.outcome = asyncio.Future()
        await self._server.ask(method, threadId=self._thread_id, **params)
        return await self._server.until(self._main.outcome)

    def may_call_model(self) -> bool:
        """The main agent is done with a reply, and asks for the next. On False the turn fails."""
        self._reply_is_over(self._main)
        return not self._main.outcome.done()

    def note_reply(self, thread_id: str, reply: ModelReply) -> None:
        self._reply_is_over(agent := self._agent(thread_id))
        agent.last_reply = reply

    def notified(self, notification: Notification) -> None:
        payload = notification.payload
        if getattr(payload, "turn_id", None) not in self._turn_ids:
            return  # It is about a command that an earlier turn left running.
        match payload:
            case v2.TurnStartedNotification():
                self.running[payload.thread_id] = payload.turn.id
                self._turn_ids.add(payload.turn.id)
                self.begun.set()
            case v2.TurnCompletedNotification():
                self.running.pop(payload.thread_id, None)
                self._completed(self._agent(payload.thread_id), payload.turn)
            case v2.ItemStartedNotification():
                self._agent(payload.thread_id).calls.item(payload.item.root, ended=False)
            case v2.ItemCompletedNotification():
                self._item_completed(self._agent(payload.thread_id), payload.item.root)
            case v2.CommandExecutionOutputDeltaNotification():
                self._agent(payload.thread_id).calls.printed(payload.delta)
            case v2.HookStartedNotification() | v2.HookCompletedNotification():
                self._hook_changed(payload.thread_id, payload.run)
            case v2.ThreadTokenUsageUpdatedNotification():
                self._agent(payload.thread_id).calls.settle()
            case UnknownNotification() if notification.method == "rawResponseItem/completed":
                self._agent(str(payload.params["threadId"])).calls.raw(payload.params["item"])
            case _ if notification.method == "turn/completed":
                self._main.conclude(VendorError(ErrorKind.UNKNOWN, f"A turn ended as {payload}."))
            case _ if notification.method.startswith(_ROUTINE):
                pass
            case UnknownNotification():
                self._host.report(Notice(notification.method, payload.params))
            case _:
                self._host.report(Notice(notification.method, payload.model_dump(mode="json")))

    async def hook(self, hook: Mapping[str, Any]) -> str | None:
        thread_id = hook.get("agent_id") or self._thread_id
        # Hooks come by another road, so each waits for its place among the notifications.
        await self._hooks_started[thread_id, hook["tool_use_id"]].acquire()
        if hook["hook_event_name"] == AFTER_TOOL:
            self._agent(thread_id).calls.after(hook)
            await in_thread(copy_images, self._job, thread_id, hook["tool_use_id"])
            return None
        return await self._ask(thread_id, lambda calls: calls.before(hook, self._agents))

    async def permit_typing(self, thread_id: str, process: str, text: str) -> str | None:
        return await self._ask(thread_id, lambda calls: calls.before_typing(process, text))

    async def call_tool(self, call: ToolCall) -> ToolOutput:
        """The call names its thread as its agent, also if that is the main one."""
        agent_id = self._agent(str(call.agent_id)).calls.agent_id
        return await self._host.call_tool(replace(call, agent_id=agent_id))

    def _agent(self, thread_id: str) -> _Agent:
        if thread_id not in self._agents:
            self._agents[thread_id] = _Agent(Calls(self._host, thread_id))
        return self._agents[thread_id]

    async def _ask(self, thread_id: str, ask: _Question) -> str | None:
        agent = self._agent(thread_id)
        agent.message = ""  # What the model says before a tool is no answer.
        if not self._job.needs_approval:
            return await ask(agent.calls)
        # Otherwise the model would be called again and again, to poll a script that waits.
        await self._server.tell("thread/increment_elicitation", threadId=thread_id)
        refusal = await ask(agent.calls)
        await self._server.tell("thread/decrement_elicitation", threadId=thread_id)
        return refusal

    def _item_completed(self, agent: _Agent, item: object) -> None:
        match item:
            case v2.AgentMessageThreadItem():
                agent.message = item.text
            case v2.ContextCompactionThreadItem():
                self._host.report(Compaction(agent.calls.agent_id))
            case (
                v2.SubAgentActivityThreadItem(agent_thread_id=subagent)
                | v2.CollabAgentToolCallThreadItem(receiver_thread_ids=[subagent])
            ):
                agent.calls.link(item.id, self._agent(subagent).outcome)
            case _:
                agent.calls.item(item, ended=True)

    def _completed(self, agent: _Agent, ending: v2.Turn) -> None:
        if ending.status is v2.TurnStatus.completed:
            agent.conclude(agent.message)
        elif ending.error or agent is self._main:  # An interrupted subagent may be given more.
            agent.conclude(turn_failure(ending))

    def _reply_is_over(self, agent: _Agent) -> None:
        reply, agent.last_reply, limit = agent.last_reply, None, self._job.limits.repeats
        if not self._link.alive:
            self._main.conclude(VendorError(ErrorKind.PROCESS, NO_EXECUTOR))
        if reply and agent.calls.reply_is_over(reply) >= limit:
            message = (
                f"The model ran one script {limit} times in a row, and it called no tool. Reword "
                "the goal, or raise max_repeats."
            )
            self._main.conclude(VendorError(ErrorKind.LOOP, message))

    def _hook_changed(self, thread_id: str, run: v2.HookRunSummary) -> None:
        if run.source is not v2.HookSource.session_flags:
            return  # An administrator's hooks cannot be turned off, and do not call us.
        errors = [entry.text for entry in run.entries if entry.kind is v2.HookOutputEntryKind.error]
        if run.status is v2.HookRunStatus.running:
            call_id = run.id.partition(f"{run.source_path.root}:")[2]
            self._hooks_started[thread_id, call_id].release()
        elif errors and run.event_name is v2.HookEventName.pre_tool_use:
            # Codex has blocked the call, and would block each further one.
            self._main.conclude(VendorError(ErrorKind.UNKNOWN, NO_HOOK.format(errors[0])))
