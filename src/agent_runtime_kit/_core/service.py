"""What all runs of one runtime share. Apart from `diagnose` and `validate`, it is the engine's."""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._interface.profile import Login
from .._interface.protocols import Adapter
from .._interface.tools import SHELL_TOOL
from .._sandbox.proof import SandboxError, proven_sandbox
from .._sandbox.shell import Sandbox
from .._values.availability import RuntimeAvailability
from .._values.errors import AgentRuntimeUnavailableError, UnsupportedTaskInputError
from .._values.task import AgentTask
from .accounting.meter import counts_dollars
from .accounting.pricing import PriceList
from .admission.admit import Admitted, admit, unpriced
from .admission.diagnostics import diagnose, installed_version, make_data_dir
from .options import Settings
from .processes.pool import Pool

if TYPE_CHECKING:
    from .execution import Run


class Service:
    def __init__(self, adapter: Adapter[Any], settings: Settings) -> None:
        self.adapter = adapter
        self.profile = adapter.profile
        self.settings = settings
        self.pool = Pool(adapter, settings)
        self.prices = PriceList(self.profile.provider, settings.prices)
        self.runs: set[Run] = set()
        self.warm = bool(settings.reuse_process)
        self._proving = asyncio.Lock()

    @cached_property
    def _version(self) -> str | None:
        return installed_version(self.profile.package)

    def admit(self, task: AgentTask[Any]) -> Admitted:
        login = self.adapter.login()
        outcome = admit(task, self.adapter, self.settings, login)
        if isinstance(outcome, list):
            raise outcome[0]
        state = self.diagnose(login)
        if not state.available:
            raise AgentRuntimeUnavailableError(state.kind, state.message, state.reason)
        make_data_dir(state.kind, login)
        return outcome

    def validate(self, task: AgentTask[Any]) -> list[UnsupportedTaskInputError]:
        outcome = admit(task, self.adapter, self.settings, self.adapter.login())
        refusals = outcome if isinstance(outcome, list) else []
        model = task.model or self.settings.default_model
        # A name without a digit is an alias, which only the vendor's process can resolve.
        if model and any(map(str.isdigit, model)) and self.lacks_price(task, model):
            refusals.append(unpriced(self.profile.kind, task, model))
        return refusals

    def diagnose(self, login: Login) -> RuntimeAvailability:
        return diagnose(self.profile, self._version, login)

    def lacks_price(self, task: AgentTask[Any], model: str | None) -> bool:
        return counts_dollars(task) and not self.profile.simulated and not self.prices.knows(model)

    async def sandbox_for(self, admitted: Admitted) -> Sandbox | None:
        plan = admitted.plan
        runs_commands = SHELL_TOOL in plan.kit_tools or admitted.task.verify_command
        if self.profile.simulated or not (runs_commands and plan.job.boundary.confines):
            return None
        try:
            async with self._proving:
                return await proven_sandbox()
        except SandboxError as error:
            raise AgentRuntimeUnavailableError(self.profile.kind, str(error)) from None
