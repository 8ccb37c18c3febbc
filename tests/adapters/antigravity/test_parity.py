"""One realistic task on the bare SDK and through the kit. The profile states each difference."""

import json
import re

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.adapters.antigravity.profile import PROFILE
from agent_runtime_kit.testing import (
    CallTool,
    Edit,
    FullWindow,
    Read,
    Reply,
    Shell,
    Subagent,
    Write,
)
from tests.adapters.antigravity.bare import run_stock, stock_config

# What differs between any two runs: times, ids and temporary folders.
PER_RUN = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+(Z|[+-][\d:]+)|[0-9a-f-]{32,36}|[\w/.-]+/app\b")


def owner(name: str) -> str:
    """Name the team that owns a file."""
    return "payments"


def script():
    return [
        Write("app.py", "print(1 + 1)\n"),
        Read("app.py"),
        Edit("app.py", "1 + 1", "6 * 7"),
        Shell("printf %s $(cat app.py); exit 1"),
        CallTool("owner", {"name": "app.py"}),
        FullWindow(),  # The request for a summary holds all of the history so far.
        Subagent("Review it.", [Read("app.py"), Reply("It is fine.")]),
        Reply("It prints 42."),
    ]


def seen(request):
    """Return the tools, the prompt, the history and the settings."""
    body = json.loads(PER_RUN.sub("", json.dumps(request.body)))
    tools = {f["name"]: f for tool in body["tools"] for f in tool["functionDeclarations"]}
    settings = body["generationConfig"], body["toolConfig"]
    return tools, body["systemInstruction"]["parts"][0]["text"], body["contents"], settings


def test_the_model_gets_what_the_bare_sdk_gives_it(run, model, workspace, tmp_path):
    model.play(script())
    options = {"workspaces": [str(workspace)], "tools": [owner], "system_instructions": "Be brief."}
    run_stock(stock_config(model.url, tmp_path / "bare", **options), "Work.")
    bare = model.requests
    (workspace / "app.py").unlink()
    online = PermissionProfile(network=True)
    assert run(*script(), tools=[owner], system="Be brief.", permissions=online).is_success

    stated = " ".join(PROFILE.limitations)
    for purpose in ("main", "compaction", "subagent"):
        (their_tools, their_prompt, *their_rest), (tools, prompt, *rest) = (
            seen(next(request for request in requests if request.purpose == purpose))
            for requests in (bare, model.requests)
        )
        assert [name for name in their_tools.keys() ^ tools.keys() if name not in stated] == []
        assert "IsDaemon" in stated
        del tools["run_command"]["parametersJsonSchema"]["properties"]["IsDaemon"]
        # A function's schema is the kit's on every vendor, and forbids unknown arguments.
        del tools["owner"]["parametersJsonSchema"]["additionalProperties"]
        assert [name for name in tools if their_tools.get(name, tools[name]) != tools[name]] == []
        # The kit's lines follow the caller's.
        assert re.sub(r"(?s)(?<=Be brief.)\n\n.*(?=\n</user_system)", "", prompt) == their_prompt
        assert rest == their_rest
