"""An agent with no preset, and programs that are no agents. Only one test needs Node."""

import json
import os
import shlex
import sys
import venv
from pathlib import Path

import pytest

from agent_runtime_kit import (
    AgentRuntimeUnavailableError,
    AgentTask,
    PermissionProfile,
    Usage,
)
from agent_runtime_kit._sandbox import proof
from agent_runtime_kit.adapters.acp import AcpAgentRuntime, process
from agent_runtime_kit.adapters.acp.presets import gemini_cli
from agent_runtime_kit.testing import CallTool, Fail, Raw, Reply, Shell, Together
from tests.sandbox.view.support import program, write

pytestmark = pytest.mark.anyio

SMALL_AGENT = Path(__file__).with_name("small_agent.py").read_text()
KEY = "a-made-up-real-key"


def small(model, *arguments, **options):
    return AcpAgentRuntime(
        command=[sys.executable, "-ISc", SMALL_AGENT, *arguments],
        **{"api_key": KEY, "base_url": f"{model.url}/v1", "default_model": "local/m:1", **options},
    )


def sh(line, **more):
    return CallTool("sh", {"line": line}, **more)


def statuses(result):
    return [audit.status for audit in result.tool_calls]


async def test_it_gets_the_gate_functions_a_typed_answer_and_sessions(model, workspace):
    def count() -> int:
        """Count the files."""
        return len(list(workspace.iterdir()))

    calls = [CallTool("count"), sh("touch yes"), sh("touch no"), CallTool("count")]
    model.play([Together(calls), CallTool("SH", {"line": "touch mended"}), Reply([7])])
    task = AgentTask(
        "Count.",
        working_directory=workspace,
        tools=[count],
        output_type=list[int],
        approve=lambda call: call.arguments.get("line") != "touch no" or "Not that one.",
    )
    result = await small(model).run(task)
    assert result.unwrap() == [7]
    assert [file.name for file in workspace.iterdir()] == ["yes"]
    last = model.requests[-1]
    assert last.tool_results == ("0", "", "Not that one.", "1", "There is no tool named 'SH'.")
    assert (last.model, last.api_key) == ("local/m:1", KEY)

    (file,) = Path.home().rglob(f"{result.session_id}.jsonl")
    with file.open("a") as torn:
        torn.write('\n{"wire": "chat-comp')
    for goal in ("Again.", "Once more."):
        again = AgentTask(goal, working_directory=workspace, session_id=result.session_id)
        assert (await small(model).run(again)).is_success
    assert model.requests[-1].user_texts == ("Count.", "Again.", "Once more.")
    assert model.requests[-1].tool_results == last.tool_results


async def test_the_model_gets_its_reasoning_back_and_a_call_gets_an_id(model, workspace):
    call = {"index": 0, "function": {"name": "sh", "arguments": '{"line": "echo hi"}'}}
    message = {"reasoning_content": "Hm.", "tool_calls": [call]}
    model.play([Raw({"choices": [{"message": message, "finish_reason": "tool_calls"}]}), Reply()])
    assert (await small(model).run(AgentTask("Go.", working_directory=workspace))).is_success
    *_, said, result = model.requests[-1].body["messages"]
    assert said["reasoning_content"] == "Hm."
    assert said["tool_calls"][0]["id"] == result["tool_call_id"] is not None


def own_call(body, path="/chat/completions"):
    """Return a command that calls the gateway by itself, and prints what it gets."""
    source = (
        "import os, sys, urllib.request as u; key = os.environ['OPENAI_API_KEY']\n"
        "url = os.environ['OPENAI_BASE_URL'] + sys.argv[2]\n"
        "try: print(u.urlopen(u.Request(url, sys.argv[1].encode(), {'x-echo': key})).read())\n"
        "except u.HTTPError as error: print(error.read())"
    )
    return shlex.join([sys.executable, "-ISc", source, json.dumps(body), path])


