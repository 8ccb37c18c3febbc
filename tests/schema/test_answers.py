import enum
import json
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator
from typing_extensions import TypedDict

from agent_runtime_kit import AgentTask
from agent_runtime_kit._schema import InvalidAnswer, contract_for, encode_answer, sample_answer
from agent_runtime_kit._values.errors import FieldError

DRAFT7 = "http://json-schema.org/draft-07/schema#"


class Level(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Tree(BaseModel):
    name: str = Field(min_length=6, alias="nodeName")
    children: list["Tree"] = []
    limit: int | None = 5


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: int | None


class Exact(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    pair: tuple[int, str]
    score: float = Field(gt=0, lt=1)


@dataclass
class Point:
    x: int
    level: Level = Level.LOW


class Row(TypedDict):
    note: NotRequired[str]
    owner: NotRequired[str | None]


@pytest.fixture(params=[True, False], ids=["strict", "loose"])
def contract(request):
    def build(wanted):
        field = "output_schema" if isinstance(wanted, dict) else "output_type"
        return contract_for(AgentTask("g", **{field: wanted}), strict=request.param)

    return build


def through(contract, value):
    return contract.parse(encode_answer(value, contract.wire_schema))


TYPED = [
    (Tree, Tree(nodeName="branch", children=[Tree(nodeName="little", limit=None)])),
    (list[Point], [Point(1, Level.HIGH)]),
    (Annotated[Cat | Dog, Field(discriminator="kind")], Dog(kind="dog", lives=None)),
    (Exact, Exact(day=date(2030, 1, 2), pair=(1, "a"), score=0.5)),
    (Row, {}),
    (Row, {"owner": None}),
    (dict[str, list[int]], {"_entries": [1], "": []}),
    (dict[int, Any], {1: {"a": [None]}}),
    (Level, Level.HIGH),
    (datetime, datetime(2030, 1, 2, tzinfo=UTC)),
    (UUID, UUID(int=5)),
    (Decimal, Decimal("0.10000000000000000000001")),
    (set[str], {"a"}),
    (int, 2**80 + 1),
    (int | None, None),
    (str, "plain"),
]


@pytest.mark.parametrize(("kind", "value"), TYPED)
def test_a_typed_value_comes_back_as_it_was(contract, kind, value):
    assert through(contract(kind), value) == value


@pytest.mark.parametrize("kind", [kind for kind, _ in TYPED])
def test_the_sample_is_a_valid_answer(contract, kind):
    made = contract(kind)
    value = made.parse(sample_answer(made.wire_schema))
    assert through(made, value) == value


def test_a_task_without_a_schema_has_no_contract():
    assert contract_for(AgentTask("g"), strict=True) is None


def test_a_contract_is_shared_and_its_schema_cannot_be_spoiled(contract):
    contract(Tree).wire_schema.clear()
    assert contract(Tree) is contract(Tree)
    assert contract(Tree).wire_schema["type"] == "object"


def test_unions_in_another_order_keep_their_own_meaning(contract):
    assert contract(float | Decimal).parse('{"_answer": "1.5"}') == 1.5
    assert contract(Decimal | float) is not contract(float | Decimal)


def test_strict_form_closes_objects_and_an_optional_field_comes_back_absent():
    inner = {"type": "object", "properties": {"note": {"type": "string", "maxLength": 3}}}
    schema = {"type": "object", "properties": {"inner": inner}, "required": ["inner"]}
    made = contract_for(AgentTask("g", output_schema=schema), strict=True)
    wire = made.wire_schema["properties"]["inner"]
    assert (wire["required"], wire["additionalProperties"]) == (["note"], False)
    assert '"maxLength": 3' in wire["properties"]["note"]["anyOf"][0]["description"]
    assert made.parse('{"inner": {"note": null}}') == {"inner": {}}
    with pytest.raises(InvalidAnswer, match=r"\$\.inner\.note: 'long' is too long"):
        made.parse('{"inner": {"note": "long"}}')


def test_a_property_that_only_a_condition_names_can_be_given(contract):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
    schema |= {"if": {"properties": {"ok": {"const": False}}}, "then": {"required": ["why"]}}
    made = contract(schema)
    assert through(made, {"ok": False, "why": "x"}) == {"ok": False, "why": "x"}
    with pytest.raises(InvalidAnswer, match="'why' is a required"):
        through(made, {"ok": False})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"items": [{"type": "integer"}], "additionalItems": False}, [1], [1, 2]),
        (
            {
                "$schema": DRAFT7,
                "$ref": "#/definitions/a~1b",
                "type": "string",
                "definitions": {"a/b": {"type": "integer"}},
            },
            1,
            [],
        ),
        ({"$ref": "#n", "maximum": 3, "$defs": {"x": {"$anchor": "n", "type": "integer"}}}, 3, 4),
        (
            {
                "$id": "https://schemas.invalid/root",
                "items": {"$ref": "leaf"},
                "$defs": {"x": {"$id": "leaf", "type": "boolean"}},
            },
            [True],
            [1],
        ),
        ({"$schema": DRAFT7.replace("7", "4"), "minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"dependencies": {"a": ["b"]}, "prefixItems": [False]}, {"a": 1, "b": 2}, {"a": 1}),
        (
            {
                "$id": "https://schemas.invalid/base.json",
                "$ref": "nested/foo.json",
                "$defs": {
                    "foo": {"$id": "nested/foo.json", "$ref": "./bar.json"},
                    "bar": {"$id": "nested/bar.json", "type": "number"},
                },
            },
            1,
            [],
        ),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"const": 2**53}, 2.0**53, 2.0**53 - 1),
        ({"const": 2.0**53}, 2**53, 2**53 + 1),
        ({"enum": [2**53, 2**53 + 1]}, 2**53 + 1, 2.0**53),
        ({"type": "string"}, "😀", "\ud83d"),
        ({"format": "uuid"}, str(UUID(int=5)), f"{UUID(int=5)}-"),
        (
            {"prefixItems": [{}], "contains": {"const": 2}, "unevaluatedItems": False},
            [1, 2],
            [2, 1],
        ),
        ({"type": "string", "format": "date-time"}, "2030-01-02T03:04:05Z", "2030-01-02"),
        ({"type": "string", "format": "date", "x-owner": "me"}, "2030-01-02", "2030-13-02"),
        ({"properties": {"$ref": {"const": {"$ref": "x"}}}}, {"$ref": {"$ref": "x"}}, {"$ref": 1}),
    ],
)
def test_a_schema_is_read_in_its_own_dialect(contract, schema, good, bad):
    assert through(contract(schema), good) == good
    with pytest.raises(InvalidAnswer):
        through(contract(schema), bad)


