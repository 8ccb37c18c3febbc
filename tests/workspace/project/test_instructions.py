"""Each of a project's instruction files arrives, or is named in `ignored_config`."""

import os
import re
from pathlib import Path

import pytest

from agent_runtime_kit import PermissionProfile, UnsupportedTaskInputError
from agent_runtime_kit._workspace.project import instructions


def files_in(text):
    return re.findall(r'<project-instructions file="([^"]+)"', text)


def named_in(text):
    return re.findall(r"(?m)^- (.+)", text)


def test_files_come_from_the_root_down_and_imports_once(repo, told):
    root = repo(
        {
            ".claude/CLAUDE.md": "See @../docs/a.md. Ask **@alice**, or me@docs/c.md.",
            "docs/a.md": "(@b\\ b.md#top) `@c.md`\n```\n@c.md\n```\n<!-- @c.md -->@gone.md",
            "docs/b b.md": "@a.md @../.claude/CLAUDE.md @types/node @gone.md",
            "docs/c.md": "not imported",
            ".claude/rules/api/style.md": "---\npaths: **/*.ts\n---\nNo any.",
            ".claude/rules/loop": Path(),
            "other/AGENTS.md": "a sibling's",
            "pkg/AGENTS.md": "the package's",
        }
    )
    text, ignored = told(root / "pkg")
    assert files_in(text) == [
        *("../.claude/CLAUDE.md", "../docs/a.md", "../docs/b b.md"),
        *("../.claude/rules/api/style.md", "AGENTS.md"),
    ]
    assert 'applies="only to the paths in its front matter">\n---\npaths: **/*.ts' in text
    assert list(ignored) == ["docs/b b.md: @gone.md"]


@pytest.mark.parametrize("content", [Path("AGENTS.md"), "@AGENTS.md\n", "Use tabs.\r\n", ""])
def test_a_claude_md_that_only_repeats_agents_md_is_not_reported(repo, told, content):
    text, ignored = told(repo({"AGENTS.md": "Use tabs.\n", "CLAUDE.md": content}))
    assert (files_in(text), ignored) == (["AGENTS.md"], {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_is_read_as_it_was_saved(repo, told, encoding):
    root = repo({"AGENTS.md": "Café\r\n@a.md\r".encode(encoding), "a.md": "x"})
    text, ignored = told(root)
    assert ("\nCafé\n@a.md\n" in text, files_in(text), ignored) == (True, ["AGENTS.md", "a.md"], {})


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["AGENTS.md", "a.md", ".claude/rules/r.md"])
def test_instructions_in_another_encoding_refuse_the_task(repo, told, name, encoding):
    root = repo({"AGENTS.md": "@a.md", "a.md": "x", name: "Use tabs.".encode(encoding)})
    with pytest.raises(UnsupportedTaskInputError, match=f"{name} cannot .* Save it as UTF-8"):
        told(root)


def test_a_rules_front_matter_may_have_trailing_spaces(repo, told):
    text, _ = told(repo({".claude/rules/r.md": "--- \npaths: src/** \n--- \nNo prints."}))
    assert "only to the paths" in text


def test_what_has_no_effect_is_named(repo, told, tmp_path):
    (tmp_path / "private.md").write_text("SECRET")
    root = repo(
        {
            "AGENTS.md": b"Caf\xe9 @big.md @half.md @more.md @logo.png @link.md @notes/hidden.md",
            "big.md": "x" * 500_001,
            "half.md": "y" * 300_000,
            "more.md": "z" * 300_000,
            "logo.png": b"\x89PNG\r\n\x1a\n\0\0",
            "link.md": tmp_path / "private.md",
            "notes/hidden.md": "SECRET",
            "CLAUDE.md": "@AGENTS.md\nAnd more.",
            ".claude/rules/a.mdc": "x",
            ".claude/agents/reviewer.md": "x",
            ".mcp.json": "{}",
        }
    )
    os.mkfifo(root / ".claude/rules/pipe.md")
    text, ignored = told(root, permissions=PermissionProfile(hidden_paths=["notes"]))
    assert (files_in(text), "SECRET" in text) == (["AGENTS.md", "half.md"], False)
    assert set(ignored) == {
        *("AGENTS.md: some characters", "big.md", "more.md", "logo.png", "link.md", "CLAUDE.md"),
        *("notes/hidden.md", ".claude/rules/a.mdc", ".claude/rules/pipe.md"),
        *(".claude/agents", ".mcp.json"),
    }
    assert told(root, project_instructions=False) == ("goal", None)


def test_a_repository_that_ignores_the_workspace_does_not_count(repo, told):
    root = repo({"AGENTS.md": "outer", ".gitignore": "work/\n", "work/AGENTS.md": "@../AGENTS.md"})
    text, _ = told(root / "work", permissions=PermissionProfile(readable_paths=[root]))
    assert files_in(text) == ["AGENTS.md"]


def test_deeper_files_are_named_and_a_new_one_is_seen(repo, told):
    folders = [
        "a",
        "a/b/.claude",
        "node_modules/x",
        "dist",
        ".claude/worktrees/w",
        "hidden",
        "n\nl",
    ]
    root = repo({f"{folder}/CLAUDE.md": "DEEPER" for folder in folders} | {".gitignore": "/dist\n"})
    profile = PermissionProfile(hidden_paths=["hidden"])
    text, _ = told(root, permissions=profile)
    assert named_in(text) == ["a/CLAUDE.md", "a/b/.claude/CLAUDE.md", "n\\nl/CLAUDE.md"]
    assert "DEEPER" not in text
    repo({"a/AGENTS.md": "first"})
    assert named_in(told(root, permissions=profile)[0])[0] == "a/AGENTS.md"


def test_long_rules_for_single_paths_are_named_with_their_paths(repo, told):
    rule = "---\npaths:\n  - src/*.go\n---\n" + "x" * 15_000
    text, ignored = told(repo({".claude/rules/a.md": rule, ".claude/rules/b.md": rule}))
    assert (files_in(text), ignored) == ([".claude/rules/a.md"], {})
    assert named_in(text) == [".claude/rules/b.md, for - src/*.go"]


def test_the_model_is_told_when_the_search_was_cut_short(repo, told, monkeypatch):
    monkeypatch.setattr(instructions, "MAX_FOLDERS", 2)
    text, _ = told(repo({"a/AGENTS.md": "near", "a/b/AGENTS.md": "far"}))
    near, rest = named_in(text)
    assert (near, rest.startswith("Further folders")) == ("a/AGENTS.md", True)
