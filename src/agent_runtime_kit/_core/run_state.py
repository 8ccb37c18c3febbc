"""What the parts of one run share."""

from dataclasses import dataclass
from typing import Any

from .._values.task import AgentTask
from .accounting.ledger import Ledger
from .accounting.meter import Meter
from .admission.admit import Admitted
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
    watchdog: Watchdog
    stop: Stop

    @property
    def task(self) -> AgentTask[Any]:
        return self.admitted.task

    def check_limits(self) -> None:
        """Raise `Ended` if the run is stopping, or may start no further model call."""
        self.stop.request(self.meter.limit_reached())
        self.stop.raise_if_requested()
