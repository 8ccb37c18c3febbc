"""The worker's side: one activity that checks a task, runs it and answers the workflow."""

import dataclasses
import inspect
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from .._core.accounting.redaction import Redactor, known_secrets
from .._core.fallback.runtime import FallbackRuntime
from .._core.protocol import AgentRuntime
from .._sandbox.view.secrets import hidden_by_default
from .._values.errors import (
    AgentRuntimeUnavailableError,
    FieldError,
    RuntimeNotRegisteredError,
    UnsupportedTaskInputError,
)
from .._values.task import AgentTask
from ..adapter import AdapterRuntime, Login
from .attempt import Attempt
from .ceiling import Ceiling
from .messages import ACTIVITY, RETRYABLE_RESULT, Json, Request, as_failure
from .nesting import Claim, unnested
from .portable import check_portable
from .results import fitted, masked
from .sessions import SessionRecord

Binder = Callable[[AgentTask[Any]], AgentTask[Any] | Awaitable[AgentTask[Any]]]
_Refusal = UnsupportedTaskInputError | AgentRuntimeUnavailableError | RuntimeNotRegisteredError
_LONGEST_WAIT = 24 * 3600


@dataclasses.dataclass(kw_only=True)
class AgentActivity:
    runtimes: Mapping[str, AgentRuntime]
    ceiling: Ceiling
    bind: Binder | None
    results_dir: Path
    max_result_bytes: int | None

    def __post_init__(self) -> None:
        self._sessions = {
            kind: SessionRecord(_logins(runtime)[0].data_dir, self.ceiling)
            for kind, runtime in self.runtimes.items()
        }

    # A request that Temporal itself failed to decode would be retried, so it comes as any data.
    @activity.defn(name=ACTIVITY)
    async def run(self, request: Any) -> Json:
        secrets: list[str] = []
        try:
            kind = request["runtime"]
            if kind not in self.runtimes:
                raise RuntimeNotRegisteredError(kind, list(self.runtimes))
            attempt = Attempt(self.runtimes[kind], self._sessions[kind])
            result = await attempt.run(self._prepared(request, secrets))
            data = masked(result, Redactor(secrets))
            data = fitted(data, self.max_result_bytes, self.results_dir)
        except Exception as error:
            raise _failure(error, Redactor(secrets)) from None
        if data["retryable"]:
            raise ApplicationError(
                data["error"] or "",
                data,
                type=RETRYABLE_RESULT,
                next_retry_delay=_named_wait(result.retry_after),
            )
        return data

    @asynccontextmanager
    async def _prepared(
        self, request: Request, secrets: list[str]
    ) -> AsyncIterator[AgentTask[Any]]:
        """Give the task as it runs here, and add what it could come across to `secrets`."""
        logins = [login for runtime in self.runtimes.values() for login in _logins(runtime)]
        logins.append(Login(source=None, environment=os.environ))
        while True:
            claims = Claim.all_of(self._admit(request, logins))
            async with unnested(claims):
                # An agent that we waited for may have moved a folder.
                if Claim.all_of(task := self._admit(request, logins)) == claims:
                    task = await self._bound(task)
                    servers = self.ceiling.mcp_servers | {s.name: s for s in task.mcp_servers}
                    exposed = dataclasses.replace(task, mcp_servers=tuple(servers.values()))
                    secrets += (text for login in logins for text in known_secrets(exposed, login))
                    yield task
                    return

    def _admit(self, request: Request, logins: list[Login]) -> AgentTask[Any]:
        kind = request["runtime"]
        stores = (p for login in logins for p in (login.data_dir, *login.private_paths) if p)
        try:
            task = self.ceiling.admit(
                _read_task(kind, request["task"]),
                request.get("mcp_servers", ()),
                vendor_tools=self.runtimes[kind].capabilities.tools,
                private=hidden_by_default((*stores, self.results_dir)),
            )
        except FieldError as problem:
            raise problem.for_runtime(kind) from None
        if task.session_id and not self._sessions[kind].reaches(task.session_id):
            raise UnsupportedTaskInputError(
                kind,
                "session_id",
                "no worker with this one's folders and session files opened it. Send the task to "
                "the worker that did, or share the runtime's data_dir between them.",
            )
        return task

    async def _bound(self, task: AgentTask[Any]) -> AgentTask[Any]:
        bound = self.bind(task) if self.bind else task
        bound = await bound if inspect.isawaitable(bound) else bound
        if not isinstance(bound, AgentTask):
            raise TypeError("bind must return the task: dataclasses.replace(task, ...).")
        return bound


def _named_wait(seconds: float | None) -> timedelta | None:
    """Return the wait that the API named, unless the retry policy's own is longer."""
    info = activity.info()
    backoff = 0.0
    if policy := info.retry_policy:
        longest = policy.maximum_interval or policy.initial_interval * 100
        growth = policy.backoff_coefficient ** min(info.attempt - 1, 30)
        backoff = min(policy.initial_interval.total_seconds() * growth, longest.total_seconds())
    wait = min(seconds or 0, _LONGEST_WAIT)
    return timedelta(seconds=wait) if wait > backoff else None


def _logins(runtime: AgentRuntime) -> list[Login]:
    members = runtime.runtimes if isinstance(runtime, FallbackRuntime) else [runtime]
    return [
        member.adapter.login() if isinstance(member, AdapterRuntime) else Login(source=None)
        for member in members
    ]


def _read_task(kind: str, data: Any) -> AgentTask[Any]:
    """The sender may be any Temporal client, so `run_agent`'s checks are made again."""
    try:
        task = AgentTask.from_json(json.dumps(data))
    except ValueError as error:
        raise UnsupportedTaskInputError(kind, "the task", str(error)) from None
    check_portable(task, kind)
    return task


def _failure(error: Exception, redactor: Redactor) -> ApplicationError:
    if isinstance(error, _Refusal):
        arguments = redactor.data(error.args)
        return as_failure(type(error)(*arguments), arguments)
    # Its text may hold a secret that we do not know, so that stays out of the history.
    activity.logger.exception("A task failed in the worker's own code.")
    message = f"The worker raised {type(error).__name__}. Its log has the details."
    return ApplicationError(message, type=type(error).__name__, non_retryable=True)
