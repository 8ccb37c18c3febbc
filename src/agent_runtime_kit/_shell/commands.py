"""The commands that bash would start for a line, or `Unparsed` if that is not certain."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from .syntax import Role, Token, Unparsed, deadline, syntax_tree, tokens
from .words import Word, read_word

if TYPE_CHECKING:
    from tree_sitter import Node

Command = tuple[Word, ...]

_MAX_DEPTH = 30
_KEYWORDS = ("if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!")
_RESERVED = (*_KEYWORDS, "for", "select", "case", "esac", "in", "function", "coproc", "[[", "]]")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)\+?=")
# These choose the program that a name stands for, load code into it, or are evaluated by bash.
_STEERING = re.compile(
    r"PATH|HOME|ENV|SHELL(OPTS)?|EXECIGNORE|POSIXLY_CORRECT|PS[0-4]|PROMPT_COMMAND|S?RANDOM|OPTIND"
    r"|HISTCMD|MAILCHECK|SECONDS|BASH\w*|(DY)?LD_\w+|GIT_(EXTERNAL_DIFF|EXEC_PATH|SSH\w*|CONFIG\w*)"
)
_SETTERS = ("export", "declare", "typeset", "local", "readonly", "unset", "read", "getopts")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_SPACES = re.compile(r"(?:[ \t]|\\\n)*")
_BACKTICKS = re.compile(r"`([^`\\]*)`")
_DELIMITER = re.compile(r"""([\w.-]+)|\\([\w.-]+)|'([^'\n]+)'|"([^"\n\\$`]+)\"""")
_LINE = re.compile(r"[^\n]*")
_JOINED_LINE = re.compile(r"(?:[^\\\n]+|\\.?)*+", re.DOTALL)


def parse(line: str) -> tuple[Command, ...]:
    if "\0" in line:
        raise Unparsed("it has a NUL character")
    found: list[list[Word]] = []
    _read_line(line, found, deadline(), 0)
    return tuple(command for words in found for command in _started_by(tuple(words)))


def is_finished(text: str) -> bool:
    """Tell whether a shell that has read this text waits for a new command."""
    if text.endswith("\n") and not text.endswith("\\\n"):
        with suppress(Unparsed):
            return not syntax_tree(text, deadline()).has_error
    return False


def _started_by(command: Command) -> Iterator[Command]:
    """Yield a command, and the one that it has bash start if it is `exec` or its kin."""
    for _ in range(_MAX_DEPTH):
        name, *arguments = (word.text for word in command)
        if command[0].known is not None or name in ("eval", "let"):
            raise Unparsed(f"what {name[:50]!r} runs is computed")
        if name in _SETTERS:
            for argument in arguments:
                if not re.fullmatch("-[fprsvx]+", argument):
                    _check_variable(argument.partition("=")[0].removesuffix("+"))
        if name in ("printf", "test", "[") and any(a.startswith("-v") for a in arguments[:3]):
            raise Unparsed(f"{name} -v evaluates a variable's name")
        yield command
        if name not in ("exec", "command", "builtin") or arguments[:1] in ([], ["-v"], ["-V"]):
            return
        if arguments[0].startswith("-"):
            raise Unparsed(f"the options of {name} are not understood")
        command = command[1:]
    raise Unparsed("it is nested too deeply")


def _check_variable(name: str) -> None:
    if _STEERING.fullmatch(name) or not name.isidentifier():
        raise Unparsed(f"setting {name[:50]} can change what a command runs")


def _read_line(line: str, found: list[list[Word]], until: float, depth: int) -> None:
    root = syntax_tree(line, until)
    if root.has_error:
        raise Unparsed("its syntax is incomplete or not understood")
    _Script(line, root, found, until, depth).read(root.children, 0, len(line))


