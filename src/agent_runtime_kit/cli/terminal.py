"""Text on its way to a terminal, where it must stay text."""

import re
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

# Controls but for tab and newline, what reorders or breaks a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NARROWEST, _UNLIMITED = 10, 10_000


def printable(text: str) -> str:
    """Spell out what a terminal would obey, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, size: int = 200) -> str:
    line = " ".join(printable(text[: 4 * size]).split())
    return line if len(line) <= size and len(text) <= 4 * size else f"{line[: size - 1]}…"


def open_console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup, and that does not wrap what goes to a pipe."""
    stream = sys.stderr if stderr else sys.stdout
    if reconfigure := getattr(stream, "reconfigure", None):
        reconfigure(errors="replace")
    width = None if stream.isatty() else _UNLIMITED
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def print_hanging(console: Console, prefix: Text | str, body: Text) -> None:
    """Print a body that wraps beside its prefix."""
    rows = body.wrap(console, max(_NARROWEST, console.width - len(prefix)), overflow="fold")
    text = Text.assemble(prefix, Text("\n" + " " * len(prefix)).join(rows))
    console.print(text, soft_wrap=True)


def table(*headings: str) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        made.add_column(heading, overflow="fold")
    return made


def write_data(text: str) -> None:
    """Print a line for another program: as it is, in UTF-8."""
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()
