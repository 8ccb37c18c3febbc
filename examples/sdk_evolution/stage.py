"""A stage either gives its result or says why it has none. Neither ends the run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from agent_runtime_kit import AgentRuntimeError

P = ParamSpec("P")
T = TypeVar("T")


class StageError(Exception):
    """The stage cannot go on. The message is for the report."""


@dataclass(frozen=True)
class Absent:
    reason: str
    skipped: bool = False
    """Nobody asked for the stage. Otherwise it was tried, and failed."""


def attempt(stage: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | Absent:
    try:
        return stage(*args, **kwargs)
    except (StageError, AgentRuntimeError, OSError) as error:
        return Absent(str(error))
