"""An MCP server that a task declares."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, model_validator
from pydantic.dataclasses import dataclass

from .base import EMPTY, INPUT, Strings, refuse_common_mistakes

KIT_SERVER = "kit"
"""The name of the MCP server on which adapters offer function tools. No task may use it."""


def _check_environment(variables: Mapping[str, str]) -> Mapping[str, str]:
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(
                f"{name!r} is not a valid variable name. "
                "Use letters, digits and underscores, and do not start with a digit."
            )
        if "\0" in value:
            raise ValueError(f"The value of {name} holds a NUL character. Remove it.")
    return variables


Environment = Annotated[Strings, AfterValidator(_check_environment)]


@dataclass(frozen=True, config=INPUT)
class McpServerConfig:
    """An MCP server that is started with `command`, or reached at `url` over HTTP or SSE.

    Give exactly one of the two. The server runs outside the task's sandbox, with your rights.
    """

    name: str
    """Letters and digits, joined by single `-` or `_`. Tool lists say `mcp:name/tool`."""
    command: str | None = None
    """A program that speaks MCP over stdio. It starts in your program's current directory."""
    args: tuple[str, ...] = ()
    """The program's arguments. No shell expands them."""
    env: Environment = field(default=EMPTY, repr=False)
    """Variables for the program. Of your own it inherits only a few, such as `PATH` and `HOME`."""
    _: KW_ONLY
    url: str | None = None
    """The `http://` or `https://` address of a running server."""
    headers: Strings = field(default=EMPTY, repr=False)
    """Headers for each request to `url`, such as a token. Events have their values redacted."""

    if TYPE_CHECKING:

        def __init__(
            self,
            name: str,
            command: str | None = ...,
            args: Sequence[str] = ...,
            env: Mapping[str, str] = ...,
            *,
            url: str | None = ...,
            headers: Mapping[str, str] = ...,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _common_mistakes(cls, given: Any) -> Any:
        return refuse_common_mistakes(cls, given)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        # Vendors join server and tool names with two underscores.
        if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", self.name):
            raise ValueError(
                f"{self.name!r} is not a valid name for an MCP server. "
                "Use letters and digits, with single - or _ between them."
            )
        if self.name == KIT_SERVER:
            raise ValueError(f"The MCP server name {KIT_SERVER!r} is reserved. Choose another.")
        if bool(self.command) == bool(self.url):
            raise ValueError(f"Give MCP server {self.name!r} either a command or a url.")
        if self.command and self.headers:
            raise ValueError(f"MCP server {self.name!r} has a command, so use env, not headers.")
        if self.url and (self.args or self.env):
            raise ValueError(
                f"MCP server {self.name!r} has a url, so use headers, not args or env."
            )
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError(
                f"The url of MCP server {self.name!r} must start with http:// or https://."
            )
        return self
