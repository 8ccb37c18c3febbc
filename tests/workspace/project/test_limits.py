"""A repository's deny rules tighten a task, and nothing in its settings loosens one."""

import json
import os
from pathlib import Path

import pytest

from agent_runtime_kit import (
    AgentTask,
    FakeAgentRuntime,
    McpServerConfig,
    PermissionProfile,
    UnsupportedTaskInputError,
)
from agent_runtime_kit._core.admission.surroundings import survey
from agent_runtime_kit.adapter import Machine
from agent_runtime_kit.testing import Read, Shell, Write

SETTINGS = ".claude/settings.json"
FILES = ("key", "a.pem", "pkg/key", "pkg/b.pem", "pkg/[id]/x", "data/x", "node_modules/c.pem")


def denying(*rules):
    return {SETTINGS: json.dumps({"permissions": {"deny": rules}}), **dict.fromkeys(FILES, "x")}


def around(workspace, **fields):
    return survey(AgentTask("g", working_directory=workspace, **fields), (), Machine(), {})


def statuses(workspace, *steps):
    result = FakeAgentRuntime(script=steps).run_sync(AgentTask("g", working_directory=workspace))
    return [audit.status for audit in result.tool_calls]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("./key", "key"),
        ("/key", "key"),
        ("key", "key pkg/key"),
        ("*.pem", "a.pem pkg/b.pem"),
        ("./**/*.pem", "a.pem pkg/b.pem"),
        ("./*.pem", "a.pem"),
        ("pkg/*.pem", "pkg/b.pem"),
        ("./data/**", "data/x"),
        ("**/data/", "data/x"),
        ("./pkg/[id]/**", "pkg/[id]/x"),
        ("/{root}/data/**/*", "data/x"),
        ("//**/a.pem", "a.pem"),
        ("./node_modules/**", ""),
        ("~/.ssh/**", ""),
    ],
)
@pytest.mark.parametrize(("tool", "left"), [("Read", "none"), ("Edit", "read")])
def test_a_pattern_means_what_it_does_in_claude_code(repo, pattern, matched, tool, left):
    root = repo(denying(f"{tool}({pattern.format(root=repo({}))})"))
    boundary = around(root).boundary
    changed = {file: boundary.access(file) for file in FILES if boundary.access(file) != "write"}
    assert changed == dict.fromkeys(matched.split(), left)


def test_the_roots_rules_hold_in_a_package(repo):
    root = repo(denying("Read(./key)", "Edit(/pkg/**)"))
    boundary = around(root / "pkg").boundary
    assert [*map(boundary.access, ("key", "../key", "b.pem"))] == ["none", "none", "read"]
    assert around(root, project_instructions=False).boundary.access("key") == "write"


def test_an_edit_rule_shows_nothing_that_was_hidden(repo, tmp_path):
    (tmp_path / "private").write_text("x")
    root = repo(denying("Edit(link)", "Edit(../private)", "Edit(.env)", "Edit(data)"))
    repo({"link": tmp_path / "private", ".env": "x"})
    boundary = around(root, permissions=PermissionProfile(hidden_paths=["data/x"])).boundary
    assert {*map(boundary.access, ("link", "../private", ".env", "data/x"))} == {"none"}


def test_file_tools_are_held_to_rules_that_the_sandbox_does_not_cover(repo, told):
    root = repo(denying("Read(node_modules/**)", "Edit(./.git/**)", "Write(*.lock)"))
    repo({"alias": Path("node_modules")})
    steps = Read("alias/c.pem"), Write(".git/x", "x"), Write("pkg/new.lock", "x"), Write("b", "x")
    assert statuses(root, *steps) == ["denied", "denied", "denied", "ok"]
    assert all("only file tools" in reason for reason in told(root)[1].values())


