"""Tokens, their price, and an allowance that many tasks draw on."""

import math
import threading
from dataclasses import InitVar, field, fields
from decimal import Decimal
from typing import Annotated, NoReturn, Self

from pydantic import Field, NonNegativeInt
from pydantic.dataclasses import dataclass

from .base import OUTPUT

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def add_dollars(first: float, second: float) -> float:
    """Add as decimals, so that ten calls of 0.1 reach a budget of 1."""
    return float(Decimal(repr(first)) + Decimal(repr(second)))


@dataclass(frozen=True, config=OUTPUT)
class Usage:
    """The tokens and cost of a model call or a run. Unknown is None, never zero. `+` adds two."""

    input_tokens: NonNegativeInt | None = None
    """Prompt tokens that were neither read from the provider's cache nor written to it."""
    output_tokens: NonNegativeInt | None = None
    """Tokens that the model wrote, its reasoning included."""
    cache_read_tokens: NonNegativeInt | None = None
    """Prompt tokens that came from the provider's cache, usually at a lower price."""
    cache_creation_tokens: NonNegativeInt | None = None
    """Prompt tokens that were written to the provider's cache."""
    total_tokens: NonNegativeInt | None = None
    """By default the sum of the four counts above. `budget_tokens` limits this number."""
    cost_usd: Dollars | None = None
    """An estimate in US dollars, from list prices or the runtime's `prices`."""
    summed_total: InitVar[int | None] = field(default=None, kw_only=True)
    """Not for callers. It marks a total that `dataclasses.replace` has only copied."""

    def __post_init__(self, summed_total: int | None) -> None:
        if self.total_tokens in (None, summed_total):
            object.__setattr__(self, "total_tokens", self._sum())
        if self.total_tokens == self._sum():
            object.__setattr__(self, "summed_total", self.total_tokens)

    def _sum(self) -> int | None:
        cached = (self.cache_read_tokens, self.cache_creation_tokens)
        known = [n for n in (self.input_tokens, self.output_tokens, *cached) if n is not None]
        return sum(known) if known else None

    def __add__(self, other: "Usage") -> "Usage":
        """Sum what is known. Tokens without a price make the whole cost unknown."""
        counts = {}
        for name in (count.name for count in fields(self) if count.name != "cost_usd"):
            known = [n for n in (getattr(self, name), getattr(other, name)) if n is not None]
            counts[name] = sum(known) if known else None
        unpriced = any(part.total_tokens and part.cost_usd is None for part in (self, other))
        if unpriced or (self.cost_usd is None and other.cost_usd is None):
            return Usage(**counts)
        return Usage(**counts, cost_usd=add_dollars(self.cost_usd or 0, other.cost_usd or 0))


@dataclass(frozen=True, config=OUTPUT)
class ModelPrice:
    """A model's flat rates, in US dollars per million tokens, for a runtime's `prices` option."""

    input: Dollars
    """The price of a million prompt tokens that are not cached."""
    output: Dollars
    """The price of a million tokens that the model writes, reasoning included."""
    cache_read: Dollars | None = None
    """The price of a million tokens read from the cache. By default the same as `input`."""
    cache_creation: Dollars | None = None
    """The price of a million tokens written to the cache. By default the same as `input`."""


class SharedBudget:
    """One allowance of US dollars, tokens or both, for many tasks in one process, on any thread.

    Give it to each task as `shared_budget`. Each running task may overshoot by its current call.
    """

    def __init__(self, usd: float | None = None, tokens: int | None = None) -> None:
        if usd is None and tokens is None:
            raise ValueError("A SharedBudget needs a limit. Give it usd, tokens or both.")
        for name, limit in (("usd", usd), ("tokens", tokens)):
            if limit is not None and (isinstance(limit, str) or not 0 < limit < math.inf):
                raise ValueError(
                    f"SharedBudget's {name} is {limit!r}. Give a finite number above 0."
                )
        self.usd = usd
        """The whole allowance in US dollars, or None if only tokens are limited."""
        self.tokens = tokens
        """The whole allowance in tokens, or None if only dollars are limited."""
        self._spent_usd = 0.0
        self._spent_tokens = 0
        self._lock = threading.Lock()

    @property
    def spent_usd(self) -> float:
        """The dollars charged so far. It can exceed `usd`, since a call is paid for in full."""
        return self._spent_usd

    @property
    def spent_tokens(self) -> int:
        """The sum of `total_tokens` over all calls charged so far."""
        return self._spent_tokens

    @property
    def remaining_usd(self) -> float | None:
        """The dollars left, never below 0, or None if dollars are not limited."""
        return None if self.usd is None else max(0.0, add_dollars(self.usd, -self._spent_usd))

    @property
    def remaining_tokens(self) -> int | None:
        """The tokens left, never below 0, or None if tokens are not limited."""
        return None if self.tokens is None else max(0, self.tokens - self._spent_tokens)

    @property
    def is_spent(self) -> bool:
        """Whether either limit is used up. Runs then end as `budget_exceeded` and call no model."""
        return self.remaining_usd == 0 or self.remaining_tokens == 0

    def charge(self, usage: Usage) -> None:
        """Count usage against the allowance. The kit does this itself for its tasks' calls."""
        with self._lock:
            self._spent_usd = add_dollars(self._spent_usd, usage.cost_usd or 0)
            self._spent_tokens += usage.total_tokens or 0

    def __repr__(self) -> str:
        return f"SharedBudget(usd={self.usd}, tokens={self.tokens})"

    # A copy that counted on its own would double the allowance.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A shared_budget counts within one process, so it cannot be pickled. "
            "Give a task for another process its own budget_usd or budget_tokens."
        )
