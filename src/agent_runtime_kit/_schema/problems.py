"""What is wrong with a model's value, in words that can go back to the model."""

import json
from collections.abc import Iterable
from itertools import islice

from pydantic import ValidationError

Place = tuple[str | int, ...]

_MAX_PROBLEMS = 10
_MAX_CHARACTERS = 300


class InvalidAnswer(ValueError):
    """An answer that does not fit. The message is bounded, and written for the model."""


def invalid(problems: Iterable[tuple[Place, str]]) -> InvalidAnswer:
    found = list(islice(problems, _MAX_PROBLEMS + 1))
    lines = [f"{shorten(spell(place))}: {shorten(text)}" for place, text in found[:_MAX_PROBLEMS]]
    if len(found) > _MAX_PROBLEMS:
        lines.append("There are further problems.")
    # A lone surrogate in a quoted value could not be sent on.
    return InvalidAnswer("\n".join(lines).encode(errors="backslashreplace").decode())


def from_pydantic(error: ValidationError) -> InvalidAnswer:
    found = error.errors(include_url=False, include_input=False, include_context=False)
    return invalid((problem["loc"], problem["msg"]) for problem in found)


def spell(place: Iterable[str | int]) -> str:
    return "$" + "".join(
        f".{part}" if str(part).lstrip("$").isidentifier() else f"[{json.dumps(part)}]"
        for part in place
    )


def shorten(text: str) -> str:
    """Cut the middle, because a validator's message quotes the value and then gives the rule."""
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
