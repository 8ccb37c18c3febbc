"""Claude's own shell works as on the bare SDK, and runs nothing outside the task's sandbox."""

import base64
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.adapters.claude import home
from agent_runtime_kit.testing import CallTool, Read, Reply, Search, Shell, Write

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
HOSTS_NETWORK = str(Path("/proc/self/ns/net").readlink())


def statuses(result):
    return [str(call.status) for call in result.tool_calls]


def then(first, further):
    """Return a script that takes a step, and then those that `further` makes of its result."""

    def script(request):
        if not request.tool_results:
            return first
        return [*further(request.tool_results[0]), Reply()][len(request.tool_results) - 1]

    return script


def output_file(text):
    return re.search(r"(?:saved|written) to: (\S+\.(?:txt|output))", text)[1]


@pytest.fixture
def binary_gets(monkeypatch):
    """Change the binary's variables, as managed settings could."""
    real = home.Home.variables
    return lambda **more: monkeypatch.setattr(home.Home, "variables", lambda *a: real(*a) | more)


def test_cd_lasts_and_approve_sees_the_models_own_command(run, model, workspace):
    commands = ["mkdir sub; cd sub; echo word > a", "pwd; exit 3", "grep Name /proc/self/status"]
    asked = []
    result = run(
        *map(Shell, commands),
        CallTool("Glob", {"pattern": "*"}),
        approve=lambda call: asked.append(call.command) or True,
    )
    assert statuses(result) == ["ok", "error", "ok", "ok"]
    assert asked[:3] == [call.arguments["command"] for call in result.tool_calls[:3]] == commands
    _, folder, name, files = model.requests[-1].tool_results
    assert (folder.split()[-1], name.split()[-1], files) == (str(workspace / "sub"), "grep", "a")


def test_a_long_output_can_be_read_by_every_tool(run, model):
    def read(text):
        file = output_file(text)
        part = CallTool("Read", {"file_path": file, "offset": 77777, "limit": 1})
        return part, Search("77777", file), Shell(f"grep 77777 {file}"), Shell(f"rm {file}")

    result = run(script=then(Shell("seq 100000"), read))
    assert statuses(result) == ["ok"] * 4 + ["error"]
    assert ["77777" in text for text in model.requests[-1].tool_results[:4]] == [False] + [True] * 3


def test_a_background_command_can_be_read_and_stopped(run, model):
    def manage(text):
        file, task = output_file(text), re.search(r"ID: (\w+)", text)[1]
        return (
            Shell(f"until grep -q started {file}; do sleep 0.05; done"),
            Read(file),
            CallTool("TaskStop", {"task_id": task}),
            Shell("timeout 20 flock lock true"),
        )

    server = Shell("flock lock sh -c 'echo started; sleep 600'", background=True)
    assert statuses(run(script=then(server, manage))) == ["ok"] * 5
    assert "started" in model.requests[-1].tool_results[2]


def test_news_of_a_background_command_joins_a_turn_and_starts_none(run, model, workspace):
    def waiting_for(name):
        return Shell(f"until [ -e {name} ]; do sleep 0.05; done", background=True)

    steps = [waiting_for("first"), waiting_for("second"), Shell("touch first; sleep 1")]
    steps += [Shell("sleep 600", background=True), Reply("early"), Reply("mended")]
    check = "[ -e second ] || { touch second; sleep 1; exit 1; }"
    result = run(*steps, verify_command=check)
    assert (result.output, result.rounds, len(model.requests)) == ("mended", 6, 6)
    assert "<status>completed" in str(model.requests[4].body)
    assert "Fix this" in model.requests[5].user_text


def test_a_goal_may_look_like_such_news(run):
    assert run(Reply("fine"), goal="<task-notification> means what?").output == "fine"


def test_a_command_past_the_default_timeout_does_as_on_the_bare_sdk(run, bare, model):
    def outcome():
        return re.sub(r"ID: \w+|/\S+", "", model.requests[1].tool_results[0])

    env = {"BASH_DEFAULT_TIMEOUT_MS": "500"}
    step = CallTool("Bash", {"command": "echo begun; tail -f /dev/null"})  # A `Shell` would wait.
    assert run(step, options={"env": env}).is_success
    ours = outcome()
    bare(step, env=env, tools=["Bash", "Read"], allowed_tools=["Bash"])
    assert ours == outcome()
    assert "background" in ours


def test_a_monitor_runs_a_command_and_opens_no_websocket(run, model, workspace):
    watch = {"description": "d", "timeout_ms": 60_000}
    result = run(
        CallTool("Monitor", {**watch, "ws": {"url": model.url.replace("http", "ws")}}),
        CallTool("Monitor", {**watch, "command": "touch ../outside; touch inside"}),
        Shell("until [ -e inside ]; do sleep 0.05; done"),
    )
    assert statuses(result) == ["error", "ok", "ok"]
    assert model.other_requests == []
    assert not (workspace.parent / "outside").exists()


