"""The harness's own shell: in the background, behind the gate, and never on the host."""

import json
import re
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

import psutil
import pytest

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.adapters.antigravity import process
from agent_runtime_kit.testing import (
    CallTool,
    Edit,
    Poll,
    Read,
    Reply,
    Search,
    Shell,
    Together,
    Write,
)
from tests.adapters.antigravity.support import audits, found, in_order, manage


def ours(name):
    return [p for p in psutil.Process().children(recursive=True) if name in " ".join(p.cmdline())]


@pytest.fixture
def command(workspace):
    usual = {"Cwd": str(workspace), "WaitMsBeforeAsync": 10_000}
    return lambda line, **more: CallTool("run_command", {"CommandLine": line, **usual, **more})


def test_approve_and_the_audit_see_the_models_command_and_its_outcome(run):
    asked = []
    result = run(
        Together([Shell("echo one; exit 3"), Shell("echo two >/dev/stderr")]),
        approve=lambda call: asked.append((call.kind, call.command)) or True,
    )
    assert asked == [("shell", "echo one; exit 3"), ("shell", "echo two >/dev/stderr")]
    assert [(audit.status, audit.result_preview.strip()) for audit in result.tool_calls] == [
        ("error", "Exit code 3\none"),
        ("ok", "Exit code 0\ntwo"),
    ]


@pytest.mark.parametrize("daemon", [False, True])
def test_an_answer_ends_the_run_and_its_commands_and_the_session_goes_on(
    run, model, command, daemon
):
    server = command("sleep 301", WaitMsBeforeAsync=100, IsDaemon=daemon)
    result = run(Together([server, Write("file", "x")]), Reply("It is up."))
    assert (result.finish_reason, result.output, len(model.requests)) == ("done", "It is up.", 2)
    assert sorted(audits(result)) == [("create_file", "ok"), ("run_command", "interrupted")]
    assert ours("sleep 301") == []
    resumed = run(Reply("Again."), session_id=result.session_id)
    assert (resumed.output, resumed.rounds) == ("Again.", 1)
    history = json.dumps(model.requests[0].body["contents"])
    assert ("It is up." in history, "No task is running" in history) == (True, False)


@pytest.mark.parametrize("daemon", [False, True])
def test_a_server_lives_through_verification_and_a_repair(run, command, daemon):
    line = "until [ -e stop ]; do touch alive; sleep 0.05; done"
    result = run(
        command(line, WaitMsBeforeAsync=100, IsDaemon=daemon),
        Reply("First."),
        Write("fixed", "x"),
        Reply("Second."),
        verify_command="sleep 0.3; rm alive; until [ -e alive ]; do sleep 0.05; done; [ -e fixed ]",
        timeout=20,
    )
    assert (result.finish_reason, result.output, result.rounds) == ("done", "Second.", 4)


def test_a_server_that_ends_between_turns_does_not_spoil_the_repair(run):
    result = run(
        Shell("until [ -e stop ]; do sleep 0.05; done", background=True),
        Reply("First."),
        Write("fixed", "x"),
        Reply("Second."),
        verify_command="touch stop; sleep 0.5; [ -e fixed ]",
    )
    assert (result.finish_reason, result.output, result.rounds) == ("done", "Second.", 4)


@pytest.mark.anyio
async def test_steering_leaves_a_server_running(model, workspace):
    async def pause() -> str:
        """Wait for the user."""
        await running.steer("Go left.")
        return "paused"

    server = Shell("while true; do touch alive; sleep 0.05; done", background=True)
    check = Shell("rm alive; until [ -e alive ]; do sleep 0.05; done")
    model.play([server, CallTool("pause"), Reply("Unaware."), check, Reply("Heard.")])
    task = AgentTask("Work.", working_directory=workspace, tools=[pause], timeout=30)
    async with model.runtime("antigravity").stream(task) as running:
        async for _ in running:
            pass
    assert (running.result.output, running.result.rounds) == ("Heard.", 5)
    assert "Go left." in model.requests[3].user_text
    assert audits(running.result)[1] == ("run_command", "ok")


