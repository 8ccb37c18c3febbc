import codecs
import dataclasses
import json
import signal
import time
from pathlib import Path
from typing import get_args

import pytest

from agent_runtime_kit import (
    AgentResult,
    AgentTask,
    FilesystemAccess,
    McpServerConfig,
    PermissionMode,
    PermissionProfile,
    event_from_json,
    read_journal,
)
from agent_runtime_kit.cli import flags as cli_flags
from agent_runtime_kit.testing import Fail, Hang, Reply, Shell, Write, override_runtime

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def test_piped_output_is_the_answer_and_a_newline_and_nothing_else(cli, fake):
    answer = "[bold]Größe[/] :smile:\t\x1b[1m\r\n" + "long " * 5000
    fake(Shell("ls"), Reply(answer))
    assert dataclasses.astuple(cli("run", "fake", "Go")) == (0, answer + "\n", "")


def test_each_flag_reaches_its_field(cli, fake, tmp_path, monkeypatch):
    runtime = fake()
    monkeypatch.setenv("PASSED", "on")
    for folder in ("repo", "repo/out", "skill"):
        Path(folder).mkdir()
    Path("skill/SKILL.md").write_text("---\nname: skill\ndescription: Helps.\n---\n")
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    Path("schema.json").write_text(json.dumps(SCHEMA))
    Path("mcp.json").write_text('{"mcpServers": {"notes": {"command": "notes"}}}')
    flags = """
        -C repo --model m --reasoning-effort low --system Terse --image a.png
        --no-project-instructions --mode permissive --filesystem full-access --network
        --allow read,edit --allow shell --deny web --writable out --hide .env
        --env A=b=c --env PASSED --mcp-config mcp.json --schema schema.json --verify true
        --max-repairs 0 --budget-usd 0.5 --budget-tokens 900 --max-turns 7 --max-repeats 3
        --timeout 60 --stall-timeout 30 --resume s1 --fork --task-id t1 --metadata k=v
        --track-changes --no-checkpoint --compact-at 90000 --skill skill
        --allow-command true --allow-command ls --deny-command rm
    """
    outcome = cli("run", "fake", "Go", *flags.split())
    assert (outcome.code, outcome.err) == (0, "")
    assert runtime.tasks == [
        AgentTask(
            "Go",
            task_id="t1",
            metadata={"k": "v"},
            system="Terse",
            project_instructions=False,
            model="m",
            reasoning_effort="low",
            images=["a.png"],
            working_directory="repo",
            permissions=PermissionProfile(
                "permissive",
                "full-access",
                True,
                ["read", "edit", "shell"],
                ["web"],
                ["out"],
                [".env"],
                allowed_commands=["true", "ls"],
                disallowed_commands=["rm"],
            ),
            env={"A": "b=c", "PASSED": "on"},
            mcp_servers=[McpServerConfig("notes", "notes")],
            output_schema=SCHEMA,
            verify_command="true",
            max_repairs=0,
            budget_usd=0.5,
            budget_tokens=900,
            max_turns=7,
            max_repeats=3,
            stall_timeout=30,
            timeout=60,
            session_id="s1",
            fork_session=True,
            track_changes=True,
            checkpoint=False,
            compact_at=90000,
            skills=["skill"],
        )
    ]


def test_without_flags_the_task_has_the_librarys_defaults(cli, fake):
    runtime = fake()
    cli("run", "fake", "Go")
    assert runtime.tasks == [AgentTask("Go", task_id=runtime.tasks[0].task_id)]
    assert get_args(cli_flags.Mode) == tuple(PermissionMode)
    assert get_args(cli_flags.Filesystem) == tuple(FilesystemAccess)


def test_a_path_to_hide_may_start_here_or_at_the_workspace(cli, fake):
    fake(Write(".env", "gone"), Write("key", "gone"))
    Path("repo").mkdir()
    Path("repo/.env").touch()
    outcome = cli(
        "run", "fake", "Go", "-C", "repo", "--hide", "repo/.env", "--hide", "key", "--json"
    )
    assert [call.status for call in AgentResult.from_json(outcome.out).tool_calls] == ["denied"] * 2


