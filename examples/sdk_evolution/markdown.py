"""Markdown in which others' text stays text: no link, image, tag, mention or terminal escape."""

import re
from collections.abc import Iterable, Sequence

_LONGEST_LIST = 40


def printable(text: str) -> str:
    return "".join(char for char in text if char.isprintable() or char in "\n\t")


def code(text: object) -> str:
    line = " ".join(printable(str(text)).split())
    ticks = _longer_than_any_in(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(text: str) -> str:
    text = printable(text).strip()
    fence = _longer_than_any_in(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def phrase(text: str) -> str:
    """Plain words as they are, and anything that Markdown might act on as code."""
    is_plain = re.fullmatch(r"\w[\w ,.:;()'-]*", text) and not re.search(r"_|www\.", text)
    return text if is_plain else code(text)


def bullets(items: Sequence[str]) -> str:
    lines = [f"- {item}" for item in items[:_LONGEST_LIST]]
    if len(items) > _LONGEST_LIST:
        lines.append(f"- and {len(items) - _LONGEST_LIST} more, in `evidence.json`")
    return "\n".join(lines)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _longer_than_any_in(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
