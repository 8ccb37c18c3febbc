"""Whether a runtime takes a task. It reads files and runs the caller's code: not for the engine."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..._interface.machine import Machine
from ..._interface.profile import Login, LoginProblem
from ..._interface.protocols import Adapter
from ..._values.availability import RuntimeAvailability
from ..._values.errors import AgentRuntimeUnavailableError, UnsupportedTaskInputError
from ..._values.task import AgentTask
from ..accounting.meter import needs_prices
from ..accounting.pricing import PriceList
from ..accounting.redaction import Redactor, known_secrets
from ..options import Settings
from .diagnostics import diagnose, installed_version, make_data_dir
from .mapping import Mapped, UnreadableLogin, map_task


@dataclass(frozen=True, kw_only=True)
class Admitted(Mapped):
    task: AgentTask[Any]
    provider: str | None
    prices: PriceList
    redactor: Redactor
    safe_metadata: dict[str, Any]


class Admission:
    def __init__(self, adapter: Adapter[Any], settings: Settings, machine: Machine) -> None:
        self._adapter = adapter
        self._profile = adapter.profile
        self._settings = settings
        self._machine = machine

    def admit(self, task: AgentTask[Any], copy: Path | None = None) -> Admitted:
        """Raise the first refusal, or why the runtime is unavailable.

        `copy` is where an isolated task will work.
        """
        login = self._login()
        mapped = self._map(task, login, copy)
        if isinstance(mapped, list) and mapped:
            raise mapped[0]
        state = self._diagnose(login)
        if isinstance(mapped, list) or not state.available:
            raise AgentRuntimeUnavailableError(state.kind, state.message, state.reason)
        make_data_dir(state.kind, login)
        redactor = Redactor(known_secrets(task, login))
        provider = login.price_provider or self._profile.provider
        return Admitted(
            **vars(mapped),
            task=task,
            provider=provider,
            prices=PriceList(provider, self._settings.prices),
            redactor=redactor,
            safe_metadata=redactor.data(task.metadata),
        )

    def availability(self) -> RuntimeAvailability:
        return self._diagnose(self._login())

    def refusals(self, task: AgentTask[Any]) -> list[UnsupportedTaskInputError]:
        login = self._login()
        mapped = self._map(task, login)
        refusals = mapped if isinstance(mapped, list) else []
        model = task.model or self._settings.default_model
        # A name without a digit is an alias, which only the vendor's process can resolve.
        if model and any(map(str.isdigit, model)) and needs_prices(task, self._profile):
            prices = PriceList(
                login.price_provider or self._profile.provider, self._settings.prices
            )
            prices.load(model)
            refusals += filter(None, [self.price_refusal(task, prices, model)])
        return refusals

    def price_refusal(
        self, task: AgentTask[Any], prices: PriceList, model: str | None
    ) -> UnsupportedTaskInputError | None:
        if not needs_prices(task, self._profile) or prices.knows(model):
            return None
        return UnsupportedTaskInputError(
            self._profile.kind,
            "budget_usd" if task.budget_usd else "shared_budget",
            f"no price is known for model {model!r}. Pass prices to the runtime, or use "
            "budget_tokens.",
        )

    def redactor(self, task: AgentTask[Any]) -> Redactor:
        return Redactor(known_secrets(task, self._login()))

    def _login(self) -> Login:
        try:
            return self._adapter.login()
        except LoginProblem as problem:
            return UnreadableLogin(source=None, fix=str(problem))

    def _map(
        self, task: AgentTask[Any], login: Login, copy: Path | None = None
    ) -> Mapped | list[UnsupportedTaskInputError]:
        return map_task(task, self._adapter, self._settings, login, self._machine, copy)

    def _diagnose(self, login: Login) -> RuntimeAvailability:
        return diagnose(self._profile, self._version, login, self._machine)

    @cached_property
    def _version(self) -> str | None:
        return installed_version(self._profile.package)