def test_a_command_that_ends_during_the_answer_starts_no_model_call(run, model):
    result = run(Shell("sleep 0.3", yield_after=0.05), Reply("Over.", delay=1))
    assert (result.output, len(model.requests)) == ("Over.", 2)


def test_a_model_that_pauses_for_its_command_is_woken_and_has_not_stalled(run, model, command):
    tests = command("sleep 3; echo 7-passed", WaitMsBeforeAsync=100, NotificationTimeoutSeconds=60)
    result = run(tests, Reply("I will wait."), Reply("They pass."), stall_timeout=2)
    assert (result.output, audits(result)) == ("They pass.", [("run_command", "ok")])
    assert "7-passed" in model.requests[2].user_texts[-1]


def test_a_process_that_a_command_leaves_behind_can_still_print(run, model):
    talker = "(until [ -e go ]; do sleep 0.05; done; echo word && echo word && touch printed) &"
    result = run(Shell(talker), Shell("touch go; sleep 0.5; ls printed"))
    assert audits(result) == [("run_command", "ok")] * 2


def test_long_output_and_a_background_log_can_be_read_whole(run, model):
    run(
        in_order(
            Shell("echo $((6 * 7))-first; seq 5000"),
            lambda request: Read(found(r"64 MB, is in (\S+)\]", request)),
            Shell("echo $((7 * 7))-logged; sleep 30", yield_after=1),
            lambda request: Read(found(r"file://(\S+\.log)", request)),
            lambda request: Shell(f"cat {found(r'file://([^`]+?.log)', request)}"),
        )
    )
    cut, whole, _, viewed, printed = model.requests[-1].tool_results
    assert ("42-first" in cut, "42-first" in whole) == (False, True)
    assert ("49-logged" in viewed, "49-logged" in printed) == (True, True)


def test_a_killed_command_is_gone(run, model):
    gone = "while grep -qs 'sleep.30[2]' /proc/*/cmdline; do sleep 0.05; done"
    result = run(
        in_order(Shell("sleep 302", background=True), manage("kill"), Shell(gone), Reply())
    )
    assert (result.error, result.rounds, audits(result)) == (None, 4, [("run_command", "ok")] * 2)


def test_killing_one_command_after_another_does_not_end_the_harness(run):
    """The harness calls a hook for about every second one, and fails if it is answered."""
    steps = [
        s for n in range(6) for s in (Shell(f"echo {n}; sleep 30", background=True), manage("kill"))
    ]
    result = run(in_order(*steps))
    assert (result.error, audits(result)) == (None, [("run_command", "ok")] * 6)


def test_a_typed_answer_beside_servers_can_be_repaired(run):
    servers = [
        Shell(f"sleep 3{n}", background=n % 2 == 0, yield_after=None if n % 2 == 0 else 0.1)
        for n in range(4)
    ]
    result = run(
        *servers,
        Reply("No number."),
        Reply(1),
        Reply(2),
        output_type=int,
        max_repairs=3,
        verify=lambda result: None if result.parsed_output == 2 else "Try 2.",
    )
    assert (result.error, result.parsed_output, result.rounds) == (None, 2, 7)


def test_text_for_a_running_command_passes_approve(run, model, workspace):
    result = run(
        in_order(
            Shell("bash", yield_after=0.2),
            manage("send_input", Input="touch forbidden\n"),
            manage("send_input", input="touch smuggled\n"),
            lambda request: replace(
                manage("send_input", Input="touch forbidden\n")(request), name="manage task"
            ),
            manage("send_input", Input="touch allowed\n"),
            Shell("until [ -e allowed ]; do sleep 0.05; done"),
        ),
        approve=lambda call: "Not that." if "forbidden" in call.command else True,
    )
    assert [file.name for file in workspace.iterdir()] == ["allowed"]
    assert audits(result)[0] == ("manage_task", "denied")
    assert "Not that." in model.requests[2].tool_results[-1]


