"""`agent-runtime capabilities`: the matrix, for a terminal, as JSON and as a page of the docs."""

import dataclasses
import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence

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
Runtimes = Mapping[str, AgentCapabilities]

# Each runtime is a row, so the table is as wide for nine as for one.
_HEADING = ("Runtime", "Task fields", "Steering", "Subagents", "Reasoning efforts")
_FIELDS = [field.name for field in dataclasses.fields(AgentTask)]
_PREFACE = """\
# Capabilities

<!-- Generated: agent-runtime capabilities --markdown > docs/capabilities.md -->

This page shows what each runtime supports. A task that asks for anything else is refused before it
runs. `agent-runtime capabilities` prints the same, and `runtime.capabilities` holds it as data.
"""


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
        write_data("\n".join(_markdown_lines(runtimes)))
    else:
        _print(runtimes)


def matrix_row(kind: str, able: AgentCapabilities) -> tuple[str, ...]:
    refused = [name for name in _FIELDS if not able.supports(name)]
    return (
        short_name(kind),
        f"all but {', '.join(refused)}" if refused else "all",
        "yes" if able.steering else "no",
        "yes" if able.subagents else "no",
        ", ".join(able.reasoning_efforts) or "none",
    )


def _lists(able: AgentCapabilities) -> dict[str, Sequence[str]]:
    """Return what is too long for the table, by its title."""
    tools = [
        f"{kind}: {', '.join(name for name in able.tools if able.tools[name] == kind)}"
        for kind in dict.fromkeys(able.tools.values())
    ]
    lists = {"Tool names for lists": tools, "Limitations": able.limitations}
    return {title: items for title, items in lists.items() if items}


def _load(names: Sequence[str]) -> Runtimes:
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


def _markdown_lines(runtimes: Runtimes) -> Iterator[str]:
    yield _PREFACE
    rows = (matrix_row(kind, able) for kind, able in runtimes.items())
    linked = ((f"[{name}](#{name})", *cells) for name, *cells in rows)
    for row in (_HEADING, ["---"] * len(_HEADING), *linked):
        yield f"| {' | '.join(row)} |"
    yield ""
    yield textwrap.fill(f"The task fields are {', '.join(f'`{name}`' for name in _FIELDS)}.", 100)
    for kind, able in runtimes.items():
        yield f"\n## {short_name(kind)}"
        for title, items in _lists(able).items():
            yield f"\n{title}:\n"
            yield from ("- " + item.replace("*", r"\*").replace("<", r"\<") for item in items)


def _print(runtimes: Runtimes) -> None:
    console, matrix = open_console(), table(*_HEADING)
    for kind, able in runtimes.items():
        matrix.add_row(*(Text(printable(cell)) for cell in matrix_row(kind, able)))
    console.print(matrix)
    console.print(Text(f"\nThe task fields are {', '.join(_FIELDS)}.", "dim"))
    for kind, able in runtimes.items():
        console.print(Text(f"\n{short_name(kind)}", "bold"))
        for title, items in _lists(able).items():
            console.print(Text(f"  {title}", "dim"))
            for item in items:
                print_hanging(console, "  - ", Text(printable(item)))
