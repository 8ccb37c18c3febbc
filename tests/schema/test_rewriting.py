"""Properties of the wire form, on generated schemas and values."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from agent_runtime_kit import AgentTask
from agent_runtime_kit._schema import InvalidAnswer, contract_for, encode_answer, sample_answer
from agent_runtime_kit._values.errors import FieldError

quick = settings(
    max_examples=250, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
NAMES = st.sampled_from(["a", "b", "c d", "_answer"])
SCALARS = st.sampled_from([None, True, False, 0, 1, 7, -2, 1.5, "", "a", "abc", "12", '3"'])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(NAMES | st.sampled_from(["_entries", "_absent"]), inner, max_size=2)
    ),
    max_leaves=4,
)
LEAVES = st.sampled_from(
    [
        True,
        False,
        {},
        {"type": "null"},
        {"type": "boolean"},
        {"type": "string", "minLength": 1},
        {"type": ["string", "null"]},
        {"type": "integer", "minimum": 1},
        {"type": "number"},
        {"type": "object"},
        {"not": {"type": "null"}},
        {"required": ["a"]},
    ]
) | st.builds(lambda values: {"enum": values}, st.lists(VALUES, min_size=1, max_size=3))


def compounds(inner):
    member = inner | st.just({"$ref": "#"})
    several = st.lists(inner, min_size=1, max_size=3)
    objects = st.fixed_dictionaries(
        {
            "type": st.sampled_from(["object", ["object", "null"]]),
            "properties": st.dictionaries(NAMES, member, max_size=3),
            "additionalProperties": st.just(False) | member,
        },
        optional={
            "required": st.lists(NAMES, max_size=1),
            "patternProperties": st.dictionaries(st.just("^a"), inner),
        },
    )
    arrays = st.fixed_dictionaries(
        {"type": st.just("array"), "items": member}, optional={"prefixItems": several}
    )
    joined = st.dictionaries(st.sampled_from(["anyOf", "oneOf", "allOf"]), several, max_size=1)
    alike = st.builds(lambda *options: {"anyOf": list(options)}, objects, objects)
    conditions = st.fixed_dictionaries({"if": inner, "then": inner})
    return objects | arrays | joined | alike | conditions


SCHEMAS = st.recursive(LEAVES, compounds, max_leaves=8).filter(lambda s: isinstance(s, dict))


def near(draw, schema, root, depth=0):
    """Draw a value that probably fits."""
    if isinstance(schema, bool) or depth > 5:
        return draw(VALUES)
    if "$ref" in schema:
        target = root if schema["$ref"] == "#" else root["$defs"][schema["$ref"].split("/")[-1]]
        return near(draw, target, root, depth + 1)
    for keyword in ("anyOf", "oneOf", "allOf"):
        if keyword in schema:
            return near(draw, draw(st.sampled_from(schema[keyword])), root, depth)
    if "enum" in schema:
        return draw(st.sampled_from(schema["enum"]))
    if "properties" in schema:
        extra = schema.get("additionalProperties", True)
        members = {**({"z": extra} if extra else {}), **schema["properties"]}
        names = [n for n in members if n in schema.get("required", ()) or draw(st.booleans())]
        return {name: near(draw, members[name], root, depth + 1) for name in names}
    if "items" in schema:
        members = [*schema.get("prefixItems", ()), schema["items"]][: draw(st.integers(0, 3))]
        return [near(draw, member, root, depth + 1) for member in members]
    fitting = {"null": None, "boolean": True, "string": "abc", "integer": 7, "number": 1.5}
    return fitting[kind] if (kind := str(schema.get("type"))) in fitting else draw(VALUES)


def contract_or_none(schema, strict):
    try:
        return contract_for(AgentTask("g", output_schema=schema), strict=strict)
    except FieldError as error:
        assert "no value can satisfy" in error.reason or "reserved" in error.reason
        return None


def assert_wire_form(node, strict):
    known = {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}
    assert node.keys() <= known | {"description", "$ref", "$defs"}
    assert "$ref" not in node or len(node) == 1
    if strict:
        assert node.keys() & {"type", "anyOf", "$ref"}
    if strict and node.get("type") == "object":
        assert node["additionalProperties"] is False
        assert node["required"] == list(node["properties"])
    parts = [*node.get("properties", {}).values(), *node.get("$defs", {}).values()]
    parts += [*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")]
    for part in parts:
        if isinstance(part, dict):
            assert_wire_form(part, strict)


@pytest.mark.parametrize("strict", [True, False])
@quick
@given(schema=SCHEMAS, data=st.data())
def test_every_valid_value_passes_the_wire_and_comes_back_unchanged(strict, schema, data):
    values = [near(data.draw, schema, schema) for _ in range(4)]
    valid = [value for value in values if Draft202012Validator(schema).is_valid(value)]
    if (contract := contract_or_none(schema, strict)) is None:
        assert not valid
        return
    wire = contract.wire_schema
    assert wire["type"] == "object"
    assert_wire_form(wire, strict)
    for value in valid:
        text = encode_answer(value, wire)
        Draft7Validator(wire).validate(json.loads(text))
        assert json.dumps(contract.parse(text), sort_keys=True) == json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("strict", [True, False])
@quick
@given(schema=SCHEMAS, data=st.data())
def test_whatever_the_model_sends_is_refused_or_valid(strict, schema, data):
    if (contract := contract_or_none(schema, strict)) is None:
        return
    wire = contract.wire_schema
    texts = [json.dumps(near(data.draw, wire, wire)), json.dumps(data.draw(VALUES))]
    for text in [*texts, sample_answer(wire)]:
        try:
            value = contract.parse(text)
        except InvalidAnswer:
            continue
        Draft202012Validator(schema).validate(value)


@pytest.mark.parametrize("awkward", ['13" laptop', "two\nlines", "C:\\temp"])
def test_an_enum_that_strict_mode_would_turn_down_moves_into_the_description(awkward):
    size = {"enum": [awkward, "other"]}
    schema = {"type": "object", "properties": {"size": size}, "required": ["size"]}
    contract = contract_or_none(schema, strict=True)
    on_the_wire = contract.wire_schema["properties"]["size"]
    assert "enum" not in on_the_wire
    assert json.dumps(size) in on_the_wire["description"]
    assert contract.parse(sample_answer(contract.wire_schema)) == {"size": awkward}
    with pytest.raises(InvalidAnswer):
        contract.parse('{"size": "neither"}')
    assert contract_or_none(schema, strict=False).wire_schema["properties"]["size"]["enum"]
