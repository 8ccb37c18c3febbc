"""Bring a wire schema within the limits of OpenAI's strict mode.

What does not fit moves into a description. The answer is still checked against the original.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from .source import UnusableSchema
from .wire import DEFS, ENTRIES, Wire, add_rules, as_text, branches, entry_schema, parts

MAX_ENUM_VALUES = 1_000
MAX_PROPERTIES = 5_000
MAX_CHARACTERS = 120_000
"""Of all names and enum values together."""
MAX_LEVELS = 10
"""We count objects, arrays and the value at the bottom."""
_LONG_ENUM, _LONG_ENUM_CHARACTERS = 250, 15_000
_BARRED_IN_LITERALS = re.compile(r'["\\\x00-\x1f]')


def fit_enums(root: Wire) -> None:
    """Keep the shortest enums, among which are the tags of unions."""
    values_left, characters_left = MAX_ENUM_VALUES, MAX_CHARACTERS - _name_characters(root)
    for branch in sorted((b for b in parts(root) if "enum" in b), key=lambda b: len(b["enum"])):
        count, text = len(branch["enum"]), "".join(map(str, branch["enum"]))
        room = characters_left
        if count > _LONG_ENUM:
            room = min(room, _LONG_ENUM_CHARACTERS)
        if count > values_left or len(text) > room or _BARRED_IN_LITERALS.search(text):
            add_rules(branch, {"enum": branch.pop("enum")})
        else:
            values_left, characters_left = values_left - count, characters_left - len(text)


def fit_nesting(root: Wire) -> None:
    """Ask for JSON text in place of what lies too deep, or has a name that must be escaped."""
    levels: defaultdict[str, int] = defaultdict(lambda: 1)

    def fit(schema: Wire, level: int) -> None:
        for option in schema.get("anyOf", ()):
            fit(option, level)
        if "$ref" in schema:
            name = schema["$ref"].removeprefix(DEFS)
            levels[name] = max(levels[name], level)
        members = [(member, level + steps) for member, steps in _members(schema)]
        too_deep = any(at + _is_container(member, root) > MAX_LEVELS for member, at in members)
        if too_deep or _BARRED_IN_LITERALS.search("".join(schema.get("properties", ()))):
            text_form = as_text(schema)
            schema.clear()
            schema.update(text_form)
        else:
            for member, at in members:
                fit(member, at)

    fit(root, 1)
    defs = root.get("$defs", {})
    ordered = list(_users_first(defs))
    for name in ordered:
        fit(defs[name], levels[name])
    for name in defs.keys() - ordered:  # Strict mode allows recursion, whose depth has no count.
        fit(defs[name], 1)


def require_size(root: Wire) -> None:
    properties = sum(len(part.get("properties", ())) for part in parts(root))
    if properties > MAX_PROPERTIES or _name_characters(root) > MAX_CHARACTERS:
        raise UnusableSchema(
            f"it is too large for OpenAI's strict mode, which takes {MAX_PROPERTIES:,} properties "
            f"with {MAX_CHARACTERS:,} characters in their names. Split it, or use another runtime."
        )


def _members(branch: Wire) -> Iterator[tuple[Wire, int]]:
    """Yield the schemas of what an object or array holds, with how many levels below it each is."""
    if "items" in branch:
        yield branch["items"], 1
    for name, member in branch.get("properties", {}).items():
        yield (entry_schema(branch), 3) if name == ENTRIES else (member, 1)


def _is_container(schema: Wire, root: Wire) -> bool:
    return any(branch.get("type") in ("object", "array") for branch in branches(schema, root))


def _users_first(defs: dict[str, Wire]) -> Iterator[str]:
    """Yield each definition after those that refer to it, but none that a cycle leads to."""
    order = TopologicalSorter[str](dict.fromkeys(defs, ()))
    for name, body in defs.items():
        for part in parts(body):
            if "$ref" in part:
                order.add(part["$ref"].removeprefix(DEFS), name)
    with suppress(CycleError):
        order.prepare()
    while ready := order.get_ready():
        yield from ready
        order.done(*ready)


def _name_characters(root: Wire) -> int:
    names = (name for part in parts(root) for name in part.get("properties", ()))
    return sum(map(len, [*names, *root.get("$defs", ())]))
