"""Getting a vendor's process ready: for a run, ahead of one, or only to check it."""

import dataclasses
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from .._concurrency.blocking import in_thread
from .._interface.job import Job
from .._interface.profile import AdapterProfile
from .._interface.tools import SHELL_TOOL
from .._sandbox.layout import SandboxError
from .._values.availability import AvailabilityReason, RuntimeAvailability
from .._values.errors import (
    AgentRuntimeError,
    AgentRuntimeUnavailableError,
    UnsupportedTaskInputError,
)
from .._values.permissions import ToolKind
from .._values.task import AgentTask
from .._values.updates import VendorError
from .accounting.meter import has_budget
from .admission.admit import Admitted
from .admission.diagnostics import explain
from .processes.pool import Lease, Outcome
from .resources import Resources
from .shortages import start_failure
from .stopping import Ended, Stop

# Seconds for a process to start. A short `stall_timeout` is meant for the model, and no less.
_LEAST_PATIENCE = 60.0
_CHECK_PATIENCE = 30.0
# `check` answers while all of a runtime's processes are busy, so it has a queue of its own.
_CHECK_QUEUE = -1


async def connect(
    resources: Resources, admitted: Admitted, lease: Lease, patience: float | None = None
) -> Mapping[str, object]:
    """Wait until the task can begin, or raise why it cannot. Return what confines it."""
    task, plan = admitted.task, admitted.plan
    prices = resources.price_table(admitted)
    if has_budget(task):
        prices.start()
    try:
        for_commands = SHELL_TOOL in plan.kit_tools or task.verify_command is not None
        # Only the kit's sandbox can isolate. Its self-test then runs while the SDK loads.
        for_commands |= plan.job.runs_commands and "isolated" in resources.profile.fields
        await resources.machine.prove_sandbox(plan.job.boundary, for_commands=for_commands)
        await lease.connect(patience or max(task.stall_timeout, _LEAST_PATIENCE))
        if sandbox := lease.context.connection.session.sandbox:
            await sandbox.ready()
        found = await resources.machine.prove_sandbox(
            plan.job.boundary, for_commands=for_commands or sandbox is not None
        )
    except (SandboxError, OSError) as error:
        message = start_failure(error, explain(error, resources.profile))
        raise AgentRuntimeUnavailableError(resources.profile.kind, message) from None
    except AgentRuntimeUnavailableError as error:
        message = start_failure(error, error.message)
        raise AgentRuntimeUnavailableError(error.kind, message, error.reason) from error.__cause__
    if plan.job.boundary.allowed_hosts and not (sandbox or SHELL_TOOL in plan.kit_tools):
        _refuse_own_shell(resources.profile, plan.job)
    session = lease.context.connection.session
    if has_budget(task) or not session.route:  # Else they load during the first model call.
        await prices.done()
    if refusal := resources.admission.price_refusal(task, admitted.prices, session.model):
        raise refusal
    return found


def _refuse_own_shell(profile: AdapterProfile, job: Job) -> None:
    shells = [name for name, kind in profile.tools.items() if kind is ToolKind.SHELL]
    if any(job.lists.permits(name, ToolKind.SHELL) for name in shells):
        raise UnsupportedTaskInputError(
            profile.kind,
            "permissions",
            "allowed_hosts needs the kit's sandbox, and this runtime's shell runs elsewhere. "
            "Use network=True, or another runtime.",
        )


async def warm(resources: Resources, task: AgentTask[Any]) -> None:
    if not resources.keeps_processes():
        raise AgentRuntimeError(
            "warm() needs a runtime that reuses processes. Use `async with`, or pass "
            "reuse_process=True."
        )
    stop, pool = Stop(), resources.pool
    # `Ended` means that the runtime was closed meanwhile, and needs no process any more.
    with resources.active(stop), suppress(Ended):
        try:
            async with stop.interruptible():
                admitted = await in_thread(resources.admission.admit, _without_session(task))
                async with pool.queue(0), pool.lease(admitted.plan, fresh=True) as lease:
                    await connect(resources, admitted, lease)
                    await resources.price_table(admitted).done()
                    lease.end_with(Outcome.PREPARED)
        except VendorError as error:
            raise AgentRuntimeUnavailableError(resources.profile.kind, str(error)) from None


async def check(
    resources: Resources,
    availability: Callable[[], RuntimeAvailability],
    task: AgentTask[Any] | None,
) -> RuntimeAvailability:
    stop, reason = Stop(), AvailabilityReason.SETUP_FAILED
    with resources.active(stop), tempfile.TemporaryDirectory() as empty:
        state = await in_thread(availability)
        if not state.available:
            return state
        task = _without_session(task or AgentTask("Check the runtime.", working_directory=empty))
        try:
            async with stop.interruptible():
                found = await _probe(resources, task)
            return dataclasses.replace(state, metadata={**state.metadata, **found})
        except Ended:
            message = "The runtime was closed during the check. Check it again."
        except AgentRuntimeUnavailableError as error:
            reason, message = error.reason, error.message
        except (UnsupportedTaskInputError, VendorError) as error:
            message = str(error)
        message = (await in_thread(resources.admission.redactor, task)).text(message)
    return dataclasses.replace(state, available=False, reason=reason, message=message)


async def _probe(resources: Resources, task: AgentTask[Any]) -> dict[str, Any]:
    admitted, pool = await in_thread(resources.admission.admit, task), resources.pool
    async with pool.queue(_CHECK_QUEUE), pool.lease(admitted.plan) as lease:
        confinement = await connect(resources, admitted, lease, _CHECK_PATIENCE)
        session = lease.context.connection.session
    return {"model": session.model, "permission_mode": session.permission_mode, **confinement}


def _without_session(task: AgentTask[Any]) -> AgentTask[Any]:
    """A session is opened only under its lock, by the run that uses it."""
    return dataclasses.replace(task, session_id=None, fork_session=False)
