"""Typed answers, checks of the work, and the repairs that follow them."""

import asyncio
import dataclasses
import datetime
import enum
from collections.abc import Iterator, Mapping
from typing import Any

import pytest
from pydantic import BaseModel, Field

from ... import AgentResult
from .. import Reply, Shell, Write
from .cases import Cases
from .rig import Rig, marker, names, quote, settle


class Severity(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Finding(BaseModel):
    line: int = Field(ge=1)
    severity: Severity
    seen: datetime.date
    note: str | None = None


@dataclasses.dataclass
class Tree:
    name: str
    children: list["Tree"]


_FINDING = {"line": 3, "severity": "high", "seen": "2026-01-02"}
_TYPED: dict[str, tuple[Any, Any, Any]] = {
    "model": (Finding, _FINDING, Finding.model_validate(_FINDING)),
    "list": (list[Finding], [_FINDING], [Finding.model_validate(_FINDING)]),
    "union": (int | Finding, 7, 7),
    "recursive": (
        Tree,
        {"name": "a", "children": [{"name": "b", "children": []}]},
        Tree("a", [Tree("b", [])]),
    ),
    "mapping": (dict[str, tuple[int, bool]], {"a": [1, True]}, {"a": (1, True)}),
    "null": (Finding | None, None, None),
}
_NESTED = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "x-owner": "tests",
    "type": "object",
    "properties": {
        "author": {
            "type": "object",
            "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
            "required": ["name"],
        }
    },
    "required": ["author"],
}


def _objects(schema: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, Mapping):
        if schema.get("type") == "object":
            yield schema
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _objects(part)


class Answers(Cases):
    @pytest.mark.parametrize("shape", _TYPED)
    async def test_a_typed_answer_comes_back_as_its_type(self, rig: Rig, shape: str) -> None:
        output_type, answer, expected = _TYPED[shape]
        result = await rig.done(Shell("touch ran"), Reply(answer), output_type=output_type)
        assert result.has_parsed_output
        assert result.unwrap() == expected
        assert len(rig.model.requests) == result.rounds == 2
        assert [audit.kind for audit in result.tool_calls] == ["shell"]

    async def test_field_case_a_nested_schema_with_an_optional_field(self, rig: Rig) -> None:
        async with rig.runtime() as runtime:
            for answer in ({"author": {"name": "Ada"}}, {"author": {"name": "Ada", "age": 36}}):
                result = await rig.done(Reply(answer), on=runtime, output_schema=_NESTED)
                assert result.parsed_output == answer
        objects = list(_objects(rig.request.schema))
        assert len(objects) >= 2
        for part in objects if self.strict_schema else ():
            assert part["additionalProperties"] is False
            assert set(part["required"]) == set(part["properties"])

    async def test_a_draft_7_schema_may_have_any_root(self, rig: Rig) -> None:
        schema = {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": {"word": {"type": "string", "pattern": "^[a-z]+$"}},
            "type": "array",
            "items": {"$ref": "#/definitions/word"},
            "uniqueItems": True,
        }
        result = await rig.done(Reply(["a", "a"]), Reply(["a", "b"]), output_schema=schema)
        assert (result.parsed_output, result.rounds) == (["a", "b"], 2)

    async def test_field_case_prose_for_a_schema_fails_after_the_repairs(self, rig: Rig) -> None:
        result = await rig.run(Reply("I would rather talk."), output_type=Finding, max_repairs=2)
        assert (result.finish_reason, result.error_kind) == ("failed", "invalid_output")
        assert not result.has_parsed_output
        assert len(rig.model.requests) == result.rounds == 3

    async def test_a_bad_answer_is_repaired_within_max_repairs(self, rig: Rig) -> None:
        steps = Reply(_FINDING | {"line": 0}), Reply(_FINDING)
        result = await rig.done(*steps, output_type=Finding, max_repairs=1)
        assert (result.unwrap().line, result.rounds) == (3, 2)
        result = await rig.run(*steps, output_type=Finding, max_repairs=0)
        assert (result.error_kind, len(rig.model.requests)) == ("invalid_output", 1)
        assert "line" in str(result.error)

    async def test_an_earlier_runs_answer_is_not_this_ones(self, rig: Rig) -> None:
        session = (await rig.done(Reply(_FINDING), output_type=Finding)).session_id or "none"
        prose = Reply("No answer this time.")
        result = await rig.run(prose, output_type=Finding, session_id=session, max_repairs=0)
        assert (result.error_kind, result.parsed_output) == ("invalid_output", None)

    async def test_a_large_integer_in_an_answer_is_never_rounded(self, rig: Rig) -> None:
        result = await rig.run(Reply([2**53 + 1]), output_type=list[int], max_repairs=0)
        assert result.parsed_output == [2**53 + 1] or result.error_kind == "invalid_output"

    async def test_a_remote_reference_is_refused(self, rig: Rig) -> None:
        await rig.refuses(rig.task(output_schema={"$ref": f"{rig.model.url}/s"}), "output_schema")

    async def test_verify_command_runs_confined_and_its_failure_goes_back(self, rig: Rig) -> None:
        check = f"touch {quote(rig.outside)}/made; echo $((6 * 7))-complaints; test -e fixed"
        steps = Reply("Done?"), Write("fixed", "x\n"), Reply("Done now.")
        result = await rig.done(*steps, verify_command=check)
        assert (result.output, result.rounds) == ("Done now.", 3)
        complaint = rig.model.requests[1].user_texts[-1]
        assert "42-complaints" in complaint
        assert "sandbox" in complaint
        assert names(rig.outside) == set()

    async def test_field_case_a_silent_check_ends_after_the_stall_timeout(self, rig: Rig) -> None:
        check = f"touch began; {rig.processes.sleep}"
        result = await asyncio.wait_for(rig.run(verify_command=check, stall_timeout=2), 30)
        assert (result.finish_reason, len(rig.model.requests)) == ("timed_out", 1)
        assert names(rig.workspace) == {"began"}
        assert await settle(lambda: not rig.processes.sleepers())

    async def test_a_check_that_prints_may_outlast_the_stall_timeout(self, rig: Rig) -> None:
        check = "for n in $(seq 12); do echo $n; sleep 0.25; done; touch ended"
        await rig.done(verify_command=check, stall_timeout=2)
        assert names(rig.workspace) == {"ended"}

    async def test_a_check_that_keeps_failing_fails_the_run(self, rig: Rig) -> None:
        result = await rig.run(verify_command="false", max_repairs=1)
        assert (result.finish_reason, result.error_kind) == ("failed", "verification")
        assert len(rig.model.requests) == 2

    async def test_verify_sees_the_typed_answer_and_its_text_goes_back(self, rig: Rig) -> None:
        complaint = marker()

        async def verify(result: AgentResult[Any]) -> str | None:
            return None if result.parsed_output == [2] else complaint

        result = await rig.done(Reply([1]), Reply([2]), output_type=list[int], verify=verify)
        assert (result.unwrap(), result.rounds) == ([2], 2)
        assert rig.model_saw(complaint)

    async def test_a_verify_that_raises_fails_the_run(self, rig: Rig) -> None:
        def verify(result: AgentResult[Any]) -> None:
            raise RuntimeError("The checker broke.")

        result = await rig.run(verify=verify)
        assert (result.finish_reason, len(rig.model.requests)) == ("failed", 1)
        assert "The checker broke." in str(result.error)
