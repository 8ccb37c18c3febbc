"""Claude's deny rules, which it checks on the file that it has opened."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from agent_runtime_kit.adapter import Access, Boundary


def deny_rules(boundary: Boundary, secret: Iterable[Path]) -> list[str]:
    """A rule has no exceptions, so a folder with something usable inside is taken apart."""
    usable = (*boundary.paths(Access.READ), *boundary.paths(Access.WRITE))
    found = []
    for path in secret:
        if any(other.is_relative_to(path) for other in usable):
            found += deny_rules(boundary, set(path.glob("*")) - set(usable))
        elif boundary.access(path) is Access.NONE:
            found += rules("Read", path) + rules("Edit", path)
    return found


def rules(tool: str, path: Path, pattern: str = "") -> list[str]:
    # In a rule, these characters would not stand for themselves.
    plain = re.sub(r"[][(){}*?\\!#,|^$\x00-\x1f]| $", "?", str(path))
    return [f"{tool}(/{plain}{pattern}{below})" for below in ("", "/**")]


def hidden_on_host(boundary: Boundary) -> tuple[list[Path], list[Path]]:
    """With no sandbox, return the hidden paths that get a rule, and those that bar a search."""
    usable = (*boundary.paths(Access.READ), *boundary.paths(Access.WRITE))
    hidden = [path for path in boundary.paths(Access.NONE) if os.path.lexists(path)]
    mixed = [path for path in hidden if any(other.is_relative_to(path) for other in usable)]
    return [path for path in hidden if path not in mixed], [*mixed, Path("/proc")]
