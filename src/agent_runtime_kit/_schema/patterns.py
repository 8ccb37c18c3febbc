r"""Match patterns without `re`, which holds the GIL for as long as it backtracks.

With `re`, `^(\w+\s?)*$` and one sentence can stop every thread of the program for hours. RE2
takes linear time. What it lacks, such as lookahead, goes to `regex`, which backtracks but can be
given a timeout. Both release the GIL while they match.
"""

from functools import cached_property, lru_cache
from typing import Any

import re2  # type: ignore[import-untyped]
import regex

from .pattern_syntax import Engine, Syntax
from .time_limit import out_of_time, time_left

# Both engines hold the GIL while they compile. These sizes take them about a tenth of a second.
_MAX_LINEAR_SIZE = 2_000
_MAX_COPIES = 250_000
# RE2 cannot be interrupted. At worst it needs size times length steps: these take a second or so.
_MAX_LINEAR_STEPS = 200_000_000
_MAX_TIMEOUT = 3600.0


class BadPattern(ValueError):
    """A pattern that neither engine can compile."""


class Pattern:
    """An ECMA-262 pattern. One that sets a flag of Python's, such as `(?u)`, is read as in `re`."""

    def __init__(self, source: str) -> None:
        self._syntax = Syntax(source)
        self._linear_size = self._syntax.size(Engine.LINEAR)
        if self._syntax.size(Engine.BACKTRACKING) > len(source) + _MAX_COPIES:
            raise BadPattern(f"it requires over {_MAX_COPIES:,} repetitions; use minLength")
        try:
            if self._syntax.is_python or not self._linear:
                self._backtracking  # noqa: B018
        except (regex.error, ValueError, OverflowError) as error:
            raise BadPattern(getattr(error, "msg", str(error))) from None

    def is_in(self, text: str) -> bool:
        """Tell whether the pattern matches somewhere in the text, or raise `OutOfTime`."""
        timeout = min(time_left(), _MAX_TIMEOUT)
        # On printable ASCII, Python and ECMA-262 agree.
        same_meaning = not self._syntax.is_python or (text.isascii() and text.isprintable())
        if self._linear and same_meaning and self._linear_size * len(text) <= _MAX_LINEAR_STEPS:
            return self._linear.search(text.encode(errors="surrogatepass")) is not None
        try:
            return self._backtracking.search(text, concurrent=True, timeout=timeout) is not None
        except (TimeoutError, MemoryError, regex.error):
            raise out_of_time() from None

    @cached_property
    def _linear(self) -> Any:
        if self._linear_size > _MAX_LINEAR_SIZE or not self._syntax.may_be_linear:
            return None
        options = re2.Options()
        options.never_capture, options.log_errors = True, False
        try:
            spelled = self._syntax.spell(Engine.LINEAR)
            return re2.compile(spelled.encode(errors="surrogatepass"), options)
        except re2.error:
            return None

    @cached_property
    def _backtracking(self) -> regex.Pattern[str]:
        spelled = self._syntax.spell(Engine.BACKTRACKING)
        return regex.compile(spelled, regex.VERSION0, cache_pattern=False)


@lru_cache(maxsize=512)
def pattern_of(source: str) -> Pattern:
    return Pattern(source)
