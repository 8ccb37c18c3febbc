import re

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agent_runtime_kit._core.mcp.names import find_tool, tool_names
from agent_runtime_kit._core.mcp.schemas import wire_schema

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
TEXT = {"type": "string"}

names = st.text("ab_-./$é", max_size=4) | st.text("ab", min_size=1).map(lambda end: "x" * 70 + end)
KEYWORDS = (
    "type properties required items prefixItems anyOf oneOf allOf not enum description $ref $defs "
    "minimum exclusiveMinimum minLength multipleOf additionalProperties dependencies"
)
keywords = st.sampled_from(KEYWORDS.split())
values = st.recursive(
    st.sampled_from([None, True, -1, 2, "string", "object", "a b", "#/$defs/a"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(keywords | names, inner, max_size=3)
    ),
    max_leaves=10,
)


@quick
@given(st.sets(st.builds("{}/{}".format, st.sampled_from(["a", "a-b", "a_b", "7"]), names)))
def test_every_tool_gets_a_plain_name_of_its_own_that_a_script_finds(tools):
    wire = tool_names(tools, taken=["a__b"])
    assert len({*wire.values(), "a__b"}) == len(tools) + 1
    for tool, name in wire.items():
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,51}", name)
        assert find_tool(tool, [f"mcp__kit__{one}" for one in wire.values()]) == name


@quick
@given(st.dictionaries(keywords, values, max_size=4), st.dictionaries(names, values, max_size=4))
def test_any_schema_becomes_a_valid_object_that_keeps_every_parameter(rest, properties):
    wire, renamed = wire_schema({**rest, "properties": properties})
    Draft202012Validator.check_schema(wire)
    assert wire["type"] == "object"
    assert wire.keys().isdisjoint(("anyOf", "oneOf", "allOf", "not", "enum", "$ref"))
    assert all(re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) for name in wire["properties"])
    assert {renamed.get(name, name) for name in wire["properties"]} >= properties.keys()


def test_an_ordinary_schema_is_unchanged():
    schema = {
        "type": "object",
        "properties": {"to": {"$ref": "#/$defs/place"}, "n": {"type": "integer", "minimum": 1}},
        "required": ["to"],
        "additionalProperties": False,
        "$defs": {"place": {"anyOf": [TEXT, {"type": "null"}], "default": None}},
    }
    assert wire_schema(schema) == (schema, {})


def test_a_union_at_the_root_offers_the_parameters_of_every_branch():
    by_id, by_top = ({"properties": {name: TEXT}, "required": [name]} for name in ("id", "$top"))
    wire, renamed = wire_schema({"oneOf": [by_id, by_top]})
    assert (list(wire["properties"]), renamed) == (["id", "top"], {"top": "$top"})
    assert "required" not in wire
    assert "oneOf" in wire["description"]


def test_a_reference_follows_a_renamed_parameter():
    wire, _ = wire_schema({"properties": {"$a": TEXT, "b": {"$ref": "#/properties/$a"}}})
    assert wire["properties"]["b"] == {"$ref": "#/properties/a"}
