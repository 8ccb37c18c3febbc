"""Keep Claude's searches out of hidden paths.

The gate sees only where a search starts. What lies below is left out by a deny rule. A rule has no
exceptions, so a hidden folder with a usable one inside gets none, and no search starts above it.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agent_runtime_kit.adapter import Access, Boundary, Scratch

# A rule is a pattern. Any other character might not stand for itself.
_PLAIN = re.compile(r"[\w./@+=~-]+( [\w./@+=~-]+)*")


@dataclass(frozen=True)
class Hiding:
    ruled: tuple[Path, ...]
    unruled: tuple[Path, ...]

    @classmethod
    def of(cls, boundary: Boundary, scratch: Scratch) -> Self:
        # Each task's temp folder lies in the same hidden root as `scratch`.
        usable = (*boundary.paths(Access.READ), *boundary.paths(Access.WRITE), scratch.path)
        ruled, unruled = [], [Path("/proc")]
        for path in boundary.paths(Access.NONE):
            if _PLAIN.fullmatch(str(path)) and not any(p.is_relative_to(path) for p in usable):
                ruled.append(path)
            else:
                unruled.append(path)
        return cls(tuple(ruled), tuple(unruled))

    @property
    def deny_rules(self) -> list[str]:
        return [f"Read(/{path}{below})" for path in self.ruled for below in ("", "/**")]

    def in_the_way(self, start: Path) -> tuple[Path, ...]:
        """Return the hidden paths that a search from `start` would show."""
        top = os.path.realpath(start)
        return tuple(p for p in self.unruled if p.is_relative_to(top) and os.path.lexists(p))
