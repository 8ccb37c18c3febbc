"""The one signal that timeouts, cancels, budgets and guards all give."""

import asyncio

from .accounting.ledger import Ending


class Stop:
    def __init__(self) -> None:
        self.ending: Ending | None = None
        self.requested: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.interrupted = asyncio.Event()
        """The vendor has been told."""

    def request(self, ending: Ending | None) -> None:
        """Stop the run with this ending, if there is one and none came before it."""
        if ending and not self.ending:
            self.ending = ending
            self.requested.set_result(None)
