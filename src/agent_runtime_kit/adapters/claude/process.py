"""Start Claude's binary, hold it to what was asked, and give each task a clean context."""

import re
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from claude_agent_sdk import ResultMessage, SystemMessage

from agent_runtime_kit import (
    AgentRuntimeUnavailableError,
    AvailabilityReason,
    UnsupportedTaskInputError,
)
from agent_runtime_kit.adapter import (
    Route,
    Sandbox,
    Scratch,
    Session,
    TaskOwner,
    in_thread,
)

from .calls import Calls
from .client import Client
from .connection import ClaudeConnection
from .failures import process_failure, unknown_session
from .gate import Gate
from .hiding import hidden_on_host
from .home import Home
from .login import SAVED
from .options import model_name, sdk_options
from .plan import ClaudePlan
from .profile import KIND, PERMISSION_MODE
from .workarounds import check_hooks_are_on

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@asynccontextmanager
async def launch(plan: ClaudePlan, scratch: Scratch) -> AsyncIterator["ClaudeProcess"]:
    if plan.job.session_id and not _UUID.fullmatch(plan.job.session_id):
        # The binary would take it for a title, a file or a URL.
        raise unknown_session(plan.job.session_id)
    async with AsyncExitStack() as held:
        process = ClaudeProcess(plan, held)
        await process.start(scratch)
        yield process


class ClaudeProcess:
    def __init__(self, plan: ClaudePlan, held: AsyncExitStack) -> None:
        self._plan = plan
        self._held = held
        self._client = Client()
        self._gate = Gate()
        self._route = held.enter_context(
            Route(plan.login.endpoint, on_reply=self._gate.after_reply)
        )
        self._sandbox: Sandbox | None = None
        self._session_id = (not plan.job.fork_session and plan.job.session_id) or str(uuid.uuid4())
        self._used = False
        self._spent = plan.job.session_id is not None

    @property
    def reusable(self) -> bool:
        is_confined = self._sandbox is None or self._sandbox.alive
        return is_confined and self._client.alive and not self._spent

    async def start(self, scratch: Scratch) -> None:
        plan, job, held, tasks = self._plan, self._plan.job, self._held, TaskOwner()
        home = self._home = await in_thread(Home, plan, scratch)
        for session_id in {self._session_id, job.session_id or self._session_id}:
            home.store(session_id)
        held.callback(tasks.cancel)
        tasks.start(home.follow_tokens())
        if job.runs_commands:
            sandbox = job.sandbox(scratch, shared=home.shared, vendor=home.access)
            self._sandbox = await held.enter_async_context(sandbox)
            home.add_programs(sandbox)
        self._unsearchable = [] if self._sandbox else hidden_on_host(job.boundary)[1]
        options, self._dropped = sdk_options(
            plan, home, self._sandbox, self._route, self._gate, self._session_id, self._client
        )
        held.push_async_callback(self._client.close)
        info = await self._client.start(options)
        check_hooks_are_on(info)
        _check_login(info, plan)
        models = {entry["value"]: entry.get("resolvedModel") for entry in info["models"]}
        model = models.get(model_name(plan)) or await self._probe()
        self._model = model.partition("[")[0]
        _check_effort(info, plan, self._model)

    @asynccontextmanager
    async def open(self, plan: ClaudePlan, temp: Scratch) -> AsyncIterator[ClaudeConnection]:
        if self._used:
            await self._clear()
        session = Session(
            session_id=self._session_id,
            model=self._model,
            permission_mode=PERMISSION_MODE,
            dropped_options=self._dropped,
            route=self._route,
            sandbox=self._sandbox,
        )
        calls = Calls(plan, self._unsearchable)
        connection = ClaudeConnection(self._client, self._gate, calls, session)
        try:
            yield connection
        finally:
            self._used = connection.used
            self._spent |= not self._client.idle
            if plan.job.session_id:  # Another process may resume it next.
                await self._held.aclose()
            self._home.store(self._session_id)

    async def _clear(self) -> None:
        await self._client.send("/clear")
        results = [m async for m in self._client.messages() if isinstance(m, ResultMessage)]
        if results[-1].is_error or results[-1].session_id == self._session_id:
            raise process_failure("it did not clear the last task's context.", self._client.stderr)
        await in_thread(self._home.forget, self._session_id)
        self._session_id = results[-1].session_id
        self._home.store(self._session_id)

    async def _probe(self) -> str:
        """Learn the model's id from a message that starts no model call."""
        await self._client.send([], shouldQuery=False)
        notices = [m async for m in self._client.messages() if isinstance(m, SystemMessage)]
        return next(str(m.data["model"]) for m in notices if m.subtype == "init")


def _check_login(info: Mapping[str, Any], plan: ClaudePlan) -> None:
    account = info["account"]
    signs = ("tokenSource", "apiKeySource", "subscriptionType", "email")
    if plan.login.source == SAVED and all(account.get(sign, "none") == "none" for sign in signs):
        raise AgentRuntimeUnavailableError(
            KIND,
            f"Claude's binary finds no login. {plan.job.login.fix}",
            AvailabilityReason.MISSING_CREDENTIALS,
        )


def _check_effort(info: Mapping[str, Any], plan: ClaudePlan, model: str) -> None:
    """The binary would drop or lower an effort that the model lacks, and not say so."""
    levels = [
        level
        for entry in info["models"]
        if entry.get("resolvedModel", "").partition("[")[0] == model
        for level in entry.get("supportedEffortLevels", ())
    ]
    if (effort := plan.job.reasoning_effort) and effort not in levels:
        fix = f"Use {', '.join(dict.fromkeys(levels))}." if levels else "Remove it."
        raise UnsupportedTaskInputError(
            KIND, "reasoning_effort", f"model {model!r} has no effort {effort!r}. {fix}"
        )
