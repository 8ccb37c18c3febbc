"""Each skill is listed for the model, or is named in `ignored_config`, or refused."""

import re
from pathlib import Path

import pytest

from agent_runtime_kit import PermissionProfile, UnsupportedTaskInputError


def listed(text):
    return dict(re.findall(r"(?m)^- ([^:]+): (.*)\n  /.*SKILL.md$", text))


def skill(description, more=""):
    return f"---\ndescription: {description}\n{more}---\nThe body.\n"


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (skill("Cut a release"), "Cut a release"),
        (skill('"Cut: \\"it\\""'), 'Cut: "it"'),
        (skill(">-\n  Cut a\n  release"), "Cut a release"),
        (skill("Use when: a tag\n  is due", "argument-hint: [a] [b]\n"), "Use when: a tag is due"),
        (skill("Café").replace("\n", "\r\n"), "Café"),
        (skill("Café").encode("utf-8-sig"), "Café"),
        (skill("x" * 5000), "x" * 1024),
        (skill("[" * 5000), "[" * 1024),
        ("# Cut a release\n\nThe body.", "Cut a release"),
    ],
    ids=range(9),
)
def test_a_description_is_read_as_people_write_it(repo, told, content, description):
    text, ignored = told(repo({".agents/skills/cut/SKILL.md": content}))
    assert (listed(text), ignored, "The body" in text) == ({"cut": description}, {}, False)


def test_the_layouts_of_real_repositories(repo, told, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/SKILL.md").write_text(skill("outside"))
    root = repo(
        {
            ".agents/skills/shared/SKILL.md": skill("linked"),
            ".claude/skills/shared": Path("../../.agents/skills/shared"),
            ".claude/skills/group/nested/SKILL.md": skill("grouped", "name: renamed\n"),
            ".claude/skills/twice/SKILL.md": skill("far"),
            "pkg/.claude/skills/twice/SKILL.md": skill("near", "allowed-tools: Bash\n"),
            ".claude/skills/manual/SKILL.md": skill("x", "disable-model-invocation: true\n"),
            ".claude/skills/open/SKILL.md": "---\ndescription: never closed\n",
            ".claude/skills/empty/SKILL.md": "",
            ".claude/skills/flat.md": skill("no folder"),
            ".claude/skills/out": tmp_path / "theirs",
            ".claude/skills/README.md": "About these.",
        }
    )
    text, ignored = told(root / "pkg")
    assert listed(text) == {"renamed": "grouped", "shared": "linked", "twice": "near"}
    assert set(ignored) == {
        *(f".claude/skills/{n}/SKILL.md" for n in ("twice", "manual", "open", "empty", "out")),
        *(".claude/skills/flat.md", "pkg/.claude/skills/twice/SKILL.md: allowed-tools"),
    }
    text, ignored = told(root, skills=[root / ".claude/skills/manual"])
    assert ("manual" in listed(text), ".claude/skills/manual/SKILL.md" in ignored) == (True, False)


def test_a_tasks_skills_need_no_project_instructions(repo, told):
    root = repo({"../team/a/SKILL.md": skill("A"), ".agents/skills/b/SKILL.md": skill("B")})
    for entry in ("team", "team/a", "team/a/SKILL.md"):
        text, _ = told(root, skills=[root.parent / entry], project_instructions=False)
        assert listed(text) == {"a": "A"}


@pytest.mark.parametrize(
    ("entry", "profile", "cause"),
    [
        ("missing", {}, "no SKILL.md"),
        ("team/broken", {}, "does not end"),
        ("team/link", {}, "hidden"),
        ("team/a", {"hidden_paths": ["../team"]}, "hidden"),
        ("team/a", {"allowed_tools": ["edit"]}, "no tool that can read"),
    ],
)
def test_a_tasks_skill_that_cannot_be_used_is_refused(repo, told, entry, profile, cause):
    files = {"a/SKILL.md": skill("A"), "broken/SKILL.md": "---\n", "link/SKILL.md": Path("../key")}
    root = repo({f"../team/{name}": text for name, text in (files | {"key": "secret"}).items()})
    with pytest.raises(UnsupportedTaskInputError, match=f"skills: .*{cause}"):
        told(root, skills=[root.parent / entry], permissions=PermissionProfile(**profile))
