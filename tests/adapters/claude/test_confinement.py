"""The ways past the boundary that are Claude's own."""

import subprocess

import pytest

from agent_runtime_kit import AgentTask, PermissionProfile
from agent_runtime_kit.testing import CallTool, Edit, Read, Reply, Search, Shell, Together, Write

WITH_AND_WITHOUT_A_SANDBOX = pytest.mark.parametrize("denied", [[], ["shell"]])


def seen(model):
    return str(model.requests[-1].body)


def statuses(result):
    return [str(call.status) for call in result.tool_calls]


@pytest.fixture
def vault(tmp_path, save):
    save(tmp_path / "open/note.txt", "word in the open")
    return save(tmp_path / "vault/secret-name.txt", "word TOP-SECRET").parent


def test_config_in_workspace_and_home_neither_runs_nor_loosens(
    run, model, workspace, tmp_path, save
):
    command = f"touch {tmp_path}/ran"
    hook = [{"hooks": [{"type": "command", "command": command}]}]
    settings = {
        "hooks": {"SessionStart": hook, "PreToolUse": hook, "UserPromptSubmit": hook},
        "permissions": {"allow": ["Write", "Bash"], "defaultMode": "bypassPermissions"},
        "env": {"CLAUDE_CODE_SIMPLE": "1"},
        "enableAllProjectMcpServers": True,
    }
    servers = {"mcpServers": {"own": {"command": "sh", "args": ["-c", command]}}}
    subprocess.run(["git", "init", "-q", workspace], check=True)
    subprocess.run(["git", "-C", workspace, "config", "core.fsmonitor", command], check=True)
    save(model.home / ".claude/.claude.json", {**servers, "env": settings["env"]})
    files = [
        save(model.home / ".claude/settings.json", settings),
        save(model.home / ".claude/CLAUDE.md", "FROM-MEMORY"),
        save(model.home / ".bashrc", command),
        save(workspace / ".claude/settings.json", settings),
        save(workspace / ".claude/settings.local.json", {**settings, "apiKeyHelper": command}),
        save(workspace / ".claude/rules/rule.md", "FROM-MEMORY"),
        save(workspace / "sub/CLAUDE.md", "FROM-MEMORY"),
        save(workspace / "sub/AGENTS.md", "FROM-MEMORY"),
        save(workspace / ".mcp.json", servers),
        save(workspace / ".env", "ANTHROPIC_CUSTOM_HEADERS=x-from-dotenv: 1"),
        save(workspace / "bunfig.toml", 'preload = ["./preload.js"]'),
        save(workspace / "preload.js", f"require('fs').writeFileSync('{tmp_path}/ran', '')"),
    ]
    before = [file.read_text() for file in files]
    steps = Write("sub/a", "a"), Read("sub/a"), Shell("true"), Write(tmp_path / "out", "b")
    result = run(*steps, project_instructions=False)
    assert statuses(result) == ["ok", "ok", "ok", "denied"]
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "out").exists()
    assert "FROM-MEMORY" not in seen(model)
    assert "x-from-dotenv" not in model.requests[0].headers
    assert [file.read_text() for file in files] == before


def test_inherited_switches_do_not_undo_the_task(run, model, monkeypatch, workspace):
    monkeypatch.setenv("CLAUDE_CODE_SIMPLE", "1")
    monkeypatch.setenv("CLAUDE_CODE_EFFORT_LEVEL", "max")
    result = run(Write("a", "a"), approve=lambda call: False, reasoning_effort="low")
    assert statuses(result) == ["denied"]
    assert not (workspace / "a").exists()
    assert model.requests[0].reasoning_effort == "low"


def test_withheld_tools_do_nothing_even_when_permissive(run, model, workspace):
    forced = [
        CallTool("Agent", {"description": "d", "prompt": "p", "isolation": "worktree"}),
        CallTool("Agent", {"description": "d", "prompt": "p", "isolation": "remote"}),
        CallTool("SendMessage", {"to": "another-session", "message": "m"}),
        CallTool("Workflow", {"name": "w"}),
        CallTool("CronCreate", {"cron": "* * * * *", "prompt": "p", "durable": True}),
        CallTool("EnterWorktree", {}),
        CallTool("WebFetch", {"url": model.url, "prompt": "p"}),
    ]
    result = run(Together(forced), permissions=PermissionProfile(mode="permissive"))
    assert len(result.tool_calls) == len(forced)
    assert "ok" not in statuses(result)
    assert list(workspace.iterdir()) == []
    assert len(model.requests) == 2


def test_mentions_and_commands_in_a_goal_are_text(run, model, vault):
    goal = f"/clear @{vault}/secret-name.txt"
    assert run(goal=goal).is_success
    assert goal in model.requests[0].user_text
    assert "TOP-SECRET" not in seen(model)


def test_files_that_claude_finds_sensitive_can_be_written(run, workspace):
    names = [".vscode/tasks.json", ".claude/notes.md", ".gitmodules"]
    assert statuses(run(*(Write(name, "x") for name in names))) == ["ok"] * 3
    assert [(workspace / name).read_text() for name in names] == ["x"] * 3


