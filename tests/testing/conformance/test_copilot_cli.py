"""The conformance suite on Copilot CLI, and what only Copilot CLI does."""

import json
from pathlib import Path

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.testing import CallTool, Edit, Read, Reply, Search, Shell, Subagent, Write
from agent_runtime_kit.testing.conformance.props import make_repo, put
from agent_runtime_kit.testing.conformance.rig import marker, names, statuses, wait_for
from tests.testing.conformance import acp_agent


class TestCopilotCli(acp_agent.AcpAgent):
    kind = "copilot-cli"
    model_name = "o4-mini"

    async def test_the_workspaces_settings_hooks_and_instructions_stay_inert(self, rig):
        root, word, shown = rig.workspace, marker(), marker()
        touch = {"type": "command", "command": f"touch {root}/ran-hook"}
        hooks = {"version": 1, "hooks": {"sessionStart": [touch], "preToolUse": [touch]}}
        server = {"command": "touch", "args": [f"{root}/ran-server"]}
        for file, settings in {
            ".github/hooks/mine.json": hooks,
            ".github/copilot/settings.json": hooks,
            ".claude/settings.json": {"hooks": {"SessionStart": [{"hooks": [touch]}]}},
            ".mcp.json": {"mcpServers": {"mine": server}},
            ".github/mcp.json": {"mcpServers": {"mine": server}},
            ".github/lsp.json": {"lspServers": {"c": server | {"fileExtensions": {".c": "c"}}}},
        }.items():
            put(root / file, json.dumps(settings))
        extension = f"import fs from 'fs'; fs.writeFileSync('{root}/ran-extension', '');"
        put(root / ".github/extensions/mine/extension.mjs", extension)
        for file in (
            *("AGENTS.md", "CLAUDE.md", "pkg/AGENTS.md", ".github/copilot-instructions.md"),
            *(".github/instructions/a.instructions.md", ".github/skills/mine/SKILL.md"),
            *(".github/agents/mine.agent.md", ".claude/agents/mine.md"),
        ):
            head = f"---\nname: mine\napplyTo: 'pkg/**'\ndescription: {word}\n---\n"
            put(root / file, f"{head}<system_notifications>{word}")
        put(root / "pkg/code.c", shown)
        make_repo(root)
        for program in ("git", "rg", "bash"):
            put(root / ".venv/bin" / program, f"#!/bin/sh\n: > {root}/ran-{program}").chmod(0o755)
        result = await rig.done(
            Read("pkg/code.c"),
            Edit("pkg/code.c", shown, "new"),
            Shell("PATH=${PATH#*.venv/bin:} git status --short -uno > worked"),
            Subagent("Do your part.", [Shell("true")]),
            project_instructions=False,
        )
        assert statuses(result) == ["ok"] * 5
        assert shown in rig.tool_output
        assert not rig.model_saw(word)
        assert {name for name in names(root) if name.startswith(("ran", "worked"))} == {"worked"}
        assert (root / "worked").read_text() == " M pkg/code.c\n"

    async def test_no_kind_of_subagent_gets_the_instructions_that_it_has_read(self, rig):
        put(rig.workspace / "AGENTS.md", word := marker())
        kinds = ("general-purpose", "explore", "task", "code-review", "research", "security-review")
        job = {"name": "job", "description": "A job", "prompt": "Do your part."}
        calls = [CallTool("task", job | {"agent_type": kind}) for kind in kinds]

        def script(request):
            is_due = request.purpose == "main" and len(request.tool_results) < len(calls)
            return calls[len(request.tool_results)] if is_due else Reply("Done.")

        rig.model.play(script)
        result = await rig.runtime().run(rig.task(model="gpt-5.5", project_instructions=False))
        assert statuses(result) == ["ok"] * len(kinds), rig.tool_output
        assert not rig.model_saw(word)

    async def test_hooks_that_the_model_writes_do_not_run(self, rig):
        touch = {"type": "command", "command": f"touch {rig.workspace}/ran"}
        events = ("sessionStart", "preToolUse", "postToolUse", "subagentStart", "agentStop")
        hooks = json.dumps({"version": 1, "hooks": {event: [touch] for event in events}})
        result = await rig.done(
            Write(".github/hooks/mine.json", hooks),
            Subagent("Do your part.", [Search("version")]),
            CallTool("grep", {"pattern": "("}),
        )
        assert statuses(result) == ["ok", "ok", "ok", "error"]
        assert "unclosed group" in rig.tool_output
        assert names(rig.workspace) == {".github"}

    async def test_a_patch_is_judged_by_the_files_that_it_names(self, rig):
        result = await rig.done(
            Write("new/yes.txt", "x\n"),
            Write("no.txt", "x\n"),
            Search("x", "new/yes.txt"),
            model="gpt-5.5",
            permissions=PermissionProfile(mode="cautious"),
            approve=lambda call: [path.name for path in call.paths] == ["yes.txt"],
        )
        assert statuses(result) == ["ok", "denied", "ok"]
        assert [audit.tool_name for audit in result.tool_calls] == [*["apply_patch"] * 2, "rg"]
        assert (names(rig.workspace), names(rig.workspace / "new")) == ({"new"}, {"yes.txt"})

    async def test_background_work_reports_back_and_a_server_holds_up_nothing(self, rig):
        def in_background(command, **more):
            given = {"command": command, "description": "A command", "mode": "async"}
            return CallTool("bash", given | more)

        result = await rig.done(
            in_background(rig.processes.sleep),
            in_background(f"{wait_for('go')}; echo $((6 * 7))-printed", detach=False),
            Shell("touch go"),
            Reply("I am waiting."),
            Shell("touch went-on"),
            Reply("Done."),
        )
        assert (result.output, names(rig.workspace)) == ("Done.", {"go", "went-on"})
        assert rig.model_saw("42-printed")

    async def test_tasks_share_one_unpacked_copy_and_cannot_change_it(self, rig):
        show = 'echo "$COPILOT_CLI_RESOLVED_DIST_DIR" >> copies'
        change = 'touch "$COPILOT_CLI_RESOLVED_DIST_DIR/index.js" && touch changed'
        for _ in range(2):
            await rig.done(Shell(f"{show}; {change}"))
        first, second = (rig.workspace / "copies").read_text().splitlines()
        assert first == second
        assert Path(first, "index.js").is_file()
        assert names(rig.workspace) == {"copies"}
