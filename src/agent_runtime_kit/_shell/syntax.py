"""The syntax tree of a line, and its tokens."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LINE = 500_000
# tree-sitter-bash 0.25 holds the interpreter's lock for a time that grows with their square.
MAX_PIPES = 1_000
_CPU_SECONDS = 2.0
_CHUNK = 512

_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|&>>?|<<[<-]?|[<>]&-?|>>|>\||<>|\(\(|[;&|<>()]")
_BRANCHES = frozenset(
    {
        *("list", "pipeline", "subshell", "compound_statement", "negated_command", "do_group"),
        *("command", "declaration_command", "unset_command", "variable_assignments"),
        *("redirected_statement", "file_redirect", "heredoc_redirect", "herestring_redirect"),
        *("if_statement", "elif_clause", "else_clause", "while_statement", "test_command"),
        *("unary_expression", "binary_expression", "parenthesized_expression"),
    }
)
_HEADERS = frozenset({"for_statement", "case_statement", "case_item", "function_definition"})


class Unparsed(ValueError):
    """It is not certain which commands a line starts. The message says why."""


class Role(Enum):
    OPERATOR = auto()
    COMMENT = auto()
    WORD = auto()
    KEYWORD = auto()
    """The grammar's own word, such as `then`, but also `export` or `=`."""
    HEADER = auto()
    """A word of `for x in a b`, `case x in a)` or `f()`, which is no part of a command."""


@dataclass(frozen=True)
class Token:
    start: int
    end: int
    role: Role


@cache
def load_grammar() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def deadline() -> float:
    return time.thread_time() + _CPU_SECONDS


def syntax_tree(line: str, until: float) -> "Node":
    """Return the root, whose byte offsets are the line's indexes. It may hold errors."""
    from tree_sitter import Parser

    if len(line) > MAX_LINE or line.count("|") > MAX_PIPES:
        raise Unparsed(f"it has more than {MAX_LINE:,} characters or {MAX_PIPES:,} of |")
    # To bash these are all parts of a word. The grammar takes some for spaces.
    source = re.sub(r"[^\t\n -~]", "%", line).encode()

    # Between two chunks, other threads get their turn.
    def read(offset: int, point: object) -> bytes:
        return source[offset : offset + _CHUNK] if time.thread_time() < until else b""

    root = Parser(load_grammar()).parse(read).root_node
    if time.thread_time() >= until:
        raise Unparsed("it is too complex")
    return root


def tokens(line: str, nodes: Sequence["Node"]) -> Iterator[Token]:
    """Yield the tokens below these nodes. Parts of a word that touch are one token."""
    held: Token | None = None
    for token in _leaves(line, nodes):
        if held and held.end == token.start and Role.OPERATOR not in (held.role, token.role):
            role = Role.HEADER if held.role is token.role is Role.HEADER else Role.WORD
            held = replace(held, end=token.end, role=role)
        else:
            yield from [held] if held else []
            held = token
    yield from [held] if held else []


def _leaves(line: str, nodes: Sequence["Node"]) -> Iterator[Token]:
    pending = [(node, False) for node in reversed(nodes)]
    while pending:
        node, in_header = pending.pop()
        start, end = node.start_byte, node.end_byte
        if node.type in _BRANCHES or node.type in _HEADERS:
            pending += [(child, node.type in _HEADERS) for child in reversed(node.children)]
            continue
        if node.type in ("heredoc_body", "heredoc_end"):
            continue
        while start < end and line[start] in " \t\n":
            start += 1
        if start == end:
            continue
        if node.type == "comment":
            role = Role.COMMENT
        elif (operator := _OPERATOR.match(line, start)) and operator.end() == end:
            role = Role.OPERATOR
        elif in_header and node.type != "variable_assignment":
            role = Role.HEADER
        else:
            role = Role.WORD if node.is_named else Role.KEYWORD
        yield Token(start, end, role)
