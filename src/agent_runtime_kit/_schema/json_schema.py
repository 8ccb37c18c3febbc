"""A JSON Schema that the caller wrote: check it, link its references, and validate against it."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from jsonschema import FormatChecker, validators
from jsonschema.exceptions import ValidationError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT4, DRAFT6, DRAFT7, specification_with

from .keywords import bounded, problems_of
from .patterns import BadPattern, pattern_of
from .problems import Place, invalid, shorten, spell
from .source import Node, Source, UnusableSchema
from .time_limit import check_time
from .wire import Schema

# Draft 2020-12 would pass over the older `dependencies`, which its author meant to hold.
_UNSTATED = validators.extend(  # type: ignore[no-untyped-call]
    validators.Draft202012Validator,
    {"dependencies": validators.Draft7Validator.VALIDATORS["dependencies"]},
)
_DIALECTS = {
    "": _UNSTATED,
    "draft-04/": validators.Draft4Validator,
    "draft-06/": validators.Draft6Validator,
    "draft-07/": validators.Draft7Validator,
    "draft/2019-09/": validators.Draft201909Validator,
    "draft/2020-12/": validators.Draft202012Validator,
}
_ANNOTATIONS = {"description", "default", "examples", "contentEncoding", "contentMediaType"}
# Validators read these along with another keyword.
_COMPANIONS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
_CONDITIONS = {"if", "not", "contains", "minProperties"}
_CONDITIONS |= {"dependencies", "dependentRequired", "dependentSchemas"}
_ONE_SCHEMA = {"additionalProperties", "additionalItems", "items", "contains", "propertyNames"}
_ONE_SCHEMA |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
_SCHEMA_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems", "items"}
_SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_SCHEMA_MAPS |= {"$defs", "definitions"}
_TIME = r"\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)"
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

# A fixed list, so that a verdict does not depend on which packages happen to be installed.
_FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6"])
_PATTERN_FORMAT = FormatChecker([])


@_PATTERN_FORMAT.checks("regex", raises=BadPattern)
def _is_pattern(value: object) -> bool:
    check_time()
    return not isinstance(value, str) or bool(pattern_of(value))


@_FORMATS.checks("date-time", raises=ValueError)
def _is_date_time(value: object) -> bool:
    if not isinstance(value, str):
        return True
    text = value.upper()
    datetime.fromisoformat(text.replace(":59:60", ":59:59"))  # A leap second is valid.
    return bool(re.fullmatch(rf"\d{{4}}-\d\d-\d\dT{_TIME}", text))


@_FORMATS.checks("time", raises=ValueError)
def _is_time(value: object) -> bool:
    return not isinstance(value, str) or _is_date_time(f"2000-01-01T{value}")


@_FORMATS.checks("uuid")
def _is_uuid(value: object) -> bool:
    """jsonschema's own check also takes underscores, further hyphens and other scripts' digits."""
    return not isinstance(value, str) or bool(_UUID.fullmatch(value))


@_FORMATS.checks("uri")
def _is_uri(value: object) -> bool:
    return not isinstance(value, str) or bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*:\S*", value))


class JsonSchema:
    def __init__(self, text: str) -> None:
        schema = json.loads(text)
        self._dialect = _dialect(schema)
        schema.pop("$schema", None)
        self._require_valid(schema, ())
        self._specification = specification_with(self._dialect.META_SCHEMA["$schema"])
        # An empty registry, because the default one fetches remote references.
        validator = bounded(self._dialect)
        self._validator = validator(schema, registry=Registry(), format_checker=_FORMATS)
        self._dynamic = "$dynamicAnchor" in text or "$recursiveAnchor" in text
        self._plain: dict[int, dict[str, Any]] = {}
        self._references: list[tuple[Schema, str, Any, Place]] = []
        resolver = Registry().resolver_with_root(self._specification.create_resource(schema))
        root = self._simplify(schema, resolver, ())
        targets = self._link()
        conditional = any(not _CONDITIONS.isdisjoint(node) for node in self._plain.values())
        self.source = Source(root, lambda node: targets[id(node)], conditional=conditional)

    def check(self, value: Any) -> Any:
        try:
            problems = problems_of(self._validator, value, dynamic=self._dynamic)
        except BadPattern as error:  # Under a keyword that only a nested `$schema` heeds.
            problems = [((), f"The schema has a pattern that cannot be used ({error}).")]
        if problems:
            raise invalid(problems)
        return value

    def _require_valid(self, schema: object, place: Place) -> None:
        if error := best_match(_faults(self._dialect, schema)):
            error = next(iter(error.context), error)  # "Fits no alternative" would name no way out.
            where = spell((*place, *error.absolute_path))
            fault = shorten(error.message) + (f" ({error.cause})" if error.cause else "")
            raise UnusableSchema(f"it is invalid at {where}: {fault}. Correct it.")

    def _simplify(self, node: Any, resolver: Any, place: Place) -> Any:
        """Return a copy that holds only what this dialect heeds, in the words of 2020-12."""
        if not isinstance(node, dict):
            return node
        if id(node) in self._plain:
            return self._plain[id(node)]
        plain = self._plain[id(node)] = {}

        def below(part: Any, *steps: str | int) -> Any:
            # Only on the way down: a reference's target comes with its own `$id` applied.
            if not isinstance(part, dict):
                return part
            inner = resolver.in_subresource(self._specification.create_resource(part))
            return self._simplify(part, inner, (*place, *steps))

        for key, value in node.items():
            here = (*place, key)
            heeded = key in _ANNOTATIONS or _COMPANIONS.get(key, key) in self._dialect.VALIDATORS
            if "$ref" in node and self._specification in (DRAFT4, DRAFT6, DRAFT7):
                heeded = heeded and key in (*_ANNOTATIONS, "$ref")
            if not heeded:
                continue
            if key == "patternProperties":  # Draft 4 does not check these names.
                for name in value:
                    self._require_valid({"pattern": name}, here)
            if key in ("$ref", "$dynamicRef"):
                if not isinstance(value, str):  # Draft 4 does not check this.
                    raise UnusableSchema(f"it is invalid at {spell(here)}. Give a string.")
                self._references.append((plain, key, resolver, here))
            elif key in _SCHEMA_MAPS:
                value = {name: below(part, key, name) for name, part in value.items()}
            elif key in _SCHEMA_LISTS and isinstance(value, list):
                value = [below(part, key, at) for at, part in enumerate(value)]
            elif key in _ONE_SCHEMA:
                value = below(value, key)
            plain[key] = value
        rest = plain.pop("additionalItems", True)
        if isinstance(plain.get("items"), list):
            plain["prefixItems"], plain["items"] = plain["items"], rest
        return plain

    def _link(self) -> dict[int, Node]:
        targets = {}
        checked = set()
        while self._references:
            node, key, resolver, place = self._references.pop()
            try:
                found = resolver.lookup(node[key])
            except (Unresolvable, ValueError, TypeError):
                local = node[key].startswith("#")
                cause = "leads nowhere" if local else "is outside the schema and is never fetched"
                raise UnusableSchema(
                    f"the reference {node[key]!r} at {spell(place)} {cause}. "
                    "Put its target under $defs."
                ) from None
            target_place = tuple(node[key].partition("#")[2].split("/")[1:])
            if id(found.contents) not in checked:
                # It may lie under a keyword that the first check passed over.
                checked.add(id(found.contents))
                self._require_valid(found.contents, target_place)
            target = self._simplify(found.contents, found.resolver, target_place)
            if key == "$ref":
                targets[id(node)] = target
        return targets


def _dialect(schema: Schema) -> Any:
    if "$schema" not in schema:
        tuples = any(isinstance(node.get("items"), list) for node in _nodes(schema))
        return _DIALECTS["draft-07/"] if tuples else _UNSTATED
    named = str(schema["$schema"])
    found = re.fullmatch(r"https?://json-schema.org/(.*)schema#?", named)
    if not found or found[1] not in _DIALECTS:
        raise UnusableSchema(
            f"its $schema, {shorten(named)!r}, is not a known draft. Use draft 7 or 2020-12."
        )
    return _DIALECTS[found[1]]


def _nodes(node: object) -> Iterator[Schema]:
    if isinstance(node, dict):
        yield node
        for key, value in node.items():
            if key in _SCHEMA_MAPS and isinstance(value, dict):
                value = list(value.values())
            if key in _SCHEMA_MAPS | _SCHEMA_LISTS | _ONE_SCHEMA:
                for part in value if isinstance(value, list) else [value]:
                    yield from _nodes(part)


def _faults(dialect: Any, schema: object) -> Iterator[ValidationError]:
    checker = bounded(dialect)(dialect.META_SCHEMA, format_checker=_PATTERN_FORMAT)
    yield from checker.iter_errors(schema)
