"""Awkward schemas and signatures on the vendors' own binaries."""

import enum
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from agent_runtime_kit import AgentTask
from agent_runtime_kit.testing import CallTool, Reply, ScriptedModel
from tests.schema.test_strict_limits import nested

pytestmark = pytest.mark.parametrize("vendor", ["claude", "codex", "antigravity"])
BIG = 2**63 + 12345


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclass
class Cat:
    kind: Literal["cat"]
    born: date | None = None


@dataclass
class Dog:
    kind: Literal["dog"]


class Tree(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = []
    children: dict[str, "Tree"] = {}
    pair: tuple[Level, str] = (Level.LOW, "")
    limit: int | None = 5
    extra: Any = None


TREE = Tree(
    pets=[Cat("cat", date(2030, 1, 2)), Dog("dog")],
    children={"a b": Tree(limit=None, pair=(Level.HIGH, "é"))},
    extra={"deep": [1.5, None, {}]},
)
MODERN = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "x-owner": "me",
    "type": "object",
    "properties": {
        "first name": {"type": "string", "format": "email"},
        "point": {"type": "array", "prefixItems": [{"type": "integer"}, {"const": True}]},
        "owner": {"type": ["string", "null"]},
        "next": {"$ref": "#"},
    },
}
DEEP, DEEP_VALUE = nested(13, {"enum": ['13"', *map(str, range(1200))]}, '13"')
ANSWERS = {
    "deep": ({"output_schema": DEEP}, DEEP_VALUE),
    "model": ({"output_type": Tree}, TREE),
    "null": ({"output_type": list[int] | None}, None),
    "schema": ({"output_schema": MODERN}, {"point": [1, True], "next": {"owner": None}}),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_an_awkward_answer_arrives_whole(vendor, case, tmp_path):
    wanted, value = ANSWERS[case]
    with ScriptedModel([Reply(value)]) as model:
        task = AgentTask("g", working_directory=tmp_path, timeout=90, **wanted)
        result = model.runtime(vendor).run_sync(task)
    assert result.unwrap() == value
    assert len(model.requests) == 1


def test_awkward_arguments_arrive_whole(vendor, tmp_path):
    seen = []

    def plant(tree: Tree, day: date, /, schema: tuple[int, str], _loose=None, level=Level.LOW):
        seen.append((tree, day, schema, _loose))

    async def count(n: int):
        seen.append(n)

    def ping():
        seen.append("ping")

    arguments = {"tree": TREE.model_dump(mode="json"), "day": "2030-01-02", "schema": [3, "x"]}
    script = [
        CallTool("plant", {**arguments, "_loose": {"a": [None, 1]}}),
        CallTool("count", {"n": str(BIG)}),
        CallTool("ping"),
    ]
    with ScriptedModel(script) as model:
        task = AgentTask("g", working_directory=tmp_path, timeout=90, tools=[plant, count, ping])
        model.runtime(vendor).run_sync(task).raise_for_failure()
    assert repr(seen) == repr([(TREE, date(2030, 1, 2), (3, "x"), {"a": [None, 1]}), BIG, "ping"])


def test_a_large_integer_in_an_answer_is_exact_or_fails(vendor, tmp_path):
    task = AgentTask("g", working_directory=tmp_path, timeout=90, output_type=list[int])
    with ScriptedModel([Reply([BIG]), Reply([str(BIG)])]) as model:
        result = model.runtime(vendor).run_sync(task)
        if not result.is_success:
            assert (vendor, result.error_kind) == ("antigravity", "invalid_output")
            result = model.runtime(vendor).run_sync(task)
    assert result.unwrap() == [BIG]
