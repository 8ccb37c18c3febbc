"""Turn the ways in which Claude fails into the kit's."""

from collections.abc import Sequence

from claude_agent_sdk import CLINotFoundError, ResultMessage

from agent_runtime_kit import AgentRuntimeUnavailableError, ErrorKind, UnsupportedTaskInputError
from agent_runtime_kit.adapter import VendorError

from .profile import KIND

# The binary also counts tokens itself, and then sends nothing.
_OVERFLOWS = ("blocking_limit", "prompt_too_long", "rapid_refill_breaker")


def check_result(result: ResultMessage) -> None:
    """If a model call failed, the core has the wire's error, which takes the place of this one."""
    # claude-agent-sdk 0.2 gives an API error the subtype "success".
    if result.is_error or result.subtype != "success":
        said = "; ".join(result.errors or ()) or result.result or result.subtype
        full = result.terminal_reason in _OVERFLOWS
        raise VendorError(ErrorKind.CONTEXT_OVERFLOW if full else ErrorKind.UNKNOWN, said)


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
