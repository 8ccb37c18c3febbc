"""Stands between an agent and its model, at the gateway.

The model sees a history that is kept here. Of each request, only the system prompt, the tools and
the messages after the model's last are the agent's. The agent in turn gets a reply that is written
here, with only the calls that it may run.
"""

import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent_runtime_kit import ToolCall, ToolKind
from agent_runtime_kit.adapter import (
    Compaction,
    Host,
    HttpRequest,
    HttpResponse,
    ModelReply,
    Prompt,
    Rewrite,
    Sandbox,
    ToolEnded,
    ToolSpec,
    ToolStarted,
)

from .calls import TICKET, Calls, new_ticket
from .formats import FORMATS, AgentCall, Exchange, Json, Result, Shape
from .history import History
from .plan import ANSWER_TOOL, AcpPlan
from .sessions import SessionFile

# No agent has this tool. It reports that, and so asks the model again.
_NO_TOOL = "handled_by_the_caller"
_NO_TEXT = "(The reply was empty.)"
_ANSWERING = f"End the task by calling {ANSWER_TOOL} with your final answer."


class Mediator:
    def __init__(self, plan: AcpPlan, file: SessionFile) -> None:
        self.answer = ""
        self._plan, self._file = plan, file
        self._format = FORMATS[plan.preset.wire]
        self._main = History(self._format, None, list(file.messages), file.tokens)
        self._histories = [self._main]
        self._by_ticket: dict[str, History] = {}
        self._delegated = 0
        self._host: Host | None = None
        self._placeholder = ""
        self._prompt: Prompt | None = None
        self._steering: list[str] = []

    def aim(self, dummy_key: str, system: str, sandbox: Sandbox, home: Path) -> None:
        plan, job = self._plan, self._plan.job
        self._sandbox, self._home = sandbox, home
        self._plain = Shape(url=plan.login.endpoint.url, key=dummy_key, model=plan.model)
        self._system = "\n\n".join(filter(None, (system, job.surroundings, job.system)))

    # What the connection calls.

    @asynccontextmanager
    async def turn(self, host: Host) -> AsyncIterator[None]:
        self._host = host
        try:
            yield
        finally:
            self._host = None
            await self._save()

    def placeholder_for(self, prompt: Prompt) -> str:
        """Return what the agent gets in place of a prompt, in which it would expand `@` and `/`."""
        self._placeholder, self._prompt = f"Message {secrets.token_hex(12)}", prompt
        self.answer = ""
        return self._placeholder

    def steer(self, text: str) -> bool:
        if self._host:
            self._steering.append(text)
        return self._host is not None

    def take_steering(self) -> Prompt | None:
        texts, self._steering = self._steering, []
        return Prompt("\n\n".join(texts)) if texts else None

    def note_progress(self, agents_id: str, update: Json) -> None:
        history = self._by_ticket.get(ticket := _ticket_in(agents_id))
        for call in history.calls.all if history and history.calls else ():
            if call.ticket == ticket:
                call.note(update)

    # What the gateway calls.

    async def intercept(self, request: HttpRequest) -> Rewrite | None:
        if (host := self._host) is None:
            return None
        try:
            exchange = self._format(request)
            for pattern in self._plan.preset.unsaid:
                exchange.cut(pattern)
            if self._plan.preset.unprompted:
                exchange.retell(self._is_unprompted)
            # Writing it shows whether it is well formed, before any of it joins a history.
            shape = replace(self._plain, may_browse=self._is_browsing())
            plain = exchange.for_model(exchange.messages, shape)
            history, results = self._take_news(exchange, host) if exchange.functions else (None, {})
        except Exchange.MALFORMED:
            return None
        if history is None:  # A side call, such as for a title, or a command's. It gets no tools.
            return Rewrite(request=plain, main=False, amend=partial(self._pass_on, exchange))
        await history.end_calls(results)
        shape = self._shape(exchange, history)
        if history.is_full(self._plan.job.compact_at or self._plan.preset.compact_at):
            asking = exchange.for_model(history.to_sum_up(), replace(shape, may_call_tools=False))
            amend = partial(self._compact, exchange, history, host)
            return Rewrite(request=asking, main=False, amend=amend)
        if is_main := history is self._main:
            history.unsent += map(self._format.user_message, filter(None, [self.take_steering()]))
        asking = exchange.for_model(history.to_continue(), shape)
        if is_main:
            await self._save()
        amend = partial(self._hand_on, exchange, history, host, shape)
        return Rewrite(request=asking, main=is_main, amend=amend)

    def _take_news(
        self, exchange: Exchange, host: Host
    ) -> tuple[History | None, Mapping[str, Result]]:
        """Find whose request this is, and queue its new messages."""
        sent, news = exchange.split(exchange.news)
        results = {_ticket_in(call_id): result for call_id, result in sent.items()}
        for call_id in results.keys() - self._by_ticket.keys():
            # No reply asked for this call. The host ends the run if that breaks a promise.
            host.report(ToolStarted(ToolCall(call_id, "a tool of its own accord", ToolKind.OTHER)))
            host.report(ToolEnded(call_id, results[call_id].text))
        for at, message in enumerate(news):
            if self._placeholder in exchange.text_of(message):
                if prompt := self._prompt:  # Else the agent has given up waiting, and asks again.
                    news[at] = exchange.with_prompt(message, self._placeholder, prompt)
                    self._main.unsent += news
                    self._prompt = None
                return self._main, results
        if history := next(filter(None, map(self._by_ticket.get, results)), None):
            history.unsent += news
            return history, results
        said = exchange.last_said
        history = next((h for h in self._histories[::-1] if said and h.last_said == said), None)
        if history:
            history.unsent += news
        elif self._expects_subagent():
            history = History(
                self._format, f"agent-{len(self._histories)}", unsent=exchange.messages
            )
            self._histories.append(history)
        return history, results

    def _is_unprompted(self, call_id: str, name: str) -> bool:
        return name in self._plan.preset.unprompted and not TICKET.search(call_id)

    def _running(self) -> list[ToolCall]:
        return [call for h in self._histories if h.calls for call in h.calls.running]

    def _may_be_running(self, kind: ToolKind) -> bool:
        return any(c.kind is kind or self._plan.preset.tools is None for c in self._running())

    def _expects_subagent(self) -> bool:
        """One that works in the background may begin after its call has ended."""
        is_due = self._delegated >= len(self._histories)
        return is_due or self._may_be_running(ToolKind.SUBAGENT)

    def _is_browsing(self) -> bool:
        """An API's own web tools serve only a call of a web tool that has passed the gate."""
        return self._plan.job.boundary.network and self._may_be_running(ToolKind.WEB)

    def _shape(self, exchange: Exchange, history: History) -> Shape:
        job, preset = self._plan.job, self._plan.preset
        tools, system = list(self._plan.tools), self._system
        if job.schema is not None and history is self._main:
            tools.append(ToolSpec(ANSWER_TOOL, "Give the final answer.", job.schema))
            system = f"{system}\n\n{_ANSWERING}"
        tools += [
            ToolSpec(name, script.description, script.parameters)
            for name, tool in (preset.tools or {}).items()
            if (script := tool.script) and (history is self._main or tool.kind != ToolKind.SUBAGENT)
            if job.lists.permits(name, tool.kind) and all(name != own.name for own in tools)
        ]
        kinds = {name: tool.kind for name, tool in (preset.tools or {}).items()}
        offered = [
            name
            for name in exchange.functions
            if name in preset.bookkeeping
            or job.lists.permits(name, kinds.get(name, ToolKind.OTHER))
            if name not in preset.withheld and all(name != tool.name for tool in tools)
        ]
        return replace(
            self._plain,
            effort=job.reasoning_effort,
            system=system,
            agent_tools=offered,
            kit_tools=tools,
        )

    async def _pass_on(
        self, exchange: Exchange, reply: ModelReply, response: HttpResponse
    ) -> HttpResponse:
        if reply.tool_uses:  # They have not passed the gate.
            return exchange.for_agent(reply.text or _NO_TEXT, ())
        if reply.failure and (key := self._plan.login.endpoint.key):  # An error may quote it.
            return replace(response, body=response.body.replace(key.encode(), b"[key]"))
        return response

    async def _hand_on(
        self,
        exchange: Exchange,
        history: History,
        host: Host,
        shape: Shape,
        reply: ModelReply,
        response: HttpResponse,
    ) -> HttpResponse:
        is_main = history is self._main
        if reply.failure:
            if is_main:
                raise reply.failure
            return await self._pass_on(exchange, reply, response)
        history.note_size(reply)
        text, uses = "" if reply.empty else reply.text, exchange.uses_of(reply)
        if (
            is_main
            and self._plan.job.schema is not None
            and {u.name for u in uses} == {ANSWER_TOOL}
        ):
            text, uses = uses[-1].arguments or "{}", ()
        if text or uses:
            history.messages.append(exchange.model_message(text, uses, response.body))
        if is_main:
            self.answer = "" if uses else text
        if not uses:
            history.last_said = text or _NO_TEXT
            return exchange.for_agent(history.last_said, ())
        calls = history.calls = Calls(self._plan, host, self._sandbox, self._home, uses)
        if is_main:
            await self._save()
        offered = [*shape.agent_tools, *(tool.name for tool in shape.kit_tools)]
        await calls.begin(offered, history.agent_id)
        self._delegated += sum(call.kind is ToolKind.SUBAGENT for call in calls.running)
        return self._asking_for(calls.for_agent, exchange, history)

    async def _compact(
        self,
        exchange: Exchange,
        history: History,
        host: Host,
        reply: ModelReply,
        response: HttpResponse,
    ) -> HttpResponse:
        if reply.failure:
            raise reply.failure
        if reply.text.strip():
            history.replace_with(reply.text)
            host.report(Compaction(history.agent_id))
        else:
            history.tokens = 0  # The next reply tells the size again.
        return self._asking_for([], exchange, history)

    def _asking_for(
        self, calls: list[AgentCall], exchange: Exchange, history: History
    ) -> HttpResponse:
        ticket = new_ticket()
        calls = calls or [AgentCall(ticket, _NO_TOOL, {"id": ticket})]
        self._by_ticket |= {call.call_id: history for call in calls}
        history.last_said = None
        return exchange.for_agent("", calls)

    async def _save(self) -> None:
        main = self._main
        await self._file.save(main.messages, main.results_so_far, main.tokens)


def _ticket_in(call_id: str) -> str:
    found = TICKET.search(call_id)
    return found[0] if found else call_id