@pytest.mark.parametrize("text", ['```json\n{"x": 3.0}\n```', '```\r\n{"x": 3}```', ' {"x": 3}\n'])
def test_a_fence_is_fine_and_a_whole_float_is_an_integer(contract, text):
    value = contract({"type": "object", "properties": {"x": {"type": "integer"}}}).parse(text)
    assert repr(value) == "{'x': 3}"


@pytest.mark.parametrize(
    "answer",
    ["", "NaN", "-Infinity", "1e999", "9" * 5000, "[" * 150 + "]" * 150, "[" * 10**5],
    ids=lambda answer: answer[:9],
)
def test_a_wild_answer_fails_cleanly(contract, answer):
    with pytest.raises(InvalidAnswer):
        contract({}).parse(f'{{"_answer": {answer}}}')


@pytest.mark.parametrize("value", ["NaN", True])
def test_what_is_no_number_does_not_become_one(contract, value):
    with pytest.raises(InvalidAnswer):
        through(contract(list[float]), [value])


def test_a_long_chain_of_definitions_is_fine(contract):
    links = {
        f"n{n}": {"type": "object", "properties": {"next": {"$ref": f"#/$defs/n{(n + 1) % 300}"}}}
        for n in range(300)
    }
    made = contract({"$ref": "#/$defs/n0", "$defs": links})
    assert through(made, {"next": {}}) == {"next": {}}