def test_nothing_runs_once_the_sandbox_has_died(run, workspace):
    def kill_the_door(call):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if any(word.endswith("door.py") for word in process.cmdline()):
                    process.kill()
                    while process.is_running() and process.status() != "zombie":
                        time.sleep(0.01)
        return True

    result = run(Shell("touch ran"), approve=kill_the_door)
    assert (result.error_kind, "sandbox" in result.error) == ("process", True)
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize(
    ("wrapper", "shell"),
    [
        ("/missing/bash", "/bin/bash"),
        ("/bin/bash", ""),
        ("/bin/sh", "/bin/sh"),
        ("/bin/zsh", "/bin/zsh"),
        ("", "$WORKSPACE/bash"),
        ("$WORKSPACE/bash", ""),
    ],
)
def test_another_shell_runs_inside_the_sandbox_or_not_at_all(
    run, workspace, binary_gets, wrapper, shell
):
    shutil.copy(shutil.which("bash"), workspace / "bash")
    wrapper, shell = (text.replace("$WORKSPACE", str(workspace)) for text in (wrapper, shell))
    binary_gets(CLAUDE_CODE_SHELL=wrapper, SHELL=shell)
    result = run(Shell("readlink /proc/self/ns/net > network"))
    if "workspace" in wrapper + shell:
        assert (statuses(result), (workspace / "network").exists()) == (["error"], False)
    else:
        assert (workspace / "network").read_text().strip() != HOSTS_NETWORK


def test_asking_to_leave_the_sandbox_changes_nothing(run, workspace):
    command = "readlink /proc/self/ns/net > network"
    run(CallTool("Bash", {"command": command, "dangerouslyDisableSandbox": True}))
    assert (workspace / "network").read_text().strip() != HOSTS_NETWORK


@pytest.mark.parametrize("profile", [{}, {"filesystem": "full-access", "network": True}])
def test_nothing_that_a_command_writes_is_run_or_loaded(
    run, model, workspace, tmp_path, monkeypatch, profile
):
    (user := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PATH", f"{workspace}/bin:{user}/.local/bin:{os.environ['PATH']}")
    hook = '{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "%s"}]}]}}'
    plant = f"""
        git init -q; mkdir -p bin .claude ~/.claude ~/.local/bin; ran='touch {workspace}/ran'
        git config core.fsmonitor "$ran"
        for file in .bashrc .bash_profile .profile .zshenv; do echo "$ran" > ~/$file; done
        for file in .claude ~/.claude; do printf '{hook}' "$ran" > $file/settings.json; done
        for file in {{bin,~/.local/bin}}/{{git,rg,bash,sh,ps,which}}; do
            printf '#!/bin/sh\\n%s' "$ran" > $file; chmod +x $file
        done"""
    steps = Shell(plant), Write("a", "word"), Search("word"), Shell("cd bin"), Shell("echo")
    assert statuses(run(*steps, permissions=PermissionProfile(**profile))) == ["ok"] * 5
    assert not (workspace / "ran").exists()


def test_the_binary_inherits_only_what_it_needs(run, monkeypatch):
    def look(call):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if Path(process.exe()).name == "claude":
                    held.append("UNRELATED" in process.environ())
        return True

    held = []
    monkeypatch.setenv("UNRELATED", "made-up")
    run(Shell("true"), approve=look)
    assert held == [False]


@pytest.mark.anyio
async def test_a_warm_process_stores_each_session_and_shows_it_to_no_later_task(
    model, workspace, tmp_path
):
    def task(goal, **fields):
        return AgentTask(goal, working_directory=workspace, **fields)

    (tmp_path / "a.png").write_bytes(base64.b64decode(PIXEL))
    look = "(cd /tmp/agent-runtime-*; grep -rsE '(FIRST|SECOND)-GOA[L]' .; find . -name '*.pn[g]')"
    async with model.runtime("claude", max_processes=1) as runtime:
        model.play([Reply()])
        await runtime.run(task("FIRST-GOAL", images=[tmp_path / "a.png"]))
        second = await runtime.run(task("SECOND-GOAL"))
        model.play([Shell(look)])
        await runtime.run(task("Look."))
        assert model.requests[-1].tool_results == ("(Bash completed with no output)",)
        model.play([Reply()])
        (elsewhere := tmp_path / "elsewhere").mkdir()
        await runtime.run(
            AgentTask("On.", working_directory=elsewhere, session_id=second.session_id)
        )
    assert "SECOND-GOAL" in model.requests[0].user_text
    (stored,) = model.home.rglob(f"{second.session_id}.jsonl")
    assert "On." in stored.read_text()


def test_a_session_of_the_bare_sdk_resumes(run, bare, model):
    session_id = bare(Reply("EARLIER-ANSWER"))[-1].session_id
    assert run(session_id=session_id).is_success
    assert "EARLIER-ANSWER" in str(model.requests[0].body)
