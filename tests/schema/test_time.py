"""No schema and no answer can stop the program, or keep a thread busy for ever."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, WrapValidator

from agent_runtime_kit import AgentTask
from agent_runtime_kit._core.tools.functions import FunctionTool
from agent_runtime_kit._schema import InvalidAnswer, contract, contract_for, encode_answer, problems
from agent_runtime_kit._schema.source import stand_in_for
from agent_runtime_kit._values.errors import FieldError

WORDS = r"^(\w+\s?)*$"
GOOD = "Reworked the settings loader again and then rewrote its documentation"
BAD = f"{GOOD}."  # With `re`, each further letter doubles the time.
# The lookahead rules out the linear engine, and the rest defeats the other.
ENDLESS, BAIT = r"^(?=a)(a|aa)+$", "a" * 80 + "."
DRAFTS = [f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 6, 7)]
DRAFTS += [f"https://json-schema.org/draft/{n}/schema" for n in ("2019-09", "2020-12")]
NAMED = {"patternProperties": {WORDS: {"type": "integer"}}}


def check(wanted, value):
    field = "output_schema" if isinstance(wanted, dict) else "output_type"
    made = contract_for(AgentTask("g", **{field: wanted}), strict=False)
    return made.parse(encode_answer(value, made.wire_schema))


def assert_verdicts(wanted, good, bad, message):
    check(wanted, good)
    with pytest.raises(InvalidAnswer, match=message) as caught:
        check(wanted, bad)
    assert "in time" not in str(caught.value)


@pytest.fixture
def little_time(monkeypatch):
    monkeypatch.setattr(problems, "_SECONDS", 0.3)


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("place", ["root", "nested", "referenced"])
def test_a_pattern_that_backtracks_gets_its_verdict_in_every_dialect(draft, place):
    inner = {"$schema": draft, "pattern": WORDS, **NAMED, "additionalProperties": False}
    schema = {
        "root": inner,
        "nested": {"allOf": [inner]},
        "referenced": {"$ref": "#/$defs/inner", "$defs": {"inner": inner}},
    }[place]
    assert_verdicts(schema, GOOD, BAD, "does not match")
    assert_verdicts(schema, {GOOD: 1}, {BAD: 1}, "Additional properties are not allowed")
    assert_verdicts(schema, {GOOD: 1}, {GOOD: "1"}, "not of type 'integer'")


@pytest.mark.parametrize("draft", DRAFTS[3:])
@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": WORDS}},
        {**NAMED, "unevaluatedProperties": False},
        {"$ref": "#/$defs/named", "$defs": {"named": NAMED}, "unevaluatedProperties": False},
        {"anyOf": [NAMED, {"required": ["x"]}], "unevaluatedProperties": {"type": "null"}},
        {"if": {"required": [GOOD]}, "then": NAMED, "unevaluatedProperties": False},
    ],
)
def test_so_does_one_on_the_names_of_properties(draft, schema):
    assert_verdicts({"$schema": draft, **schema}, {GOOD: 1}, {GOOD: 1, BAD: 1}, "documentation\\.")


def test_a_pattern_that_would_defeat_any_backtracking_is_matched_in_linear_time():
    assert_verdicts({"pattern": "^(a|aa)+$"}, "a" * 10**6, "a" * 10**6 + ".", "does not match")


def test_draft_4_refuses_a_bad_pattern_for_names():
    with pytest.raises(FieldError, match="patternProperties"):
        check({"$schema": DRAFTS[0], "patternProperties": {"(": {}}}, {})


class Summary(BaseModel):
    model_config = ConfigDict(regex_engine="python-re", strict=True)
    type: str = Field(pattern=WORDS)
    day: date = date(2030, 1, 2)


class Report(BaseModel):
    default: Summary


@pytest.mark.parametrize("pattern", [WORDS, re.compile(WORDS)], ids=["text", "compiled"])
def test_a_types_pattern_gets_its_verdict_and_keeps_its_meaning(pattern):
    kind = Annotated[str, Field(pattern=pattern)]
    assert_verdicts(kind, GOOD + " é", BAD, "should match pattern")
    assert_verdicts(stand_in_for(TypeAdapter(kind)), GOOD + " é", BAD, "does not match")


def test_so_does_one_in_a_nested_model_that_asks_for_re():
    good = {"default": {"type": GOOD, "day": "2031-01-02"}}
    assert check(Report, good) == Report(default=Summary(type=GOOD, day=date(2031, 1, 2)))
    assert_verdicts(Report, good, {"default": {"type": BAD}}, r"\$\.default\.type: String should")


def test_a_string_is_matched_after_it_is_stripped_and_before_its_case_changes():
    rules = StringConstraints(pattern=re.compile("^[A-Z]+$"), strip_whitespace=True, to_lower=True)
    assert check(Annotated[str, rules], " AB ") == "ab"


def test_so_does_one_in_a_tools_parameter():
    def commit(message: Annotated[str, Field(pattern=re.compile(WORDS))]):
        return message

    assert FunctionTool.of(commit).bind({"message": GOOD})() == GOOD
    with pytest.raises(ValueError, match="should match pattern"):
        FunctionTool.of(commit).bind({"message": BAD})


class Sum(BaseModel):
    term: "Sum | Product | int"
    kind: Literal["sum"]


class Product(BaseModel):
    term: "Sum | Product | int"
    kind: Literal["product"]


def nested(depth, leaf):
    return {"term": nested(depth - 1, leaf), "kind": "product"} if depth else leaf


def test_a_recursive_union_of_types_reports_only_the_answers_own_faults():
    assert check(Product, nested(2, 1)) == Product.model_validate(nested(2, 1))
    with pytest.raises(InvalidAnswer) as caught:
        check(Product, nested(1, "x"))
    places = [line.partition(":")[0] for line in str(caught.value).splitlines()]
    assert places == ["$.term.Sum", "$.term.Product", "$.term.int"]
    with pytest.raises(InvalidAnswer, match=r"^\$(\.term)?: It (fits no|has [\d,]+ problems)"):
        check(Product, nested(14, "x"))


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
def test_a_recursive_union_in_a_schema_gets_its_verdict_at_any_depth(union):
    kinds = [
        {"type": "object", "properties": {"term": {"$ref": "#"}, "kind": {"const": kind}}}
        for kind in ("sum", "product")
    ]
    assert_verdicts({union: [*kinds, {"type": "integer"}]}, nested(95, 1), nested(95, "x"), r"\$")


def test_many_items_are_compared_without_trying_every_pair():
    items = [{"id": n} for n in range(20_000)]
    schema = {"uniqueItems": True, "contains": {}, "unevaluatedItems": False}
    assert_verdicts(schema, items, [*items, {"id": 7.0}], r"\[20000\] repeats \[7\]")


def test_items_are_equal_as_in_json():
    schema = {"uniqueItems": True}
    assert_verdicts(schema, [[1], [True], 0, False], [[1], [True], [1]], "non-unique")
    assert_verdicts(
        schema, [{"a": 1}, {"b": 1}], [{"a": 1, "b": 2}, {"b": 2, "a": 1}], "non-unique"
    )


def forgive(value, handler):
    with suppress(Exception):
        handler(value)
    return value


def doubling(depth):
    schema = {"type": "object"}
    for _ in range(depth):
        schema = {"anyOf": [schema], "unevaluatedProperties": False}
    return schema


@pytest.mark.parametrize(
    ("wanted", "value"),
    [
        ({"pattern": ENDLESS}, BAIT),
        ({"not": {"pattern": ENDLESS}}, BAIT),
        ({"items": {"not": {"pattern": ENDLESS}}}, ["a" * 24 + "."] * 500),
        ({"patternProperties": {ENDLESS: False}}, {BAIT: 1}),
        (doubling(40), {}),
        (Annotated[str, Field(pattern=re.compile(ENDLESS)), WrapValidator(forgive)], BAIT),
        (Product, nested(60, 1)),
    ],
    ids=["pattern", "negated", "in sum", "name", "nesting", "caught by the type", "union of types"],
)
def test_running_out_of_time_is_invalid_and_other_threads_go_on(little_time, wanted, value):
    turns = 0
    with ThreadPoolExecutor() as pool:
        verdict = pool.submit(check, wanted, value)
        while not verdict.done():
            time.sleep(0.001)
            turns += 1
    with pytest.raises(InvalidAnswer, match="could not be checked against the schema in time"):
        verdict.result()
    assert turns > 10


def test_a_schema_that_takes_too_long_to_read_is_refused(monkeypatch):
    monkeypatch.setattr(contract, "_SECONDS_FOR_A_SCHEMA", 0.1)
    monkeypatch.setattr(contract, "_SECONDS_PER_CHARACTER", 0)
    wide = {"anyOf": [{"minimum": n} for n in range(40)]}
    with pytest.raises(FieldError, match="takes too long to read"):
        check(json.loads(json.dumps({"allOf": [wide] * 3})), 1)
