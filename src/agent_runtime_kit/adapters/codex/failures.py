"""Codex's own errors, in the kit's terms. The gateway reads those of model calls from the wire."""

from collections.abc import Mapping

from openai_codex.errors import JsonRpcError
from openai_codex.generated.v2_all import TurnError

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind
from agent_runtime_kit.adapter import VendorError

from .profile import KIND

NO_EXECUTOR = (
    "Codex's executor in the sandbox did not start, was killed, or sent too much at once, so no "
    "command or edit can run. `agent-runtime sandbox -- true` tests the sandbox."
)
# A turn can fail in these ways with no failed main call: in a token's refresh, or in compaction.
_BY_CODE: Mapping[str, ErrorKind] = {
    "unauthorized": ErrorKind.AUTHENTICATION,
    "contextWindowExceeded": ErrorKind.CONTEXT_OVERFLOW,
    "internalServerError": ErrorKind.SERVER,
}
# Codex 0.173 has no code for why it declines a request of ours. The first match counts.
_BY_TEXT: Mapping[str, ErrorKind] = {
    "routing discovery unauthorized": ErrorKind.AUTHENTICATION,
    "routing discovery": ErrorKind.CONNECTION,
    NO_EXECUTOR: ErrorKind.PROCESS,
    "required MCP servers failed": ErrorKind.MCP,
    "no rollout found": ErrorKind.SESSION_NOT_FOUND,
    "invalid session id": ErrorKind.SESSION_NOT_FOUND,
    "invalid thread id": ErrorKind.SESSION_NOT_FOUND,
    "already has an active writer": ErrorKind.SESSION_BUSY,
    "exceeds the maximum length": ErrorKind.CONTEXT_OVERFLOW,
}


def turn_failure(error: TurnError) -> VendorError:
    message = ": ".join(filter(None, (error.message, error.additional_details)))
    code = error.codex_error_info and error.codex_error_info.model_dump(mode="json")
    return VendorError(_BY_CODE.get(str(code), ErrorKind.UNKNOWN), message)


def hook_failure(cause: str) -> VendorError:
    return VendorError(
        ErrorKind.UNKNOWN,
        f"Codex could not run the hook that checks a tool call, and blocked the call: {cause}. "
        "The hook starts in the workspace. Check that it still exists and can be entered.",
    )


def request_failure(error: JsonRpcError) -> VendorError:
    kinds = (kind for text, kind in _BY_TEXT.items() if text in error.message)
    return VendorError(next(kinds, ErrorKind.UNKNOWN), error.message)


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
