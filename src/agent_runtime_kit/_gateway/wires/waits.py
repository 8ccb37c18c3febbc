"""The many ways in which an API says how long to wait."""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any

_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
# A number and the start of its unit, as in "250ms", "1m30s" or "2 minutes".
_AMOUNT = (
    r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|mil|s|m|h|d)"
    r"(?:lisecond|econd|ec|inute|in|our|ay)?s?(?![a-z])"
)
_ADVICE = rf"(?:try again|retry) (?:in|after) ((?:{_AMOUNT} ?)+)"


def named_wait(
    headers: Mapping[str, str],
    error: Mapping[str, Any],
    details: Sequence[Mapping[str, Any]],
    message: str,
) -> float | None:
    """Return the seconds that the API asks for, from the most exact source that names them."""
    return next((w for w in _waits(headers, error, details, message) if w is not None), None)


def _waits(
    headers: Mapping[str, str],
    error: Mapping[str, Any],
    details: Sequence[Mapping[str, Any]],
    message: str,
) -> Iterator[float | None]:
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        yield milliseconds / 1000
    yield _number(headers.get("retry-after"))
    yield _until(_timestamp(headers.get("retry-after")), headers)
    for detail in details:
        if isinstance(delay := detail.get("retryDelay"), str):
            yield _number(delay.removesuffix("s"))
    yield _number(error.get("resets_in_seconds"))
    yield _until(_number(error.get("resets_at")), headers)
    # Every reply under a Claude subscription has the reset time, also far from the limit.
    if headers.get("anthropic-ratelimit-unified-status") == "rejected":
        yield _until(_number(headers.get("anthropic-ratelimit-unified-reset")), headers)
    if advice := re.search(_ADVICE, message.lower()):
        yield sum(float(n) * _SECONDS_IN[unit] for n, unit in re.findall(_AMOUNT, advice[1]))


def _number(value: object) -> float | None:
    if isinstance(value, str | int | float):
        with suppress(ValueError, OverflowError):
            return number if 0 <= (number := float(value)) < math.inf else None
    return None


def _until(moment: float | None, headers: Mapping[str, str]) -> float | None:
    if moment is None:
        return None
    # The server's clock set the moment, and ours may differ from it.
    now = _timestamp(headers.get("date")) or time.time()
    return max(0.0, moment - now)


def _timestamp(http_date: str | None) -> float | None:
    if http_date is None:
        return None
    from email.utils import parsedate_to_datetime  # Slow to import, and rarely needed.

    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
