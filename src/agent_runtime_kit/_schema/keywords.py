"""jsonschema's validators, with our own version of each keyword that could run without end.

Its patterns use `re`, its `uniqueItems` and `unevaluated...` take quadratic time, and it checks a
value against a `$ref` again on every way that leads there.
"""

import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, partial
from itertools import islice
from typing import Any

import attrs
from jsonschema import validators
from jsonschema.exceptions import ValidationError, best_match
from referencing.jsonschema import lookup_recursive_ref, specification_with

from .patterns import pattern_of
from .problems import MAX_PROBLEMS, Place, shorten
from .time_limit import check_time
from .wire import Schema

Errors = Iterator[ValidationError]
Problem = tuple[Place, str]

_followed: ContextVar[dict[object, list[Problem]] | None] = ContextVar("followed", default=None)


@cache
def bounded(dialect: Any) -> Any:
    """Return a validator class that is like `dialect`, and heeds the present time limit."""
    ours = {**_KEYWORDS, "$ref": partial(_ref, dialect.VALIDATORS["$ref"])}
    heeded = {keyword: ours[keyword] for keyword in ours.keys() & dialect.VALIDATORS.keys()}
    made = validators.extend(dialect, heeded)  # type: ignore[no-untyped-call]
    stock_evolve = made.evolve

    def evolve(self: Any, **changes: Any) -> Any:
        """Every step into a subschema passes here. One with a `$schema` gets a stock class."""
        check_time()
        evolved = stock_evolve(self, **changes)
        if type(evolved) is made:
            return evolved
        fields = {f.alias: getattr(evolved, f.name) for f in attrs.fields(made) if f.init}
        stock: Any = type(evolved)
        return bounded(stock)(**fields)

    made.evolve = evolve
    return made


def problems_of(validator: Any, value: Any, *, dynamic: bool) -> list[Problem]:
    """Return the first problems. With `dynamic` references, a verdict depends on the way there."""
    token = _followed.set(None if dynamic else {})
    try:
        return _first_problems(validator.iter_errors(value))
    finally:
        _followed.reset(token)


def _first_problems(errors: Errors) -> list[Problem]:
    nearest = (best_match([error]) or error for error in islice(errors, MAX_PROBLEMS + 1))
    return [(tuple(error.absolute_path), shorten(error.message)) for error in nearest]


def _ref(
    stock: Callable[..., Errors], validator: Any, ref: str, value: Any, node: Schema
) -> Errors:
    """Check each value once: a recursive union would else double the work at every level."""
    if (followed := _followed.get()) is None:
        return stock(validator, ref, value, node)
    key = (type(validator), id(node), id(value))  # Both objects outlive the check.
    if key not in followed:
        errors = list(islice(stock(validator, ref, value, node), MAX_PROBLEMS + 1))
        followed[key] = _first_problems(iter(errors))
    return (ValidationError(message, path=place) for place, message in followed[key])


