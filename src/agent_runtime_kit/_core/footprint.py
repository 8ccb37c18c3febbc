"""Tells a supervisor what a run holds on this host, so that it can end the run from outside."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from .bridge.caller import Caller
from .processes.sessions import SessionLock


@dataclass(frozen=True, eq=False)
class Footprint:
    folder: Path
    """The scratch folder that marks the vendor's process and all that it starts."""
    lock: SessionLock


Supervisor = Callable[[Footprint], AbstractContextManager[None]]
"""Entered on the engine for as long as the agent works, so it must not block."""

_supervisor: ContextVar[Supervisor] = ContextVar("supervisor")


@contextmanager
def supervised_by(supervisor: Supervisor) -> Iterator[None]:
    """Report the runs that start in this block, and those that their tools start."""
    token = _supervisor.set(supervisor)
    try:
        yield
    finally:
        _supervisor.reset(token)


def reported(caller: Caller, footprint: Footprint) -> AbstractContextManager[None]:
    supervisor = caller.value_of(_supervisor)
    return supervisor(footprint) if supervisor else nullcontext()
