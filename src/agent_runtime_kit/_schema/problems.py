"""What is wrong with a model's value, in words that can go back to the model."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from pydantic import ValidationError

from .time_limit import OutOfTime, time_limit

Place = tuple[str | int, ...]

MAX_PROBLEMS = 10
_MAX_CHARACTERS = 300
_SECONDS = 2.0
_SECONDS_PER_CHARACTER = 1 / 25_000


class InvalidAnswer(ValueError):
    """An answer that does not fit. The message is bounded, and written for the model."""


@contextmanager
def answer_time_limit(characters: int) -> Iterator[None]:
    """Allow ample time for a check that is linear in the answer. To run out is to be invalid."""
    try:
        with time_limit(_SECONDS + characters * _SECONDS_PER_CHARACTER):
            yield
    except OutOfTime:
        raise InvalidAnswer(
            "The value could not be checked against the schema in time. Make sure that its "
            "strings match their patterns, and make it shorter or less deeply nested."
        ) from None


def invalid(problems: Iterable[tuple[Place, str]]) -> InvalidAnswer:
    found = list(islice(problems, MAX_PROBLEMS + 1))
    lines = [f"{shorten(spell(place))}: {shorten(text)}" for place, text in found[:MAX_PROBLEMS]]
    if len(found) > MAX_PROBLEMS:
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