def _pattern(validator: Any, pattern: str, value: Any, node: Schema) -> Errors:
    if isinstance(value, str) and not pattern_of(pattern).is_in(value):
        yield ValidationError(f"{shorten(value)!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Schema, value: Any, node: Schema) -> Errors:
    for pattern, schema in patterns.items() if isinstance(value, dict) else ():
        for name in filter(pattern_of(pattern).is_in, value):
            yield from validator.descend(value[name], schema, path=name, schema_path=pattern)


def _additional_properties(validator: Any, schema: Any, value: Any, node: Schema) -> Errors:
    if isinstance(value, dict) and schema is not True:
        others = [name for name in value if not _declares(node, name)]
        rule = "Additional properties are not allowed"
        if patterns := node.get("patternProperties"):
            rule += f" unless they match {' or '.join(map(repr, patterns))}"
        yield from _check_rest(validator, schema, value, others, rule)


def _unevaluated_properties(validator: Any, schema: Any, value: Any, node: Schema) -> Errors:
    if not isinstance(value, dict):
        return
    others = list(value)
    for _, part in _applying(validator, node, value):
        if "additionalProperties" in part or (part is not node and "unevaluatedProperties" in part):
            return
        others = [name for name in others if not _declares(part, name)]
    yield from _check_rest(validator, schema, value, others, "Other properties are not allowed")


def _unevaluated_items(validator: Any, schema: Any, value: Any, node: Schema) -> Errors:
    if not isinstance(value, list):
        return
    others = list(range(len(value)))
    for inner, part in _applying(validator, node, value):
        in_2019 = isinstance(part.get("items"), list)
        first = part["items"] if in_2019 else part.get("prefixItems", ())
        rest = "additionalItems" if in_2019 else "items"
        if rest in part or (part is not node and "unevaluatedItems" in part):
            return
        others = [at for at in others if at >= len(first)]
        if "contains" in part:
            others = [at for at in others if not _fits(inner, part["contains"], value[at])]
    yield from _check_rest(
        validator, schema, value, others, "Items at other places are not allowed"
    )


def _check_rest(validator: Any, schema: Any, value: Any, keys: list[Any], rule: str) -> Errors:
    if schema is not False:
        for key in keys:
            yield from validator.descend(value[key], schema, path=key)
    elif keys:
        listed = ", ".join(map(repr, keys[:MAX_PROBLEMS]))
        yield ValidationError(f"{rule} ({listed} {'were' if keys[1:] else 'was'} unexpected)")


def _declares(node: Schema, name: str) -> bool:
    patterns = map(pattern_of, node.get("patternProperties", ()))
    return name in node.get("properties", ()) or any(pattern.is_in(name) for pattern in patterns)


def _applying(validator: Any, node: Any, value: Any) -> Iterator[tuple[Any, Schema]]:
    """Yield a schema and those that it applies to the same value, each with its validator.

    A part that has to fit is not checked here, since its own keyword reports it.
    """
    if not isinstance(node, dict):
        return
    yield validator, node
    # jsonschema 4.26 has no public way to follow a reference from inside a keyword.
    resolver = validator._resolver
    targets = [resolver.lookup(node[key]) for key in ("$ref", "$dynamicRef") if key in node]
    if "$recursiveRef" in node and "$recursiveRef" in validator.VALIDATORS:
        targets.append(lookup_recursive_ref(resolver))
    for target in targets:
        inner = validator.evolve(schema=target.contents, _resolver=target.resolver)
        yield from _applying(inner, target.contents, value)

    options = [*node.get("anyOf", ()), *node.get("oneOf", ())]
    parts = [*node.get("allOf", ()), *(one for one in options if _fits(validator, one, value))]
    if "if" in node:
        chosen = ("if", "then") if _fits(validator, node["if"], value) else ("else",)
        parts += [node[key] for key in chosen if key in node]
    if isinstance(value, dict):
        parts += [one for name, one in node.get("dependentSchemas", {}).items() if name in value]
    specification = specification_with(validator.META_SCHEMA["$schema"])
    for part in parts:
        below = resolver.in_subresource(specification.create_resource(part))
        yield from _applying(validator.evolve(schema=part, _resolver=below), part, value)


def _fits(validator: Any, schema: Any, value: Any) -> bool:
    return next(validator.descend(value, schema), None) is None


def _unique_items(validator: Any, wanted: bool, value: Any, node: Schema) -> Errors:
    if wanted and isinstance(value, list):
        places: dict[str, int] = {}
        for at, item in enumerate(value):
            check_time()
            first = places.setdefault(json.dumps(_whole_numbers(item), sort_keys=True), at)
            if first != at:
                yield ValidationError(f"It has non-unique elements: [{at}] repeats [{first}]")
                return


def _whole_numbers(value: Any) -> Any:
    """Turn 1.0 into 1, so that equal values have the same JSON."""
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _multiple_of(validator: Any, step: float, value: Any, node: Schema) -> Errors:
    """Divide the numbers as they were written: in floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "unevaluatedItems": _unevaluated_items,
    "uniqueItems": _unique_items,
    "multipleOf": _multiple_of,
}
