"""Decides when a run has used enough: budgets, turns and loops. It does no I/O."""

from collections.abc import Mapping
from typing import Any

from ..._values.result import ErrorKind, FinishReason
from ..._values.task import AgentTask
from ..._values.usage import Usage
from .ledger import Ending, Ledger, failure


def counts_dollars(task: AgentTask[Any]) -> bool:
    shared = task.shared_budget
    return task.budget_usd is not None or (shared is not None and shared.usd is not None)


class Meter:
    def __init__(self, task: AgentTask[Any], ledger: Ledger, *, simulated: bool) -> None:
        self._task = task
        self._ledger = ledger
        self._simulated = simulated
        self._unmetered: str | None = None
        self._reached: Ending | None = None
        self._last_call: object = None
        self._same_calls = self._empty_replies = 0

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
            spent = f"The budget cannot be kept, because {self._unmetered}."
        elif task.max_turns is not None and self._ledger.rounds >= task.max_turns:
            made = f"max_turns is {task.max_turns}, and the run made {self._ledger.rounds} calls."
            return Ending(FinishReason.MAX_TURNS, None, made)
        else:
            return None
        return Ending(FinishReason.BUDGET_EXCEEDED, None, spent)

    def charge(self, usage: Usage, model: str | None) -> Ending | None:
        """Record a model call. Return an ending if the run must stop at once."""
        task, overran = self._task, self._reached
        self._ledger.add_model_call(usage, model)
        if task.shared_budget is not None:
            task.shared_budget.charge(usage)
        if usage.total_tokens is None and (
            task.budget_usd or task.budget_tokens or task.shared_budget
        ):
            self._unmetered = "a model call came without its usage"
        elif usage.cost_usd is None and counts_dollars(task) and not self._simulated:
            self._unmetered = f"no price is known for model {model!r}"
        self._reached = self.limit_reached()
        self._empty_replies += 1
        return overran or (self.endless_silence if self._empty_replies > task.max_repeats else None)

    @property
    def endless_silence(self) -> Ending:
        return failure(ErrorKind.LOOP, f"The model gave {self._task.max_repeats} empty replies.")

    def note_content(self) -> None:
        self._empty_replies = 0

    def note_tool(self, name: str, arguments: Mapping[str, Any], output: str) -> Ending | None:
        call = (name, arguments, hash(output))
        self._same_calls = self._same_calls + 1 if call == self._last_call else 1
        self._last_call = call
        if self._same_calls < self._task.max_repeats:
            return None
        repeated = f"{name} was called {self._same_calls} times running with the same result."
        return failure(ErrorKind.LOOP, repeated)
