"""Prices each model call, and decides when a run has used enough. It does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._interface.profile import AdapterProfile
from ..._values.ending import Ending
from ..._values.result import FinishReason
from ..._values.task import AgentTask
from ..._values.updates import Billing, ModelCall
from ..._values.usage import Usage
from .ledger import Ledger
from .pricing import PriceList

# For a request that sets no limit of its own.
_MOST_OUTPUT_TOKENS = 128_000


@dataclass(frozen=True)
class CallSize:
    """What is known of a model call before its reply."""

    model: str | None
    request_bytes: int
    max_output_tokens: int | None


def has_budget(task: AgentTask[Any]) -> bool:
    return bool(task.budget_usd or task.budget_tokens or task.shared_budget)


def needs_prices(task: AgentTask[Any], profile: AdapterProfile) -> bool:
    shared = task.shared_budget
    in_dollars = task.budget_usd is not None or (shared is not None and shared.usd is not None)
    return in_dollars and not profile.reports_cost


class Meter:
    def __init__(
        self, task: AgentTask[Any], ledger: Ledger, prices: PriceList, profile: AdapterProfile
    ) -> None:
        self._task = task
        self._ledger = ledger
        self._prices = prices
        self._needs_prices = needs_prices(task, profile)
        self._unmetered: str | None = None
        self._reached: Ending | None = None

    def limit_reached(self) -> Ending | None:
        """Return why no further model call may start, if so."""
        task, used = self._task, self._ledger.usage or Usage()
        if task.budget_usd is not None and (used.cost_usd or 0) >= task.budget_usd:
            spent = f"budget_usd is {task.budget_usd:g}, and the run has spent {used.cost_usd:g}."
        elif task.budget_tokens is not None and (used.total_tokens or 0) >= task.budget_tokens:
            spent = f"budget_tokens is {task.budget_tokens}, and the run used {used.total_tokens}."
        elif (shared := task.shared_budget) is not None and shared.is_spent:
            spent = f"{shared} is spent: ${shared.spent_usd:g} and {shared.spent_tokens} tokens."
        elif self._unmetered:
            spent = f"The run was stopped, since its budget cannot be enforced: {self._unmetered}."
        elif task.max_turns is not None and self._ledger.rounds >= task.max_turns:
            made = (
                f"max_turns is {task.max_turns}, and the run made {self._ledger.rounds} model "
                "calls."
            )
            return Ending(FinishReason.MAX_TURNS, None, made)
        else:
            return None
        return Ending(FinishReason.BUDGET_EXCEEDED, None, spent)

    def covers(self, calls: Sequence[CallSize]) -> bool:
        """Tell whether no limit would be reached, even if these calls all cost their most."""
        task, shared, used = self._task, self._task.shared_budget, self._ledger.usage or Usage()
        if task.max_turns is not None and self._ledger.rounds + len(calls) >= task.max_turns:
            return False
        if not has_budget(task):
            return True
        if not all(call.model for call in calls):
            return False  # The request could not be read, so its size says nothing.
        worst = sum(map(self._worst_case, calls), Usage())
        allowances = (
            (task.budget_usd and task.budget_usd - (used.cost_usd or 0), worst.cost_usd),
            (
                task.budget_tokens and task.budget_tokens - (used.total_tokens or 0),
                worst.total_tokens,
            ),
            (shared.remaining_usd if shared else None, worst.cost_usd),
            (shared.remaining_tokens if shared else None, worst.total_tokens),
        )
        return all(left is None or (most is not None and most < left) for left, most in allowances)

    def _worst_case(self, call: CallSize) -> Usage:
        """Each byte is a token, at the dearest rate that the model has."""
        tokens, output = call.request_bytes, call.max_output_tokens or _MOST_OUTPUT_TOKENS
        usage = Usage(cache_creation_tokens=tokens, output_tokens=output)
        rates = (
            Billing(long_cache_tokens=tokens, service_tier="priority"),
            Billing(long_cache_tokens=tokens, speed="fast"),
        )
        priced = (self._priced(ModelCall(usage, billing=rate), call.model) for rate in rates)
        return max(priced, key=lambda usage: usage.cost_usd or 0)

    def charge(self, call: ModelCall, asked_model: str | None = None) -> Ending | None:
        """Record a model call. Return an ending if it should not have started."""
        task, overran = self._task, self._reached
        model = call.model or asked_model or self._ledger.model
        usage = self._priced(call, asked_model)
        self._ledger.add_model_call(usage, model)
        if task.shared_budget is not None:
            task.shared_budget.charge(usage)
        if usage.total_tokens is None and has_budget(task):
            self._unmetered = "the API reported no usage for a model call"
        elif usage.cost_usd is None and self._needs_prices:
            self._unmetered = f"no price is known for model {model!r}"
        self._reached = self.limit_reached()
        return overran

    def _priced(self, call: ModelCall, asked_model: str | None) -> Usage:
        # The session's price stands in only for the same model under a longer name.
        ours, named = self._ledger.model, asked_model or call.model
        same = ours if not named or (ours and named.startswith(ours)) else None
        return self._prices.priced(call.usage, call.model, asked_model, same, billing=call.billing)
