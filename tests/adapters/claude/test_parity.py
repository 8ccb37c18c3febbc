"""The model gets the tools and the prompt of the bare SDK, but for what the profile lists."""

import json
import re
import subprocess

import pytest

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.adapters.claude.profile import PROFILE
from agent_runtime_kit.testing import CallTool, Edit, Read, Reply, Shell, Subagent

LIMITATIONS = " ".join(PROFILE.limitations)
ONLINE = PermissionProfile(network=True)
# The bare SDK's switch for each difference in the prompt, and its words in the profile.
SWITCHES = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "memory",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "git status",
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "bundled skills",
}
STEPS = (
    CallTool("ToolSearch", {"query": "select:NotebookEdit"}),
    Subagent("Find the bug.", [Read("app.py"), Reply("It is in line 1.")]),
    Read("app.py"),
    Edit("app.py", "bug", "fix"),
    Shell("sleep 0.05; echo formatted >> app.py"),
    Shell("cat app.py"),
    Reply("Fixed."),
)

pytestmark = pytest.mark.parametrize("name", ["claude-opus-5-6", "claude-sonnet-4-6"])


@pytest.fixture
def stock(bare, model, workspace, name):
    subprocess.run(["git", "init", "-q", workspace], check=True)

    def play(*steps, **options):
        (workspace / "app.py").write_text("bug\n")
        preset = {"type": "preset", "preset": "claude_code", "append": "Be brief."}
        bare(*steps, model=name, system_prompt=preset, allowed_tools=["Bash", "Edit"], **options)
        (workspace / "app.py").write_text("bug\n")
        return model.requests

    return play


def lines(request):
    tools = [json.dumps(tool, sort_keys=True) for tool in request.body["tools"]]
    text = "\n".join((request.system, request.user_text, *request.tool_results, *tools))
    return set(
        re.sub(r"\b[0-9a-f]{17}\b|duration_ms: \d+|cc_version=\S+", "*", text).splitlines()
    ) - {""}


def test_each_tool_that_differs_is_listed_with_its_reason(run, stock, model, name):
    theirs = set(stock(tools=None)[0].tools)
    run(model=name, permissions=ONLINE)
    ours = set(model.requests[0].tools)
    assert {"Agent", "ToolSearch", "WebSearch"} <= ours & theirs
    assert [tool for tool in ours ^ theirs if not re.search(rf"\b{tool}\b", LIMITATIONS)] == []


def test_with_those_tools_only_the_sandboxs_description_differs(run, stock, model, name):
    assert [
        words for words in (*SWITCHES.values(), "attribution") if words not in LIMITATIONS
    ] == []
    theirs = stock(
        *STEPS,
        tools=list(PROFILE.tools),
        env=dict.fromkeys(SWITCHES, "1"),
        settings=json.dumps({"attribution": {"commit": "", "pr": ""}}),
    )
    result = run(*STEPS, model=name, system="Be brief.", permissions=ONLINE)
    assert [call.status for call in result.tool_calls] == ["ok"] * 7
    added = lines(model.requests[0]) - lines(theirs[0])
    about_the_sandbox = "workspace|hidden on purpose|this task|background command"
    assert [line for line in added if not re.search(about_the_sandbox, line)] == []
    for our_request, their_request in zip(model.requests, theirs, strict=True):
        # A subagent is given the task's system text too.
        assert (lines(our_request) ^ lines(their_request)) - {"Be brief."} == added