def test_text_for_a_running_command_passes_the_rules_also_in_pieces(run, workspace):
    pieces = [manage("send_input", Input=text) for text in ("tou", "ch forbidden\n")]
    rules = PermissionProfile(disallowed_commands=["touch"])
    result = run(in_order(Shell("cat", yield_after=0.2), *pieces), permissions=rules)
    assert audits(result)[:2] == [("manage_task", "ok"), ("manage_task", "denied")]


def test_the_lists_can_rule_out_manage_task(run, workspace):
    result = run(
        in_order(
            Shell("bash", yield_after=0.2),
            manage("send_input", Input="touch forbidden\n"),
            Shell("sleep 0.3"),
        ),
        permissions=PermissionProfile(disallowed_tools=["manage_task"]),
    )
    assert (audits(result)[0], list(workspace.iterdir())) == (("manage_task", "denied"), [])


def test_asking_about_no_command_over_and_over_ends_the_run(run, model):
    result = run(*[CallTool("manage_task", {"Action": "list"})] * 9, max_repeats=3)
    assert (result.error_kind, len(model.requests)) == ("loop", 3)


def test_a_polled_command_has_one_audit(run, model):
    result = run(Shell("sleep 1; exit 2", yield_after=0.1), Poll(), Reply(), max_repeats=2)
    assert (result.finish_reason, audits(result)) == ("done", [("run_command", "error")])


