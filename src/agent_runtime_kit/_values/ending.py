"""How a run ends, before that becomes its result."""

import logging
from dataclasses import dataclass
from typing import Any, Self

from .result import ErrorKind, FinishReason
from .updates import VendorError

logger = logging.getLogger("agent_runtime_kit")


@dataclass(frozen=True)
class Ending:
    reason: FinishReason = FinishReason.DONE
    kind: ErrorKind | None = None
    error: str | None = None
    output: str = ""
    parsed: tuple[Any] | None = None
    """In a tuple, to tell a null from no answer."""
    retry_after: float | None = None

    @classmethod
    def of(cls, error: VendorError) -> Self:
        return cls(error.reason, error.kind, str(error), retry_after=error.retry_after)


CANCELLED = Ending(FinishReason.INTERRUPTED, None, "The run was cancelled.")


def failure(kind: ErrorKind, error: str, output: str = "") -> Ending:
    return Ending(FinishReason.FAILED, kind, error, output)


def unexpected(error: BaseException) -> Ending:
    """The ending after a fault in the kit or an adapter. Its traceback goes to the debug log."""
    logger.debug("A run failed.", exc_info=error)
    return failure(ErrorKind.UNKNOWN, f"{type(error).__name__}: {error}")