@pytest.mark.parametrize(
    ("rule", "denied", "passed"),
    [
        ("git push:*", "a && git -C x push -f", "git pushed"),
        ("git\N{NO-BREAK SPACE}push *", "git push", "git pull"),
        ("python", "ls; python", "python x.py"),
        ("npm run deploy*", "env npm run deploy:prod", "npm run dev"),
        ("git * main", "/usr/bin/git merge main", "git merge dev; echo main"),
        ("curl * | sh", "curl x | sh", "curl x"),
        ("rm -rf /:*", "rm -fr /", "rm -rf /tmp/x"),
    ],
)
def test_a_bash_rule_means_what_it_does_in_claude_code(repo, rule, denied, passed):
    root = repo(denying(f"Bash({rule})"))
    assert statuses(root, Shell(passed), Shell(denied)) == ["ok", "denied"]


def test_whole_tools_are_denied_and_the_rest_is_named(repo):
    unused = ["WebFetch(domain:a.test)", "mcp__gone", "Read(*.{a,b})", "Read(../**)", "Bash(", 7]
    root = repo(denying("Bash(*)", "WebSearch", "mcp__db__drop", *unused))
    found = around(root, mcp_servers=[McpServerConfig("db", "db")])
    assert found.limits.tools == ["shell", "web", "mcp:db/drop"]
    assert list(found.ignored_config) == [f"{SETTINGS}: {rule}" for rule in unused]


@pytest.mark.parametrize(
    "content",
    [
        '{"permissions": {"deny": ["Read(./key)"]}}\r\n'.encode("utf-8-sig"),
        '{"permissions": {"deny": [ // "Read(./a.pem)"\n "Read(./key)",\n]}}',
    ],
)
def test_rules_hold_in_a_file_as_people_save_it(repo, content):
    boundary = around(repo(denying() | {SETTINGS: content})).boundary
    assert (boundary.access("key"), boundary.access("a.pem")) == ("none", "write")


@pytest.mark.parametrize("content", ["[]", '{"permissions": 1}', "{", "[" * 100_000], ids=range(4))
def test_settings_that_cannot_be_read_are_named(repo, told, content):
    assert list(told(repo({SETTINGS: content}))[1]) == [SETTINGS]


@pytest.mark.parametrize(
    ("encoding", "padding", "way_out"),
    [("utf-16", 0, "Save it as UTF-8"), ("cp1252", 0, "line 1"), ("utf-8", 500_000, "Shorten")],
)
def test_rules_that_cannot_be_read_are_never_dropped(repo, told, encoding, padding, way_out):
    text = '{"permissions": {"deny": ["Read(./clé)"]}}' + " " * padding
    with pytest.raises(UnsupportedTaskInputError, match=f"settings.json cannot .*{way_out}"):
        told(repo({SETTINGS: text.encode(encoding)}))


def test_a_rule_hides_a_name_whichever_way_its_accents_are_spelled(repo):
    root = repo(denying("Read(./cle\u0301)") | {"cl\u00e9": "SECRET"})
    assert around(root).boundary.access("cl\u00e9") == "none"


def test_a_path_that_no_file_can_have_is_named(repo, told):
    assert list(told(repo(denying("Read(*\ud800)")))[1]) == [f"{SETTINGS}: Read(*\\ud800)"]


@pytest.mark.skipif(os.geteuid() == 0, reason="Root enters every folder.")
def test_closing_the_settings_folder_does_not_lift_the_rules(repo, told):
    root = repo(denying("Read(./key)"))
    (root / ".claude").chmod(0)
    with pytest.raises(UnsupportedTaskInputError, match="cannot be entered"):
        told(root)
    (root / ".claude").chmod(0o700)


def test_a_rule_that_cannot_be_kept_is_refused(repo, told):
    root = repo(denying("Read(*.png)", "Read(./data)") | {f"{n}.png": "" for n in range(501)})
    with pytest.raises(UnsupportedTaskInputError, match=r"'Read\(\*.png\)' in .* more than 500"):
        told(root)
    with pytest.raises(UnsupportedTaskInputError, match="hides the workspace"):
        told(root / "data")
