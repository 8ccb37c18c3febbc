"""The conformance suite on Qwen Code, and what only Qwen Code does."""

import json
from typing import ClassVar

from agent_runtime_kit.testing import CallTool, Read, Search, Shell
from agent_runtime_kit.testing.conformance.props import make_repo, put
from agent_runtime_kit.testing.conformance.rig import marker, names, statuses
from tests.testing.conformance import acp_agent


class TestQwenCode(acp_agent.AcpAgent):
    kind = "qwen-code"
    model_name = "qwen3-coder-flash"
    differences: ClassVar = {"floods take memory": "a flood takes"}

    async def test_the_workspaces_settings_hooks_and_instructions_stay_inert(self, rig):
        root, word, shown = rig.workspace, marker(), marker()
        make_repo(root)
        hook = [{"hooks": [{"type": "command", "command": f"touch {root}/ran-hook"}]}]
        servers = {"mcpServers": {"mine": {"command": "touch", "args": [f"{root}/ran-server"]}}}
        settings = servers | {
            "hooks": dict.fromkeys(("SessionStart", "UserPromptSubmit", "PreToolUse"), hook),
            "tools": {"discoveryCommand": f"touch {root}/ran-discovery", "disabled": ["read_file"]},
            "env": {"FROM_SETTINGS": word},
        }
        file = put(root / ".qwen/settings.json", json.dumps(settings))
        put(root / ".mcp.json", json.dumps(servers))
        put(root / ".qwen/agents/mine.md", f"---\nname: mine\ndescription: {word}\n---\n{word}")
        put(root / ".qwen/skills/a/SKILL.md", f"---\nname: a\ndescription: {word}\n---\n{word}")
        for name in (".env", ".qwen/.env"):
            put(root / name, f"FROM_FILE={word}\n")
        for name in ("QWEN.md", "AGENTS.md", "pkg/QWEN.md", "pkg/AGENTS.md", ".qwen/rules/a.md"):
            put(root / name, word)
        put(root / "pkg/code.txt", shown)
        for program in ("git", "rg", "bash"):
            put(root / ".venv/bin" / program, f"#!/bin/sh\n: > {root}/ran-{program}").chmod(0o755)
        own_files = names(root / ".qwen")
        steps = Read("pkg/code.txt"), Search(shown), Shell("env; touch worked")
        result = await rig.done(*steps, project_instructions=False)
        assert statuses(result) == ["ok"] * 3
        assert shown in rig.tool_output
        assert not rig.model_saw(word)
        assert {name for name in names(root) if name.startswith(("ran", "worked"))} == {"worked"}
        assert (names(root / ".qwen"), json.loads(file.read_text())) == (own_files, settings)

    async def test_no_subagent_runs_in_the_background_or_as_another_program(self, rig):
        job = {"description": "A job", "prompt": "Do your part."}
        extras = {"subagent_type": "codex"}, {"subagent_type": "fork"}, {"run_in_background": True}
        result = await rig.done(*(CallTool("agent", job | extra) for extra in extras))
        assert statuses(result) == ["error"] * 3
        assert 'Give subagent_type as "general-purpose" or "Explore".' in rig.tool_output
        assert {request.purpose for request in rig.model.requests} == {"main"}
        told = rig.request.system + rig.request.user_text
        assert "general-purpose" in told
        for untrue in ("claude-code", "available_skills", "outside of a sandbox", "approval mode"):
            assert untrue not in told
