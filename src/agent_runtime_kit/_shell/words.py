"""Reads one word as bash does: its quotes, and the expansions that cannot hide a command."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .syntax import Unparsed

_NAME = r"(?:[A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*?$#!-])"
# Arithmetic evaluates what a variable holds, so `$((x))`, `${a[x]}` and `${!x}` can run commands.
_PARAMETER = rf"\$\{{(?!!)\#?{_NAME}(?:\[(?:[@*]|-?[0-9]+)\])?"
_NUMBERS = r"[-+*/% 0-9]"
_EXPANSIONS = rf"""
    (?P<computed>
        \${_NAME}
        | {_PARAMETER}(?::[ ]?-?[0-9]+(?::-?[0-9]+)?)?\}}
        | \$\(\((?:{_NUMBERS}|\({_NUMBERS}*\))*\)\)
    )
    | (?P<brace>{_PARAMETER}(?::?[-+?]|[\#%/^,]))
    | (?P<substitution>\$\((?!\()|`)
"""
_DOLLAR = r"\$(?![({\[]|\\\n)"
_BARE = rf"""
    | (?P<process>[<>]\()
    | \$?'(?P<single>(?<!\$')[^']*|[^'\\]*)'
    | (?P<coded>\$'(?:[^'\\]|\\.)*')
    | (?P<double>\$?")
    | \\(?P<escaped>[^\n])
    | (?P<wildcard>[*?\[{{])
    | (?P<text>[^ \t\n;&|<>()'"`\\$*?\[{{]+|{_DOLLAR}(?!'))
"""
_QUOTED = rf"""| (?P<close>") | \\\n | \\(?P<escaped>["$`\\]) | (?P<text>[^"$`\\]+|\\|{_DOLLAR})"""
_BODY = rf"| \\(?P<escaped>[$`\\\n]) | (?P<text>[^$`\\]+|\\|{_DOLLAR})"
_BRACED = r"""| (?P<close>\}) | (?P<text>[^'"`\\${}<>]+|\\[^\n])"""
_IN_WORD, _IN_QUOTES, _IN_BODY, _IN_BRACES = (
    re.compile(_EXPANSIONS + pieces, re.VERBOSE | re.DOTALL)
    for pieces in (_BARE, _QUOTED, _BODY, _BRACED)
)

Substitute = Callable[[int], int]
"""Reads the commands of the substitution that starts at an index, and returns where it ends."""


@dataclass(frozen=True)
class Word:
    text: str
    """Without its quotes. Expansions are as they were written."""
    known: str | None = None
    """If bash computes a part of the word, the text before that part."""

    @property
    def program(self) -> str:
        return self.text.rpartition("/")[2]

    def could_be(self, text: str) -> bool:
        return text == self.text or (self.known is not None and text.startswith(self.known))


def read_word(
    line: str, start: int, end: int, substitute: Substitute, *, heredoc: bool = False
) -> Word:
    parts: list[str] = []
    computed_from = end  # An index of `parts`, which has no more items than that.
    last_closer = {"[": line.rfind("]", start, end), "{": _last_brace_list(line, start, end)}
    within, at = [_IN_BODY if heredoc else _IN_WORD], start
    while at < end:
        if not (piece := within[-1].match(line, at, end)):
            raise Unparsed(f"{line[at : min(end, at + 30)]!r} is not understood")
        kind, text, after = piece.lastgroup, piece[piece.lastgroup or 0], piece.end()
        computed = kind in ("computed", "coded", "brace", "substitution", "process")
        if kind in ("substitution", "process"):
            after = substitute(at)
            text = line[at:after]
        elif kind == "wildcard":
            computed = last_closer.get(text, end) > at
        elif kind == "brace":
            within.append(_IN_BRACES)
        elif kind == "double":
            within.append(_IN_QUOTES)
        elif kind == "close":
            within.pop()
        if computed:
            computed_from = min(computed_from, len(parts))
        if kind and kind != "double" and (kind, text) != ("close", '"'):
            parts.append(text)
        at = after
    if at > end or len(within) > 1:
        raise Unparsed("a quote or a bracket is not closed")
    return Word("".join(parts), "".join(parts[:computed_from]) if computed_from < end else None)


def _last_brace_list(line: str, start: int, end: int) -> int:
    """Braces expand only around a comma or a range, unlike those of `{}` and `HEAD@{1}`."""
    closer = max(start, line.rfind("}", start, end))
    return max(line.rfind(",", start, closer), line.rfind("..", start, closer))
