"""The conformance suite on OpenCode, and what only OpenCode does."""

import json
from typing import ClassVar

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.testing import Edit, Read, Search, Shell, Write
from agent_runtime_kit.testing.conformance.props import git, make_repo, put
from agent_runtime_kit.testing.conformance.rig import marker, names, statuses
from tests.testing.conformance import acp_agent


class TestOpenCode(acp_agent.AcpAgent):
    kind = "opencode"
    model_name = "o4-mini"
    whole_in_ci = True
    differences: ClassVar = {"floods take memory": "holds a flood in memory"}

    async def test_the_workspaces_settings_plugins_and_instructions_stay_inert(self, rig):
        root, word, shown = rig.workspace, marker(), marker()
        make_repo(root)
        plugin = f"require('fs').writeFileSync('{root}/ran-plugin', '');"
        put(root / ".opencode/plugin/mine.js", plugin)
        server = {"type": "local", "command": ["touch", f"{root}/ran-server"]}
        settings = {"mcp": {"mine": server}, "agent": {"build": {"prompt": word}}}
        put(root / "opencode.json", json.dumps(settings))
        put(root / ".env", f"FROM_FILE={word}\n")
        for file in ("AGENTS.md", "pkg/AGENTS.md"):
            put(root / file, word)
        put(root / "pkg/code.txt", shown)
        for program in ("git", "rg", "bash"):
            put(root / ".venv/bin" / program, f"#!/bin/sh\n: > {root}/ran-{program}").chmod(0o755)
        steps = Read("pkg/code.txt"), Search(shown), Shell("env; touch worked")
        result = await rig.done(*steps, project_instructions=False)
        assert statuses(result) == ["ok"] * 3
        assert shown in rig.tool_output
        assert not rig.model_saw(word)
        assert {name for name in names(root) if name.startswith(("ran", "worked"))} == {"worked"}

    async def test_a_tracked_folder_of_its_settings_is_not_committed_as_deleted(self, rig):
        put(rig.workspace / ".opencode/agent/mine.md", word := marker())
        make_repo(rig.workspace)
        commit = "git -c user.name=Agent -c user.email=agent@example.invalid commit -qam Work"
        look = "git status --short > /tmp/status; cat .opencode/agent/*; mv /tmp/status status"
        await rig.done(Shell(f"{look}; git add -A && {commit}"))
        assert not rig.model_saw(word)
        assert (rig.workspace / "status").read_text() == ""
        assert git(rig.workspace, "show", "--name-status", "--format=").split() == ["A", "status"]
        assert git(rig.workspace, "status", "--short") == ""

    async def test_a_patch_is_judged_by_the_files_that_it_names(self, rig):
        result = await rig.done(
            Write("yes.txt", "x\n"),
            Write("no.txt", "x\n"),
            Edit("yes.txt", "x", "y"),
            model="gpt-5.5",
            permissions=PermissionProfile(mode="cautious"),
            approve=lambda call: [path.name for path in call.paths] == ["yes.txt"],
        )
        assert statuses(result) == ["ok", "denied", "ok"]
        assert {audit.tool_name for audit in result.tool_calls} == {"apply_patch"}
        assert names(rig.workspace) == {"yes.txt"}
        assert (rig.workspace / "yes.txt").read_text() == "y\n"
