"""The fake's adapter: it plays steps as the updates that a vendor would report."""

import asyncio
import dataclasses
import itertools
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self, assert_never

from agent_runtime_kit import AgentRuntimeKind, ErrorKind, FinishReason, ToolCall, ToolKind
from agent_runtime_kit.adapter import (
    ADAPTER_FIELDS,
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    Adapter,
    AdapterProfile,
    Answer,
    Boundary,
    Compaction,
    Host,
    Job,
    Login,
    LoginProblem,
    ModelCall,
    Plan,
    Prompt,
    Reasoning,
    Scratch,
    Session,
    Text,
    ToolEnded,
    VendorError,
    encode_answer,
    in_thread,
    sample_answer,
)

from . import steps
from .playhead import Playhead, checked

_PROFILE = AdapterProfile(
    kind=AgentRuntimeKind.FAKE.value,
    fields=ADAPTER_FIELDS | {"compact_at", "isolated"},
    steering=True,
    subagents=True,
    reports_cost=True,
)
_LOGIN = Login(source="none needed")
_DELTAS_PER_PAUSE = 256


class FakeAdapter:
    reusable = True

    def __init__(self, script: steps.Script, output: tuple[Any, ...], like: Adapter[Any] | None):
        self.script = checked(script)
        self.ending = steps.Reply(*output)
        self.has_output = bool(output)
        self.requests: list[steps.ModelRequest] = []
        self.profile = _PROFILE
        self._like = like
        if like:
            self.profile = dataclasses.replace(
                like.profile,
                kind=_PROFILE.kind,
                package=None,
                provider=None,
                reports_cost=True,
                blocks_loop=False,
                kit_runs_mcp=False,
                max_tool_result=None,
            )
        if not callable(self.script) and any(isinstance(step, steps.Raw) for step in self.script):
            raise TypeError(steps.RAW_NEEDS_HTTP)

    def login(self) -> Login:
        return _LOGIN

    def plan(self, job: Job) -> Plan:
        if self._like:
            with suppress(LoginProblem):  # The fake needs no login.
                self._like.plan(dataclasses.replace(job, login=self._like.login()))
        return Plan(job=job, kit_tools=(SHELL_TOOL,))

    def load(self) -> None:
        pass

    @asynccontextmanager
    async def launch(self, plan: Plan, scratch: Scratch) -> AsyncIterator[Self]:
        yield self

    @asynccontextmanager
    async def open(self, plan: Plan, temp: Scratch) -> AsyncIterator["_Conversation"]:
        yield _Conversation(self, plan)


@dataclasses.dataclass
class _Agent:
    """The main agent or a subagent, with its history."""

    model: str | None
    id: str | None = None
    texts: list[str] = dataclasses.field(default_factory=list)
    images: list[bytes] = dataclasses.field(default_factory=list)
    results: list[str] = dataclasses.field(default_factory=list)


