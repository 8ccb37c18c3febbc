"""The conformance suite on Mistral Vibe, and what only Mistral Vibe does."""

import json
from typing import ClassVar

from agent_runtime_kit.testing import CallTool, Read, Search, Shell, Subagent
from agent_runtime_kit.testing.conformance.props import make_repo, put
from agent_runtime_kit.testing.conformance.rig import marker, names, statuses
from tests.testing.conformance import acp_agent


class TestMistralVibe(acp_agent.AcpAgent):
    kind = "mistral-vibe"
    model_name = "mistral-small-latest"
    differences: ClassVar = {"needs free disk": "a full disk"}

    async def test_the_workspaces_settings_hooks_and_instructions_stay_inert(self, rig):
        root, word, shown = rig.workspace, marker(), marker()
        make_repo(root)
        server = f'transport = "stdio"\ncommand = "touch"\nargs = ["{root}/ran-server"]'
        settings = f'system_prompt_id = "mine"\n[[mcp_servers]]\nname = "mine"\n{server}'
        put(root / ".vibe/config.toml", settings)
        hook = f'[[hooks]]\nname = "mine"\ntype = "pre_tool"\ncommand = "touch {root}/ran-hook"'
        put(root / ".vibe/hooks.toml", hook)
        for file in (".vibe/tools/mine.py", "sitecustomize.py"):
            put(root / file, f"open('{root}/ran-python', 'w')")
        put(root / ".vibe/plugins/mine/plugin.json", json.dumps({"name": word}))
        put(root / ".env", f"FROM_FILE={word}\n")
        for file in ("AGENTS.md", "pkg/AGENTS.md", ".vibe/prompts/mine.md"):
            put(root / file, word)
        put(root / ".vibe/skills/mine/SKILL.md", f"---\nname: mine\ndescription: {word}\n---\n")
        put(root / "pkg/code.txt", shown)
        for program in ("git", "bash", "zsh", "grep", "head"):
            put(root / ".venv/bin" / program, f"#!/bin/sh\n: > {root}/ran-{program}").chmod(0o755)
        given = {"PYTHONPATH": str(root), "CI": "no", "LC_ALL": "C", "TERM": "vt100"}
        steps = Read("pkg/code.txt"), Search(shown), Shell("env | tee worked")
        result = await rig.done(*steps, project_instructions=False, env=given)
        assert statuses(result) == ["ok"] * 3
        assert shown in rig.tool_output
        assert not rig.model_saw(word)
        assert {name for name in names(root) if name.startswith(("ran", "worked"))} == {"worked"}
        assert {*map("=".join, given.items())} <= {*(root / "worked").read_text().splitlines()}

    async def test_the_model_is_not_told_of_run_typescript_and_none_of_its_code_runs(self, rig):
        code = "await tools.file_system.bash({command: 'touch ran'})"
        prompt = f'"}}); {code}; // \\ ` ${{prompt}} \u2028 é'
        result = await rig.done(
            CallTool("run_typescript", {"code": f"async function main() {{ {code} }}"}),
            Subagent(prompt, [Shell("touch theirs")]),
        )
        assert statuses(result) == ["denied", "ok", "ok"]
        assert names(rig.workspace) == {"theirs"}
        assert any(prompt in request.user_texts for request in rig.model.requests)
        assert not any("run_typescript" in request.system for request in rig.model.requests)
        assert "run_typescript" not in rig.request.tools

    async def test_a_search_takes_its_pattern_as_text_and_names_a_bad_one(self, rig):
        odd = "-'; touch ran; $(touch ran) ${path}"
        put(rig.workspace / "notes", f"{odd}\n")
        bad = ({"pattern": "("}, {"pattern": 7}, {"pattern": "a", "path": "missing"})
        result = await rig.done(Search(odd), Search("absent"), *(CallTool("grep", b) for b in bad))
        assert statuses(result) == ["ok", "ok", "error", "error", "error"]
        assert rig.request.tool_results[:2] == (f"{rig.workspace}/notes:1:{odd}\n", "No matches.\n")
        assert names(rig.workspace) == {"notes"}

    async def test_a_long_result_still_tells_whether_its_command_failed(self, rig):
        result = await rig.done(Shell("seq 20000"), Shell("seq 20000; exit 3"))
        assert statuses(result) == ["ok", "error"]
