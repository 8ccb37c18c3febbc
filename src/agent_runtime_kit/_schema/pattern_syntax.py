"""Spell an ECMA-262 pattern for RE2 and for `regex`. Syntax that only Python has is kept."""

import re
import sys
from enum import Enum, auto

_ESCAPE = r"""
    \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
    | \\u[0-9a-fA-F]{4} | \\u\{[0-9a-fA-F]{1,6}\} | \\c[A-Za-z] | \\[pPN]\{[^}]{1,100}\} | \\.
"""
_TOKEN = re.compile(
    rf"""
    \\k<\w{{1,100}}> | \\[1-9][0-9]?(?![0-9]) | {_ESCAPE}
    | \[\^\](?=[^\[\]]*\[(?!\]))          # Any character, as in [^]*[.]
    | \[\^?+\]?+(?:\\.|[^\]\\])*+\]       # A set. In Python, it can start with a bracket.
    | \[\^?\] | \[.*
    | \(\?\#[^)]*\)? | \(\?P?<(?![=!])\w{{1,100}}> | \(\?[aiLmsux-]{{1,20}}[:)] | \(\?
    | \{{(?:[0-9]{{1,10}}|[0-9]{{0,10}},[0-9]{{0,10}})\}}
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_SET = re.compile(rf"-?\\[dDsSwW]-? | {_ESCAPE}", re.VERBOSE | re.DOTALL)
_FLAGS = re.compile(r"\(\?([aiLmsux-]+)[:)]")
# It reads \12 as octal, finds \B inside UTF-8, and leaves unassigned characters out of \p{C}.
_MISREAD_BY_RE2 = re.compile(r"\\([1-9][0-9]?|[BCQ])|.*\\[pP]\{C\}.*", re.DOTALL)
_REFERENCE = re.compile(r"\\(?:k<(\w+)>|([1-9][0-9]?))")
_LETTERS = {"a": re.A, "i": re.I, "m": re.M, "s": re.S, "u": re.U, "x": re.X}
_CLASSES = {
    "d": ["09"],
    "w": ["09", "AZ", "__", "az"],
    "s": [
        *("\t\r", "  ", "\xa0\xa0", "\u1680\u1680", "\u2000\u200a", "\u2028\u2029"),
        *("\u202f\u202f", "\u205f\u205f", "\u3000\u3000", "\ufeff\ufeff"),
    ],
}
_EVERYTHING = f"\\x00-{chr(sys.maxunicode)}"


class Engine(Enum):
    LINEAR = auto()
    BACKTRACKING = auto()


class Syntax:
    def __init__(self, pattern: str) -> None:
        self._tokens: list[str] = _TOKEN.findall(pattern)
        self._flags = "".join(found[1] for t in self._tokens if (found := _FLAGS.fullmatch(t)))
        self.is_python = not set(self._flags).isdisjoint("aux")
        """It sets a flag that only Python has, such as `(?u)`, so it means what it does there."""

    @property
    def may_be_linear(self) -> bool:
        """RE2 refuses most of what it lacks, but gives some escapes a meaning of its own."""
        return not any(map(_MISREAD_BY_RE2.fullmatch, self._tokens))

    def spell(self, engine: Engine) -> str:
        if self.is_python and engine is Engine.BACKTRACKING:
            return "".join(map(_spell_python, self._tokens))
        return "".join(self._spell(token, engine) for token in self._tokens)

    def size(self, engine: Engine) -> int:
        """Estimate the parts of the compiled pattern. Each engine writes repetitions out."""
        groups: list[list[int]] = [[0]]
        for token in self._tokens:
            if token[0] == "(" and token[-1] != ")":
                groups.append([0])
            elif token == ")" and len(groups) > 1:
                inner = groups.pop()
                groups[-1].append(sum(inner))
            elif token == "+" or (token[0], token[-1]) == ("{", "}"):
                groups[-1][-1] = min(groups[-1][-1] * _copies(token, engine), sys.maxsize)
            else:
                groups[-1].append(1)
        return sum(map(sum, groups))

    def _spell(self, token: str, engine: Engine) -> str:
        linear = engine is Engine.LINEAR
        match token:
            case "." if "s" not in self._flags:
                return "[^\\n\\r\u2028\u2029]"
            case "$" if "m" in self._flags:
                return token
            case "$" | r"\Z" | r"\z":
                return r"\z" if linear else r"\Z"
            case r"\b" | r"\B":
                return token if linear else f"(?a:{token})"
            case r"\d" | r"\s" | r"\w":
                return f"[{_ranges(token[1])}]"
            case r"\D" | r"\S" | r"\W":
                return f"[^{_ranges(token[1].lower())}]"
            case "[^]":
                return f"[{_EVERYTHING}]"
            case "[]":
                return f"[^{_EVERYTHING}]"
        if token.startswith("["):
            return _IN_SET.sub(lambda found: _spell_in_set(found[0]), _spell_python(token))
        if token.startswith("{,"):
            return "{0" + token[1:]
        if reference := _REFERENCE.fullmatch(token):  # To a group that did not match, it is empty.
            group = reference[1] or reference[2]
            return rf"(?({group})\g<{group}>)"
        if linear and token.startswith("(?") and token.endswith(">"):
            return "(?:"  # RE2 is fastest with no groups to record.
        if linear and _FLAGS.fullmatch(token):
            return re.sub("[au]", "", token).replace("(?)", "")
        return _spell_escape(_spell_python(token))


def with_pythons_meaning(pattern: str | re.Pattern[str]) -> str:
    r"""Return a pattern of Python's with the flags that keep its meaning, such as that of \w."""
    if isinstance(pattern, str):
        return pattern if Syntax(pattern).is_python else f"(?u){pattern}"
    letters = "".join(letter for letter, flag in _LETTERS.items() if pattern.flags & flag)
    return f"(?{letters}){pattern.pattern}"


def _spell_python(token: str) -> str:
    """`regex` reads Python's syntax, but takes {e} for fuzzy matching and [:alpha:] for a class."""
    if token.startswith("["):
        return "[" + token[1:].replace("[:", r"[\:")
    return r"\{" if token == "{" else token


def _spell_in_set(token: str) -> str:
    if found := re.fullmatch(r"(-?)\\([dDsSwW])(-?)", token):
        return _ranges(found[2]) + (r"\-" if found[1] or found[3] else "")
    return r"\x08" if token == r"\b" else _spell_escape(token)


def _spell_escape(token: str) -> str:
    if token.startswith(r"\c") and len(token) == 3:
        return _literal(ord(token[2]) % 32)
    if token.startswith(r"\u{"):
        return _literal(int(token[3:-1], 16))
    if token.startswith(r"\u") and len(token) > 2:
        units = bytes.fromhex(token.replace(r"\u", ""))
        return _literal(ord(units.decode("utf-16-be", "surrogatepass")))
    return token


def _ranges(letter: str) -> str:
    """Return the inside of a set for a class such as \\d, or for its opposite, \\D."""
    ranges = [(ord(pair[0]), ord(pair[1])) for pair in _CLASSES[letter.lower()]]
    if letter.isupper():
        starts = [0, *(last + 1 for _, last in ranges)]
        ends = [*(first - 1 for first, _ in ranges), sys.maxunicode]
        ranges = list(zip(starts, ends, strict=True))
    return "".join(f"{_literal(first)}-{_literal(last)}" for first, last in ranges)


def _literal(code: int) -> str:
    return f"\\x{code:02x}" if code < 128 else chr(code)


def _copies(repetition: str, engine: Engine) -> int:
    """RE2 makes a copy for each turn that is allowed, and `regex` for each that is required."""
    least, is_range, most = ("1," if repetition == "+" else repetition[1:-1]).partition(",")
    if engine is Engine.LINEAR:
        return max(int(most or least or 0), 1)
    return max(int(least or 0) + bool(is_range), 1)
