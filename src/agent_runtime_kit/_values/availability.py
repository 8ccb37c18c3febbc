"""What a runtime says about itself: whether it can run, and what it can keep."""

from enum import StrEnum

from pydantic.dataclasses import dataclass

from .base import EMPTY, OUTPUT, Data


class AvailabilityReason(StrEnum):
    AVAILABLE = "available"
    MISSING_PACKAGE = "missing-package"
    MISSING_CREDENTIALS = "missing-credentials"
    UNSUPPORTED_VERSION = "unsupported-version"
    SETUP_FAILED = "setup-failed"
    UNKNOWN = "unknown"


@dataclass(frozen=True, config=OUTPUT)
class RuntimeAvailability:
    kind: str
    available: bool
    reason: AvailabilityReason = AvailabilityReason.UNKNOWN
    message: str = ""
    package: str | None = None
    version: str | None = None
    metadata: Data = EMPTY


@dataclass(frozen=True, config=OUTPUT)
class AgentCapabilities:
    fields: frozenset[str] = frozenset()
    """The `AgentTask` fields that the runtime keeps. Any other is refused."""
    reasoning_efforts: tuple[str, ...] = ()
    tools: Data = EMPTY
    """The vendor's own tool names, each with its kind."""
    steering: bool = False
    limitations: tuple[str, ...] = ()
    """Cases of a supported field that this runtime refuses or keeps in a narrower way."""
    subagents: bool = False
    """The agent can delegate, within the task's sandbox, lists, `approve` and budget."""

    def supports(self, field: str) -> bool:
        return field in self.fields
