"""The price of one model call: from the runtime's `prices`, else from genai-prices."""

import dataclasses
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from importlib import import_module
from types import ModuleType

from ..._values.updates import Billing
from ..._values.usage import ModelPrice, Usage

_STANDARD = Billing()


class PriceList:
    """`provider` is an id in genai-prices. Without one, only `prices` apply."""

    def __init__(self, provider: str | None, prices: Mapping[str, ModelPrice]) -> None:
        self._provider = provider
        self._prices = prices

    def load(self, model: str | None) -> None:
        """Import the list and look the model up. It blocks once, so that later calls do not."""
        self._listed(model or "", Usage(input_tokens=1), _STANDARD)

    def knows(self, model: str | None) -> bool:
        return self.priced(Usage(input_tokens=1), model).cost_usd is not None

    def priced(self, usage: Usage, *names: str | None, billing: Billing = _STANDARD) -> Usage:
        """Add the cost under the first of the model's names that has a price.

        The name in the reply comes first, and the one in the request second.
        """
        if usage.cost_usd is not None or usage.total_tokens is None:
            return usage
        if self._provider == "aws":
            # Bedrock's price depends on the id's region, which the name in its reply leaves out.
            names = (*names[1:2], *names)
        known = [name for name in dict.fromkeys(names) if name]
        own = (_at(self._prices[name], usage) for name in known if name in self._prices)
        listed = (self._listed(name, usage, billing) for name in known)
        cost = next((cost for costs in (own, listed) for cost in costs if cost is not None), None)
        return usage if cost is None else dataclasses.replace(usage, cost_usd=float(cost))

    def _listed(self, model: str, usage: Usage, billing: Billing) -> Decimal | None:
        if self._provider is None or (table := _genai_prices()) is None:
            return None
        read, written = usage.cache_read_tokens or 0, usage.cache_creation_tokens or 0
        units = table.Usage(
            input_tokens=(usage.input_tokens or 0) + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=min(billing.long_cache_tokens, written),
            output_tokens=usage.output_tokens or 0,
            input_image_tokens=min(billing.input_image_tokens, usage.input_tokens or 0),
            output_image_tokens=min(billing.output_image_tokens, usage.output_tokens or 0),
            web_searches=billing.web_searches,
        )
        variant = {"service_tier": billing.service_tier, "speed": billing.speed}
        try:
            price = table.calc_price(
                units,
                model,
                provider_id=self._provider,
                price_context={key: value for key, value in variant.items() if value},
            )
        except LookupError:
            return None
        return Decimal(price.total_price)


@cache
def _genai_prices() -> ModuleType | None:
    """It comes with the vendors' extras, so it may be missing."""
    try:
        table = import_module("genai_prices")
    except ImportError:
        return None
    # genai-prices 0.4 imports more of itself when it first calculates a price.
    table.types.ModelPrice().calc_price(table.Usage())
    return table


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
