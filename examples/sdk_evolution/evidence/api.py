"""How the Python API changed. griffe only parses the source, so no vendor code runs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import griffe

from ..stage import StageError
from .usage import Usage

Node = griffe.Object | griffe.Alias

_LEADS_OUTSIDE = (griffe.AliasResolutionError, griffe.CyclicAliasError)


@dataclass(frozen=True)
class Change:
    name: str
    what: str
    used: bool


@dataclass(frozen=True)
class ApiDiff:
    checked: int
    """How many of the adapter's names were found in the pinned release, and so looked for."""
    missing: list[str]
    """Those of them that the candidate lacks."""
    broken: list[Change]
    added: list[str]


def compare_apis(module: str, pinned: Path, candidate: Path, usage: Usage) -> ApiDiff:
    old, new = _load(module, pinned), _load(module, candidate)
    names = {name for name in usage.names if _find(old, name) is not None}
    if not names:
        raise StageError(f"The adapter seems to use nothing of {module}, so nothing was compared.")
    # The adapter imports a name where it is exported. griffe reports it where it is defined.
    used = names | {_home(node) for name in names if isinstance(node := _find(old, name), Node)}

    def is_used(name: str) -> bool:
        owner, _, member = name.rpartition(".")
        is_class = owner in used and isinstance(_find(old, owner), griffe.Class)
        return name in used or (is_class and member in usage.words)

    breakages = {(_subject(b), b.kind.value) for b in griffe.find_breaking_changes(old, new)}
    broken = [Change(name, what, is_used(name)) for name, what in breakages if _is_api(name)]
    return ApiDiff(
        checked=len(names),
        missing=outermost({name for name in names if _find(new, name) is None}),
        broken=used_first(broken),
        added=outermost(set(filter(_is_api, _surface(new))) - set(_surface(old))),
    )


def outermost(names: set[str]) -> list[str]:
    """Leave out the members of whatever is listed itself."""
    return sorted(name for name in names if name.rpartition(".")[0] not in names)


def used_first(changes: list[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: (not change.used, change.name, change.what))


def _load(module: str, folder: Path) -> Node:
    try:
        return griffe.load(
            module,
            search_paths=[folder],
            try_relative_path=False,
            allow_inspection=False,
            resolve_aliases=True,
            resolve_external=False,
        )
    except (ImportError, KeyError, griffe.GriffeError) as error:
        raise StageError(f"{folder.name} holds no readable {module}: {error}") from None


def _find(package: Node, name: str) -> Node | griffe.Parameter | None:
    found: Node | griffe.Parameter | None = package
    for part in name.split(".")[package.path.count(".") + 1 :]:
        found = _parts(found).get(part) if isinstance(found, Node) else None
    return found


def _parts(node: Node) -> dict[str, Node | griffe.Parameter]:
    """What can follow a name: a member, or a keyword of a call."""
    try:
        target = node.final_target if isinstance(node, griffe.Alias) else node
        if isinstance(target, griffe.Class | griffe.Function):
            return {**{p.name: p for p in target.parameters}, **target.all_members}
        return {**target.members}
    except _LEADS_OUTSIDE:
        return {}


def _home(node: Node) -> str:
    with suppress(*_LEADS_OUTSIDE):
        return node.canonical_path
    return node.path


def _subject(breakage: griffe.Breakage) -> str:
    path = breakage.obj.path.removesuffix(".__init__")
    for value in (breakage.old_value, breakage.new_value):
        if isinstance(value, griffe.Parameter):
            return f"{path}.{value.name}"
    return path


def _surface(node: Node) -> Iterator[str]:
    for member in node.members.values():
        if member.is_public or (not member.is_alias and member.is_module):
            yield member.path
            if isinstance(member, griffe.Function):
                owner = member.path.removesuffix(".__init__")
                yield from (f"{owner}.{p.name}" for p in member.parameters if p.name != "self")
            elif not member.is_alias:
                yield from _surface(member)


def _is_api(name: str) -> bool:
    # google-antigravity 0.1 ships its tests beside its modules.
    return not any(part.endswith("_test") for part in name.split("."))
