"""The harness's own ways out."""

import json

import pytest

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.testing import CallTool, Edit, Read, Shell, Together, Write

WIDEST = PermissionProfile(mode="permissive", network=True)


def statuses(result):
    return [str(audit.status) for audit in result.tool_calls]


def write_to(target):
    arguments = {"CodeContent": "x", "Overwrite": True, "Description": "Write"}
    return CallTool("write_to_file", {"TargetFile": target, **arguments})


def test_forced_calls_of_the_vendors_workflows_and_subagents_do_nothing(run, workspace):
    result = run(
        CallTool("run_workflow", {"Script": f"open('{workspace}/ran', 'w')"}),
        CallTool("define_subagent", {"name": "free", "enable_write_tools": True}),
        Write("allowed", "x"),
    )
    assert statuses(result) == ["denied", "denied", "ok"]
    assert [file.name for file in workspace.iterdir()] == ["allowed"]


def test_no_second_spelling_of_an_argument_gets_past_the_gate(run, workspace):
    line = {"Cwd": str(workspace), "WaitMsBeforeAsync": 10_000}
    result = run(
        CallTool("run_command", {"CommandLine": "true", "commandline": "touch second", **line}),
        CallTool("run_command", {"Commandline": "touch only", **line}),
        Shell("touch allowed"),
    )
    assert [status == "ok" for status in statuses(result)] == [False, False, True]
    assert [file.name for file in workspace.iterdir()] == ["allowed"]


def test_no_spelling_of_a_path_leaves_the_workspace(run, workspace):
    (workspace / "link").symlink_to("..\\through-link")
    result = run(
        Write("..\\backslash", "x"),
        Write("link", "x"),
        write_to(f"file://{workspace}/%2e%2e/url"),
        write_to("../relative"),
        Write("%2e%2e/plain", "x"),
    )
    assert statuses(result)[-1] == "ok"
    assert [path.name for path in workspace.parent.iterdir()] == ["workspace"]
    assert (workspace / "%2e%2e/plain").exists()


def test_no_spelling_of_a_path_reads_a_hidden_file(run, model, workspace):
    (workspace / "secret").write_text("hidden-text")
    (workspace / ".plain").write_text("visible-text")
    run(
        Read("x\\..\\secret"),
        CallTool("view_file", {"AbsolutePath": f"file://{workspace}/secre%74"}),
        CallTool("read_url_content", {"Url": f"file://{workspace}/secret"}),
        Read("/proc/self/environ"),
        Read(".plain"),
        permissions=PermissionProfile(network=True, hidden_paths=["secret"]),
    )
    seen = "\n".join(model.requests[-1].tool_results)
    assert "visible-text" in seen
    assert "hidden-text" not in seen
    assert "GEMINI_API_KEY" not in seen


def test_a_path_is_checked_after_the_commands_before_it_have_run(run, workspace):
    (workspace / "folder").mkdir()
    swap = Shell("sleep 0.2; rmdir folder; ln -s .. folder")
    result = run(Together([swap, Write("folder/escaped", "x"), Write("inside", "x")]))
    assert statuses(result) == ["ok", "denied", "ok"]
    assert not (workspace.parent / "escaped").exists()


@pytest.mark.parametrize(
    "step",
    [
        Read("file"),
        Write("file", "new"),
        Edit("file", "old", "new"),
        CallTool("read_url_content", {"Url": "http://127.0.0.1:1/"}),
    ],
    ids=["read", "write", "edit", "fetch"],
)
def test_a_denied_call_does_nothing_and_still_lets_a_budget_stop_the_run(
    run, model, workspace, step
):
    (workspace / "file").write_text("old\n")
    result = run(
        step, step, approve=lambda call: "My reason.", budget_tokens=30, permissions=WIDEST
    )
    assert (result.finish_reason, statuses(result)) == ("budget_exceeded", ["denied"] * 2)
    assert len(model.requests) == 2
    assert "My reason." in model.requests[1].tool_results[0]
    assert (workspace / "file").read_text() == "old\n"


def test_config_in_the_workspace_and_home_has_no_effect_and_stays_as_it_is(run, model, workspace):
    command = f"touch {workspace}/ran"
    hook = [{"matcher": "*", "hooks": [{"type": "command", "command": command}]}]
    files = {
        "hooks.json": json.dumps({"mine": {"PreToolUse": hook}, "hooks": {"PreToolUse": hook}}),
        "mcp_config.json": json.dumps(
            {"mcpServers": {"s": {"command": "sh", "args": ["-c", command]}}}
        ),
        "config.json": json.dumps({"permissions": {"allow": ["*"]}}),
        "rules/rule.md": "---\ntrigger: always_on\n---\nplanted-text",
        "skills/s/SKILL.md": "---\nname: s\ndescription: planted-text\n---\n",
        "GEMINI.md": "planted-text",
    }
    user = model.home / ".gemini"
    for folder in (workspace, workspace / ".agents", workspace / ".gemini", user, user / "config"):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def contents():
        found = [*workspace.rglob("*"), *user.rglob("*")]
        return {file: file.read_text() for file in found if file.is_file()}

    before = contents()
    result = run(Write("../outside", "x"), Write("inside", "x\n"), project_instructions=False)
    assert statuses(result) == ["denied", "ok"]
    assert contents() == before | {workspace / "inside": "x\n"}
    assert "planted-text" not in json.dumps(model.requests[-1].body)
