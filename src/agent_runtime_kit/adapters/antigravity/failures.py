"""The harness's error texts, as the kit's outcomes."""

import re

from agent_runtime_kit import ErrorKind, FinishReason
from agent_runtime_kit.adapter import VendorError, error_kind_of_status

# The harness answers these by asking the model again.
INVALID_CALL = "model output error: invalid tool call error"
EMPTY_REPLY = "model output error: model output must contain either output text or tool calls"
BAD_OUTPUT = "model output error: "

_HTTP_ERROR = re.compile(r"Error (\d{3}), Message: (.*?), Status: ", re.DOTALL)
_OVERFLOW = re.compile(r"(?i)exceeds the maximum number of tokens|input token count|context length")
# The Gemini API answers a bad key with HTTP 400.
_BAD_KEY = re.compile(r"(?i)API key (not valid|expired)|API_KEY_INVALID")
_NO_LOGIN = re.compile(r"(?i)default credentials|invalid_grant|cannot fetch token")


class HarnessGone(VendorError):
    def __init__(self, message: str) -> None:
        super().__init__(ErrorKind.PROCESS, message)


def final_output_error(text: str) -> VendorError | None:
    """Return the outcome of a reply that asking again would not mend."""
    if f"{BAD_OUTPUT}max tokens limit reached" in text:
        return VendorError(None, "The reply reached the output limit.", FinishReason.MAX_TOKENS)
    if f"{BAD_OUTPUT}response blocked" in text:
        return VendorError(ErrorKind.REFUSAL, "The reply was blocked by content safety filters.")
    return None


def turn_error(text: str) -> VendorError:
    if http := _HTTP_ERROR.search(text):
        status, message = int(http[1]), http[2]
        kind = error_kind_of_status(status)
        if status == 400 and _OVERFLOW.search(message):
            kind = ErrorKind.CONTEXT_OVERFLOW
        elif status == 400 and _BAD_KEY.search(text):
            kind = ErrorKind.AUTHENTICATION
        return VendorError(kind, f"HTTP {status}: {message}")
    if _NO_LOGIN.search(text):
        return VendorError(ErrorKind.AUTHENTICATION, text)
    if text.startswith("model unreachable"):
        return VendorError(ErrorKind.CONNECTION, text)
    if text.startswith(BAD_OUTPUT):
        return final_output_error(text) or VendorError(ErrorKind.LOOP, text)
    return VendorError(ErrorKind.UNKNOWN, text)
