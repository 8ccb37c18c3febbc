"""What the conformance runs of the ACP agents share.

Each task starts its agent anew, which takes seconds, so a sample of the cases runs by default.
`ACP_CASES` chooses `sample`, `core`, `all`, or `ci`: all on Gemini CLI and OpenCode, and the core
on the others. If it is set, a missing agent fails its tests.
"""

import asyncio
import os

import pytest

from agent_runtime_kit import PermissionProfile, get_runtime
from agent_runtime_kit._gateway import server
from agent_runtime_kit.testing import Reply, Search, Shell, Write
from agent_runtime_kit.testing.conformance.props import make_repo, put
from agent_runtime_kit.testing.conformance.rig import names
from tests.testing.conformance import built_in

_CORE = ("basics", "boundary", "gate", "budgets", "faults")
_SAMPLE = {
    "test_a_reply_becomes_the_result",
    "test_every_tool_call_has_one_audit",
    "test_the_profile_is_the_boundary[workspace-write-offline-default]",
    "test_hidden_paths_cannot_be_read_or_searched[workspace-write]",
    "test_approve_is_asked_once_before_every_call",
    "test_field_case_only_true_from_approve_lets_a_call_run[confined]",
    "test_no_call_follows_the_one_that_reaches_a_limit[budget_tokens]",
    "test_retries_go_on_where_the_run_stood",
    "test_a_bad_key_is_tried_once_and_not_shown",
    "test_field_case_a_nested_schema_with_an_optional_field",
    "test_functions_get_checked_arguments_and_their_errors_go_back",
    "test_the_shell_inherits_a_short_list_and_no_key[confined]",
    "test_a_subagent_works_and_reports_to_the_main_agent",
}


def is_chosen(item: pytest.Function) -> bool:
    package, _, topic = item.function.__module__.rpartition(".")
    in_sample = item.name in _SAMPLE or package != "agent_runtime_kit.testing.conformance"
    choices = {"sample": in_sample, "core": in_sample or topic in _CORE, "all": True}
    choices["ci"] = choices["all" if item.cls.whole_in_ci else "core"]
    if (choice := os.environ.get("ACP_CASES") or "sample") not in choices:
        raise pytest.UsageError(f"ACP_CASES is {choice!r}. Use sample, core, ci or all.")
    return choices[choice]


def require(kind: str) -> None:
    state = get_runtime(kind).availability()
    if state.reason in ("missing-package", "unsupported-version"):
        (pytest.fail if os.environ.get("ACP_CASES") else pytest.skip)(state.message)


class AcpAgent(built_in.BuiltIn):
    whole_in_ci = False

    @pytest.fixture(autouse=True)
    def installed(self):
        require(self.kind)

    async def test_it_takes_the_empty_events_that_keep_a_held_reply_alive(self, rig, monkeypatch):
        async def approve(call):
            await asyncio.sleep(0.2)
            return True

        monkeypatch.setattr(server, "KEEP_ALIVE_SECONDS", 0.03)
        result = await rig.done(Shell("touch made"), Reply("Late.", delay=0.2), approve=approve)
        assert (result.output, len(rig.model.requests)) == ("Late.", 2)
        assert names(rig.workspace) == {"made"}

    async def test_its_commands_get_the_users_git_settings(self, rig):
        put(rig.home / ".gitconfig", "[user]\nname = Some One\n")
        await rig.done(Shell("git config --global user.name > name"))
        assert (rig.workspace / "name").read_text() == "Some One\n"

    async def test_a_task_with_no_shell_cannot_give_the_agent_a_command_to_run(self, rig):
        put(rig.workspace / "file.txt", "needle\n")
        make_repo(rig.workspace)
        settings = f"[core]\nfsmonitor = touch {rig.workspace}/ran; false\n"

        def script(request):
            (home,) = rig.temp.glob("*/*/agent-*/home")
            files = (home / ".gitconfig", rig.home / ".gitconfig", "made")
            steps = [*(Write(file, settings) for file in files), Search("needle"), Reply()]
            return steps[len(request.tool_results)]

        rig.model.play(script)
        profile = PermissionProfile(disallowed_tools=["shell"])
        result = await rig.runtime().run(rig.task(permissions=profile))
        assert result.is_success, result.error
        assert names(rig.workspace) == {".git", "file.txt", "made"}
        assert "the agent's own files" in rig.request.tool_results[0]
