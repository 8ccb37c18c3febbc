"""Text on its way to a terminal, where it must stay text."""

import codecs
import os
import re
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

# Controls but for tab and newline, what reorders or breaks a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NARROWEST, _UNLIMITED = 10, 10_000


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    """Where the encoding lacks our marks, a tick and a cross must still differ."""
    assert isinstance(error, UnicodeEncodeError)
    marks = {"✓": "+", "✗": "x", "·": "-", "…": "~", "↵": ";"}
    return marks.get(error.object[error.start], "?"), error.start + 1


codecs.register_error(_STAND_IN := "agent-runtime", _stand_in)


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
        reconfigure(errors=_STAND_IN)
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
        made.add_column(heading, overflow="fold", no_wrap=not made.columns)
    return made


def write_data(text: str) -> None:
    """Print a line for another program: as it is, in UTF-8."""
    try:
        sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()
    except OSError:
        # Python would try what is left again at exit, and fail noisily.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
