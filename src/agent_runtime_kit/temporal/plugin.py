"""The plugin that sets up a Temporal client, its workers and its replayers."""

import dataclasses
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import DataConverter, DefaultPayloadConverter, PayloadConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from .._core.protocol import AgentRuntime
from .._values.errors import AgentRuntimeError
from .._values.kinds import runtime_kind_value
from .._values.task import TASK_ID_SOURCES
from ..adapter import cache_folder
from .activity import AgentActivity, Binder
from .attempt import THROTTLE
from .ceiling import Ceiling
from .messages import MAX_PAYLOAD_BYTES
from .portable import check_payload


class AgentPlugin(SimplePlugin):
    """Give it to `Client.connect`. With `runtimes`, that client's workers also run tasks.

    `bind(task)` returns the task with what cannot cross: tools, callbacks, sinks and secrets. It is
    the worker's own code, so it runs after the ceiling's check and may go above it.
    """

    def __init__(
        self,
        runtimes: Mapping[str, AgentRuntime] | None = None,
        *,
        ceiling: Ceiling | None = None,
        bind: Binder | None = None,
        results_dir: str | Path | None = None,
        max_result_bytes: int | None = MAX_PAYLOAD_BYTES,
    ) -> None:
        if not isinstance(runtimes, Mapping | None) or (not runtimes and (ceiling or bind)):
            raise ValueError('Name the runtimes: AgentPlugin({"codex": get_runtime("codex")}).')
        self._runtimes = {runtime_kind_value(name): r for name, r in (runtimes or {}).items()}
        activities = []
        if self._runtimes:
            folder = Path(results_dir or cache_folder() / "results").expanduser().absolute()
            agent = AgentActivity(
                runtimes=self._runtimes,
                ceiling=ceiling or Ceiling(),
                bind=bind,
                results_dir=folder,
                max_result_bytes=max_result_bytes,
            )
            activities.append(agent.run)
        super().__init__(
            "agent_runtime_kit.AgentPlugin",
            data_converter=_guarded,
            activities=activities,
            workflow_runner=_with_the_kit,
            # Temporal would take these for bugs, and retry the workflow's step for ever.
            workflow_failure_exception_types=[AgentRuntimeError],
            run_context=self._warm,
        )

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """Add the agent activity to a worker, and let its heartbeats out without delay."""
        if self._runtimes:
            # Temporal holds heartbeats back for most of their timeout. A lost worker's retry would
            # miss the usage of that time, and a cancellation would wait as long.
            given = config.get("max_heartbeat_throttle_interval", THROTTLE)
            config["max_heartbeat_throttle_interval"] = min(given, THROTTLE)
        return super().configure_worker(config)

    @asynccontextmanager
    async def _warm(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for runtime in self._runtimes.values():
                await stack.enter_async_context(runtime)
            yield


class _Guard(PayloadConverter):
    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        check_payload(list(values))
        return super().to_payloads(values)  # type: ignore[safe-super]


class AgentPayloadConverter(_Guard, PydanticPayloadConverter):
    """Carries tasks, results and pydantic types, and refuses a task that holds a secret."""


def _guarded(converter: DataConverter | None) -> DataConverter:
    """Keep the user's codec, and a payload converter of their own or of another plugin's."""
    converter = converter or DataConverter.default
    chosen = converter.payload_converter_class
    if chosen in (DefaultPayloadConverter, PydanticPayloadConverter):
        chosen = AgentPayloadConverter
    elif not issubclass(chosen, _Guard):
        chosen = type(chosen.__name__, (_Guard, chosen), {})
    return dataclasses.replace(converter, payload_converter_class=chosen)


def _with_the_kit(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("agent_runtime_kit")
    return dataclasses.replace(runner, restrictions=restrictions)


def _replayable_id() -> uuid.UUID | None:
    usable = workflow.in_workflow() and not workflow.unsafe.is_read_only()
    return workflow.uuid4() if usable else None


TASK_ID_SOURCES.append(_replayable_id)
