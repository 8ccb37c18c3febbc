"""What holds for several runtimes together. It calls their code, so it is not for the engine."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._interface.profile import Login, LoginProblem
from ..._values.availability import AgentCapabilities, AvailabilityReason, RuntimeAvailability
from ..._values.errors import AgentRuntimeUnavailableError, UnsupportedTaskInputError
from ..._values.permissions import FilesystemAccess
from ..._values.task import AgentTask
from ..accounting.redaction import Redactor, known_secrets
from ..protocol import AgentRuntime
from ..runtime import AdapterRuntime
from ..streaming import StreamingRuntime

KIND = "fallback"

_KEPT_BY_THE_CHAIN = ("goal", "task_id", "metadata", "event_sink", "checkpoint")

_OWN_SESSION = (
    "a session belongs to one runtime, so the others could not continue it. Resume it on the "
    "runtime that the result's metadata['runtime'] names."
)
_OWN_MODEL = "the runtimes do not have the same models. Give each one its default_model."
_OWN_WORKSPACE = (
    "one of the runtimes is not built on an adapter, so its changes cannot be combined with those "
    "of the others. Remove this field, or that runtime."
)


@dataclass(frozen=True)
class Chain:
    runtimes: tuple[AgentRuntime, ...]

    def capabilities(self) -> AgentCapabilities:
        first, *others = every = [runtime.capabilities for runtime in self.runtimes]
        return AgentCapabilities(
            fields=first.fields.intersection(*(able.fields for able in others))
            - self._unshared().keys(),
            reasoning_efforts=_common([able.reasoning_efforts for able in every]),
            tools={
                name: kind
                for name, kind in first.tools.items()
                if all(able.tools.get(name) == kind for able in others)
            },
            steering=self._all_stream and all(able.steering for able in every),
            subagents=all(able.subagents for able in every),
            limitations=tuple(
                dict.fromkeys(
                    f"{runtime.kind}: {limitation}"
                    for runtime, able in zip(self.runtimes, every, strict=True)
                    for limitation in able.limitations
                )
            ),
        )

    def refusals(self, task: AgentTask[Any]) -> list[UnsupportedTaskInputError]:
        unshared = self._unshared()
        found = [
            UnsupportedTaskInputError(KIND, name, unshared[name])
            for name in _fields_in_use(task)
            if name in unshared
        ]
        for runtime in self.runtimes:
            if isinstance(runtime, StreamingRuntime):
                found += runtime.validate(task)
            else:
                found += _unsupported(runtime, task)
        return found

    def redactor(self, task: AgentTask[Any]) -> Redactor:
        """The diffs cover the work of every runtime, so they may hold any one's key."""
        logins = [None, *self._logins()]
        return Redactor(secret for login in logins for secret in known_secrets(task, login))

    def with_stores_hidden(self, task: AgentTask[Any]) -> AgentTask[Any]:
        """Each runtime hides only its own sessions and logins, which may lie in the workspace."""
        profile = task.permissions
        if profile.effective_filesystem is FilesystemAccess.FULL_ACCESS:
            return task
        workspace = (task.working_directory or Path()).expanduser().resolve()
        stores = (
            p for login in self._logins() for p in (login.data_dir, *login.private_paths) if p
        )
        inside = [path for path in map(Path.resolve, stores) if workspace in path.parents]
        hidden = dataclasses.replace(profile, hidden_paths=(*profile.hidden_paths, *inside))
        return dataclasses.replace(task, permissions=hidden) if inside else task

    def _logins(self) -> Iterator[Login]:
        for runtime in self.runtimes:
            if isinstance(runtime, AdapterRuntime):
                with suppress(LoginProblem):
                    yield runtime.adapter.login()

    @property
    def _all_stream(self) -> bool:
        return all(isinstance(runtime, StreamingRuntime) for runtime in self.runtimes)

    def _unshared(self) -> dict[str, str]:
        """Return the fields that each runtime may keep but the chain cannot, with the reason."""
        reasons: dict[str, str] = {}
        if len(self.runtimes) > 1:
            reasons |= dict.fromkeys(("session_id", "fork_session"), _OWN_SESSION)
        if len({runtime.kind for runtime in self.runtimes}) > 1:
            reasons["model"] = _OWN_MODEL
        if not self._all_stream:
            reasons |= dict.fromkeys(("track_changes", "isolated"), _OWN_WORKSPACE)
        return reasons


def overall(states: Sequence[RuntimeAvailability]) -> RuntimeAvailability:
    missing = [state for state in states if not state.available]
    available = len(missing) < len(states)
    return RuntimeAvailability(
        KIND,
        available,
        AvailabilityReason.AVAILABLE if available else missing[0].reason,
        "\n".join(str(AgentRuntimeUnavailableError(s.kind, s.message)) for s in missing),
        metadata={"runtimes": [dataclasses.asdict(state) for state in states]},
    )


def none_available(errors: Sequence[AgentRuntimeUnavailableError]) -> AgentRuntimeUnavailableError:
    message = "\n".join(["none of its runtimes can run.", *map(str, errors)])
    return AgentRuntimeUnavailableError(KIND, message, errors[0].reason)


def _unsupported(
    runtime: AgentRuntime, task: AgentTask[Any]
) -> Iterator[UnsupportedTaskInputError]:
    """The bare protocol has no `validate`, so its capabilities are all there is to go by."""
    able = runtime.capabilities
    for name in _fields_in_use(task):
        if not able.supports(name) and name not in _KEPT_BY_THE_CHAIN:
            reason = "this runtime does not support it. Remove it, or use another runtime."
            yield UnsupportedTaskInputError(runtime.kind, name, reason)


def _fields_in_use(task: AgentTask[Any]) -> Iterator[str]:
    blank = AgentTask("defaults")
    for field in dataclasses.fields(blank):
        if getattr(task, field.name) != getattr(blank, field.name):
            yield field.name


def _common(levels: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """A runtime that lists no levels takes any."""
    first, *others = [listed for listed in levels if listed] or [()]
    return tuple(level for level in first if all(level in listed for listed in others))