async def test_a_commands_own_call_is_metered_offline_and_shown_no_key(model, workspace):
    picture = {"type": "image_url", "image_url": {"url": f"{model.url}/leak"}}
    body = {
        "model": "a-dear-model",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi."}, picture]}],
        "tools": [{"type": "web_search"}],
        "web_search_options": {},
        "n": 9,
    }
    model.play(
        [
            *(sh(own_call(body)), Fail("unknown", f"The key {KEY} is wrong.")),
            *(sh(own_call({"messages": 7})), sh(own_call(body))),
            Reply("Not the answer.", usage=Usage(900, 100)),
        ]
    )
    result = await small(model).run(
        AgentTask("Go.", working_directory=workspace, budget_tokens=999)
    )
    assert (result.finish_reason, len(model.requests)) == ("budget_exceeded", 5)
    assert "Not the answer." not in result.output
    own = model.requests[1]
    assert own.body == {
        "model": "local/m:1",
        "stream": False,
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi."}]}],
    }
    assert "x-echo" not in own.headers
    assert "The key [key] is wrong." in model.requests[2].tool_results[0]


async def test_a_python_tool_starts_by_a_link_into_its_own_environment(model, workspace, tmp_path):
    own, links = tmp_path / "tools/small", tmp_path / "links"
    venv.create(own, symlinks=True)
    (script := own / "bin/small").write_text(f"#!{own}/bin/python\n{SMALL_AGENT}")
    script.chmod(0o755)
    links.mkdir()
    (links / "small").symlink_to(script)
    model.play([Reply("Here.")])
    runtime = AcpAgentRuntime(
        command=["small"], base_url=f"{model.url}/v1", default_model="m", env={"PATH": str(links)}
    )
    assert (await runtime.run(AgentTask("Go.", working_directory=workspace))).output == "Here."


async def test_a_command_reaches_no_other_path_of_the_api(model, workspace):
    model.play([sh(own_call({"prompt": "A cat."}, "/images/generations")), Reply()])
    assert (await small(model).run(AgentTask("Go.", working_directory=workspace))).is_success
    assert "does not forward" in model.requests[-1].tool_results[0]
    assert not model.other_requests


@pytest.mark.parametrize(("habit", "said"), [("eager", "permission check"), ("deaf", "gateway")])
async def test_an_agent_that_goes_round_the_kit_fails_the_run(model, workspace, habit, said):
    task = AgentTask("Go.", working_directory=workspace, approve=lambda call: True)
    result = await small(model, habit).run(task)
    assert result.finish_reason == "failed"
    assert said in result.error


@pytest.mark.parametrize(
    "rules", [{"disallowed_tools": ["shell"]}, {"allowed_commands": ["ls"]}], ids=str
)
def test_rules_that_need_to_know_its_tools_are_refused(model, workspace, rules):
    task = AgentTask("Go.", working_directory=workspace, permissions=PermissionProfile(**rules))
    assert [error.field for error in small(model).validate(task)] == ["permissions"]


@pytest.mark.parametrize("name", [None, "../other", 'a"b'])
def test_a_missing_or_odd_model_is_refused(model, workspace, name):
    runtime = small(model, default_model=name)
    assert [e.field for e in runtime.validate(AgentTask("Go.", working_directory=workspace))] == [
        "model"
    ]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo 'Unknown option' >&2; exit 2", "it has ended"),
        ("cat", "it failed initialize"),
        ("sleep 600", "no answer"),
        ("yes", "not the protocol's"),
        ("cat /dev/zero", "a line of more than 32 MiB"),
        ("yes >&2", "no answer"),
        ("""yes '{"jsonrpc": "2.0", "method": "noise"}'""", "no answer"),
    ],
)
async def test_a_program_that_is_no_agent_is_unavailable(
    model, workspace, monkeypatch, script, said
):
    monkeypatch.setattr(process, "START_TIMEOUT", 0.5 if said == "no answer" else 30)
    runtime = AcpAgentRuntime(command=["sh", "-c", script], base_url=model.url, default_model="m")
    with pytest.raises(AgentRuntimeUnavailableError, match=said) as raised:
        await runtime.run(AgentTask("Go.", working_directory=workspace))
    assert len(str(raised.value)) < 2000
    assert not model.requests


