"""Holds a shell call to the command rules. Parsing takes time, so this is not for the engine."""

import re
from dataclasses import dataclass, replace

from ..._shell.commands import Command, is_finished, parse
from ..._shell.rules import CommandRules
from ..._shell.syntax import Unparsed
from ..._values.permissions import ToolCall

_INTERRUPT, _END_OF_INPUT = "\x03", "\x04"
_EDITING_KEYS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
# At a prompt, a tab completes a word, and these bring back an earlier line.
_RECALLS = re.compile(r"\t|![^\s=\"']|^\^", re.MULTILINE)


@dataclass(frozen=True)
class Checked:
    call: ToolCall
    """With its `commands`, as `approve` gets it."""
    refusal: str | None = None
    unfinished: str = ""
    """If the call types text: all that then waits in the shell for the rest of its command."""


def check_command(call: ToolCall, rules: CommandRules) -> Checked:
    if call.command is None:
        refusal = "Denied: the command is not known, so the rules cannot be applied to it."
        return Checked(replace(call, commands=None), refusal if rules else None)
    return _checked(call, rules, call.command, _commands(call.command))


def check_typing(call: ToolCall, rules: CommandRules, unfinished: str) -> Checked:
    """Judge text with what was typed before it, as if it ended here: closed input would run it."""
    typed = call.command or ""
    if typed in ("", _INTERRUPT, _END_OF_INPUT):
        return Checked(call, None, "" if typed == _INTERRUPT else unfinished)
    keys = typed.replace("\r", "\n").replace(f"\n{_END_OF_INPUT}", "\n")
    text = unfinished + keys
    if rules and _EDITING_KEYS.search(keys):
        return Checked(call, "Denied: keys that edit a line hide its command. Type plain text.")
    if _EDITING_KEYS.search(text) or _RECALLS.search(text):
        commands: tuple[Command, ...] | Unparsed = Unparsed("a tab, ! or ^ can change a typed line")
    else:
        commands = _commands(text)
    line_so_far = re.split(r"(?<!\\)\n", unfinished)[-1]
    checked = _checked(replace(call, command=line_so_far + typed), rules, text, commands)
    return replace(checked, unfinished="" if is_finished(text) else text)


def _commands(line: str) -> tuple[Command, ...] | Unparsed:
    try:
        return parse(line)
    except Unparsed as problem:
        return problem


def _checked(
    call: ToolCall, rules: CommandRules, line: str, commands: tuple[Command, ...] | Unparsed
) -> Checked:
    lists = None
    if not isinstance(commands, Unparsed):
        lists = tuple(tuple(word.text for word in command) for command in commands)
    return Checked(replace(call, commands=lists), rules.refusal(line, commands))
