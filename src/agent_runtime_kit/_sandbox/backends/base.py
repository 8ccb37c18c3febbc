"""What a back end does, and the one for a boundary that confines nothing."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..layout import Layout


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    pass_fds: Sequence[int] = ()


class Backend(Protocol):
    @property
    def program(self) -> str: ...

    @property
    def has_namespaces(self) -> bool:
        """It can show other content at a path, and has its own loopback and process ids."""

    @property
    def shortcomings(self) -> tuple[str, ...]:
        """What this computer lacks, and what that costs."""

    def around_door(self, layout: Layout, files: ExitStack) -> Launch: ...

    def around_vendor(self, layout: Layout, program: Path) -> str:
        """Return the shell command that becomes a vendor's binary, up to its arguments."""


class Unconfined:
    program = "none"
    has_namespaces = False
    shortcomings = ()

    def around_door(self, layout: Layout, files: ExitStack) -> Launch:
        return Launch(layout.door_command)

    def around_vendor(self, layout: Layout, program: Path) -> str:
        return f"exec {shlex.quote(str(program))}"
