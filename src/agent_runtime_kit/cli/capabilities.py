"""`agent-runtime capabilities`: the matrix, for a terminal, as JSON and as a page of the docs."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence

from rich.text import Text

from .._registry import create_default_registry
from .._values.availability import AgentCapabilities
from .._values.errors import AgentRuntimeUnavailableError
from .._values.kinds import AgentRuntimeKind, runtime_kind_value
from .._values.task import AgentTask
from .errors import say
from .terminal import open_console, print_hanging, printable, table, write_data
from .wording import short_name

VENDORS = [kind for kind in AgentRuntimeKind if kind is not AgentRuntimeKind.FAKE]
Row = tuple[str, ...]

# These rows are too long for a table. Their cells hold one item a line.
_LISTS: Mapping[str, Callable[[AgentCapabilities], Sequence[str]]] = {
    "Reasoning efforts": lambda able: [", ".join(able.reasoning_efforts)],
    "Tool names for lists": lambda able: [
        f"{kind}: {', '.join(name for name in able.tools if able.tools[name] == kind)}"
        for kind in dict.fromkeys(able.tools.values())
    ],
    "Limitations": lambda able: able.limitations,
}
_PREFACE = """\
# Capabilities

<!-- Generated: agent-runtime capabilities --markdown > docs/capabilities.md -->

What each runtime keeps of a task. Whatever it cannot keep is refused before anything runs.
`agent-runtime capabilities` prints the same, and `runtime.capabilities` holds it as data.
"""


def capability_rows(runtimes: Mapping[str, AgentCapabilities]) -> list[Row]:
    """Return the matrix: a heading, then a row for each task field, steering and each list."""
    ables = runtimes.values()
    flags = {f.name: [a.supports(f.name) for a in ables] for f in dataclasses.fields(AgentTask)}
    flags["run.steer()"] = [able.steering for able in ables]
    flags["subagents"] = [able.subagents for able in ables]
    return [
        ("Field", *map(short_name, runtimes)),
        *((name, *("yes" if kept else "no" for kept in row)) for name, row in flags.items()),
        *((name, *("\n".join(items(able)) for able in ables)) for name, items in _LISTS.items()),
    ]


def markdown_page(rows: Sequence[Row]) -> str:
    heading, flags, sections = _split(rows)
    cells = [heading, ["---"] * len(heading), *([f"`{row[0]}`", *row[1:]] for row in flags)]
    lines = [_PREFACE, *(f"| {' | '.join(row)} |" for row in cells)]
    for runtime, lists in sections.items():
        lines += ["", f"## {runtime}"]
        for title, items in lists.items():
            escaped = (item.replace("*", r"\*").replace("<", r"\<") for item in items)
            lines += ["", f"{title}:", "", *(f"- {item}" for item in escaped)]
    return "\n".join(lines)


def print_capabilities(names: Sequence[str], *, as_json: bool, as_markdown: bool) -> None:
    # The page must not depend on which other adapters happen to be installed.
    runtimes = _load(names or (VENDORS if as_markdown else ()))
    if as_json:
        data = {
            kind: {**dataclasses.asdict(able), "fields": sorted(able.fields)}
            for kind, able in runtimes.items()
        }
        write_data(json.dumps(data, indent=2))
    elif as_markdown:
        write_data(markdown_page(capability_rows(runtimes)))
    else:
        _print(capability_rows(runtimes))


def _load(names: Sequence[str]) -> dict[str, AgentCapabilities]:
    registry, runtimes = create_default_registry(), {}
    for kind in names or [kind for kind in registry.kinds() if kind != AgentRuntimeKind.FAKE]:
        try:
            able = registry.capabilities_for(kind)
        except AgentRuntimeUnavailableError as error:
            if names:
                raise
            say(open_console(stderr=True), "warning", str(error))
        else:
            runtimes[runtime_kind_value(kind)] = able
    return runtimes


def _print(rows: Sequence[Row]) -> None:
    heading, flags, sections = _split(rows)
    console, matrix = open_console(), table(*heading)
    for name, *cells in flags:
        matrix.add_row(name, *(Text(cell, "green" if cell == "yes" else "red") for cell in cells))
    console.print(matrix)
    for runtime, lists in sections.items():
        console.print(Text(f"\n{runtime}", "bold"))
        for title, items in lists.items():
            console.print(Text(f"  {title}", "dim"))
            for item in items:
                print_hanging(console, "  - ", Text(printable(item)))


def _split(rows: Sequence[Row]) -> tuple[Row, list[Row], dict[str, dict[str, list[str]]]]:
    """Return the heading, the rows that fit a table, and each runtime's lists."""
    heading, *body = rows
    sections = {
        runtime: {row[0]: row[at].splitlines() for row in body if row[0] in _LISTS and row[at]}
        for at, runtime in enumerate(heading[1:], 1)
    }
    return heading, [row for row in body if row[0] not in _LISTS], sections
