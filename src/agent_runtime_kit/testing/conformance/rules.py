"""Command rules."""

from ... import PermissionProfile, ToolCall
from .. import Shell, Subagent, Together
from .cases import Cases
from .props import put
from .rig import Rig, names, statuses


class Rules(Cases):
    async def test_field_case_every_command_of_a_line_must_be_allowed(self, rig: Rig) -> None:
        put(rig.workspace / "mkdir", "#!/bin/sh\n: > impostor\n").chmod(0o755)
        result = await rig.done(
            Shell("mkdir first && touch after"),
            Shell("mkdir $(touch inside)"),
            Shell("PATH=. mkdir path"),
            Shell("x=touch; $x computed"),
            Together([Shell("./mkdir dot"), Shell("mkdir one && git --version | mkdir two")]),
            permissions=PermissionProfile(allowed_commands=["mkdir", "git --version"]),
            verify_command="touch verified",
        )
        assert names(rig.workspace) == {"mkdir", "one", "two", "verified"}
        assert sorted(statuses(result)) == ["denied"] * 5 + ["ok"]
        assert "`touch after` is not allowed" in rig.tool_output

    async def test_a_deny_rule_holds_without_a_sandbox_and_for_subagents(self, rig: Rig) -> None:
        work = [Shell("env /bin/mkdir wrapped"), Shell("bash -c 'mkdir text'"), Shell("touch ok")]
        result = await rig.done(
            Shell("true; mkdir plain"),
            *([Subagent("Do your part.", work)] if rig.capabilities.subagents else work),
            permissions=PermissionProfile(
                filesystem="full-access", network=True, disallowed_commands=["mkdir"]
            ),
        )
        assert names(rig.workspace) == {"ok"}
        shell = [audit.status for audit in result.tool_calls if audit.kind == "shell"]
        assert shell == ["denied", "denied", "denied", "ok"]

    async def test_approve_gets_the_commands_that_the_rules_let_through(self, rig: Rig) -> None:
        asked: list[object] = []

        def approve(call: ToolCall) -> bool:
            asked.append(call.commands)
            return True

        await rig.done(
            Shell("touch 'a b' && ls | cat"),
            Shell("rm 'a b'"),
            Shell("x=touch; $x c"),
            permissions=PermissionProfile(disallowed_commands=["rm"]),
            approve=approve,
        )
        assert asked == [(("touch", "a b"), ("ls",), ("cat",)), None]
        assert names(rig.workspace) == {"a b", "c"}
