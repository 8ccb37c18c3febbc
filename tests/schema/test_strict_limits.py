"""A schema past the limits of OpenAI's strict mode goes out within them, and keeps its meaning."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from agent_runtime_kit import AgentTask
from agent_runtime_kit._schema import InvalidAnswer, contract_for, encode_answer, sample_answer
from agent_runtime_kit._schema.wire import parts
from agent_runtime_kit._values.errors import FieldError


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def nested(levels, schema, value):
    for _ in range(levels):
        schema, value = record(inner=schema), {"inner": value}
    return schema, value


def strict(schema):
    return contract_for(AgentTask("g", output_schema=schema), strict=True)


def levels(node, root):
    if "$ref" in node:
        return levels(root["$defs"][node["$ref"].split("/")[-1]], root)
    if "anyOf" in node:
        return max(levels(option, root) for option in node["anyOf"])
    members = [*node.get("properties", {}).values(), *filter(None, [node.get("items")])]
    return 1 + max((levels(member, root) for member in members), default=0)


def assert_fits(schema, value):
    contract = strict(schema)
    wire = contract.wire_schema
    enums = [part["enum"] for part in parts(wire) if "enum" in part]
    names = [name for part in parts(wire) for name in part.get("properties", ())]
    literals = "".join([*names, *(str(one) for values in enums for one in values)])
    assert levels(wire, wire) <= 10
    assert sum(map(len, enums)) <= 1000
    assert all(len(values) <= 250 or len("".join(values)) <= 15_000 for values in enums)
    assert len(literals) <= 120_000 and set(literals).isdisjoint('"\n')
    text = encode_answer(value, wire)
    Draft7Validator(wire).validate(json.loads(text))
    assert contract.parse(text) == value
    contract.parse(sample_answer(wire))
    return contract


@pytest.mark.parametrize(
    ("enums", "values", "width"), [(1, 1200, 1), (3, 400, 1), (1, 300, 60), (4, 200, 200)]
)
def test_enums_past_a_limit_move_into_descriptions_and_are_still_checked(enums, values, width):
    listed = [str(number).zfill(width) for number in range(values)]
    fields = {f"field{n}": {"enum": listed} for n in range(enums)}
    value = {"tag": "a", **dict.fromkeys(fields, listed[-1])}
    contract = assert_fits(record(**fields, tag={"enum": ["a", "b"]}), value)
    assert contract.wire_schema["properties"]["tag"]["enum"] == ["a", "b"]
    assert json.dumps(contract.wire_schema).count(f'"{listed[-1]}') == enums
    with pytest.raises(InvalidAnswer, match="is not one of"):
        contract.parse(json.dumps(value | dict.fromkeys(fields, "other")))


def test_what_lies_too_deep_comes_as_json_text_or_as_it_is():
    schema, value = nested(13, {"type": "integer"}, 1)
    contract = assert_fits(schema, value)
    assert contract.parse(json.dumps(value)) == value
    for wrong in (nested(13, {}, "x")[1], nested(8, {}, {"_json_text": "{"})[1]):
        with pytest.raises(InvalidAnswer, match=r"^\$(\.inner)+: "):
            contract.parse(json.dumps(wrong))


def test_a_schema_within_the_limits_goes_out_whole():
    contract = assert_fits(*nested(9, {"type": "integer"}, 1))
    assert "_json_text" not in json.dumps(contract.wire_schema)


def test_a_name_that_must_be_escaped_stays_out_of_the_wire():
    assert_fits(record(**{'13"': {"type": "integer"}}), {'13"': 1})


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["optional", "array", "map", "union", "ref"]), max_size=16))
def test_any_mix_of_levels_fits(kinds):
    schema, value, defs = {"type": "integer"}, 1, {}
    for number, kind in enumerate(kinds):
        if kind == "optional":
            properties = {"given": schema, "absent": {"type": "string"}}
            schema, value = {"type": "object", "properties": properties}, {"given": value}
        elif kind == "array":
            schema, value = {"type": "array", "items": schema}, [value]
        elif kind == "map":
            schema, value = {"type": "object", "additionalProperties": schema}, {"key": value}
        elif kind == "union":
            schema = {"anyOf": [{"type": "string"}, schema]}
        else:
            defs[f"d{number}"], schema = schema, {"$ref": f"#/$defs/d{number}"}
    assert_fits({**record(top=schema), "$defs": defs}, {"top": value})


def test_too_many_properties_are_refused():
    with pytest.raises(FieldError, match="5,000 properties"):
        strict(record(**{f"{n:064}": True for n in range(2000)}))