def test_a_failure_exits_1_and_keeps_its_text_off_standard_output(cli, fake):
    fake(Fail("authentication", "Bad \x1b[2Jkey."))
    outcome = cli("run", "fake", "Go")
    assert (outcome.code, outcome.out) == (1, "")
    assert outcome.err == "error: failed (authentication): Bad \\x1b[2Jkey.\n"


def test_json_is_printed_for_a_stopped_run_too(cli, fake):
    fake(Hang())
    outcome = cli("run", "fake", "Go", "--timeout", "0.1", "--json")
    assert (outcome.code, AgentResult.from_json(outcome.out).finish_reason) == (1, "timed_out")


def test_events_are_the_lines_of_the_journal(cli, fake):
    fake(Shell("ls"), Reply("a\u2028b \ud83d"))
    outcome = cli("run", "fake", "Go", "--events", "--journal", "logs/runs.jsonl")
    events = [event_from_json(line) for line in outcome.out.splitlines()]
    assert events == read_journal("logs/runs.jsonl")
    assert (outcome.code, events[-1].name) == (0, "agent.task.completed")


def test_a_journal_that_breaks_during_the_run_fails_the_command(cli, fake):
    fake(Write("runs.jsonl", "overwritten" * 100), Reply("Done.", delay=0.05))
    outcome = cli("run", "fake", "Go", "--journal", "runs.jsonl")
    assert (outcome.code, outcome.out) == (1, "Done.\n")
    assert "the journal runs.jsonl is incomplete" in outcome.err


def test_changed_files_are_listed_beside_the_answer(cli, fake):
    fake(Write("new.txt", "text"))
    outcome = cli("run", "fake", "Go", "--track-changes")
    assert (outcome.out, outcome.err) == ("Done.\n", "added new.txt\n")


def test_a_runtime_with_only_the_protocol_runs(cli, fake):
    inner = fake(Shell("ls"), Reply("Hello"))

    class Bare:
        run, cancel, aclose = inner.run, inner.cancel, inner.aclose

    with override_runtime("x-bare", Bare()):
        outcome = cli("run", "x-bare", "Go", "--progress")
    assert (outcome.code, outcome.out) == (0, "Hello\n")
    assert "✓ shell ls" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope", "Go"], "Use one of: claude, codex"),
        (["fake,nope", "Go"], "Use one of: claude, codex"),
        (["fake,", "Go"], "a blank name"),
        (["fake:a", "Go", "-m", "b"], "Drop --model"),
        (["fake,codex", "Go", "-m", "b"], "claude:MODEL,codex:MODEL"),
        (["fake,fake", "Go", "--resume", "s"], "a session belongs to one runtime"),
        (["fake,fake", "Go", "--data-dir", "d"], "for one runtime"),
        (["fake", "Go", "--allow-command", "git *"], "--allow-command has"),
        (["fake", " "], "goal: It is blank"),
        (["fake", "-"], "goal: It is blank"),
        (["fake"], "GOAL"),
        (["fake", "Go", "-C", "missing"], "(--directory): 'missing' is not a usable folder"),
        (["fake", "Go", "--mode", "yolo"], "cautious"),
        (["fake", "Go", "--mode", "cautious"], "no terminal"),
        (["fake", "Go", "--mode", "strict", "--network"], "offline"),
        (["fake", "Go", "--allow", "raed"], "raed"),
        (["fake", "Go", "--allow", ""], "--allow is empty"),
        (["fake", "Go", "--budget-usd", "0"], "--budget-usd"),
        (["fake", "Go", "--timeout", "nan"], "--timeout"),
        (["fake", "Go", "--fork"], "--resume ID"),
        (["fake", "Go", "--env", "NOT_SET_HERE"], "NOT_SET_HERE=VALUE"),
        (["fake", "Go", "--schema", "missing.json"], "missing.json: No such file"),
        (["fake", "Go", "--mcp-config", "missing.json"], "missing.json: No such file"),
        (["fake", "Go", "--journal", "."], "Is a directory"),
        (["fake", "Go", "--json", "--events"], "not both"),
    ],
)
def test_misuse_exits_2_and_names_the_cause(cli, fake, arguments, message):
    runtime = fake()
    outcome = cli("run", *arguments)
    assert (outcome.code, outcome.out, runtime.requests) == (2, "", [])
    assert message in outcome.err


