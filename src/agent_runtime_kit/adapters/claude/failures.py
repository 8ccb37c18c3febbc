"""Turn the ways in which Claude fails into the kit's."""

from collections.abc import Sequence

from claude_agent_sdk import CLINotFoundError, ResultMessage

from agent_runtime_kit import (
    AgentRuntimeUnavailableError,
    ErrorKind,
    FinishReason,
    UnsupportedTaskInputError,
)
from agent_runtime_kit.adapter import VendorError, error_kind_of_status

from .profile import KIND

_GOOD_STOPS = ("end_turn", "stop_sequence", "tool_use")
_OVERFLOWS = ("prompt_too_long", "blocking_limit", "model_context_window_exceeded")
# With no HTTP status, a `server_error` is a connection that failed or broke off.
_BY_NAME = {
    "authentication_failed": ErrorKind.AUTHENTICATION,
    "model_not_found": ErrorKind.MODEL_NOT_FOUND,
    "rate_limit": ErrorKind.RATE_LIMIT,
    "server_error": ErrorKind.CONNECTION,
}


def step_failure(
    result: ResultMessage, stop_reason: str | None, error_name: str | None, *, held_back: bool
) -> VendorError | None:
    """Judge a step. `held_back` says that we stopped the binary from making a further call."""
    said = "; ".join(result.errors or ()) or result.result or result.subtype
    if stop_reason == "max_tokens":
        return VendorError(None, "The model reached its output limit.", FinishReason.MAX_TOKENS)
    if stop_reason == "refusal":
        return VendorError(ErrorKind.REFUSAL, said if error_name else "The model refused.")
    if stop_reason in _OVERFLOWS or result.terminal_reason in _OVERFLOWS:
        return VendorError(ErrorKind.CONTEXT_OVERFLOW, said if error_name else "Context is full.")
    # claude-agent-sdk 0.2 gives an API error the subtype "success".
    if result.api_error_status is not None:
        return VendorError(error_kind_of_status(result.api_error_status), said)
    if error_name is not None:
        return VendorError(_BY_NAME.get(error_name, ErrorKind.UNKNOWN), said)
    if not (held_back or result.subtype == "error_max_turns" or _is_success(result)):
        return VendorError(ErrorKind.UNKNOWN, f"Claude ended with {result.subtype}: {said}")
    if stop_reason is None:
        return VendorError(ErrorKind.CONNECTION, "The model's reply ended with no finish reason.")
    if stop_reason not in _GOOD_STOPS:
        return VendorError(ErrorKind.UNKNOWN, f"The model stopped with {stop_reason!r}.")
    return None


def _is_success(result: ResultMessage) -> bool:
    return result.subtype == "success" and not result.is_error


def process_failure(cause: object, stderr: Sequence[str]) -> VendorError:
    return VendorError(ErrorKind.PROCESS, f"Claude's binary failed: {_reason(cause, stderr)}")


def launch_failure(error: Exception, stderr: Sequence[str], session_id: str | None) -> Exception:
    reason = _reason(error, stderr)
    if isinstance(error, CLINotFoundError):
        return AgentRuntimeUnavailableError(
            KIND, "Claude's binary is missing. Reinstall claude-agent-sdk from its wheel."
        )
    if session_id and ("No conversation found" in reason or "valid session ID" in reason):
        return unknown_session(session_id)
    if "--json-schema" in reason:
        return UnsupportedTaskInputError(KIND, "output_schema", f"{reason} Simplify the schema.")
    return AgentRuntimeUnavailableError(KIND, f"Claude's binary did not start: {reason}")


def unknown_session(session_id: str) -> VendorError:
    return VendorError(
        ErrorKind.SESSION_NOT_FOUND,
        f"Claude has no session {session_id!r}. Check the id and the runtime's data_dir.",
    )


def _reason(cause: object, stderr: Sequence[str]) -> str:
    # The SDK's errors end in a line that only points to stderr.
    return "\n".join((str(cause).partition("\nError output:")[0], *stderr))
