"""Each workaround: that the bare SDK still needs it, and that it works."""

import logging
import os
import subprocess
import sys
from unittest import mock

import pytest
from google.antigravity import hooks, types

from agent_runtime_kit.adapters.antigravity import workarounds
from agent_runtime_kit.testing import (
    CallTool,
    Edit,
    Fail,
    FullWindow,
    Pause,
    Raw,
    Reply,
    Search,
    Shell,
    Subagent,
    Together,
    Write,
)
from tests.adapters.antigravity.bare import run_stock, stock_config
from tests.gateway.network import Proxy


@pytest.fixture
def bare(model, tmp_path):
    def play(*steps, prompt="Work.", **options):
        model.play(steps)
        return run_stock(stock_config(model.url, tmp_path / "bare", **options), prompt)

    return play


@pytest.mark.parametrize(
    "goal", ["Why is \x1b[31mthis red?", "word " * 50_000], ids=["esc", "long"]
)
def test_a_prompt_that_the_vendor_would_damage_arrives_whole(bare, run, model, goal):
    bare(prompt=goal)
    assert goal not in model.requests[0].user_texts
    run(goal=goal)
    assert goal in model.requests[0].user_texts


def test_the_vendor_still_fills_its_settings_folder(bare, tmp_path):
    bare()
    files = [file for file in (tmp_path / "bare/.gemini").rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in files) > 1_000_000


def test_the_vendor_still_cuts_output_and_runs_a_start_up_file(bare, model, tmp_path):
    (home := tmp_path / "bare").mkdir()
    (home / ".bashrc").write_text("touch ran\n")
    line = {"CommandLine": "seq 5000", "Cwd": str(home), "WaitMsBeforeAsync": 10_000}
    bare(CallTool("run_command", line | {"RunPersistent": True}))
    assert "<truncated" in model.requests[1].tool_results[0]
    assert (list(home.rglob("*.log")), (home / "ran").exists()) == ([], True)


def test_the_vendors_search_still_needs_a_program_of_the_hosts(bare, model, tmp_path):
    tools = types.CapabilitiesConfig(enabled_tools=[types.BuiltinTools.SEARCH_DIR])
    with mock.patch.dict(os.environ, PATH=str(tmp_path)):
        bare(Search("text"), capabilities=tools)
    assert "executable file not found" in model.requests[1].tool_results[0]


def test_the_vendor_still_makes_a_sessions_first_workspace_anew(bare, tmp_path):
    mode = types.SessionContinuationMode.CREATE_OR_RESUME
    session = {"conversation_id": "0" * 32, "session_continuation_mode": mode}
    bare(workspaces=[str(first := tmp_path / "first")], **session)
    first.rmdir()
    bare(**session)
    assert first.exists()


def test_the_vendor_still_reads_a_backslash_as_a_slash(bare, tmp_path):
    target = f"{tmp_path}/bare/..\\escaped"
    arguments = {"TargetFile": target, "CodeContent": "x", "Overwrite": True, "Description": "x"}
    bare(CallTool("write_to_file", arguments))
    assert (tmp_path / "escaped").exists()


def test_the_vendor_still_forbids_tools_if_it_may_not_repeat_a_bad_reply(bare, model):
    never = types.ModelOutputRetryConfig(max_retries=0)
    bare(retry_config=types.RetryConfig(model_output_retry=never))
    assert model.requests[0].tools == ()


def test_the_vendor_still_loses_one_of_two_calls_with_one_id(bare, model):
    bare(Together([Write(name, "x", call_id="same") for name in ("one", "two")]))
    assert len(model.requests[1].tool_results) == 1


def test_the_vendor_still_sends_all_text_so_far_with_each_piece(bare):
    def piece(**more):
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": "x"}]}, **more}]}

    steps = bare(Raw(events=[piece(), Pause(0.2), piece(), Pause(0.2), piece(finishReason="STOP")]))
    assert ("xx", "x") in [(step.content, step.content_delta) for step in steps]


def test_the_vendor_still_reads_names_loosely_and_hooks_only_some_tools(bare, model, tmp_path):
    asked = []
    note = hooks.pre_tool_call_decide(
        lambda c: asked.append(c.name) or types.HookResult(allow=True)
    )
    line = {"CommandLine": "true", "Cwd": str(tmp_path), "WaitMsBeforeAsync": 10_000}
    unhooked = [
        CallTool(name.replace("_", " "), workarounds.refused_arguments(name, "My reason."))
        for name in workarounds.UNHOOKED
    ]
    bare(CallTool("run_command", line | {"commandline": "touch second"}), *unhooked, hooks=[note])
    assert (asked, (tmp_path / "second").exists()) == (["run_command"], True)
    assert all("My reason." in text for text in model.requests[-1].tool_results[1:])


def test_the_vendor_still_recodes_a_file_that_it_edits(bare, tmp_path):
    (file := tmp_path / "marked").write_text("a = 1\n", "utf-8-sig")
    bare(Edit(file, "a = 1", "a = 2"))
    assert file.read_bytes() == b"a = 2\n"


def test_the_vendor_still_escapes_a_functions_result(bare, model):
    def word() -> str:
        """Say a word."""
        return "語"

    bare(CallTool("word"), tools=[word])
    assert rb"\\u8a9e" in model.requests[1].raw_body


def test_the_vendor_still_fails_on_a_message_above_its_threshold(bare, model):
    steps = bare(Shell("true"), compaction_config=types.CompactionConfig(token_threshold=9000))
    assert (len(model.requests), "max token limit" in steps[-1].error) == (1, True)


def test_the_vendor_still_loses_a_session_whose_summary_failed(model, tmp_path):
    mode = types.SessionContinuationMode.CREATE_OR_RESUME
    session = {"conversation_id": "0" * 32, "session_continuation_mode": mode}
    model.play(lambda request: Fail() if request.purpose == "compaction" else FullWindow())
    for _ in range(2):
        run_stock(stock_config(model.url, tmp_path / "bare", **session), "Work.")
    assert [request.purpose for request in model.requests] == ["main", "compaction"]


def test_the_vendor_still_ends_the_turn_when_a_subagents_model_fails(bare):
    with pytest.raises(types.AntigravityConnectionError):
        bare(Subagent("Do your part.", [Fail("unknown")]))


def test_our_agents_log_nothing_and_the_programs_own_log_as_before(bare, run, caplog):
    caplog.set_level(logging.DEBUG)
    result = run(Shell("echo our-words"), Reply("our-words"), goal="our-words")
    assert result.is_success
    assert "our-words" not in caplog.text
    assert "scripted-gemini-key" not in caplog.text
    assert [r for r in caplog.records if r.name in ("root", "websockets.client")] == []

    bare(prompt="their-words")
    theirs = [record for record in caplog.records if "their-words" in record.getMessage()]
    assert ("root", "local_connection.py") in {(r.name, r.filename) for r in theirs}


def test_a_run_leaves_the_root_logger_alone(workspace):
    program = """
import logging
from agent_runtime_kit import AgentTask
from agent_runtime_kit.testing import Fail, ScriptedModel
with ScriptedModel([Fail("model_not_found")]) as model:
    assert model.runtime("antigravity").run_sync(AgentTask("Work.")).error_kind == "model_not_found"
assert (logging.root.handlers, logging.root.filters) == ([], [])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=workspace, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_harness_is_reached_directly_behind_a_proxy(run, monkeypatch):
    with Proxy({}) as proxy:
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("https_proxy", proxy.url)
        assert run().is_success
    assert proxy.refused == []
