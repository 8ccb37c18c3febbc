"""The model gets from the kit what it gets from the bare SDK, but for the listed differences."""

import re
import shutil

import pytest
from openai_codex import Codex, CodexConfig, Sandbox

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.adapter import in_thread
from agent_runtime_kit.adapters.codex.profile import PROFILE
from agent_runtime_kit.testing import Edit, FullWindow, Raw, Read, Reply, Shell, Subagent, Write
from tests.adapters.codex.test_endpoint import LOGINS, internet  # noqa: F401
from tests.adapters.codex.test_images import IMAGE, TOOL, draw

pytestmark = pytest.mark.anyio

SCRIPT = [
    Write("price.py", "RATE = 1\n"),
    Subagent("Check the rate.", [Read("price.py"), Reply("It is 1.")]),
    Edit("price.py", "RATE = 1", "RATE = 2"),
    Shell("cat price.py"),
    FullWindow(),
    Reply("It is 2 now."),
]
# What the kit leaves out, and the words of the limitation that gives the reason.
LEFT_OUT = {
    "create_goal": "Goals are off",
    "get_goal": "Goals are off",
    "update_goal": "Goals are off",
    "request_user_input": "questions for the user",
    "request_user_input_async": "questions for the user",
    "<skills_instructions>": "Codex's own skills",
}
# Plugins and apps would come from OpenAI's servers, and the scripted model reads no zstd.
OFF = tuple(f"features.{name}=false" for name in ("plugins", "apps", "enable_request_compression"))
# Each side describes its own sandbox.
SANDBOXES = r"(?s)<permissions instructions>.*|You can read the workspace.*"
VARYING = (
    r"<permission_profile.*</permission_profile>|<subagents>[^<]*</subagents>",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|job_[0-9a-f]+",
    r'Chunk ID: \w+|Wall time:? [\d.]+|"nickname":"\w+"',
)


def tools(request):
    """Return each tool's definition. Those of code mode are sections of one description."""
    found = {}
    for item in (request.body, *request.body["input"]):
        for entry in item.get("tools", ()):
            for tool in entry.get("tools", [entry]):
                head, *sections = tool.get("description", "").split("\n### `")
                found[tool.get("name", tool["type"])] = {**tool, "description": head}
                found |= {section.partition("`")[0]: section.strip() for section in sections}
    return found


def texts(request):
    parts = [part for item in request.body["input"] for part in item.get("content") or ()]
    found = [request.body.get("instructions"), *(part.get("text") for part in parts)]
    found += (result for result in request.tool_results if '"timed_out"' not in result)
    plain = (re.sub(SANDBOXES, "", text or "") for text in found)
    return [re.sub("|".join(VARYING), "", text) for text in plain if text]


def milestones(requests):
    """Whether the main agent has to wait is a matter of timing, so its waits are left out."""
    main = [request for request in requests if request.purpose == "main"]
    return [main[0], main[-1], *(request for request in requests if request.purpose != "main")]


@pytest.mark.parametrize("login", ["saved key", "ChatGPT"])
@pytest.mark.parametrize("model", [None, "gpt-5.5"], ids=["code mode", "direct"])
async def test_the_model_gets_the_same_tools_and_prompt_as_from_the_bare_sdk(
    codex,
    internet,  # noqa: F811
    model,
    login,
):
    def run_bare_sdk():
        config = CodexConfig(config_overrides=OFF, env=internet.env)
        with Codex(config) as sdk:
            pipes = sdk._client._proc.stdout, sdk._client._proc.stderr
            place = {"cwd": str(codex.workspace), "sandbox": Sandbox.workspace_write}
            thread = sdk.thread_start(model=model, config={"web_search": "live"}, **place)
            answer = thread.run("Do the task.").final_response
        for pipe in pipes:
            pipe.close()
        return answer

    internet.set_up(LOGINS[login])
    codex.model.serve("/images/", Raw(IMAGE))
    script = [draw(model=model, call_id="logo"), *SCRIPT] if login == "ChatGPT" else SCRIPT
    codex.model.play(script)
    answer, bare = await in_thread(run_bare_sdk), milestones(codex.model.requests)
    shutil.rmtree(codex.workspace)
    codex.workspace.mkdir()

    online = PermissionProfile(network=True)
    result = await codex.done(*script, on=internet.runtime(), model=model, permissions=online)
    assert (TOOL in bare[0].tools) == (login == "ChatGPT")
    assert result.output == answer == "It is 2 now."
    assert [request.purpose for request in bare[2:]] == ["subagent", "subagent", "compaction"]
    for theirs, ours in zip(bare, milestones(codex.model.requests), strict=True):
        assert tools(ours) == {n: tool for n, tool in tools(theirs).items() if n not in LEFT_OUT}
        assert texts(ours) == [text for text in texts(theirs) if not text.startswith((*LEFT_OUT,))]
    assert all(reason in " ".join(PROFILE.limitations) for reason in LEFT_OUT.values())
