"""Codex's errors, in the kit's terms."""

from collections.abc import Mapping

from openai_codex.errors import JsonRpcError
from openai_codex.generated.v2_all import TurnError

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind, FinishReason
from agent_runtime_kit.adapter import VendorError, error_kind_of_status

from .profile import KIND

_BY_CODE: Mapping[str, ErrorKind] = {
    "unauthorized": ErrorKind.AUTHENTICATION,
    "modelNotFound": ErrorKind.MODEL_NOT_FOUND,
    "contextWindowExceeded": ErrorKind.CONTEXT_OVERFLOW,
    "rateLimitExceeded": ErrorKind.RATE_LIMIT,
    "usageLimitExceeded": ErrorKind.RATE_LIMIT,
    "internalServerError": ErrorKind.SERVER,
    "serverOverloaded": ErrorKind.SERVER,
    "flexUnavailable": ErrorKind.SERVER,
    "policyCapacityUnavailable": ErrorKind.SERVER,
    "cyberPolicy": ErrorKind.REFUSAL,
    "bioPolicy": ErrorKind.REFUSAL,
    "misalignmentPolicyViolation": ErrorKind.REFUSAL,
}
# Codex 0.173 has no code for these. The first match counts.
_BY_TEXT: Mapping[str, ErrorKind] = {
    "reason: content_filter": ErrorKind.REFUSAL,
    "stream disconnected": ErrorKind.CONNECTION,
    "Connection failed": ErrorKind.CONNECTION,
    "routing discovery failed": ErrorKind.CONNECTION,
    "request timed out": ErrorKind.CONNECTION,
    "required MCP servers failed": ErrorKind.MCP,
    "no rollout found": ErrorKind.SESSION_NOT_FOUND,
    "invalid session id": ErrorKind.SESSION_NOT_FOUND,
    "invalid thread id": ErrorKind.SESSION_NOT_FOUND,
    "already has an active writer": ErrorKind.SESSION_BUSY,
    "exceeds the maximum length": ErrorKind.CONTEXT_OVERFLOW,
}


def turn_failure(error: TurnError) -> VendorError:
    message = ": ".join(filter(None, (error.message, error.additional_details)))
    if "reason: max_output_tokens" in message:
        return VendorError(None, message, FinishReason.MAX_TOKENS)
    info = error.codex_error_info
    match info.model_dump(mode="json", by_alias=True) if info else None:
        case str(code) if code in _BY_CODE:
            return VendorError(_BY_CODE[code], message)
        case dict(tagged):
            match list(tagged.values()):
                case [{"httpStatusCode": int(status)}] if status >= 400:
                    return VendorError(error_kind_of_status(status), message)
                case [{"httpStatusCode": _}]:
                    return VendorError(ErrorKind.CONNECTION, message)
    return VendorError(_kind_of_text(message), message)


def hook_failure(cause: str) -> VendorError:
    return VendorError(
        ErrorKind.UNKNOWN,
        f"Codex could not run the hook that checks a tool call, and blocked the call: {cause}. "
        "The hook starts in the workspace. Check that it still exists and can be entered.",
    )


def request_failure(error: JsonRpcError) -> VendorError:
    return VendorError(_kind_of_text(error.message), error.message)


def opening_failure(error: JsonRpcError, session_id: str | None) -> Exception:
    """A missing session or MCP server is the task's result. All else is Codex's set-up."""
    failure = request_failure(error)
    if failure.kind is ErrorKind.SESSION_NOT_FOUND:
        message = f"Codex has no session {session_id!r}. Check the id and the runtime's data_dir."
        return VendorError(failure.kind, message)
    if failure.kind is not ErrorKind.UNKNOWN:
        return failure
    return AgentRuntimeUnavailableError(
        KIND, f"Codex opened no thread: {error.message}. Check its config.toml and data_dir."
    )


def _kind_of_text(message: str) -> ErrorKind:
    return next((kind for text, kind in _BY_TEXT.items() if text in message), ErrorKind.UNKNOWN)
