"""What a workflow and a worker tell each other, as plain data that any data converter carries."""

import dataclasses
import json
from typing import Any, Self, TypedDict

from temporalio.converter import PayloadConverter
from temporalio.exceptions import ApplicationError

from .._values.availability import AvailabilityReason
from .._values.errors import (
    AgentRuntimeError,
    AgentRuntimeUnavailableError,
    RuntimeNotRegisteredError,
    UnsupportedTaskInputError,
)
from .._values.result import AgentResult, ErrorKind, FinishReason
from .._values.usage import Usage

ACTIVITY = "agent_runtime_kit.run_agent"
# Temporal takes 2 MiB in one payload by default. The rest is room for a codec.
MAX_PAYLOAD_BYTES = 1_500_000
# The type of the one failure that Temporal may retry. Its detail is the result.
RETRYABLE_RESULT = "AgentRunError"

Json = dict[str, Any]


class Request(TypedDict):
    runtime: str
    task: Json
    mcp_servers: list[str]


@dataclasses.dataclass(frozen=True)
class Progress:
    """A heartbeat's detail. It covers all attempts so far."""

    session_id: str | None = None
    usage: Usage = dataclasses.field(default_factory=Usage)
    rounds: int = 0

    @classmethod
    def of(cls, details: Any) -> Self:
        if not details:
            return cls()
        return cls(**{**details[0], "usage": Usage(**details[0]["usage"])})

    def ending(self, reason: FinishReason, error: str, *, lost: bool = False) -> AgentResult[Any]:
        """Return the result of a task that ends here, with no word from the agent."""
        return AgentResult(
            finish_reason=reason,
            error=error,
            error_kind=ErrorKind.PROCESS if lost else None,
            retryable=lost,
            usage=self.usage,
            rounds=self.rounds,
            session_id=self.session_id,
        )


def as_data(result: AgentResult[Any]) -> Json:
    data: Json = json.loads(result.to_json())
    return data


def payload_size(data: Json, converter: PayloadConverter) -> int:
    return len(converter.to_payloads([data])[0].data)


def as_failure(error: AgentRuntimeError, arguments: list[Any]) -> ApplicationError:
    return ApplicationError(str(error), arguments, type=type(error).__name__, non_retryable=True)


def from_failure(failure: ApplicationError) -> AgentRuntimeError | None:
    """Return the error that the worker raised, if it is one of the kit's."""
    match failure.type, failure.details:
        case UnsupportedTaskInputError.__name__, [[kind, field, reason]]:
            return UnsupportedTaskInputError(kind, field, reason)
        case AgentRuntimeUnavailableError.__name__, [[kind, message, reason]]:
            return AgentRuntimeUnavailableError(kind, message, AvailabilityReason(reason))
        case RuntimeNotRegisteredError.__name__, [[kind, known]]:
            return RuntimeNotRegisteredError(kind, known)
    return None