class _Conversation:
    alive = True

    def __init__(self, adapter: FakeAdapter, plan: Plan) -> None:
        job = self._job = plan.job
        resumed = None if job.fork_session else job.session_id
        self.session = Session(
            session_id=resumed or uuid.uuid4().hex,
            model=job.model or "fake",
            permission_mode=job.mode.value,
        )
        self._adapter = adapter
        self._playhead = Playhead(adapter.script, adapter.ending)
        self._main = _Agent(self.session.model)
        self._call_numbers = itertools.count(1)
        self._interrupted = asyncio.Event()

    async def turn(self, prompt: Prompt, host: Host) -> Answer:
        if not prompt.retry:
            self._main.texts.append(prompt.text)
            self._main.images += (image.data for image in prompt.images)
        return await self._work(self._main, host)

    async def steer(self, text: str) -> bool:
        return False

    async def interrupt(self) -> None:
        self._interrupted.set()

    async def _work(self, agent: _Agent, host: Host) -> Answer:
        while not self._interrupted.is_set():
            step = await self._next_step(agent)
            if step.delay:
                await asyncio.sleep(step.delay)
            if (answer := await self._play(step, agent, host)) is not None:
                return answer
            if not await host.may_continue():
                break
        return Answer("")

    async def _next_step(self, agent: _Agent) -> steps.Step:
        request = self._request(agent)
        if callable(self._adapter.script):  # The caller's code does not run on the kit's loop.
            return await in_thread(self._playhead.next, request)
        return self._playhead.next(request)

    def _request(self, agent: _Agent) -> steps.ModelRequest:
        request = steps.ModelRequest(
            model=agent.model,
            purpose="subagent" if agent.id else "main",
            system=self._job.system or "",
            user_texts=tuple(agent.texts),
            tool_results=tuple(agent.results),
            tools=tuple(tool.name for tool in self._job.functions),
            images=tuple(agent.images),
            schema=None if agent.id else self._job.schema,
            reasoning_effort=self._job.reasoning_effort,
        )
        self._adapter.requests.append(request)
        return request

    async def _play(self, step: steps.Step, agent: _Agent, host: Host) -> Answer | None:
        if step.reasoning and not agent.id:
            host.report(Reasoning(step.reasoning))
        match step:
            case steps.Fail(kind, message):
                raise VendorError(ErrorKind(kind), message, retry_after=step.retry_after)
            case steps.Raw():
                raise TypeError(steps.RAW_NEEDS_HTTP)
            case steps.Poll():
                raise ValueError(steps.NOTHING_TO_POLL)
            case steps.Cut(text):
                host.report(Text(text))
                raise VendorError(ErrorKind.CONNECTION, "The stream ended early.")
            case steps.Hang(text):
                host.report(Text(text))
                await self._interrupted.wait()
                return Answer("")
            case steps.OutputLimit(text):
                host.report(Text(text))
                host.report(ModelCall(step.usage))
                raise VendorError(
                    None, "The reply reached the output limit.", FinishReason.MAX_TOKENS
                )
            case steps.Empty():
                host.report(ModelCall(step.usage))
                return Answer("")
            case steps.FullWindow(summary):
                host.report(ModelCall(step.usage, empty=False))
                prompt = agent.texts[:1] if agent.id else []  # Its script is found by this.
                agent.texts, agent.images, agent.results = [*prompt, summary], [], []
                host.report(Compaction(agent.id))
                return None
            case steps.Reply(report) if agent.id:
                host.report(ModelCall(step.usage, agent.model, empty=False))
                return Answer(str(report))
            case steps.Reply():
                text = self._text_of(step)
                for count, chunk in enumerate(step.chunks(text), 1):
                    host.report(Text(chunk))
                    if count % _DELTAS_PER_PAUSE == 0:
                        await asyncio.sleep(0)
                host.report(ModelCall(step.usage))
                return Answer(text)
            case _:
                host.report(ModelCall(step.usage, agent.model))
                for tool in step.steps if isinstance(step, steps.Together) else [step]:
                    agent.results.append(await self._use(tool, agent, host))
                return None

    def _text_of(self, reply: steps.Reply) -> str:
        schema = self._job.schema
        if schema and reply is self._adapter.ending and not self._adapter.has_output:
            return sample_answer(schema)
        encoded = encode_answer(reply.value, schema)
        return str(reply.value) if encoded is None else encoded

    async def _use(self, step: steps.ToolStep, agent: _Agent, host: Host) -> str:
        call = self._call(step.call_id or f"call-{next(self._call_numbers)}", step)
        call = dataclasses.replace(call, agent_id=agent.id) if agent.id else call
        if call.kind in (ToolKind.FUNCTION, ToolKind.READ):
            return (await host.call_tool(call)).text
        if refusal := await host.permit(call):
            return refusal
        if isinstance(step, steps.Subagent):
            return await self._delegate(step, call, host)
        try:
            output, failed = (
                await in_thread(_edit, self._job.boundary, call.paths[0], step)
                if call.paths
                else "",
                False,
            )
        except (OSError, ValueError) as error:
            output, failed = str(error), True
        host.report(ToolEnded(call.call_id, output, failed))
        return output

    async def _delegate(self, step: steps.Subagent, call: ToolCall, host: Host) -> str:
        subagent = _Agent(step.model or self.session.model, f"agent-{call.call_id}", [step.prompt])
        try:
            report = (await self._work(subagent, host)).text if await host.may_continue() else ""
        except VendorError as error:
            host.report(ToolEnded(call.call_id, str(error), is_error=True))
            return str(error)
        host.report(ToolEnded(call.call_id, report))
        return report

    def _call(self, call_id: str, step: steps.ToolStep) -> ToolCall:
        match step:
            case steps.Shell(command):
                return SHELL_TOOL.call(call_id, {"command": command})
            case steps.Read(path):
                return READ_TOOL.call(call_id, {"path": str(self._job.workspace / path)})
            case steps.Search(text, path):
                arguments = {"text": text, "path": str(self._job.workspace / path)}
                return SEARCH_TOOL.call(call_id, arguments)
            case steps.Write(path, _) | steps.Edit(path, _, _):
                target, name = self._job.workspace / path, type(step).__name__.lower()
                return ToolCall(
                    call_id, name, ToolKind.EDIT, {"path": str(target)}, None, (target,)
                )
            case steps.Subagent(prompt):
                return ToolCall(call_id, "subagent", ToolKind.SUBAGENT, {"prompt": prompt})
            case steps.CallTool(name, given):
                kind = ToolKind.MCP if "/" in name else ToolKind.FUNCTION
                if name == SHELL_TOOL.name:
                    return SHELL_TOOL.call(call_id, given)
                return ToolCall(call_id, name, self._adapter.profile.tools.get(name, kind), given)
            case _:
                assert_never(step)


def _edit(boundary: Boundary, named: Path, step: steps.ToolStep) -> str:
    path = boundary.on_host(boundary.resolve(named) or named)
    if isinstance(step, steps.Write):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(step.content.encode())
    elif isinstance(step, steps.Edit):
        if step.old.encode() not in (content := path.read_bytes()):
            raise ValueError(f"{named} does not contain the Edit step's old text.")
        path.write_bytes(content.replace(step.old.encode(), step.new.encode(), 1))
    return f"Wrote {named}."
