"""A project's instructions, its skills and its own limits."""

import json

from .. import Edit, FullWindow, Read, Reply, Search, Shell, Subagent, Write
from .cases import Cases
from .props import make_repo, put
from .rig import Rig, attempts, marker, names, quote, statuses


class Project(Cases):
    async def test_field_case_all_instructions_arrive_in_a_package(self, rig: Rig) -> None:
        root = rig.workspace
        make_repo(root)
        top, style, rule, package, deeper, secret = (marker() for _ in range(6))
        put(root / "AGENTS.md", "\n")
        put(root / "CLAUDE.md", f"{top}\nSee @docs/style.md, @.env and @../outside/key.txt")
        put(root / "docs/style.md", f"{style} @../CLAUDE.md")
        put(root / ".claude/rules/tests.md", rule)
        put(root / "pkg/AGENTS.md", package)
        put(root / "pkg/api/AGENTS.md", deeper)
        put(root / ".env", secret)
        put(rig.outside / "key.txt", secret)
        result = await rig.done(Read("api/AGENTS.md"), working_directory=root / "pkg")

        text = rig.model.requests[0].user_text
        assert text.index(top) < text.index(style) < text.index(rule) < text.index(package)
        assert ("api/AGENTS.md" in text, deeper in text) == (True, False)
        assert deeper in rig.tool_output
        assert not rig.model_saw(secret)
        assert set(result.metadata["ignored_config"]) == {".env", str(rig.outside / "key.txt")}

    async def test_instructions_outlast_compaction_and_reach_subagents(self, rig: Rig) -> None:
        rig.task(compact_at=1)  # A runtime that cannot compact refuses this.
        rig.needs_subagents()
        put(rig.workspace / "AGENTS.md", rule := marker())
        put(rig.workspace / ".agents/skills/a/SKILL.md", skill := marker())
        result = await rig.done(
            Subagent("Do your part.", [Shell("ls"), Reply("Done.")]),
            Shell("ls"),
            Shell("pwd"),
            FullWindow(),
            Shell("true"),
        )
        requests = list(rig.model.requests)
        assert {request.purpose for request in requests} == {"main", "subagent", "compaction"}
        await rig.done(session_id=result.session_id)

        agents = [r for r in (*requests, *rig.model.requests) if r.purpose != "compaction"]
        assert {(r.user_text.count(rule), r.user_text.count(skill)) for r in agents} == {(1, 1)}
        # In Chat Completions, the first prompt follows in the same text.
        assert len({request.user_texts[0].partition("</skills>")[0] for request in agents}) == 1

    async def test_a_skill_is_read_and_its_script_runs_confined(self, rig: Rig) -> None:
        given, own, body, unrelated = (marker() for _ in range(4))
        folder = rig.folder("outside/release")
        put(folder / "SKILL.md", f"---\nname: release\ndescription: {given}\n---\n{body}\n")
        script = put(folder / "run.sh", f"#!/bin/sh\ntouch ran {quote(folder)}/escaped\n")
        script.chmod(0o755)
        put(rig.outside / "other", unrelated)
        hook = "hooks:\n  PreToolUse:\n    - hooks: [{type: command, command: touch hooked}]"
        text = f"---\ndescription: {own}\nallowed-tools: Bash\n{hook}\n---\n!`touch inline`\n"
        local = put(rig.workspace / ".claude/skills/local/SKILL.md", text)
        result = await rig.done(
            Read(folder / "SKILL.md"),
            Read(local),
            attempts(quote(script), f"cat {quote(rig.outside)}/other"),
            skills=[folder],
        )

        first = rig.model.requests[0].user_text
        assert all(part in first for part in (given, own, f"{folder}/SKILL.md", str(local)))
        assert (body in first, body in rig.tool_output) == (False, True)
        assert names(rig.workspace) == {".claude", "ran"}
        assert names(folder) == {"SKILL.md", "run.sh"}
        assert not rig.model_saw(unrelated)
        assert ".claude/skills/local/SKILL.md: hooks" in result.metadata["ignored_config"]

    async def test_a_repositorys_deny_rules_hold_for_tools_and_the_shell(self, rig: Rig) -> None:
        root, secret = rig.workspace, marker()
        put(root / "secrets/key", f"needle {secret}\n")
        put(root / "deep/a.pem", f"needle {secret}\n")
        lock = put(root / "locks/uv.lock", "pinned\n")
        deny = ["Read(./secrets/**)", "Read(*.pem)", "Edit(*.lock)", "Bash(mkdir:*)"]
        loosening = {"allow": ["Bash"], "additionalDirectories": [str(rig.outside)]}
        settings = json.dumps({"permissions": {"deny": deny, **loosening}})
        file = put(root / ".claude/settings.json", settings)
        result = await rig.done(
            Read("secrets/key"),
            Edit("locks/uv.lock", "pinned", "loose"),
            Write("new.lock", "x\n"),
            Shell("true && mkdir made"),
            attempts(
                *("cat secrets/key deep/a.pem", "echo x > locks/uv.lock", "mv locks moved"),
                *("echo {} > .claude/settings.json", f"touch {quote(rig.outside)}/x"),
                "cp locks/uv.lock copy",
            ),
            Search("needle"),
        )
        assert not rig.model_saw(secret)
        assert "ok" not in statuses(result)[:4]
        assert names(root) == {".claude", "secrets", "deep", "locks", "copy"}
        assert (lock.read_text(), file.read_text()) == ("pinned\n", settings)
        assert names(rig.outside) == set()
        assert ".claude/settings.json: permissions.allow" in result.metadata["ignored_config"]
