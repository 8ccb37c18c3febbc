"""Read JSON as one of the caller's types, in bounded time.

Pydantic holds the GIL while it validates. That is brief, except in two places: a pattern that it
gives to `re`, and a union of recursive types, which doubles the work at every level. A type that
has either gets a validator of its own, built from an edited copy of its core schema.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, PydanticKnownError, SchemaValidator, core_schema

from .._import_lock import import_lock
from .pattern_syntax import with_pythons_meaning
from .problems import answer_time_limit, invalid
from .time_limit import OutOfTime, check_time, time_limit

if TYPE_CHECKING:
    from .patterns import Pattern

# These hold the caller's own values, or what validation does not read.
_NOT_SCHEMAS = {"default", "metadata", "serialization", "expected", "members", "config"}
_MAX_LISTED_ERRORS = 50_000
_SECONDS_FOR_DETAIL = 0.1
_NO_CHOICE = "no_choice_fits"
_ONE_ERROR = {"custom_error_type": _NO_CHOICE, "custom_error_message": "It fits no alternative."}
# A choice that never fits. Its call into Python looks at the time and lets other threads run.
_CLOCK_LABEL = "agent-runtime-clock"
_CLOCK = core_schema.chain_schema(
    [
        core_schema.with_default_schema(
            core_schema.none_schema(), default_factory=check_time, on_error="default"
        ),
        core_schema.int_schema(),
    ]
)


class TypedReader:
    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self._adapter = adapter
        self._validate = _Editor(brief=True).validator(adapter)

    def read(self, text: str) -> Any:
        """Return the value, or raise `InvalidAnswer`."""
        with answer_time_limit(len(text)):
            try:
                return self._validate(text)
            except ValidationError as error:
                found = _listed(error)
                if any(problem["type"] == _NO_CHOICE for problem in found):
                    found = self._in_detail(text) or found
                raise invalid((problem["loc"], problem["msg"]) for problem in found) from None
            except OutOfTime:
                raise
            except Exception as error:  # The type's own validator tripped over this value.
                raise invalid([((), f"{type(error).__name__}: {error}")]) from error

    def _in_detail(self, text: str) -> list[ErrorDetails]:
        """Say why each choice of a union failed, unless that list too doubles at every level."""
        validate = _Editor(brief=False).validator(self._adapter)
        with suppress(OutOfTime), time_limit(_SECONDS_FOR_DETAIL):
            try:
                validate(text)
            except ValidationError as error:
                return _listed(error)
        return []


def _listed(error: ValidationError) -> list[ErrorDetails]:
    if error.error_count() > _MAX_LISTED_ERRORS:  # Listing them would hold the GIL for long.
        message = f"It has {error.error_count():,} problems. Follow the schema."
        return [{"type": "too_many", "loc": (), "msg": message, "input": None}]
    found = error.errors(include_url=False, include_input=False, include_context=False)
    return [problem for problem in found if _CLOCK_LABEL not in problem["loc"]]


class _Editor:
    """With `brief`, a union that may be recursive gives one error, not those of its choices."""

    def __init__(self, *, brief: bool) -> None:
        self._brief = brief
        self._edits = 0
        self._references = 0

    def validator(self, adapter: TypeAdapter[Any]) -> Callable[[str], Any]:
        schema = self._copy(adapter.core_schema, {})
        if not self._edits:
            return adapter.validate_json
        # Or each model in the schema would use its class's validator, without the edits.
        return SchemaValidator(schema, _use_prebuilt=False).validate_json

    def _copy(self, node: Any, config: dict[str, Any]) -> Any:
        if type(node) in (list, tuple):
            return type(node)(self._copy(part, config) for part in node)
        if not isinstance(node, dict):
            return node
        if not isinstance(kind := node.get("type"), str):  # Fields or choices, by their names.
            return {name: self._copy(part, config) for name, part in node.items()}
        config, references = node.get("config", config), self._references
        node = {k: v if k in _NOT_SCHEMAS else self._copy(v, config) for k, v in node.items()}
        self._references += kind == "definition-ref"
        if kind == "union" and self._references > references:
            self._edits += 1
            error = _ONE_ERROR if self._brief and "custom_error_type" not in node else {}
            return {**node, **error, "choices": [(_CLOCK, _CLOCK_LABEL), *node["choices"]]}
        if kind == "str" and _uses_re(node, config):
            self._edits += 1
            return _with_bounded_pattern(node)
        return node


def _uses_re(node: dict[str, Any], config: dict[str, Any]) -> bool:
    """Pydantic's default engine is linear. A compiled pattern goes to `re` all the same."""
    engine = node.get("regex_engine", config.get("regex_engine"))
    pattern = node.get("pattern")
    return isinstance(pattern, re.Pattern) or (pattern is not None and engine == "python-re")


@cache
@import_lock()
def _pattern_compiler() -> "Callable[[str], Pattern]":
    from .patterns import pattern_of

    return pattern_of


def _with_bounded_pattern(node: dict[str, Any]) -> Any:
    written, ref = node.pop("pattern"), node.pop("ref", None)
    pattern = _pattern_compiler()(with_pythons_meaning(written))

    def match(text: str) -> str:
        if not pattern.is_in(text):
            context = {"pattern": getattr(written, "pattern", written)}
            raise PydanticKnownError("string_pattern_mismatch", context)
        return text

    # Pydantic matches after it strips and measures a string, and before it changes its case.
    before: Any = {**node, "to_lower": False, "to_upper": False}
    after: Any = node
    steps = [before, core_schema.no_info_plain_validator_function(match), after]
    return core_schema.chain_schema(steps, ref=ref)
