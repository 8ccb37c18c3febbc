"""The harness's own failures. Those of the model's API are the gateway's to name."""

from agent_runtime_kit import ErrorKind
from agent_runtime_kit.adapter import VendorError


class ToolFailed(Exception):
    """Its text goes to the model as the tool's error."""


class HarnessGone(VendorError):
    def __init__(self, message: str) -> None:
        super().__init__(ErrorKind.PROCESS, message)


def gave_up(error: Exception, *, after_bad_reply: bool) -> VendorError:
    """The harness ends a turn after `max_repeats` replies in a row that it cannot use."""
    if "max token limit" in str(error):
        return VendorError(ErrorKind.CONTEXT_OVERFLOW, f"Raise or unset compact_at. {error}")
    return VendorError(ErrorKind.LOOP if after_bad_reply else ErrorKind.UNKNOWN, str(error))
