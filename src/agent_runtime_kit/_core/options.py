"""The options that every runtime takes."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, TypedDict

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator
from pydantic.dataclasses import dataclass

from .._values.base import INPUT, refuse_common_mistakes
from .._values.task import Positive
from .._values.usage import ModelPrice


class RuntimeOptions(TypedDict, total=False):
    """The keywords that every runtime takes, and that `get_runtime` passes on."""

    default_model: str | None
    """The model for tasks that name none. By default the vendor chooses."""
    reuse_process: bool | None
    """True keeps processes warm until `aclose`, and False never does.

    By default they stay warm only inside `async with`.
    """
    max_processes: int
    """The most running and warm processes together, 16 by default. Further tasks queue."""
    idle_timeout: float
    """The seconds after which an unused warm process ends, 60 by default."""
    max_retries: int | None
    """How often in a row a failed model call is retried. By default, for two minutes."""
    retry_delay: float
    """The seconds before the first retry, 0.5 by default. It doubles with each one, up to 30."""
    prices: Mapping[str, ModelPrice]
    """Your own rates by model name, which take the place of the bundled list prices."""


@dataclass(frozen=True, kw_only=True, config=ConfigDict(**INPUT, title="RuntimeOptions"))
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
    def _common_mistakes(cls, given: Any) -> Any:
        return refuse_common_mistakes(cls, given)