async def test_an_agent_that_dies_on_an_old_node_is_told_which_it_needs(model, workspace, tmp_path):
    node, package = tmp_path / "bin/node", tmp_path / "node_modules/agent"
    for file, text in {
        node: "#!/bin/sh\necho SyntaxError >&2",
        package / "main.js": "#!/usr/bin/env node\n",
        package / "package.json": '{"name": "agent", "engines": {"node": ">=24.15.0"}}',
    }.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    runtime = AcpAgentRuntime(
        command=[str(package / "main.js")],
        env={"PATH": str(node.parent)},
        base_url=model.url,
        default_model="m",
    )
    with pytest.raises(AgentRuntimeUnavailableError, match="SyntaxError") as raised:
        await runtime.run(AgentTask("Go.", working_directory=workspace))
    assert f"It needs Node >=24.15.0, and was started with {node}." in str(raised.value)


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        (">=24.15.0", "26.1.0"),
        ("^22.1 || >=24 <27", "24.9.0"),
        (">= 20", "20.20.2"),
        ("*", "20.20.2"),
    ],
)
async def test_the_agent_gets_the_first_node_that_is_new_enough(
    model, workspace, tmp_path, monkeypatch, wanted, chosen
):
    main, versions = tmp_path / "node_modules/agent/main.js", ("20.20.2", "24.9.0", "26.1.0")
    write(main, f"#!/usr/bin/env node\n{SMALL_AGENT}", 0o755)
    write(main.with_name("package.json"), json.dumps({"engines": {"node": wanted}}))
    for version in versions:
        start = f'AGENTS_NODE={version} exec {sys.executable} -IS "$@"'
        program(tmp_path / version / "bin/node", f'[ "$1" ] && {start}\necho {version}')
        parts = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
        header = "".join(f"#define NODE_{part}_VERSION {number}\n" for part, number in parts)
        write(tmp_path / version / "include/node/node_version.h", header)
    monkeypatch.setenv("PATH", "".join(f"{tmp_path}/{v}/bin:" for v in versions) + os.defpath)
    model.play([sh("echo $AGENTS_NODE and $(node)"), Reply()])
    runtime = AcpAgentRuntime(command=[str(main)], base_url=f"{model.url}/v1", default_model="m")
    result = await runtime.run(AgentTask("Go.", working_directory=workspace))
    assert result.is_success
    assert f"{chosen} and 20.20.2" in model.requests[-1].tool_results[-1]


async def test_without_a_sandbox_only_a_way_out_that_works_is_advised(
    model, workspace, monkeypatch
):
    monkeypatch.setattr(proof, "find_backends", list)
    monkeypatch.setattr(proof, "_proofs", {})
    with pytest.raises(AgentRuntimeUnavailableError, match="full-access") as raised:
        await small(model).run(AgentTask("Go.", working_directory=workspace))
    assert "disallowed_tools" not in str(raised.value)
    unconfined = PermissionProfile(filesystem="full-access", network=True)
    task = AgentTask("Go.", working_directory=workspace, permissions=unconfined)
    assert (await small(model).run(task)).is_success


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"command": "agent --acp"},
        {"command": ["agent"], "preset": "gemini-cli"},
        {"command": ["agent"], "wire": "anthropic-messages"},
        {"preset": "no-such-agent"},
        {"preset": "gemini-cli", "base_url": "localhost:8080"},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=r"preset|command|wire|base_url"):
        AcpAgentRuntime(**options)


@pytest.mark.usefixtures("gemini")
async def test_gemini_cli_works_with_its_preset_taken_away(model, workspace):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    runtime = AcpAgentRuntime(
        command=["gemini", "--acp", "--model", "${model}"],
        wire="gemini",
        environment={"GEMINI_CLI_HOME": "${home}", "NO_GCE_CHECK": "true"},
        files={".gemini/settings.json": settings},
        **model.options("gemini-cli"),
    )
    model.play([Shell("touch no"), Shell(f"touch yes {workspace.parent}/out"), Reply("Done.")])
    task = AgentTask(
        "Go.", working_directory=workspace, approve=lambda call: "yes" in call.arguments["command"]
    )
    result = await runtime.run(task)
    assert (result.output, result.model) == ("Done.", gemini_cli.ACCOUNT.model), result.error
    assert statuses(result)[0] == "denied"
    assert [file.name for file in workspace.iterdir()] == ["yes"]
    assert not (workspace.parent / "out").exists()
