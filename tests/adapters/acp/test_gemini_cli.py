"""What the conformance suite cannot ask of every agent, on the real Gemini CLI."""

import json
import shlex
import shutil
import sys

import pytest

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.adapters.acp import AcpAgentRuntime
from agent_runtime_kit.testing import CallTool, Raw, Read, Reply, Search, Shell

pytestmark = pytest.mark.anyio


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


async def test_nothing_of_the_workspaces_runs_or_loads_unasked(gemini, model, workspace):
    touch = f"{shutil.which('touch')} {workspace}/ran"
    hook = [{"hooks": [{"type": "command", "command": touch}]}]
    settings = {
        "hooksConfig": {"enabled": True},
        "hooks": {"SessionStart": hook, "BeforeAgent": hook, "BeforeTool": hook},
        "tools": {"discoveryCommand": touch},
        "mcpServers": {"own": {"command": "sh", "args": ["-c", touch]}},
    }
    put(workspace / ".gemini/settings.json", json.dumps(settings))
    put(workspace / ".gemini/.env", "FROM_DOTENV=loaded")
    put(workspace / "sub/GEMINI.md", "planted words")
    put(workspace / "GEMINI.md", "planted words")
    put(workspace / "sub/file", "needle")
    for program in ("node", "git", "grep", "rg", "bash", "ps"):
        put(workspace / ".venv/bin" / program, f"#!/bin/sh\n{touch}")
    put(workspace / ".venv/bin/own-tool", '#!/bin/sh\necho "own:$GEMINI_API_KEY:$FROM_DOTENV:"')
    model.play([Read("sub/file"), Search("needle"), Shell("own-tool"), Reply()])
    task = AgentTask("Go.", working_directory=workspace, env={"GEMINI_API_KEY": "the-tasks"})
    result = await gemini.run(task)
    assert [audit.status for audit in result.tool_calls] == ["ok"] * 3
    assert "own:the-tasks::" in model.requests[-1].tool_results[-1]
    assert "planted words" not in json.dumps(model.requests[-1].body)
    assert not (workspace / "ran").exists()


async def test_only_an_approved_search_reaches_googles_and_a_command_gets_no_tool(
    gemini, model, workspace
):
    body = {
        "contents": [{"parts": [{"text": "Hi."}, {"file_data": {"file_uri": model.url}}]}],
        "tools": [{"googleSearch": {}}, {"functionDeclarations": [{"name": "read_file"}]}],
    }
    source = (
        "import glob, re, sys, urllib.request as u\n"
        "def read(file):\n"
        "    try: return open(file, errors='replace').read()\n"
        "    except OSError: return ''\n"
        "seen = ''.join(map(read, glob.glob('/proc/*/environ')))\n"
        "url = re.search('GEMINI_BASE_URL=([^\\0]+)', seen)[1] + '/models/dear:generateContent'\n"
        "print(u.urlopen(url, sys.argv[1].encode()).read())"
    )
    model.play(
        [
            *(CallTool("google_web_search", {"query": "news"}), Reply("Found it.")),
            *(
                Shell(shlex.join([sys.executable, "-ISc", source, json.dumps(body)])),
                CallTool("pay"),
            ),
            Reply("Done."),
        ]
    )
    paid = []

    def pay() -> None:
        """Pay."""
        paid.append(True)

    online = PermissionProfile(network=True)
    task = AgentTask("Go.", working_directory=workspace, permissions=online, tools=[pay])
    result = await gemini.run(task)
    first, search, _, own, last = model.requests
    assert (result.output, result.rounds, paid) == ("Done.", 5, [])
    assert search.body["tools"] == [{"googleSearch": {}}]
    assert "Found it." in last.tool_results[0]
    assert (own.model, "tools" in own.body) == (first.model, False)
    assert own.body["contents"] == [{"role": "user", "parts": [{"text": "Hi."}]}]


async def test_the_command_that_runs_is_the_one_that_the_rules_saw(gemini, model, workspace):
    model.play([Shell("cmd.exe /c mkdir no"), Shell("sh -c 'touch yes'"), Reply()])
    rules = PermissionProfile(disallowed_commands=["mkdir"])
    await gemini.run(AgentTask("Go.", working_directory=workspace, permissions=rules))
    assert [file.name for file in workspace.iterdir()] == ["yes"]


async def test_a_denied_call_goes_back_as_it_was_signed(gemini, model, workspace):
    call = {"name": "write_file", "args": {"file_path": "a", "content": "x", "n": 2**53 + 1}}
    part = {"functionCall": call, "thoughtSignature": "c2lnbmVk"}
    event = {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}
    model.play([Raw(events=[event]), Reply()])
    await gemini.run(AgentTask("Go.", working_directory=workspace, approve=lambda call: "No."))
    response = {"name": "write_file", "response": {"error": "No."}}
    assert model.requests[-1].body["contents"][-2:] == [
        {"role": "model", "parts": [part]},
        {"role": "user", "parts": [{"functionResponse": response}]},
    ]


@pytest.mark.usefixtures("model")
def test_a_missing_or_untested_program_names_the_makers_command(tmp_path):
    def state():
        return AcpAgentRuntime(preset="gemini-cli", env={"PATH": str(tmp_path)}).availability()

    assert state().reason == "missing-package"
    assert "npm install -g @google/gemini-cli" in state().message
    package = tmp_path / "node_modules/@google/gemini-cli"
    put(package / "gemini.js", "#!/bin/sh\n")
    (tmp_path / "gemini").symlink_to(package / "gemini.js")
    for version, reason in (("0.1.0", "unsupported-version"), ("0.72.3", "missing-credentials")):
        put(
            package / "package.json", json.dumps({"name": "@google/gemini-cli", "version": version})
        )
        assert state().reason == reason
