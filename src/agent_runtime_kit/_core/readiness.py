"""Starting a vendor's process with no task to run: to check it, or to have it ready."""

import asyncio
import dataclasses
import tempfile
from typing import Any

from .._concurrency.loading import load_in_thread
from .._values.availability import AvailabilityReason, RuntimeAvailability
from .._values.errors import (
    AgentRuntimeError,
    AgentRuntimeUnavailableError,
    UnsupportedTaskInputError,
)
from .._values.task import AgentTask
from .._values.updates import VendorError
from .accounting.redaction import Redactor, known_secrets
from .admission.admit import unpriced
from .processes.pool import HURRIED
from .service import Service

_PATIENCE = 30


async def check(
    service: Service, state: RuntimeAvailability, task: AgentTask[Any] | None
) -> RuntimeAvailability:
    reason, metadata = AvailabilityReason.SETUP_FAILED, dict(state.metadata)
    with tempfile.TemporaryDirectory() as empty:
        task = task or AgentTask("Check the runtime.", working_directory=empty)
        try:
            async with asyncio.timeout(_PATIENCE):
                metadata |= await _probe(service, _without_session(task))
            return dataclasses.replace(state, metadata=metadata)
        except TimeoutError:
            message = f"It did not start within {_PATIENCE} seconds. Try again on a calmer machine."
        except AgentRuntimeUnavailableError as error:
            reason, message = error.reason, error.message
        except (UnsupportedTaskInputError, VendorError) as error:
            message = str(error)
    message = Redactor(known_secrets(task, service.adapter.login())).text(message)
    return dataclasses.replace(state, available=False, reason=reason, message=message)


async def warm(service: Service, task: AgentTask[Any]) -> None:
    if not service.warm:
        raise AgentRuntimeError(
            "warm() needs a runtime that keeps processes. Use `async with`, or reuse_process=True."
        )
    admitted = service.admit(_without_session(task))
    try:
        await service.sandbox_for(admitted)
        await service.pool.prepare(admitted.plan)
    except VendorError as error:
        raise AgentRuntimeUnavailableError(service.profile.kind, str(error)) from None
    await load_in_thread(service.prices.load, admitted.plan.job.model)


async def _probe(service: Service, task: AgentTask[Any]) -> dict[str, Any]:
    admitted = service.admit(task)
    sandbox = await service.sandbox_for(admitted)
    lease = await service.pool.acquire(admitted.plan, warm=False, nested=True)
    try:
        session = (await lease.connect()).session
    finally:
        await asyncio.shield(service.pool.release(lease, keep=False, grace=HURRIED))
    if service.lacks_price(task, session.model):
        raise unpriced(service.profile.kind, task, session.model)
    own = admitted.plan.job.boundary.confines and not service.profile.simulated
    return {
        "model": session.model,
        "permission_mode": session.permission_mode,
        "sandbox": sandbox.program if sandbox else "the vendor's own" if own else None,
    }


def _without_session(task: AgentTask[Any]) -> AgentTask[Any]:
    """A session is opened only under its lock, by the run that uses it."""
    return dataclasses.replace(task, session_id=None, fork_session=False)
