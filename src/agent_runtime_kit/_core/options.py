"""The options that every runtime takes."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, TypedDict

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from pydantic.dataclasses import dataclass

from .._values.base import INPUT, refuse_unknown_fields
from .._values.task import Positive
from .._values.usage import ModelPrice


class RuntimeOptions(TypedDict, total=False):
    default_model: str | None
    reuse_process: bool | None
    """By default processes stay warm only inside `async with`."""
    max_processes: int
    idle_timeout: float
    """Seconds after which an unused warm process ends."""
    max_retries: int | None
    """Retries in a row. By default a run retries for two minutes."""
    retry_delay: float
    """Seconds before the first retry. It doubles with each further one."""
    prices: Mapping[str, ModelPrice]


@dataclass(frozen=True, kw_only=True, config=INPUT)
class Settings:
    default_model: str | None = None
    reuse_process: bool | None = None
    max_processes: PositiveInt = 16
    idle_timeout: Positive = 60.0
    max_retries: NonNegativeInt | None = None
    retry_delay: Annotated[float, Field(ge=0)] = 0.5
    prices: Mapping[str, ModelPrice] = field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        return refuse_unknown_fields(cls, given)
