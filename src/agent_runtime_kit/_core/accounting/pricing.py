"""The price of one model call: from the runtime's `prices`, else from genai-prices."""

import dataclasses
import sys
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from importlib import import_module

from ..._concurrency.loading import load_in_thread
from ..._concurrency.tasks import spawn
from ..._values.usage import ModelPrice, Usage

_TABLE = "genai_prices"


class PriceList:
    def __init__(self, provider: str | None, prices: Mapping[str, ModelPrice]) -> None:
        self._provider = provider
        self._prices = prices

    def preload(self, model: str | None) -> None:
        """Load the table, which takes a while, in the time that the model takes to answer."""
        if self._provider and model not in self._prices and _TABLE not in sys.modules:
            spawn(load_in_thread(self.knows, model))

    def knows(self, model: str | None) -> bool:
        return self.priced(Usage(input_tokens=1), model).cost_usd is not None

    def priced(self, usage: Usage, *names: str | None) -> Usage:
        """Add the cost under the first of the model's names that has a price."""
        if usage.cost_usd is not None or usage.total_tokens is None:
            return usage
        known = [name for name in names if name]
        own = (_at(self._prices[name], usage) for name in known if name in self._prices)
        listed = (self._listed(name, usage) for name in known)
        cost = next((cost for costs in (own, listed) for cost in costs if cost is not None), None)
        return usage if cost is None else dataclasses.replace(usage, cost_usd=float(cost))

    def _listed(self, model: str, usage: Usage) -> Decimal | None:
        if self._provider is None:
            return None
        read, written = usage.cache_read_tokens or 0, usage.cache_creation_tokens or 0
        with suppress(ImportError, LookupError):
            table = import_module(_TABLE)
            tokens = table.Usage(
                input_tokens=(usage.input_tokens or 0) + read + written,
                cache_read_tokens=read,
                cache_write_tokens=written,
                output_tokens=usage.output_tokens or 0,
            )
            return Decimal(table.calc_price(tokens, model, provider_id=self._provider).total_price)
        return None


def _at(price: ModelPrice, usage: Usage) -> Decimal:
    rates = (
        (usage.input_tokens, price.input),
        (usage.output_tokens, price.output),
        (usage.cache_read_tokens, price.cache_read),
        (usage.cache_creation_tokens, price.cache_creation),
    )
    per_million = (
        (tokens or 0) * Decimal(repr(price.input if rate is None else rate))
        for tokens, rate in rates
    )
    return sum(per_million, Decimal()) / 1_000_000
