"""One clean conversation in a vendor's process, from its order to its end."""

from collections.abc import Callable
from enum import IntEnum, auto

from ..._concurrency.states import Progress
from ..._interface.job import Plan
from ..._interface.protocols import Connection
from ..._sandbox.scratch import Scratch
from .equipment import Equipment


class ContextState(IntEnum):
    ORDERED = auto()
    OPEN = auto()
    RELEASED = auto()
    """Nobody needs it any more, and the vendor is closing it."""
    CLOSED = auto()


class Context(Progress[ContextState]):
    connection: Connection
    equipment: Equipment
    scratch: Scratch
    temp: Scratch
    """The process's folder and the task's. All four are set once it is open."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(ContextState.ORDERED)
        self.plan = plan
        self.error: Exception | None = None
        """Why it did not open."""
        self.started_processes = bool(plan.job.mcp_servers)
        self._when_closed: list[Callable[[], None]] = []

    @property
    def usable(self) -> bool:
        if self.state is not ContextState.OPEN:
            return False
        sandbox = self.connection.session.sandbox
        return self.connection.alive and (sandbox is None or sandbox.alive)

    def opened(
        self, connection: Connection, equipment: Equipment, scratch: Scratch, temp: Scratch
    ) -> None:
        self.connection, self.equipment = connection, equipment
        self.scratch, self.temp = scratch, temp
        self.advance(ContextState.OPEN)

    def note_processes(self) -> None:
        """The task has used tools, so its folder may have processes to end."""
        self.started_processes = True

    def when_closed(self, callback: Callable[[], None]) -> None:
        if self.state is ContextState.CLOSED:
            callback()
        else:
            self._when_closed.append(callback)

    def closed(self, error: Exception | None = None) -> None:
        if self.state is ContextState.ORDERED:
            self.error = error
        self.advance(ContextState.CLOSED)
        while self._when_closed:
            self._when_closed.pop()()
