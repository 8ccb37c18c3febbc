"""What earlier attempts at a task have left of its limits."""

import dataclasses
from typing import Any

from .._values.ending import Ending
from .._values.result import FinishReason
from .._values.task import AgentTask
from .._values.usage import Usage, add_dollars


def used_up(task: AgentTask[Any], usage: Usage, rounds: int) -> Ending | None:
    """Return why no further attempt may start, if so."""
    for name, (used, left) in _balances(task, usage, rounds).items():
        if left <= 0:
            reason = FinishReason.MAX_TURNS if name == "max_turns" else FinishReason.BUDGET_EXCEEDED
            spent = f"{name} is {getattr(task, name):.10g}, and the attempts have used {used:.10g}."
            return Ending(reason, None, spent)
    return None


def with_rest(task: AgentTask[Any], usage: Usage, rounds: int) -> AgentTask[Any]:
    """Return the task with what is left of each limit. Ask `used_up` first."""
    limits: dict[str, Any] = {n: left for n, (_, left) in _balances(task, usage, rounds).items()}
    return dataclasses.replace(task, **limits)


def _balances(task: AgentTask[Any], usage: Usage, rounds: int) -> dict[str, tuple[float, float]]:
    cost, tokens = usage.cost_usd or 0, usage.total_tokens or 0
    balances: dict[str, tuple[float, float]] = {}
    if task.budget_usd is not None:
        balances["budget_usd"] = cost, add_dollars(task.budget_usd, -cost)
    if task.budget_tokens is not None:
        balances["budget_tokens"] = tokens, task.budget_tokens - tokens
    if task.max_turns is not None:
        balances["max_turns"] = rounds, task.max_turns - rounds
    return balances
