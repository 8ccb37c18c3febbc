"""Generated images are metered and gated, and their files obey the boundary."""

import base64
import json
import re
import struct
import threading
import zlib

import pytest

from agent_runtime_kit import PermissionProfile, Usage
from agent_runtime_kit.testing import CallTool, Poll, Raw, Reply, Shell, Subagent
from tests.adapters.codex.test_endpoint import LOGINS, internet  # noqa: F401

pytestmark = pytest.mark.anyio

TOOL = "image_gen__imagegen"
# At $5, $8 and $30 for a million tokens of text, of images read and of images made.
USAGE = {
    "input_tokens": 3000,
    "input_tokens_details": {"text_tokens": 1000, "image_tokens": 2000},
    "output_tokens": 10_000,
}
DOLLARS = 0.005 + 0.016 + 0.3
FREE = Usage(input_tokens=0, output_tokens=0)
MODELS = pytest.mark.parametrize("model", [None, "gpt-5.5"], ids=["code mode", "direct"])


def png(pixel: bytes) -> bytes:
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(b"\0" + pixel), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


MADE, OWN = png(b"new"), png(b"own")
IMAGE = {"created": 1, "data": [{"b64_json": base64.b64encode(MADE).decode()}], "usage": USAGE}


def draw(*references, model=None, pragma="", **step):
    arguments = {"prompt": "A logo.", "referenced_image_paths": list(map(str, references))}
    if model:
        return CallTool(TOOL, arguments, **step)
    script = f"{pragma}\ngeneratedImage(await tools.{TOOL}({json.dumps(arguments)}));"
    return CallTool("exec", {"input": script}, **step)


def sent(codex):
    return [request for request in codex.model.other_requests if "/images/" in request.path]


def saved(codex):
    return sorted((codex.home / "generated_images").glob("*/*.png"))


def audits(result):
    return [(call.tool_name, call.status) for call in result.tool_calls]


@pytest.fixture
def chatgpt(codex, internet):  # noqa: F811
    internet.set_up(LOGINS["ChatGPT"])
    codex.model.serve("/images/", Raw(IMAGE))
    return internet.runtime()


@MODELS
async def test_an_image_is_made_priced_and_copied_from_where_the_model_is_told(
    codex, chatgpt, model
):
    def script(request):
        told = re.search(r" as (\S+\.png) by default", "".join(request.tool_results))
        if not told:
            return draw(codex.workspace / "own.png", model=model, usage=FREE)
        if len(request.tool_results) == 1:
            return Shell(f"cp {told[1]} logo.png; touch {told[1]} || echo read-only", usage=FREE)
        return Reply(usage=FREE)

    (codex.workspace / "own.png").write_bytes(OWN)
    codex.model.play(script)
    result = (await chatgpt.run(codex.task(model=model))).raise_for_failure()
    assert (codex.workspace / "logo.png").read_bytes() == MADE
    assert "read-only" in codex.request.tool_results[-1]
    [request] = sent(codex)
    assert request.path == "/backend-api/codex/images/edits"
    assert base64.b64encode(OWN) in request.raw_body
    assert audits(result) == [("imagegen", "ok"), ("exec_command", "ok")]
    assert [result.tool_calls[0].result_preview] == list(map(str, saved(codex)))
    assert (result.usage.total_tokens, result.rounds) == (13_000, 4)
    assert result.usage.cost_usd == pytest.approx(DOLLARS)


async def test_a_budget_holds_back_the_next_image(codex, chatgpt):
    twice = f"for (const n of [1, 2]) await tools.{TOOL}({{prompt: `Logo ${{n}}.`}});"
    result = await codex.run(CallTool("exec", {"input": twice}), on=chatgpt, budget_usd=0.25)
    assert (result.finish_reason, len(sent(codex))) == ("budget_exceeded", 1)


async def test_an_image_without_usage_ends_a_run_that_has_a_budget(codex, chatgpt):
    codex.model.serve("/images/", Raw({**IMAGE, "usage": None}))
    result = await codex.run(draw(), on=chatgpt, budget_usd=5)
    assert (result.finish_reason, len(codex.model.requests)) == ("budget_exceeded", 1)
    assert "reported no usage" in result.error


