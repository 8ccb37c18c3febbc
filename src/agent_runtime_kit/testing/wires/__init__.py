"""The vendors' wire formats. Each module here is a `Wire`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from ..._values.result import ErrorKind
from ...adapters.fake.steps import Edit, Fail, ModelRequest, Raw, Step, Write

_STATUS: Mapping[str, int] = {
    ErrorKind.AUTHENTICATION: 401,
    ErrorKind.MODEL_NOT_FOUND: 404,
    ErrorKind.RATE_LIMIT: 429,
    ErrorKind.QUOTA: 429,
    ErrorKind.SERVER: 500,
}


class Wire(Protocol):
    def parse(self, path: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> ModelRequest:
        """Read a model call. Header names are lower case."""

    def render(self, step: Step, request: ModelRequest) -> Raw: ...

    def runtime_options(self, url: str, home: Path) -> dict[str, Any]:
        """Return the runtime's keywords for a made-up key, this home and no host but `url`."""


def status_of(step: Fail) -> int:
    return step.status or _STATUS.get(step.error_kind, 400)


def retry_header(step: Fail) -> dict[str, str]:
    return {} if step.retry_after is None else {"retry-after": f"{step.retry_after:g}"}


def patch_of(step: Write | Edit) -> str:
    """Return the step in the format of `apply_patch`, which OpenAI's models use."""
    if isinstance(step, Write):
        change = f"*** Add File: {step.path}\n{_marked('+', step.content)}"
    else:
        hunk = _marked("-", step.old) + _marked("+", step.new)
        change = f"*** Update File: {step.path}\n@@\n{hunk}"
    return f"*** Begin Patch\n{change}*** End Patch"


def _marked(sign: str, text: str) -> str:
    return "".join(f"{sign}{line}\n" for line in text.removesuffix("\n").split("\n") if text)
