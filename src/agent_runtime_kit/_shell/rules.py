"""A task's command rules. An allow rule is taken literally, and a deny rule for what it means."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from .._values.errors import FieldError
from .._values.permissions import PermissionProfile
from .commands import Command
from .syntax import MAX_LINE, Unparsed
from .words import Word
from .wrappers import SEPARATORS, guessed, runs_text, with_wrapped

Rule = tuple[str, ...]


@dataclass(frozen=True)
class CommandRules:
    allowed: tuple[Rule, ...] = ()
    denied: tuple[Rule, ...] = ()
    denied_patterns: tuple[str, ...] = ()
    """Each is a whole command, in which `*` stands for any text. Only a repository has these."""

    @classmethod
    def of(cls, profile: PermissionProfile) -> Self:
        return cls(
            tuple(leading_words("allowed_commands", e) for e in profile.allowed_commands),
            tuple(leading_words("disallowed_commands", e) for e in profile.disallowed_commands),
        )

    def __bool__(self) -> bool:
        return bool(self.allowed or self.denied or self.denied_patterns)

    def refusal(self, line: str, commands: Sequence[Command] | Unparsed) -> str | None:
        """Return the reason for the model, if a line may not run."""
        if self and len(line) > MAX_LINE:
            return f"Denied: the command has more than {MAX_LINE:,} characters. Split it up."
        if rule := next(self._broken_rules(line, commands), None):
            return f"Denied: this task may not run `{rule}`, and this line runs it or could."
        if not self.allowed:
            return None
        listed = ", ".join(f"`{shlex.join(rule)}`" for rule in self.allowed)
        only = f"Every command in a line must start with one of: {listed}."
        if isinstance(commands, Unparsed):
            return f"Denied: the line's commands cannot be checked, because {commands}. {only}"
        for command in commands:
            if not any(command[: len(rule)] == tuple(map(Word, rule)) for rule in self.allowed):
                shown = " ".join(word.text for word in command)[:200]
                return f"Denied: `{shown}` is not allowed. {only}"
        return None

    def _broken_rules(self, line: str, commands: Sequence[Command] | Unparsed) -> Iterator[str]:
        if not (self.denied or self.denied_patterns):
            return
        parsed = () if isinstance(commands, Unparsed) else commands
        started = [wrapped for command in parsed for wrapped in with_wrapped(command)]
        if isinstance(commands, Unparsed) or any(map(runs_text, started)):
            # One word, such as `format`, is too common to be looked for everywhere.
            anywhere = {Word(rule[0]).program for rule in self.denied if len(rule) > 1}
            started += guessed(re.sub(r"""\\\n|["'\\]""", "", line), anywhere)
        started = list(dict.fromkeys(started))
        for rule in self.denied:
            if any(_denies(rule, command) for command in started):
                yield shlex.join(rule)
        texts = {
            " ".join([name, *(word.text for word in command[1:])])
            for command in (started if self.denied_patterns else ())
            for name in (command[0].text, command[0].program)
        }
        if isinstance(commands, Unparsed):
            texts.update(map(str.strip, re.split(SEPARATORS, line)))
        for pattern in self.denied_patterns:
            stars_only = re.sub(r"[?[]", r"[\g<0>]", pattern)
            # One with an operator or quotes, such as `curl * | sh`, is about the line as written.
            whole = [line.strip()] if re.search(r"""[;&|<>()`"']""", pattern) else []
            if any(fnmatchcase(text, stars_only) for text in (*whole, *texts)):
                yield pattern


def leading_words(field: str, entry: str) -> Rule:
    unquoted = re.sub(r"""'[^']*'|"[^"]*"|\\.""", "x", entry)
    try:
        words = tuple(shlex.split(entry.replace("\N{NO-BREAK SPACE}", " ")))
    except ValueError:
        words = ()
    if not words or not words[0] or re.search(r"[*;&|<>()`$\n]|^\s*\w+=", unquoted):
        raise FieldError(
            "permissions",
            f"{field} contains {entry!r}, but an entry must be the first words of one command, "
            "such as 'git diff'. Leave out wildcards, operators and variables: an entry already "
            "matches any further arguments.",
        )
    return words


def _denies(rule: Rule, command: Command) -> bool:
    """The program may have any path, and options may stand anywhere and in any order."""
    name, (program, *wanted) = command[0], rule
    named = name.program == program.rpartition("/")[2]
    if not named and (name.known is None or not wanted):
        return False
    # A computed name, as in `$GIT push`, counts only if the rest is spelled out.
    arguments = command[1:] if named else [Word(word.text) for word in command[1:]]
    operands = [word for word in wanted if not word.startswith("-")]
    options = {option for word in wanted for option in _options(word)}
    given = {option for word in arguments for option in _options(word.text)}
    return options <= given and _has_operands(operands, arguments)


def _options(word: str) -> list[str]:
    if re.fullmatch("-[A-Za-z]+", word):
        return [f"-{letter}" for letter in word[1:]]
    return [word, word.partition("=")[0]] if word.startswith("-") else []


def _has_operands(operands: Sequence[str], arguments: Sequence[Word]) -> bool:
    """Any word after an option may be its value, as in `git -C folder push`."""
    matched, may_be_value = {0}, False
    for word in arguments:
        if len(operands) in matched or not matched:
            break
        is_option = word.text.startswith(("-", "+"))
        further = {count + 1 for count in matched if word.could_be(operands[count])}
        matched = further | matched if is_option or may_be_value else further
        may_be_value = is_option and "=" not in word.text
    return len(operands) in matched