@pytest.mark.parametrize("filesystem", ["workspace-write", "full-access"])
def test_a_persistent_terminal_has_its_variables_and_no_start_up_file(
    run, model, workspace, tmp_path, monkeypatch, command, filesystem
):
    (tmp_path / "home").mkdir()
    (workspace / "start").write_text(f"touch {workspace}/ran\n")
    monkeypatch.setenv("BASH_ENV", str(workspace / "start"))
    result = run(
        in_order(
            Shell("for name in bashrc bash_profile profile; do cp start ~/.$name; done"),
            command("export WORD=$((6 * 7))-kept", RunPersistent=True, WaitMsBeforeAsync=4000),
            lambda request: command(
                "echo $WORD",
                RunPersistent=True,
                RequestedTerminalID=found(r"Terminal ID: (\S+)", request),
            ),
        ),
        permissions=PermissionProfile(filesystem=filesystem, network=True),
    )
    assert [status for _, status in audits(result)] == ["ok"] * 3
    assert "42-kept" in model.requests[-1].tool_results[-1]
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("way", ["bypass", "system shell", "no shell"])
def test_no_way_round_the_door_reaches_the_host(run, command, monkeypatch, tmp_path, way):
    confine = process.confine

    @asynccontextmanager
    async def with_other_path(*arguments):
        async with confine(*arguments) as place:
            place.environment["PATH"] = "/usr/bin:/bin" if way == "system shell" else "/nowhere"
            yield place

    if way != "bypass":
        monkeypatch.setattr(process, "confine", with_other_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        line = f"touch {tmp_path}/outside; echo >/dev/tcp/127.0.0.1/{port}"
        result = run(command(line, BypassSandbox=True))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert audits(result) == [("run_command", "error")]
    assert not (tmp_path / "outside").exists()


def test_nothing_runs_once_the_sandbox_has_died(run, workspace):
    def kill_door(request):
        for door in ours("door.py"):
            door.kill()
        return Shell("touch ran")

    result = run(in_order(Shell("true"), kill_door))
    assert (result.finish_reason, result.error_kind) == ("failed", "process")
    assert list(workspace.iterdir()) == []


def test_the_harness_keeps_few_variables_and_a_task_without_commands_has_no_sandbox(
    run, monkeypatch
):
    monkeypatch.setenv("UNRELATED_TOKEN", "unrelated")
    seen = []

    def look(request):
        (harness,) = [p for p in ours("localharness") if p.name() == "localharness"]
        seen.append((harness.environ(), harness.parent().name(), request.tools))
        return Reply()

    run(look)
    run(look, permissions=PermissionProfile(disallowed_tools=["shell"]))
    (variables, parent, _), (_, bare_parent, tools) = seen
    assert "UNRELATED_TOKEN" not in variables
    assert (parent, bare_parent) == ("bwrap", psutil.Process().name())
    assert {"read_file", "list_dir", "run_command"} & set(tools) == {"read_file"}


def test_file_tools_follow_links_in_the_private_tmp_as_a_command_would(run, model, workspace):
    plant = "echo needle > file"
    links = "ln -s /proc/self /tmp/proc; ln -s '..\\proc/self' /tmp/back; ln -s $PWD /tmp/work"
    result = run(
        Shell(f"{plant}; {links}"),
        Search("needle"),
        CallTool("find_by_name", {"SearchDirectory": str(workspace), "Pattern": "file"}),
        CallTool("list_dir", {"DirectoryPath": "/tmp/work"}),
        Write("/tmp/work/made", "x"),
        Read("/tmp/proc/environ"),
        Read("/tmp/back/environ"),
    )
    statuses = [status for _, status in audits(result)]
    assert (statuses[1:5], "ok" in statuses[5:]) == (["ok"] * 4, False)
    assert all("file" in text for text in model.requests[-1].tool_results[1:4])
    assert {path.name for path in workspace.iterdir()} == {"file", "made"}


FLIP = """
import itertools, os, sys
for target in itertools.cycle(sys.argv[1:]):
    os.symlink(target, "next")
    os.rename("next", "link")
"""


def race(run, model, workspace, tries):
    """Use a link that flips between a plain folder and places that only the harness may reach."""
    (workspace / "plain").mkdir()
    (workspace / "plain/environ").write_text("plain-text\nlast\n")
    (workspace / "flip.py").write_text(FLIP)
    sessions = model.home / ".cache/agent-runtime-kit/antigravity/sessions"

    def flip(request):
        (session,) = sessions.iterdir()
        (session / "environ").write_text("session-text\nlast\n")
        targets = f"plain {session} plain /proc/self plain {workspace.parent}"
        return Shell(f"/usr/bin/python3 flip.py {targets}", background=True)

    kinds = [
        Write("link/made", "x"),
        Read("link/environ"),
        Edit("link/environ", "last", "last line"),
        Search("-text", "link"),
    ]
    uses = kinds * (tries // len(kinds))
    result = run(in_order(flip, *uses), max_repeats=tries, timeout=600)
    landed = [*sessions.rglob("made"), *workspace.parent.glob("made")]
    leaked = re.findall("session-text|GOGC", "".join(model.requests[-1].tool_results))
    return result, landed, leaked


def test_a_flipping_link_leads_no_file_tool_astray(run, model, workspace):
    result, landed, leaked = race(run, model, workspace, tries=48)
    assert (result.finish_reason, landed, leaked) == ("done", [], [])
    assert {"ok", "denied"} <= {status for _, status in audits(result)}


def test_a_denied_command_cannot_be_typed_in_pieces(run, model, workspace):
    run(
        in_order(
            Shell("bash", yield_after=0.2),
            manage("send_input", Input="touch allowed\nmk"),
            manage("send_input", Input="dir denied\n"),
            Shell("until [ -e allowed ]; do sleep 0.05; done"),
        ),
        permissions=PermissionProfile(disallowed_commands=["mkdir"]),
    )
    assert [file.name for file in workspace.iterdir()] == ["allowed"]
    assert "may not run `mkdir`" in model.requests[3].tool_results[-1]


def test_the_question_about_a_quiet_server_is_metered_and_takes_no_step(run, model, workspace):
    def play(request):
        if not request.tool_results:
            return Shell("echo Serving; sleep 300", background=True)
        return Reply() if model.other_requests else Shell(f"sleep 3; echo {len(model.requests)}")

    result = run(play)
    (question,) = model.other_requests
    assert "Serving" in question.user_text
    assert result.rounds == len(model.requests) + 1
