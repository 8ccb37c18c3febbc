"""The promise that a task's `output_type` or `output_schema` makes."""

import json
import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from .._import_lock import import_lock
from .._values.errors import FieldError
from .decode import MAX_DEPTH, Decoder
from .problems import InvalidAnswer, answer_time_limit, invalid, shorten
from .rewrite import rewrite
from .source import Source, UnusableSchema, first_sentence, source_of_type
from .time_limit import OutOfTime, time_limit
from .typed import TypedReader
from .wire import ANSWER, is_wrapper

if TYPE_CHECKING:
    from .._values.task import AgentTask
    from .json_schema import JsonSchema

MAX_ANSWER_CHARACTERS = 20_000_000
_SECONDS_FOR_A_SCHEMA = 10.0
_SECONDS_PER_CHARACTER = 1 / 10_000
_OPENING_FENCE = re.compile(r"```[A-Za-z0-9]*(?=[\s{\[])")


class OutputContract:
    def __init__(self, source: Source, check: Callable[[Any], Any], *, strict: bool) -> None:
        self._wire = rewrite(source, strict=strict)
        self._wire_text = json.dumps(self._wire, allow_nan=False)
        self._decoder = Decoder(self._wire, strict=strict)
        self._check = check

    @property
    def wire_schema(self) -> dict[str, Any]:
        """The schema for the vendor. A new copy each time, because tasks share a contract."""
        schema: dict[str, Any] = json.loads(self._wire_text)
        return schema

    def parse(self, text: str) -> Any:
        """Return the value of an answer in wire form, or raise `InvalidAnswer`."""
        try:
            value, schema = _load(text), self._wire
            if is_wrapper(schema):
                if not isinstance(value, dict) or ANSWER not in value:
                    raise invalid([((), f'Give an object with the answer in "{ANSWER}".')])
                value, schema = value[ANSWER], schema["properties"][ANSWER]
            with answer_time_limit(len(text)):
                return self._check(self._decoder.decode(value, schema))
        except RecursionError:
            raise InvalidAnswer(
                f"The answer is nested too deeply. Use fewer than {MAX_DEPTH} levels."
            ) from None
        except OverflowError:
            raise InvalidAnswer("The answer holds a number that is too large.") from None


def contract_for(task: "AgentTask[Any]", *, strict: bool) -> OutputContract | None:
    """Return the task's contract, if it asks for a typed answer."""
    if task.output_schema is not None:
        try:
            text = json.dumps(task.output_schema, allow_nan=False, ensure_ascii=False)
            text.encode()  # No vendor's connection carries a lone surrogate.
        except (TypeError, ValueError) as error:
            raise FieldError("output_schema", f"it is not JSON ({error}). Correct it.") from None
        return _for_schema(text, strict)
    if task.output_type is None:
        return None
    try:
        hash(task.output_type)
    except TypeError:
        return _for_type.__wrapped__(task.output_type, "", strict)
    # Unions in another order are equal, yet validate differently. Their spelling tells them apart.
    return _for_type(task.output_type, repr(task.output_type), strict)


@cache
@import_lock()
def _schema_reader() -> "type[JsonSchema]":
    from .json_schema import JsonSchema

    return JsonSchema


@lru_cache(maxsize=128)
def _for_schema(text: str, strict: bool) -> OutputContract:
    reader = _schema_reader()
    try:
        with time_limit(_SECONDS_FOR_A_SCHEMA + len(text) * _SECONDS_PER_CHARACTER):
            schema = reader(text)
            return OutputContract(schema.source, schema.check, strict=strict)
    except OutOfTime:
        raise FieldError("output_schema", "it takes too long to read. Simplify it.") from None
    except UnusableSchema as error:
        raise FieldError("output_schema", str(error)) from None
    except RecursionError:
        raise FieldError("output_schema", "it is nested too deeply. Flatten it.") from None


@lru_cache(maxsize=128)
def _for_type(output_type: Any, spelling: str, strict: bool) -> OutputContract:
    if isinstance(output_type, dict | str):
        raise FieldError(
            "output_type", "it is not a type. Pass a JSON Schema as output_schema instead."
        )
    try:
        adapter = TypeAdapter(output_type)
        source = source_of_type(adapter)
        return OutputContract(source, partial(_validate, TypedReader(adapter)), strict=strict)
    except UnusableSchema as error:
        raise FieldError("output_type", str(error)) from None
    except Exception as error:  # Building a schema runs the type's own hooks.
        raise FieldError(
            "output_type",
            f"{shorten(repr(output_type))} has no JSON Schema ({first_sentence(error)}). "
            "Use types that pydantic can read from JSON.",
        ) from error


def _validate(reader: TypedReader, value: Any) -> Any:
    # As JSON, so that a strict model still takes a date as text and a tuple as a list.
    return reader.read(json.dumps(value))


def _load(text: str) -> Any:
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise InvalidAnswer(f"The answer is over {MAX_ANSWER_CHARACTERS:,} characters. Shorten it.")
    text = text.strip()
    if (fence := _OPENING_FENCE.match(text)) and text.endswith("```"):
        text = text[fence.end() : -3]
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidAnswer(f"The answer is not JSON ({error}). Give the JSON alone.") from None
    except ValueError:
        raise InvalidAnswer("The answer holds a number with too many digits.") from None
