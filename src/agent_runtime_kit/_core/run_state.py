"""What the parts of one run share."""

from dataclasses import dataclass
from typing import Any

from .._concurrency.tasks import Once
from .._gateway.retries import Retries
from .._values.task import AgentTask
from .._values.updates import VendorError
from .accounting.ledger import Ledger
from .accounting.loops import LoopGuard
from .accounting.meter import Meter
from .admission.admit import Admitted
from .aftermath import Aftermath
from .bridge.caller import Caller
from .options import Settings
from .stopping import Stop
from .watchdog import Watchdog


@dataclass(frozen=True, kw_only=True)
class RunState:
    admitted: Admitted
    settings: Settings
    caller: Caller
    ledger: Ledger
    meter: Meter
    price_table: Once[None]
    loops: LoopGuard
    answered: set[str]
    watchdog: Watchdog
    stop: Stop
    aftermath: Aftermath

    @property
    def task(self) -> AgentTask[Any]:
        return self.admitted.task

    @property
    def may_have_run_commands(self) -> bool:
        return self.ledger.used_tools or self.task.verify_command is not None

    def check_limits(self) -> None:
        """Raise `Ended` if the run is stopping, or may start no further model call."""
        self.stop.request(self.meter.limit_reached())
        self.stop.raise_if_requested()

    def new_retries(self) -> Retries:
        return Retries(self.settings.max_retries, self.settings.retry_delay)

    def plan_retry(
        self, retries: Retries, error: VendorError, answered: bool, *, main: bool = True
    ) -> float | None:
        """Return the seconds to wait before another attempt, or None to give up."""
        wait = retries.next_wait(error, answered, self.watchdog.time_left)
        if wait is not None and error.kind:
            self.ledger.add_retry(retries.count, error.kind, str(error), main=main)
            self.watchdog.heard(excused_for=wait)
        return wait
