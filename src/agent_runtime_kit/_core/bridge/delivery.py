"""Hands a run's events to one sink, on the caller's loop, whatever that sink does."""

import inspect
import logging
from typing import Any

import anyio

from ..._values.events import AgentEvent, Sink
from .caller import Caller
from .mailbox import Mailbox

logger = logging.getLogger("agent_runtime_kit")

PATIENCE = 30.0  # For one event, once the run has ended.


class Delivery:
    def __init__(self, sink: Sink, caller: Caller) -> None:
        self.mailbox: Mailbox[AgentEvent] = Mailbox(caller)
        self._sink: Any = sink
        self._scope = anyio.CancelScope()
        self._done = anyio.Event()
        self._delivered = 0
        self._caller = caller

    def start(self) -> None:
        self._caller.start(self._deliver)

    async def _deliver(self) -> None:
        emit = getattr(self._sink, "emit", self._sink)
        try:
            with self._scope:
                async for event in self.mailbox:
                    try:
                        if inspect.isawaitable(pending := emit(event)):
                            await pending
                    except BaseException as error:
                        if self._caller.must_propagate(error):
                            raise
                        logger.exception("An event sink failed on %s.", event.name)
                    self._delivered += 1
        finally:
            self._done.set()

    async def drain(self) -> None:
        """Wait for the last event to be delivered, for as long as the sink makes progress."""
        seen = None
        while not self._done.is_set() and seen != self._delivered:
            seen = self._delivered
            with anyio.move_on_after(PATIENCE):
                await self._done.wait()

    def abandon(self) -> None:
        if self._done.is_set():
            return
        self._scope.cancel()
        if hasattr(type(self._sink), "_finish_later"):  # The journal must not lose an ending.
            self._sink._finish_later(self.mailbox.take_all())
        else:
            logger.warning("An event sink was too slow, and missed the last events of a run.")
