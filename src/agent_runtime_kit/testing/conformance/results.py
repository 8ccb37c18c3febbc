"""What a tool returns reaches the model: long text, images and structured content."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

import pytest

from ... import AgentResult, PermissionProfile, ToolImage
from .. import CallTool, ModelRequest, Read, Reply, Shell, Step
from .cases import Cases
from .rig import READ_ONLY, Rig, marker, statuses
from .servers import needs_kits_client, odd_server
from .sessions import png


def _inline_limit(rig: Rig) -> int:
    if not (limit := rig.runtime().adapter.profile.max_tool_result):
        pytest.skip("This runtime passes results as they are.")
    return limit


def _file(result: str) -> str:
    found = re.search(r"is in (\S+) until", result)
    assert found, result[:200]
    return found[1]


def _store(rig: Rig, *content: dict[str, Any], **rest: Any) -> CallTool:
    (rig.outside / "result.json").write_text(json.dumps({"content": content, **rest}))
    return CallTool("odd/stored")


def _images(rig: Rig) -> int:
    """Count the PNG images in the last request, which must not be there as text."""
    start = base64.b64encode(png(0)[:9]).decode()
    assert start not in rig.tool_output
    return json.dumps(rig.request.body).count(start)


async def _follow(rig: Rig, steps: Iterator[Step], **fields: Any) -> AgentResult[Any]:
    """Run a script that can look at each result before its next step."""

    def script(request: ModelRequest) -> Step:
        return next(steps, Reply("Done."))

    rig.model.play(script)
    result = await rig.runtime().run(rig.task(**fields))
    assert result.is_success, result.error
    return result


class Results(Cases):
    async def test_a_result_within_the_limit_arrives_whole(self, rig: Rig) -> None:
        limit = _inline_limit(rig)
        texts = [
            "x " * (limit // 2 - 1) + "xy",
            "語" * (limit // 3),
            "1\n" * (limit // 2 - 1) + "2",
        ]

        def text(number: int) -> str:
            """Return a text."""
            return texts[number]

        await rig.done(*(CallTool("text", {"number": n}) for n in range(3)), tools=[text])
        assert [a in b for a, b in zip(texts, rig.request.tool_results, strict=True)] == [True] * 3

    async def test_field_case_long_results_go_to_files_that_a_read_only_task_can_read(
        self, rig: Rig
    ) -> None:
        limit, (first, middle, last, served) = _inline_limit(rig), (marker() for _ in range(4))
        needs_kits_client(rig)

        def report() -> str:
            """Return a report."""
            return f"{first}\n" + "a row\n" * 53_000 + f"{middle}\n" + "a row\n" * 54_000 + last

        def steps() -> Iterator[Step]:
            yield CallTool("report")
            yield Shell(f"grep -nv row {_file(rig.request.tool_results[0])}")
            rows = ("a served row of some length\n" * 1100, served, "\n" + "x" * 30_000)
            yield _store(rig, {"type": "text", "text": "".join(rows)})
            yield Shell(f"grep -v -e row -e xxx {_file(rig.request.tool_results[2])}")
            yield Shell(f"echo >> {_file(rig.request.tool_results[0])}")

        servers = [odd_server(rig)]
        result = await _follow(
            rig, steps(), tools=[report], mcp_servers=servers, permissions=READ_ONLY
        )
        short, found, short_served, found_served, _ = rig.request.tool_results
        assert (first in short, middle in short, last in short) == (True, False, True)
        assert max(len(short), len(short_served)) < limit
        assert f"53002:{middle}" in found
        assert served not in short_served
        assert served in found_served
        assert statuses(result) == ["ok", "ok", "ok", "ok", "error"]

    async def test_with_no_shell_the_read_tool_opens_a_long_result(self, rig: Rig) -> None:
        limit, middle = _inline_limit(rig), marker()

        def report() -> str:
            """Return a report."""
            row = "word " * 40 + "\n"
            return row * 40 + f"{middle}\n" + row * (limit // 200 - 35)

        def steps() -> Iterator[Step]:
            yield CallTool("report")
            yield Read(_file(rig.request.tool_results[0]))

        profile = PermissionProfile(filesystem="read-only", disallowed_tools=["shell"])
        await _follow(rig, steps(), tools=[report], permissions=profile)
        assert [middle in text for text in rig.request.tool_results] == [False, True]

    async def test_with_no_other_tool_the_model_can_read_all_of_one_long_line(
        self, rig: Rig
    ) -> None:
        limit, needle = _inline_limit(rig), marker()
        line = "".join(f"é{number}," for number in range(limit // 4))

        def report(huge: bool) -> str:
            """Return a report."""
            return "x" * 10_000_000 + needle + "x" * 10_000_000 if huge else line

        def steps() -> Iterator[Step]:
            yield CallTool("report", {"huge": True})
            yield CallTool("read_result", {"path": _file(rig.tool_output), "find": needle})
            yield CallTool("report", {"huge": False})
            path = _file(rig.request.tool_results[-1])
            yield CallTool("read_result", {"path": path})
            while more := re.search(r"with offset (\d+)", rig.request.tool_results[-1]):
                yield CallTool("read_result", {"path": path, "offset": int(more[1])})

        profile = PermissionProfile(mode="strict", allowed_tools=["report"])
        await _follow(rig, steps(), tools=[report], permissions=profile)
        short, found, _, *pages = rig.request.tool_results
        assert (needle in short, needle in found) == (False, True)
        parts = (re.search(r"([é\d,]+)\n\[Bytes", page) for page in pages)
        assert "".join(part[1] for part in parts if part) == line

    async def test_a_function_shows_images(self, rig: Rig) -> None:
        _inline_limit(rig)
        caption = marker()

        def screenshots() -> dict[str, Any]:
            """Take two screenshots."""
            return {"caption": caption, "shots": [ToolImage(png(0)), ToolImage(png(255))]}

        result = await rig.done(CallTool("screenshots"), tools=[screenshots])
        assert statuses(result) == ["ok"]
        assert caption in rig.tool_output
        assert _images(rig) == 2

    @pytest.mark.parametrize("is_error", [False, True])
    async def test_field_case_text_image_and_structured_content_all_arrive(
        self, rig: Rig, is_error: bool
    ) -> None:
        needs_kits_client(rig)
        text, structured = marker(), marker()
        image = {"data": base64.b64encode(png(0)).decode(), "mimeType": "image/png"}
        call = _store(
            rig,
            {"type": "text", "text": text},
            {"type": "image", **image},
            structuredContent={"key": structured},
            isError=is_error,
        )
        result = await rig.done(call, mcp_servers=[odd_server(rig)])
        assert statuses(result) == ["error" if is_error else "ok"]
        assert text in rig.tool_output
        assert structured in rig.tool_output
        assert _images(rig) == 1
