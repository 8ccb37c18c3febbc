"""Codex's own errors, in the kit's terms. The gateway reads those of model calls from the wire."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from openai_codex.errors import JsonRpcError
from openai_codex.generated.v2_all import Turn

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind
from agent_runtime_kit.adapter import VendorError, error_kind_of_status

from .profile import KIND

NO_EXECUTOR = (
    "Codex's executor in the sandbox did not start, was killed, or sent too much at once, so no "
    "command or edit can run. Test the sandbox with `agent-runtime sandbox -- true`."
)
NO_HOOK = (
    "Codex could not run the hook that checks a tool call, and blocked the call: {}. "
    "The hook starts in the workspace. Check that it still exists and can be entered."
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
    "no rollout found": ErrorKind.SESSION_NOT_FOUND,
    "invalid session id": ErrorKind.SESSION_NOT_FOUND,
    "invalid thread id": ErrorKind.SESSION_NOT_FOUND,
    "already has an active writer": ErrorKind.SESSION_BUSY,
    "exceeds the maximum length": ErrorKind.CONTEXT_OVERFLOW,
}


def turn_failure(ending: Turn) -> VendorError:
    if not (error := ending.error):
        return VendorError(ErrorKind.UNKNOWN, f"Codex ended the turn with {ending.status.value}.")
    message = ": ".join(filter(None, (error.message, error.additional_details)))
    code = str(error.codex_error_info and error.codex_error_info.model_dump(mode="json"))
    status = re.search(r"\d{3}", code)
    kind = _BY_CODE.get(code) or error_kind_of_status(status and int(status[0]))
    return VendorError(kind, message)


def request_failure(error: JsonRpcError) -> VendorError:
    kinds = (kind for text, kind in _BY_TEXT.items() if text in error.message)
    return VendorError(next(kinds, ErrorKind.UNKNOWN), error.message)


@contextmanager
def while_opening(session_id: str | None = None) -> Iterator[None]:
    """A failure of a known kind is the task's result. Any other lies in Codex's set-up."""
    try:
        yield
    except VendorError as error:
        if error.kind is ErrorKind.SESSION_NOT_FOUND:
            message = f"Codex has no session {session_id!r}. Check the id and data_dir."
            raise VendorError(error.kind, message) from error
        if error.kind is ErrorKind.UNKNOWN:
            message = (
                f"Codex could not start a session: {error}. Check its config.toml and data_dir."
            )
            raise AgentRuntimeUnavailableError(KIND, message) from error
        raise
