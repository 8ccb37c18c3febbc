"""A checkpoint starts before it is known whether the run will need one."""

import threading


class Demand:
    """The run says what it needs, and the thread that takes the checkpoint goes by that."""

    def __init__(self) -> None:
        self.was_needed = False
        self._is_over = False
        self._settled = threading.Event()

    def need(self) -> None:
        self.was_needed = True
        self._settled.set()

    def withdraw(self) -> None:
        self._is_over = True
        self._settled.set()

    def check(self, *, costly: bool = False) -> None:
        """Raise if the run has ended. Costly work first waits until it is known to be needed."""
        if costly:
            self._settled.wait()
        if self._is_over:
            raise InterruptedError("the run has ended")
