"""The model gets from the kit what it gets from the bare SDK, but for the listed differences."""

import json
import re
import shutil

import pytest
from openai_codex import Codex, CodexConfig, Sandbox

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.adapter import in_thread
from agent_runtime_kit.adapters.codex.profile import PROFILE
from agent_runtime_kit.testing import Edit, FullWindow, Read, Reply, Shell, Subagent, Write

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


@pytest.mark.parametrize("model", [None, "gpt-5.5"], ids=["code mode", "direct"])
async def test_the_model_gets_the_same_tools_and_prompt_as_from_the_bare_sdk(codex, model):
    def run_bare_sdk():
        config = CodexConfig(env=codex.model.options("codex")["env"])
        with Codex(config) as sdk:
            pipes = sdk._client._proc.stdout, sdk._client._proc.stderr
            place = {"cwd": str(codex.workspace), "sandbox": Sandbox.workspace_write}
            thread = sdk.thread_start(model=model, config={"web_search": "live"}, **place)
            answer = thread.run("Do the task.").final_response
        for pipe in pipes:
            pipe.close()
        return answer

    settings = f'analytics.enabled = false\nopenai_base_url = "{codex.model.url}/v1"\n'
    codex.config.write_text(f"{settings}features.plugins = false\n")
    codex.put(codex.home / "auth.json", json.dumps({"OPENAI_API_KEY": "made-up-key"}))
    codex.model.play(SCRIPT)
    answer, bare = await in_thread(run_bare_sdk), milestones(codex.model.requests)
    shutil.rmtree(codex.workspace)
    codex.workspace.mkdir()

    result = await codex.done(*SCRIPT, model=model, permissions=PermissionProfile(network=True))
    assert result.output == answer == "It is 2 now."
    assert [request.purpose for request in bare[2:]] == ["subagent", "subagent", "compaction"]
    for theirs, ours in zip(bare, milestones(codex.model.requests), strict=True):
        assert tools(ours) == {n: tool for n, tool in tools(theirs).items() if n not in LEFT_OUT}
        assert texts(ours) == [text for text in texts(theirs) if not text.startswith((*LEFT_OUT,))]
    assert all(reason in " ".join(PROFILE.limitations) for reason in LEFT_OUT.values())
