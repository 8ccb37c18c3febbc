"""The further commands that a line may lead to. Only deny rules look this far."""

import re
from collections.abc import Collection, Iterator, Sequence

from .commands import Command
from .words import Word

SEPARATORS = r"[;&|()`\n]"

# These run a command that is among their arguments.
_WRAPPERS = frozenset(
    {
        *("env", "sudo", "doas", "nice", "ionice", "nohup", "setsid", "stdbuf", "time", "timeout"),
        *("xargs", "unshare", "taskset", "strace", "busybox", "npx", "bunx", "uvx", "xvfb-run"),
    }
)
_RUNNERS = frozenset(
    {
        *(f"{tool} run" for tool in ("uv", "poetry", "pipenv", "pdm", "hatch", "conda", "pipx")),
        *(f"{tool} exec" for tool in ("npm", "pnpm", "yarn", "bundle")),
        *("pnpm dlx", "yarn dlx"),
    }
)
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
# These run text, which may be an argument or come from anywhere else in the line.
_SHELLS = frozenset(
    {"sh", "bash", "dash", "zsh", "ksh", "fish", "su", "watch", "parallel", "trap", "alias"}
)
_BEFORE_A_COMMAND = frozenset(
    {
        *(*_WRAPPERS, *_SHELLS, "eval", "exec", "command", "builtin", "coproc"),
        *("if", "then", "elif", "else", "while", "until", "do", "!", "echo", "printf", "which"),
    }
)
# How many words of a command are looked at, when many words may be its start.
_WINDOW = 100


def with_wrapped(command: Command) -> Iterator[Command]:
    yield command
    yield from (command[at : at + _WINDOW] for at in _starts(command, _WRAPPERS) if at)


def runs_text(command: Command) -> bool:
    program, arguments = command[0].program, (word.text for word in command[1:])
    if program in ("source", "."):
        return any(argument.startswith(("/dev/", "<(")) for argument in arguments)
    return program in _SHELLS or (program == "env" and any(a[:2] == "-S" for a in arguments))


def guessed(text: str, programs: Collection[str]) -> Iterator[Command]:
    """Yield what looks like a command in text without quotes. `programs` may start one anywhere."""
    words: list[Word] = []
    starts: set[int] = set()
    for part in re.split(SEPARATORS, text):
        found = [_word(word) for word in re.findall(r"[^\s<>{},]+", part)]
        starts.update(len(words) + at for at in _starts(found, _BEFORE_A_COMMAND))
        words += found
    for at, word in enumerate(words):
        name = _word(re.sub(r"^\w+=", "", word.text))
        if at in starts or name.program in programs:
            yield (name, *words[at + 1 : at + _WINDOW])


def _word(text: str) -> Word:
    return Word(text, text.partition("$")[0] if "$" in text else None)


def _starts(words: Sequence[Word], wrappers: Collection[str]) -> Iterator[int]:
    """A wrapper's command comes after its options, their values, numbers and variables."""
    is_due, before = True, Word("")
    for at, word in enumerate(words):
        if is_due:
            yield at
            is_setting = before.text.startswith("-") or re.match(r"[-\d$]|\w+=", word.text)
            is_due = word.program in wrappers or bool(at and is_setting) or "=" in word.text
        is_due = is_due or word.text in _FIND_ACTIONS or f"{before.program} {word.text}" in _RUNNERS
        before = word
