"""The worker's side: one activity that checks a task, runs it and answers the workflow."""

import dataclasses
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from .._core.protocol import AgentRuntime
from .._core.redaction import Redactor, known_secrets
from .._sandbox.environment import hidden_by_default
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
from .messages import ACTIVITY, RETRYABLE_RESULT, Json, as_failure
from .portable import check_portable
from .results import fitted, masked
from .sessions import SessionRecord

Binder = Callable[[AgentTask[Any]], AgentTask[Any] | Awaitable[AgentTask[Any]]]
_Refusal = UnsupportedTaskInputError | AgentRuntimeUnavailableError | RuntimeNotRegisteredError


@dataclasses.dataclass(kw_only=True)
class AgentActivity:
    runtimes: Mapping[str, AgentRuntime]
    ceiling: Ceiling
    bind: Binder | None
    results_dir: Path
    max_result_bytes: int | None

    def __post_init__(self) -> None:
        self._sessions = {k: SessionRecord(_login(r).data_dir) for k, r in self.runtimes.items()}

    # A request that Temporal itself failed to decode would be retried, so it comes as any data.
    @activity.defn(name=ACTIVITY)
    async def run(self, request: Any) -> Json:
        secrets: list[str] = []
        try:
            data = await self._run(request, secrets)
        except Exception as error:
            raise _failure(error, Redactor(secrets)) from None
        if data["retryable"]:
            raise ApplicationError(data["error"] or "", data, type=RETRYABLE_RESULT)
        return data

    async def _run(self, request: Any, secrets: list[str]) -> Json:
        kind = request["runtime"]
        if kind not in self.runtimes:
            raise RuntimeNotRegisteredError(kind, list(self.runtimes))
        runtime, sessions = self.runtimes[kind], self._sessions[kind]
        logins = [*map(_login, self.runtimes.values()), Login(source=None, environment=os.environ)]
        stores = (p for login in logins for p in (login.data_dir, *login.private_paths) if p)
        private = hidden_by_default((*stores, self.results_dir))

        def reachable(session_id: str) -> bool:
            workspace = sessions.workspace(session_id)
            return workspace is not None and self.ceiling.holds(workspace)

        task = _read_task(kind, request["task"])
        try:
            servers, tools = request.get("mcp_servers", ()), runtime.capabilities.tools
            task = self.ceiling.admit(task, servers, vendor_tools=tools, private=private)
            if task.session_id and not reachable(task.session_id):
                raise FieldError(
                    "session_id",
                    "no worker with this one's folders and session files opened it. Send the task "
                    "to the worker that did, or share the runtime's data_dir between them.",
                )
        except FieldError as problem:
            raise problem.for_runtime(kind) from None
        task = await self._bound(task)

        every_server = {s.name: s for s in (*self.ceiling.mcp_servers.values(), *task.mcp_servers)}
        exposed = dataclasses.replace(task, mcp_servers=tuple(every_server.values()))
        secrets += (secret for login in logins for secret in known_secrets(exposed, login))
        result = await Attempt(runtime, sessions).run(task, reachable)
        return fitted(masked(result, Redactor(secrets)), self.max_result_bytes, self.results_dir)

    async def _bound(self, task: AgentTask[Any]) -> AgentTask[Any]:
        bound = self.bind(task) if self.bind else task
        bound = await bound if inspect.isawaitable(bound) else bound
        if not isinstance(bound, AgentTask):
            raise TypeError("bind must return the task: dataclasses.replace(task, ...).")
        return bound


def _login(runtime: AgentRuntime) -> Login:
    return runtime.adapter.login() if isinstance(runtime, AdapterRuntime) else Login(source=None)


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