class _Script:
    """Reads the tokens of a line, or of one substitution in it."""

    def __init__(
        self, line: str, root: "Node", found: list[list[Word]], until: float, depth: int
    ) -> None:
        if depth > _MAX_DEPTH:
            raise Unparsed("it is nested too deeply")
        self._line, self._root, self._found = line, root, found
        self._until, self._depth = until, depth
        self._words: list[Word] | None = None
        """The command so far. None where a keyword may come, and empty after an assignment."""
        self._test: list[str] | None = None
        """The words of an open `[[`."""
        self._last = ""
        """The text of the token before."""
        self._redirection: str | None = None
        self._heredocs: list[tuple[re.Match[str], bool]] = []
        self._had_heredoc = False

    def read(self, nodes: Sequence["Node"], at: int, end: int) -> None:
        for token in tokens(self._line, nodes):
            at = self._skip_spaces(at, token.start, end)
            if at == token.start:
                self._take(token)
                at = token.end
            elif at < token.end:
                raise Unparsed("a here-document is not understood")
        if self._skip_spaces(at, end, end) != end or self._heredocs or self._test is not None:
            raise Unparsed("a here-document or a test is not closed")

    def _skip_spaces(self, at: int, goal: int, end: int) -> int:
        """Pass what lies between two tokens: spaces, line ends, and the here-documents after."""
        line = self._line
        while at < goal:
            spaces = _SPACES.match(line, at, goal)
            assert spaces
            if spaces[0] and not spaces[0].strip("\\\n") and line[spaces.end() :][:1].strip():
                raise Unparsed("a word is continued on the next line")
            if (at := spaces.end()) == goal:
                break
            if line[at] != "\n" or self._redirection:
                raise Unparsed(f"{line[at : at + 30]!r} is not understood")
            self._words, at = None, at + 1
            while self._heredocs:
                at = self._read_heredoc(*self._heredocs.pop(0), at, end)
        return at

    def _take(self, token: Token) -> None:
        text = self._line[token.start : token.end]
        if token.role is Role.COMMENT or text.startswith("#"):
            if "\n" in text or self._line[token.end : token.end + 1] not in ("", "\n"):
                raise Unparsed("a comment is not understood")
            return
        if token.role is Role.OPERATOR:
            self._take_operator(text)
        elif self._redirection:
            self._take_target(token, text)
        elif self._test is not None:
            self._take_tested(token, text)
        elif token.role is Role.HEADER:
            if self._words is not None:
                raise Unparsed(f"{text[:30]!r} is out of place")
            if self._last in ("for", "select"):
                _check_variable(text)
            self._word(token)
        elif self._words is None and text in _RESERVED:
            if token.role is not Role.KEYWORD or text not in (*_KEYWORDS, "[["):
                raise Unparsed(f"{text!r} is not understood here")
            self._test = [] if text == "[[" else None
        elif not self._is_timing(text):
            self._take_argument(token, text)
        self._last = text

    def _is_timing(self, text: str) -> bool:
        """`time` is a keyword, except after a pipe."""
        if self._words is not None or self._last in ("|", "|&"):
            return False
        return text == "time" or (self._last, text) in (
            ("time", "-p"),
            ("time", "--"),
            ("-p", "--"),
        )

    def _take_operator(self, text: str) -> None:
        if self._redirection or text == "((":
            raise Unparsed(f"{text!r} is not understood here")
        if text == ";" and self._depth and self._had_heredoc:  # Bash 5.2 drops it.
            raise Unparsed("a ; follows a here-document in a substitution")
        if self._test is not None:
            return
        if "<" in text or ">" in text:
            self._words = self._words or []
            self._redirection = None if text.endswith("&-") else text
        else:
            self._words = None

    def _take_argument(self, token: Token, text: str) -> None:
        words = self._words = self._words or []
        if self._line[token.end : token.end + 1] in ("<", ">"):
            if re.fullmatch("[0-9]{1,9}", text):
                return
            if text.startswith("{"):
                raise Unparsed(f"the redirection of {text[:30]} sets a variable")
        if not words and (assignment := _ASSIGNMENT.match(text)):
            _check_variable(assignment[1])
            self._word(token)
            return
        if not words:
            self._found.append(words)
        words.append(self._word(token))

    def _take_target(self, token: Token, text: str) -> None:
        operator, self._redirection = self._redirection, None
        if operator in ("<<", "<<-"):
            if not (delimiter := _DELIMITER.fullmatch(text)):
                raise Unparsed(f"the here-document's delimiter {text[:30]!r} is not plain")
            self._heredocs.append((delimiter, operator == "<<-"))
            self._had_heredoc = True
        elif operator in ("<&", ">&") and not re.fullmatch(r"-|[\w./][\w./-]*", text):
            raise Unparsed(f"bash expands the word after {operator} twice")
        else:
            self._word(token)

    def _take_tested(self, token: Token, text: str) -> None:
        assert self._test is not None
        if text != "]]":
            self._test.append(self._word(token).text)
            return
        words, self._test = ["", *self._test, ""], None
        for left, word, right in zip(words, words[1:], words[2:], strict=False):
            numbers = all(re.fullmatch(r"-?[0-9]+|\$[?#]", side) for side in (left, right))
            if word == "-v" or (word in _COMPARISONS and not numbers):
                raise Unparsed(f"[[ {word} ]] evaluates what a variable holds. Use [ ]")

    def _word(self, token: Token) -> Word:
        if self._heredocs and "\n" in self._line[token.start : token.end]:
            raise Unparsed("a word spans lines before a here-document")
        return read_word(self._line, token.start, token.end, self._substitute)

    def _read_heredoc(self, delimiter: re.Match[str], tabs: bool, start: int, end: int) -> int:
        expands, closer = delimiter.lastindex == 1, delimiter[delimiter.lastindex or 0]
        at = start
        while at < end:
            row = (_JOINED_LINE if expands else _LINE).match(self._line, at, end)
            assert row
            text = row[0].replace("\\\n", "")
            text = text.lstrip("\t") if tabs else text
            if text == closer:
                if expands:
                    read_word(self._line, start, at, self._substitute_in_heredoc, heredoc=True)
                return min(row.end() + 1, end)
            if self._depth and text.startswith(closer):
                break  # In a substitution, bash may take this for the end.
            at = row.end() + 1
        raise Unparsed(f"the here-document has no line that is only {closer[:30]!r}")

    def _substitute_in_heredoc(self, at: int) -> int:
        end = self._substitute(at)
        if "\n" in self._line[at:end]:  # Bash joins and trims these lines first.
            raise Unparsed("a substitution in a here-document spans lines")
        return end

    def _substitute(self, at: int) -> int:
        line, root, offset, depth = self._line, self._root, 0, self._depth + 1
        if line[at] == "`":
            if not (quoted := _BACKTICKS.match(line, at)):
                raise Unparsed("backticks are nested or hold a backslash. Use $(...)")
            _read_line(quoted[1], self._found, self._until, depth)
            return quoted.end()
        if not (node := _substitution(root, at)):
            # The grammar overlooks some, as on an indented line of a here-document.
            rest = _LINE.match(line, at)
            assert rest
            line, offset = rest[0], at
            root = syntax_tree(line, self._until)
            if not (node := _substitution(root, 0)):
                raise Unparsed(f"{line[:30]!r} is not understood")
        inner = _Script(line, root, self._found, self._until, depth)
        inner.read(node.children[1:-1], at - offset + 2, node.end_byte - 1)
        return offset + node.end_byte


def _substitution(root: "Node", at: int) -> "Node | None":
    opener = root.descendant_for_byte_range(at, at + 2)
    if opener and opener.type in ("$(", "<(", ">(") and opener.end_byte == at + 2:
        node = opener.parent
        if node and node.type.endswith("_substitution") and not node.has_error:
            return node
    return None