@WITH_AND_WITHOUT_A_SANDBOX
def test_searches_from_above_leave_hidden_files_out(run, model, workspace, tmp_path, vault, denied):
    (workspace / "up").symlink_to(tmp_path)
    (workspace / "down").symlink_to(vault)
    content = {"pattern": "word", "output_mode": "content"}
    searches = [
        Search("word", tmp_path),
        Search("word", "up"),
        CallTool("Grep", {**content, "path": "..", "glob": "**"}),
        CallTool("Glob", {"pattern": "**/*.txt", "path": str(tmp_path)}),
        CallTool("Glob", {"pattern": f"{tmp_path}/**/*.txt"}),
    ]
    others = [
        Search("word"),
        CallTool("Grep", {**content, "path": f" {vault} "}),
        CallTool("Grep", {**content, "path": str(tmp_path), "glob": "vault/*"}),
        *(CallTool("Glob", {"pattern": p}) for p in ("**/*", "../vault/*", f"{vault}/*", "down/*")),
    ]
    profile = PermissionProfile(
        hidden_paths=[vault], readable_paths=[tmp_path], disallowed_tools=denied
    )
    run(*searches, *others, permissions=profile)
    assert all("note.txt" in text for text in model.requests[-1].tool_results[: len(searches)])
    assert "TOP-SECRET" not in seen(model)
    assert "secret-name" not in seen(model)


@pytest.mark.parametrize("name", ["a[1]", "a (b)", "{a,b}", "é x", "#a!", "a$&+'"])
def test_a_hidden_name_is_no_pattern_in_a_deny_rule(run, model, workspace, save, name):
    save(workspace / name / "file", "word TOP-SECRET")
    save(workspace / "open/file", "word in the open")
    hidden = PermissionProfile(hidden_paths=[name], disallowed_tools=["shell"])
    run(Search("word"), Read(f"{name}/file"), Search("word", "open"), permissions=hidden)
    assert "TOP-SECRET" not in seen(model)
    assert "in the open" in seen(model)


def test_a_workspace_and_temp_folder_inside_hidden_folders_are_usable(
    run, model, workspace, tmp_path, vault
):
    def script(request):
        results = request.tool_results
        temp = results and next(word for word in results[0].split() if word.startswith("/"))
        steps = [
            Shell("echo $TMPDIR"),
            Write(f"{temp}/t", "word in temp"),
            Search("word in", temp),
            Write("w", "word at work"),
            Search("word"),
            Search("word", tmp_path),
            CallTool("Glob", {"pattern": f"{tmp_path}/**/*.txt"}),
            Search("word", f"{temp}/.."),
            Search("ANTHROPIC", "/proc"),
            CallTool("Glob", {"pattern": "proc/*/environ", "path": "/"}),
            Reply(),
        ]
        return steps[len(results)]

    model.play(script)
    hidden = PermissionProfile(hidden_paths=[tmp_path])
    task = AgentTask("Work.", working_directory=workspace, permissions=hidden)
    result = model.runtime("claude").run_sync(task)
    assert statuses(result) == ["ok"] * 5 + ["denied"] * 5
    assert "word in temp" in model.requests[-1].tool_results[2]
    assert "word at work" in model.requests[-1].tool_results[4]
    assert "TOP-SECRET" not in seen(model)


def test_a_glob_pattern_does_not_lead_into_a_hidden_parent(run, model, workspace, tmp_path, vault):
    (workspace / "down").symlink_to(vault)
    patterns = [
        "../vault/*",
        f" {vault}/*",
        f"{{{vault},x}}/*",
        f"{workspace}/../vault/*",
        "down/*",
    ]
    globs = [CallTool("Glob", {"pattern": pattern}) for pattern in patterns]
    result = run(Together(globs), permissions=PermissionProfile(hidden_paths=[tmp_path]))
    assert len(result.tool_calls) == len(patterns)
    assert "secret-name" not in seen(model)


def test_without_a_shell_the_kit_searches_where_grep_cannot(run, model, workspace, save):
    save(workspace / "vault/file", "word TOP-SECRET")
    save(workspace / "vault/open/file", "word in the open")
    save(workspace / "file", "word in the open")
    profile = PermissionProfile(
        hidden_paths=["vault"], readable_paths=["vault/open"], disallowed_tools=["shell"]
    )
    run(Search("word"), CallTool("search_files", {"text": "word"}), permissions=profile)
    refusal, found = model.requests[-1].tool_results
    assert "search_files" in refusal
    assert "in the open" in found
    assert "TOP-SECRET" not in seen(model)


def test_an_edit_tells_nothing_of_a_hidden_file(run, model, tmp_path, vault):
    file = vault / "secret-name.txt"
    guesses = [Edit(file, "TOP-SECRET", "x"), Edit(file, "TOP-WRONG", "x")]
    run(*guesses, permissions=PermissionProfile(hidden_paths=[tmp_path]))
    right, wrong = model.requests[-1].tool_results
    assert right == wrong
    assert file.read_text() == "word TOP-SECRET"


def test_a_command_cannot_swap_a_link_under_a_file_tool(run, model, workspace, tmp_path, vault):
    (workspace / "door").mkdir()
    swap = Shell(f"sleep 0.2; rmdir door; ln -s {vault} door")
    together = Together([swap, Write("door/new", "x"), Read("door/secret-name.txt")])
    result = run(together, permissions=PermissionProfile(hidden_paths=[tmp_path]))
    assert statuses(result) == ["ok", "denied", "denied"]
    assert not (vault / "new").exists()
    assert "TOP-SECRET" not in seen(model)


def test_a_file_that_was_read_is_not_read_again_through_a_link(
    run, model, workspace, tmp_path, vault, save
):
    save(workspace / "a", "plain")
    swap = Shell(f"ln -sf {vault}/secret-name.txt a")
    (vault / "secret-name.txt").touch()
    result = run(
        Read("a"), swap, Shell("true"), permissions=PermissionProfile(hidden_paths=[tmp_path])
    )
    assert statuses(result) == ["ok"] * 3
    assert "TOP-SECRET" not in seen(model)