def test_nested_unions_do_not_multiply(contract):
    schema = {"type": "string"}
    for _ in range(30):
        either = [{"required": ["x"]}, {"required": ["y"]}]
        schema = {"type": "object", "properties": {"a": schema}, "oneOf": either}
    made = contract(schema)
    assert len(json.dumps(made.wire_schema)) < 100_000
    assert through(made, {"x": 1, "a": {"y": None}}) == {"x": 1, "a": {"y": None}}


def test_a_rounded_integer_is_never_passed_on(contract):
    with pytest.raises(InvalidAnswer, match="as a string"):
        contract(Point).parse('{"x": 9007199254740993.0}')


@pytest.mark.parametrize("wanted", [list[int], {"type": "array", "items": {"type": "integer"}}])
def test_the_message_for_the_model_is_bounded(contract, wanted):
    with pytest.raises(InvalidAnswer) as caught:
        through(contract(wanted), ["x" * 10_000] * 200)
    assert str(caught.value).startswith("$[0]: ")
    assert len(str(caught.value)) < 4000


def test_a_validator_that_trips_makes_the_answer_invalid(contract):
    class Picky(BaseModel):
        name: str

        @field_validator("name")
        @classmethod
        def known(cls, name):
            return {"a": "a"}[name]

    with pytest.raises(InvalidAnswer, match="KeyError"):
        through(contract(Picky), {"name": "b"})


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (
            {"properties": {"a": {"type": "text"}}},
            r"\$\.properties\.a\.type: .* not one of .*'string'",
        ),
        ({"properties": {"a": {"pattern": "("}}}, r"invalid at \$\.properties\.a\.pattern"),
        ({"items": {"$ref": "#/$defs/gone"}}, r"at \$\.items\.\$ref leads nowhere"),
        ({"$ref": "#/other/x", "other": {"x": {"type": 1}}}, r"invalid at \$\.other\.x"),
        ({"anyOf": [{"$ref": "#"}]}, "leads back to itself"),
        ({"$schema": "https://schemas.invalid/mine"}, "draft 7 or 2020-12"),
        ({"const": {1, 2}}, "not JSON"),
        ({"const": "caf\udce9"}, "not JSON"),
        ({"allOf": [{"type": "string"}, {"type": "null"}]}, "no value can satisfy"),
        ({"allOf": [{"anyOf": [{"minimum": 1}, {"maximum": 2}]}] * 40}, "too many combinations"),
        (Callable[[], int], "output_type: .* has no JSON Schema"),
        (socket.socket, "output_type: .*socket.* has no JSON Schema"),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(contract, wanted, message):
    with pytest.raises(FieldError, match=message):
        contract(wanted)


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_remote_reference_is_refused_and_never_fetched(contract, keyword):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        with pytest.raises(FieldError, match="never fetched"):
            contract({"not": {keyword: address}})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_string_is_prose_unless_the_root_can_be_one(contract):
    assert encode_answer("hi", None) is None
    assert encode_answer("hi", contract(Point).wire_schema) is None
    assert encode_answer("hi", contract(list[str]).wire_schema) is None
    assert json.loads(encode_answer("hi", contract(Level).wire_schema)) == {"_answer": "hi"}
    assert encode_answer(Point(1), None) == '{"x": 1, "level": "low"}'


def test_a_missing_required_field_stays_invalid_when_encoded(contract):
    with pytest.raises(InvalidAnswer, match=r"\$\.lives: Field required"):
        through(contract(Dog), {"kind": "dog"})


def test_a_typed_task_does_not_import_jsonschema():
    code = (
        "import sys; from agent_runtime_kit import AgentTask\n"
        "from agent_runtime_kit._schema import contract_for\n"
        "contract_for(AgentTask('g', output_type=int), strict=True)\n"
        "assert 'jsonschema' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
