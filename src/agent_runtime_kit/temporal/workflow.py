"""The workflow's side: await a task as one activity."""

import asyncio
import dataclasses
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError
from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from .._schema.problems import from_pydantic
from .._schema.source import first_sentence, stand_in_for
from .._values.errors import UnsupportedTaskInputError
from .._values.kinds import runtime_kind_value
from .._values.result import AgentResult, ErrorKind, FinishReason, OutputT
from .._values.task import AgentTask
from .messages import (
    ACTIVITY,
    MAX_PAYLOAD_BYTES,
    RETRYABLE_RESULT,
    Progress,
    Request,
    from_failure,
    payload_size,
)
from .portable import check_portable

# Temporal needs some bound. The task's own timeout ends a run, and heartbeats find a lost one.
_LONGEST_ATTEMPT = timedelta(days=30)


async def run_agent(
    runtime: str,
    task: AgentTask[OutputT],
    *,
    mcp_servers: Sequence[str] = (),
    task_queue: str | None = None,
    retry_policy: RetryPolicy | None = None,
    heartbeat_timeout: timedelta = timedelta(seconds=30),
    schedule_to_close_timeout: timedelta | None = None,
) -> AgentResult[OutputT]:
    """Run a task on a worker's runtime, with those of its MCP servers that are named.

    As with `runtime.run`, a refusal raises, and whatever happens later is in the result.
    There is one attempt unless `retry_policy` allows more, because edits are not idempotent.
    """
    kind = runtime_kind_value(runtime)
    policy = retry_policy or RetryPolicy(maximum_attempts=1)
    if task.track_changes and policy.maximum_attempts != 1:
        raise UnsupportedTaskInputError(
            kind,
            "track_changes",
            "a retry would not list what earlier attempts changed. Drop the retry policy, or "
            "have the agent commit and read the changes from git.",
        )
    activity = workflow.start_activity(
        ACTIVITY,
        _request(kind, task, mcp_servers),
        task_queue=task_queue,
        retry_policy=policy,
        heartbeat_timeout=heartbeat_timeout,
        start_to_close_timeout=_LONGEST_ATTEMPT,
        schedule_to_close_timeout=schedule_to_close_timeout,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        summary=f"{kind} {task.task_id:.100}",
    )
    try:
        # Unshielded, an activity that ends just then would swallow the workflow's cancellation.
        result = AgentResult.from_json(json.dumps(await asyncio.shield(activity)))
    except asyncio.CancelledError:
        activity.cancel()
        with suppress(exceptions.ActivityError):
            await activity
        raise
    except exceptions.ActivityError as error:
        result = _result_of(error)
    return _typed(dataclasses.replace(result, task_id=task.task_id), task.output_type)


def _request(kind: str, task: AgentTask[Any], servers: Sequence[str]) -> Request:
    if isinstance(servers, str) or not all(isinstance(name, str) for name in servers):
        raise UnsupportedTaskInputError(
            kind, "mcp_servers", "give a list of the names of the worker's servers."
        )
    if task.output_type is not None:
        try:
            schema = stand_in_for(TypeAdapter(task.output_type))
        except Exception as error:  # Building a schema runs the type's own hooks.
            reason = f"it has no JSON Schema ({first_sentence(error)}). Use types that JSON holds."
            raise UnsupportedTaskInputError(kind, "output_type", reason) from error
        task = dataclasses.replace(task, output_type=None, output_schema=schema)
    check_portable(task, kind)
    try:
        data = json.loads(task.to_json())
    except ValueError:
        reason = "it is not JSON data. Use text, numbers, lists and dicts."
        raise UnsupportedTaskInputError(kind, "metadata", reason) from None
    if payload_size(data, workflow.payload_converter()) > MAX_PAYLOAD_BYTES:
        raise UnsupportedTaskInputError(
            kind,
            max(data, key=lambda name: len(str(data[name]))),
            f"the task is over {MAX_PAYLOAD_BYTES:,} bytes, too much for Temporal. "
            "Put the text in a file and name that.",
        )
    return Request(runtime=kind, task=data, mcp_servers=list(servers))


def _result_of(error: exceptions.ActivityError) -> AgentResult[Any]:
    cause = error.cause
    if isinstance(cause, exceptions.ApplicationError):
        if cause.type == RETRYABLE_RESULT:
            return AgentResult.from_json(json.dumps(cause.details[0]))
        if refusal := from_failure(cause):
            raise refusal from None
    if isinstance(cause, exceptions.TimeoutError):
        progress = Progress.of(cause.last_heartbeat_details)
        if cause.type is exceptions.TimeoutType.HEARTBEAT:
            lost = (
                "The worker was lost: Temporal got no heartbeat within heartbeat_timeout. The "
                "workspace may hold its edits. Check the worker's log, or give a retry_policy."
            )
            return progress.ending(FinishReason.FAILED, lost, lost=True)
        return progress.ending(FinishReason.TIMED_OUT, f"Temporal ended the task: {cause.message}.")
    raise error


def _typed(result: AgentResult[Any], output_type: Any) -> AgentResult[Any]:
    """The worker checked the answer against the schema. The type's own validators run only here."""
    if output_type is None or not result.has_parsed_output:
        return result
    try:
        value = TypeAdapter(output_type).validate_json(json.dumps(result.parsed_output))
    except ValidationError as error:
        return dataclasses.replace(
            result,
            finish_reason=FinishReason.FAILED,
            error_kind=ErrorKind.INVALID_OUTPUT,
            error=str(from_pydantic(error)),
            parsed_output=None,
            has_parsed_output=False,
        )
    return dataclasses.replace(result, parsed_output=value)