@MODELS
async def test_approve_and_the_boundary_decide_what_is_sent(codex, chatgpt, model):
    def approve(call):
        asked.append((call.tool_name, call.kind, call.paths))
        return False

    asked, own = [], codex.workspace / "own.png"
    for file in (own, codex.outside / "private.png"):
        file.write_bytes(OWN)
    (codex.workspace / "link.png").symlink_to(codex.outside / "private.png")
    paths = (own, codex.outside / "private.png", codex.workspace / "link.png")
    result = await codex.done(
        *(draw(path, model=model) for path in paths),
        on=chatgpt,
        model=model,
        approve=approve,
        permissions=PermissionProfile(hidden_paths=[codex.outside]),
    )
    assert asked == [("imagegen", "read", (own,))]
    assert (audits(result), sent(codex)) == ([("imagegen", "denied")] * 3, [])


@pytest.mark.parametrize("paths", [7, "own.png", [7, None]])
async def test_paths_of_the_wrong_form_fail_only_their_call(codex, chatgpt, paths):
    call = CallTool(TOOL, {"prompt": "A logo.", "referenced_image_paths": paths})
    result = await codex.done(call, on=chatgpt, model="gpt-5.5")
    assert (audits(result), sent(codex)) == ([("imagegen", "error")], [])


async def test_the_lists_take_the_tool_away(codex, chatgpt):
    without = PermissionProfile(disallowed_tools=["imagegen"])
    await codex.done(draw(), on=chatgpt, permissions=without)
    assert TOOL not in codex.request.tools
    assert "view_image" in codex.request.tools
    assert not sent(codex)


@pytest.mark.parametrize("readable", [[], ["/"]], ids=["default", "all readable"])
async def test_a_task_sees_its_sessions_images_and_no_others(codex, chatgpt, readable):
    look = Shell(f"find {codex.home} -name '*.png' -readable")
    fields = {"on": chatgpt, "permissions": PermissionProfile(readable_paths=readable)}
    async with chatgpt:
        first = await codex.done(draw(), **fields)
        [image] = saved(codex)
        await codex.done(look, **fields)
        assert image.name not in codex.tool_output
        await codex.done(look, draw(image), session_id=first.session_id, **fields)
    assert str(image) in codex.request.tool_results[-2]
    assert base64.b64encode(MADE) in sent(codex)[0].raw_body


async def test_without_a_shell_no_saved_image_can_be_read(codex, chatgpt):
    await codex.done(draw(), on=chatgpt)
    no_shell = PermissionProfile(disallowed_tools=["shell"])
    result = await codex.done(draw(*saved(codex)), draw(), on=chatgpt, permissions=no_shell)
    assert audits(result) == [("imagegen", "denied"), ("imagegen", "ok")]


async def test_the_main_agent_can_use_a_subagents_image(codex, chatgpt):
    result = await codex.done(
        Subagent("Draw a logo.", [draw()]),
        Shell(f"cp {codex.home}/generated_images/*/*.png logo.png"),
        on=chatgpt,
        isolated=True,
    )
    [audit] = [call for call in result.tool_calls if call.tool_name == "imagegen"]
    assert (audit.status, audit.agent_id) == ("ok", saved(codex)[0].parent.name)
    assert [str(artifact.path) for artifact in result.artifacts] == ["logo.png"]


async def test_a_slow_image_is_one_call_however_often_the_model_polls(codex, chatgpt):
    def slowly(request):
        polled.wait(60)
        return Raw(IMAGE)

    def script(request):
        if not request.tool_results:
            return draw(pragma='// @exec: {"yield_time_ms": 10}')
        polls.extend([request] * bool(sent(codex)))
        if len(polls) == 3:
            polled.set()
        return Poll(0.05) if request.command_running else Reply()

    polled, polls = threading.Event(), []
    codex.model.serve("/images/", slowly)
    codex.model.play(script)
    result = (await chatgpt.run(codex.task())).raise_for_failure()
    assert audits(result) == [("imagegen", "ok")]


@pytest.mark.parametrize(
    ("status", "error"),
    [(429, {"type": "usage_limit_reached"}), (400, {"code": "moderation_blocked"})],
    ids=["quota", "moderation"],
)
async def test_a_refused_image_fails_only_its_call(codex, chatgpt, status, error):
    codex.model.serve("/images/", Raw({"error": {**error, "message": "No."}}, status=status))
    result = await codex.done(draw(), Reply("No logo."), on=chatgpt)
    assert (result.output, audits(result)) == ("No logo.", [("imagegen", "error")])
    assert "image generation failed" in codex.tool_output
    assert len(sent(codex)) == 1