def test_a_runtime_may_name_its_model(cli):
    outcome = cli("run", "fake:local:7b,fake:other", "Go", "--json")
    assert AgentResult.from_json(outcome.out).model == "local:7b"


def test_the_fake_refuses_a_data_dir(cli):
    outcome = cli("run", "fake", "Go", "--data-dir", "sessions")
    assert outcome.code == 2 and "Remove --data-dir" in outcome.err


def test_marks_still_differ_in_ascii(user):
    user.env["PYTHONIOENCODING"] = "ascii"
    user.script_the_fake("[Write('../outside', ''), Reply('Größe')]")
    outcome = user.run("run", "fake", "Go", "--progress")
    assert (outcome.code, outcome.out) == (0, "Größe\n")
    assert outcome.err.startswith("x write") and "\n+ done - " in outcome.err


def test_a_goal_saved_on_windows_reads_like_a_clean_one(cli, fake):
    runtime = fake()
    cli("run", "fake", "-", stdin=codecs.BOM_UTF8 + "\r\nCafé\r\n\r\n  code\r\n \r\n".encode())
    assert runtime.tasks[0].goal == "Café\n\n  code"


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"Caf\xe9", "UTF-8"), ("Go".encode("utf-16-le"), "UTF-8"), (b"x" * 2_000_000, "1,000,000")],
    ids=["latin-1", "utf-16", "long"],
)
def test_a_goal_that_would_be_misread_is_refused(cli, data, message):
    outcome = cli("run", "fake", "-", stdin=data)
    assert outcome.code == 2 and message in outcome.err


def test_a_schema_as_an_editor_saves_it_gives_json(cli, fake):
    fake(Reply({"n": 3}))
    text = f"// A count\r\n{json.dumps(SCHEMA)[:-1]},\r\n}}\r\n"
    Path("schema.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert json.loads(cli("run", "fake", "Go", "--schema", "schema.json").out) == {"n": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{\n  oops", "line 2"),
        ("null", "no JSON Schema"),
        ('{"type": "string", "type": "integer"}', "twice"),
        ('{"type": "objekt"}', "--schema"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_a_bad_schema_is_refused(cli, text, message):
    Path("schema.json").write_text(text)
    outcome = cli("run", "fake", "Go", "--schema", "schema.json")
    assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_in_order(user, number):
    user.script_the_fake("[Hang('Half')]")
    process = user.start("run", "fake", "Go", "--events")
    process.stdout.readline()
    process.send_signal(number)
    ending = event_from_json(process.stdout.readlines()[-1])
    assert (process.wait(), ending.result.finish_reason) == (128 + number, "interrupted")


def test_a_reader_that_leaves_stops_the_run_quietly(user):
    user.script_the_fake("[Reply('x' * 5000, chunk_size=1)]")
    process = user.start("run", "fake", "Go", "--events")
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_a_stalled_reader_does_not_keep_a_signal_from_stopping_the_run(user):
    user.script_the_fake("[Hang('x' * 1_000_000)]")
    process = user.start("run", "fake", "Go", "--events", "--journal", "j")
    process.stdout.read(10_000)
    process.terminate()
    for _ in range(300):
        if b"task.failed" in (user.folder / "j").read_bytes():
            break
        time.sleep(0.1)
    assert read_journal(user.folder / "j")[-1].result.finish_reason == "interrupted"
