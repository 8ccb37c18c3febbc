"""Rewrite any schema into wire form.

A schema is first multiplied out into cases: lists of nodes that all apply, free of `$ref`, `allOf`,
`anyOf` and `oneOf`. Each case becomes one branch per type that it allows. A keyword that the wire
lacks moves into the description, so the wire only ever accepts more than the original. The one
exception is that strict form closes an object that lists properties and is silent about others.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

from .source import Node, Source, UnusableSchema
from .strict_limits import fit_enums, fit_nesting, require_size
from .time_limit import check_time
from .wire import (
    ABSENT,
    ANSWER,
    DEFS,
    ENTRIES,
    NULL_OMITS,
    RULES,
    Schema,
    Wire,
    branches,
    closed,
    json_type,
    parts,
)

Case = tuple[Schema, ...]

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_NUMBER_RULES = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"
_RULES = {
    "object": "minProperties maxProperties propertyNames patternProperties dependentRequired "
    "dependentSchemas dependencies unevaluatedProperties",
    "array": "minItems maxItems uniqueItems prefixItems contains minContains maxContains "
    "unevaluatedItems",
    "string": "format pattern minLength maxLength contentEncoding contentMediaType",
    "number": _NUMBER_RULES,
    "integer": _NUMBER_RULES,
}
_GENERAL_RULES = "not if then else"
_SHAPING = {"type", "enum", "const", "properties", "required", "additionalProperties", "items"}
_SHAPING.update(_GENERAL_RULES.split(), *(rules.split() for rules in _RULES.values()))
# The schema may become a tool's, whose own property names are held to this.
_ROOT_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_MAX_INLINE_ENUM = 20
_MAX_STEPS = 200_000


def rewrite(source: Source, *, strict: bool) -> Wire:
    """Return the wire schema, with the root wrapped unless it is one plain object."""
    try:
        if strict:
            return _strict_form(source)
        return _Rewriter(source, strict=False, null_may_omit=True).root()
    except RecursionError:
        raise UnusableSchema("its references nest too deeply. Flatten it.") from None


def _strict_form(source: Source) -> Wire:
    for null_may_omit in (True, False):
        shared = _Rewriter(source, strict=True, null_may_omit=null_may_omit).root()
        wire: Wire = json.loads(json.dumps(shared))  # Each part is edited where it stands.
        fit_enums(wire)
        if not any(_confusable(part, wire) for part in parts(wire) if "anyOf" in part):
            break
    fit_nesting(wire)
    require_size(wire)
    return wire


class _Rewriter:
    def __init__(self, source: Source, *, strict: bool, null_may_omit: bool) -> None:
        self._source = source
        self._strict = strict
        self._null_may_omit = null_may_omit
        self._defs: dict[str, Wire] = {}
        self._names: dict[tuple[object, ...], str] = {}
        self._uses: Counter[str] = Counter()
        self._shared: dict[int, str] = {}  # The names of the nodes that a $ref leads to.
        self._extras: dict[int, Schema] = {}
        self._unwritten: list[tuple[str, Callable[[], Wire]]] = []
        self._met: set[frozenset[int]] = set()
        self._steps = 0

    def root(self) -> Wire:
        options = self._options([self._source.root])
        if not options:
            raise UnusableSchema(
                "no value can satisfy it, because its rules contradict each other. Remove one."
            )
        while self._unwritten:  # Not by recursion: a chain of definitions can be long.
            later, write = self._unwritten.pop()
            self._defs[later] = write()
        name: str = options[0].get("$ref", "").removeprefix(DEFS)
        body = self._defs.get(name, options[0])
        names = body.get("properties", {})
        plain = ANSWER not in names and all(map(_ROOT_PROPERTY.fullmatch, names))
        if len(options) == 1 and body.get("type") == "object" and plain:
            root = _described(body, self._notes([self._source.root], options))
            if self._uses[name] == 1:
                del self._defs[name]
        else:
            root = closed({ANSWER: self._join([self._source.root], options)})
        return {**root, "$defs": self._defs} if self._defs else root

    def _cases(self, nodes: Sequence[Node], trail: tuple[int, ...] = ()) -> list[Case]:
        cases: list[Case] = [()]
        for node in nodes:
            if isinstance(node, bool):
                cases = cases if node else []
                continue
            if id(node) in trail:
                raise UnusableSchema(
                    "a $ref leads back to itself without going into the value. Put that $ref under "
                    "properties or items."
                )
            below = (*trail, id(node))
            joined = list(node.get("allOf", ()))
            if "$ref" in node:
                joined.append(target := self._source.follow(node))
                self._shared.setdefault(id(target), node["$ref"].rpartition("/")[2])
            factors: list[list[Case]] = [[(node,)], self._cases(joined, below)]
            for keyword in ("anyOf", "oneOf"):
                if keyword in node:
                    factors.append([c for one in node[keyword] for c in self._cases([one], below)])
            for factor in factors:
                self._steps += len(cases) * len(factor)
                if self._steps > _MAX_STEPS:
                    raise UnusableSchema("its unions have too many combinations. Simplify them.")
                cases = [case + more for case in cases for more in factor]
        return cases

    def _options(self, nodes: Sequence[Node]) -> list[Wire]:
        """Return a branch for each type of each case. None at all means that nothing fits."""
        options: list[Wire] = []
        for whole in self._cases(nodes):
            check_time()
            case = tuple({id(n): n for n in whole if not _SHAPING.isdisjoint(n)}.values())
            if not case and not self._strict:
                return [{}]
            shared = [self._shared[id(n)] for n in whole if id(n) in self._shared]
            name = shared[-1] if shared else None if case else "Any"
            # A property beside a union recurs in every branch. Nested, that would multiply.
            if (key := frozenset(map(id, case))) in self._met:
                name = name or "Part"
            self._met.add(key)
            inner = [n for n in whole if not any(n is outer for outer in nodes)]
            for kind, values in _types(case).items():
                if name and (kind in ("object", "array") or len(values or ()) > _MAX_INLINE_ENUM):
                    options.append(self._reference(name, case, kind, values, inner))
                else:
                    options.append(self._branch(case, kind, values, inner))
        return list({json.dumps(option): option for option in options}.values())

    def _reference(
        self, name: str, case: Case, kind: str, values: list[Any] | None, inner: list[Schema]
    ) -> Wire:
        texts = _descriptions(inner)
        key = (kind, *sorted(map(id, case)), *texts)
        if key not in self._names:
            name = re.sub(r"[^A-Za-z0-9_]", "", name) or "Root"
            name += "" if case else kind.title()
            while name in self._defs:
                name = f"{name}_{len(self._defs)}"
            self._names[key] = name
            self._defs[name] = {}
            self._unwritten.append((name, partial(self._branch, case, kind, values, inner)))
        self._uses[self._names[key]] += 1
        return {"$ref": DEFS + self._names[key]}

    def _branch(self, case: Case, kind: str, values: list[Any] | None, inner: list[Schema]) -> Wire:
        keywords = f"{_RULES.get(kind, '')} {_GENERAL_RULES}".split()
        rules = [{key: node[key] for key in keywords if key in node} for node in case]
        branch: Wire = {"type": kind}
        if kind in ("object", "array"):
            branch = self._object(case, values) if kind == "object" else self._array(case, values)
            rules.append({"enum": values} if values else {})
        elif values and kind != "null":
            branch["enum"] = values
        merged: Wire = {}
        for more in rules:
            if merged.keys().isdisjoint(more):
                merged |= more
            else:
                merged.setdefault("allOf", []).append(more)
        said = [RULES + json.dumps(merged, ensure_ascii=False)] if merged else []
        return _described(branch, [*_descriptions(inner), *said])

    def _array(self, case: Case, values: list[Any] | None) -> Wire:
        nodes = [] if values else [self._any_item(node) for node in case]
        return {"type": "array", "items": self._join(nodes, self._options(nodes))}

    def _any_item(self, node: Schema) -> Node:
        rest: Node = node.get("items", True)
        if "prefixItems" not in node:
            return rest
        full = node.get("maxItems", float("inf")) <= len(node["prefixItems"])
        return self._union(node["prefixItems"], [*node["prefixItems"], False if full else rest])

    def _any_extra(self, node: Schema) -> Node:
        rest: Node = node.get("additionalProperties", True)
        patterns = node.get("patternProperties")
        return self._union(patterns, [*patterns.values(), rest]) if patterns else rest

    def _union(self, owner: object, nodes: list[Node]) -> Schema:
        """Nodes are known by identity, so one that is made up here is made only once."""
        return self._extras.setdefault(id(owner), {"anyOf": nodes})

    def _object(self, case: Case, values: list[Any] | None) -> Wire:
        case = () if values else case
        required = dict.fromkeys(name for node in case for name in node.get("required", ()))
        declared = dict.fromkeys(name for node in case for name in node.get("properties", ()))
        properties = {}
        for name in declared | required:
            if name in (ENTRIES, ABSENT):
                raise UnusableSchema(f"the property name {name!r} is reserved. Rename it.")
            nodes = [_property(node, name) for node in case]
            options = self._options(nodes)
            if name not in required and not options:
                continue
            if name not in required and self._strict:
                options = self._omittable(nodes, options)
            properties[name] = self._join(nodes, options)

        if self._strict and not self._source.conditional and _lists_its_properties(case):
            return closed(properties)
        nodes = [self._any_extra(node) for node in case]
        options = self._options(nodes)
        if not self._strict:
            extra = self._join(nodes, options) if options else False
            branch: Wire = {"type": "object", "properties": properties, "required": list(required)}
            return branch if extra == {} else {**branch, "additionalProperties": extra}
        if options:
            entry = closed({"key": {"type": "string"}, "value": self._join(nodes, options)})
            about = "Further properties of this object, if any." if properties else "The entries."
            properties[ENTRIES] = {"type": "array", "items": entry, "description": about}
        return closed(properties)

    def _omittable(self, nodes: Sequence[Node], options: list[Wire]) -> list[Wire]:
        values = [option for option in options if option.get("type") != "null"]
        null_is_default = self._source.fills_defaults and any(
            not isinstance(node, bool) and node.get("default", ...) is None for node in nodes
        )
        if self._null_may_omit and (values == options or null_is_default):
            return [*values, {"type": "null", "description": NULL_OMITS}]
        marker = closed({ABSENT: {"type": "boolean", "enum": [True]}})
        return [*options, {**marker, "description": "This leaves the field out."}]

    def _join(self, nodes: Sequence[Node], options: list[Wire]) -> Wire:
        if not options:
            return {"type": "null", "description": "No value is allowed here."}
        notes = self._notes(nodes, options)
        # Strict mode allows nothing beside a $ref.
        alone = len(options) == 1 and not (notes and "$ref" in options[0])
        return _described(options[0] if alone else {"anyOf": options}, notes)

    def _notes(self, nodes: Sequence[Node], options: list[Wire]) -> list[str]:
        schemas = [node for node in nodes if not isinstance(node, bool)]
        notes = _descriptions(schemas)
        for node in schemas:
            if node.get("default") is not None:
                notes.append(f"Default: {json.dumps(node['default'], ensure_ascii=False)}")
            if node.get("examples"):
                notes.append(f"Examples: {json.dumps(node['examples'], ensure_ascii=False)}")
            if "oneOf" in node and "discriminator" not in node and len(options) > 1:
                notes.append("The value must fit exactly one of the alternatives.")
        return notes


def _types(case: Case) -> dict[str, list[Any] | None]:
    """Return the types that a case allows, each with its values where they are listed."""
    allowed = set(_TYPES)
    for node in case:
        named = node.get("type", _TYPES)
        kinds = {named} if isinstance(named, str) else set(named)
        allowed &= kinds | {"integer"} if "number" in kinds else kinds
    lists = [[node["const"]] for node in case if "const" in node]
    lists += [node["enum"] for node in case if "enum" in node]
    if not lists:
        allowed -= {"integer"} if "number" in allowed else set()
        return {kind: None for kind in _TYPES if kind in allowed}
    listed: dict[str, Any] = {}
    for value in min(lists, key=len):
        if json_type(value) in allowed:
            listed.setdefault(json_type(value), {})[json.dumps(value)] = value
    return {kind: list(values.values()) for kind, values in listed.items()}


def _property(node: Schema, name: str) -> Node:
    other = True if "patternProperties" in node else node.get("additionalProperties", True)
    found: Node = node.get("properties", {}).get(name, other)
    return found


def _lists_its_properties(case: Case) -> bool:
    more = ("additionalProperties", "patternProperties", "unevaluatedProperties", "propertyNames")
    invites_more = any(node.get(key, False) is not False for node in case for key in more)
    return any("properties" in node for node in case) and not invites_more


def _descriptions(nodes: Sequence[Schema]) -> list[str]:
    return list(dict.fromkeys(node["description"] for node in nodes if node.get("description")))


def _described(wire: Wire, notes: list[str]) -> Wire:
    if not notes:
        return wire
    return {**wire, "description": "\n".join([*notes, *_descriptions([wire])])}


def _confusable(union: Schema, root: Schema) -> bool:
    """Tell whether two branches look alike at a glance, so that a null inside has two readings."""
    options = branches(union, root)
    objects = [option["properties"] for option in options if option["type"] == "object"]

    def tagged_apart(one: Schema, other: Schema) -> bool:
        check_time()
        tags = [(one[name].get("enum"), other[name].get("enum")) for name in one]
        return any(a and b and set(a).isdisjoint(b) for a, b in tags)

    return sum(option["type"] == "array" for option in options) > 1 or any(
        one.keys() == other.keys() and not tagged_apart(one, other)
        for one, other in combinations(objects, 2)
    )
