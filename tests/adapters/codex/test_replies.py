"""What the Responses API may send, through the real binary. The wire decides the outcome."""

from dataclasses import replace

import pytest

from agent_runtime_kit import Usage
from agent_runtime_kit.testing import Cut, Fail, Pause, Raw, Reply, ScriptedModel, Shell

pytestmark = pytest.mark.anyio


def in_stream(code, message="It failed."):
    error = {"code": code, "message": message}
    return Raw(events=[{"type": "response.failed", "response": {"error": error}}])


REFUSAL = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "refusal", "refusal": "No"}],
}
DECLINED = [
    {"type": "response.output_item.done", "item": REFUSAL},
    {"type": "response.completed", "response": {"id": "r"}},
]
NOT_IN_PLAN = "The 'gpt-none' model is not supported when using Codex with a ChatGPT account."


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Fail("quota"), "quota"),
        (in_stream("insufficient_quota"), "quota"),
        (Raw({"error": {"type": "usage_not_included", "message": "No."}}, status=429), "quota"),
        (in_stream("invalid_prompt", "Flagged as violating our usage policy."), "refusal"),
        (Raw(events=DECLINED), "refusal"),
        (Raw({"detail": NOT_IN_PLAN}, status=400), "model_not_found"),
        (Fail("model_not_found"), "model_not_found"),
    ],
)
async def test_a_lasting_failure_takes_one_request(codex, reply, kind):
    result = await codex.run(reply)
    assert (result.error_kind, len(codex.model.requests)) == (kind, 1)


async def test_a_subscriptions_limit_says_when_it_ends(codex):
    result = await codex.run(Fail("quota", retry_after=7200))
    assert (result.error_kind, result.retry_after) == ("quota", 7200)


async def test_passing_faults_reach_neither_codex_nor_the_session(codex):
    limited = in_stream("rate_limit_exceeded", "Rate limit reached. Please try again in 20ms.")
    faults = [limited, in_stream("server_error"), Cut()]
    result = await codex.done(Shell("echo x >> count"), *faults, Reply("Whole."))
    assert (result.output, (codex.workspace / "count").read_text()) == ("Whole.", "x\n")
    assert len({request.raw_body for request in codex.model.requests[1:]}) == 1


async def test_keep_alives_hold_off_the_stall_timeout(codex):
    def script(request):
        whole = ScriptedModel.render(Reply(), request)
        return replace(whole, events=[*[{"type": "keepalive"}, Pause(0.2)] * 15, *whole.events])

    codex.model.play(script)
    (await codex.runtime().run(codex.task(stall_timeout=2))).raise_for_failure()


async def test_the_priority_tier_costs_more(codex):
    async def cost(tier):
        def script(request):
            whole = ScriptedModel.render(Reply(usage=Usage(1000, 100)), request)
            whole.events[-1]["response"]["service_tier"] = tier
            return whole

        codex.model.play(script)
        return (await codex.runtime().run(codex.task(model="gpt-6.2-sol"))).usage.cost_usd

    assert await cost("priority") == pytest.approx(2 * await cost("default"))
