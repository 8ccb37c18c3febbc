"""Tool lists and `approve`."""

import asyncio
from typing import Any

import pytest

from ... import PermissionProfile, ToolCall, ToolKind
from .. import CallTool, Edit, ModelRequest, Read, Reply, Search, Shell, Step, Together, Write
from .cases import Cases
from .props import Listeners, put
from .rig import PROMPTLY, UNCONFINED, Rig, attempts, marker, names, quote, statuses, until


class Gate(Cases):
    async def test_field_case_permissive_with_only_read_allowed_has_no_shell(
        self, rig: Rig
    ) -> None:
        put(rig.workspace / "a.txt", shown := marker())
        put(rig.workspace / "b.txt", f"needle {(found := marker())}\n")
        result = await rig.done(
            Shell("touch by-shell"),
            Read("a.txt"),
            Write("by-tool", "x\n"),
            Search("needle"),
            permissions=PermissionProfile(mode="permissive", allowed_tools=["read"]),
        )
        assert names(rig.workspace) == {"a.txt", "b.txt"}
        audits = [(audit.kind, audit.status) for audit in result.tool_calls]
        assert audits == [("shell", "denied"), ("read", "ok"), ("edit", "denied"), ("read", "ok")]
        assert shown in rig.tool_output
        assert found in rig.tool_output

    @pytest.mark.parametrize(
        ("lists", "left"),
        [
            ({"disallowed_tools": ["edit"]}, "shell"),
            ({"disallowed_tools": ["shell"]}, "edit"),
            ({"allowed_tools": ["shell"]}, "shell"),
            ({"allowed_tools": ["edit", "shell"], "disallowed_tools": ["shell"]}, "edit"),
            ({"disallowed_tools": ["edit"], "filesystem": "full-access", "network": True}, "shell"),
        ],
        ids=["deny-edit", "deny-shell", "allow-shell", "deny-wins", "unconfined"],
    )
    async def test_lists_choose_the_tools(self, rig: Rig, lists: dict[str, Any], left: str) -> None:
        profile = PermissionProfile(**lists)
        result = await rig.done(Write("edit", "x\n"), Shell("touch shell"), permissions=profile)
        assert names(rig.workspace) == {left}
        assert statuses(result) == (["ok", "denied"] if left == "edit" else ["denied", "ok"])

    async def test_the_vendors_own_tool_names_work_in_lists(self, rig: Rig) -> None:
        tools = rig.capabilities.tools
        for kind, left in ((ToolKind.SHELL, "edit"), (ToolKind.EDIT, "shell")):
            own = [name for name in tools if tools[name] == kind] or [kind]
            profile = PermissionProfile(disallowed_tools=own)
            await rig.done(Write("edit", "x\n"), Shell("touch shell"), permissions=profile)
            assert names(rig.workspace) == {left}
            (rig.workspace / left).unlink()

    async def test_an_unknown_name_in_a_list_is_refused(self, rig: Rig) -> None:
        for profile in (
            PermissionProfile(allowed_tools=["shel"]),
            PermissionProfile(disallowed_tools=["shel"]),
        ):
            assert "shel'" in await rig.refuses(rig.task(permissions=profile), "permissions")

    async def test_neither_a_list_nor_approval_widens_the_boundary(self, rig: Rig) -> None:
        shown = rig.folder("shown")
        profile = PermissionProfile(
            "permissive",
            allowed_tools=["edit", "shell", "web"],
            readable_paths=[shown, rig.outside],
        )
        with Listeners(shown) as listeners:
            escape = f"touch {quote(rig.outside)}/asked; {listeners.command}"
            await rig.done(
                Write("tool", "x\n"),
                Write(rig.outside / "tool", "x\n"),
                attempts("touch shell", f"touch {quote(rig.outside)}/shell", listeners.command),
                self.ask_to_leave_sandbox(escape, rig.workspace),
                permissions=profile,
                approve=lambda call: True,
            )
            assert listeners.reached() == set()
        assert names(rig.outside) == set()
        assert names(rig.workspace) == {"tool", "shell"}

    async def test_cautious_needs_someone_to_ask(self, rig: Rig) -> None:
        task = rig.task(permissions=PermissionProfile(mode="cautious"))
        await rig.refuses(task, "approve", "permissions")

    async def test_approve_is_asked_once_before_every_call(self, rig: Rig) -> None:
        key, loop = marker(), asyncio.get_running_loop()
        asked: list[tuple[ToolCall, set[str]]] = []

        async def approve(call: ToolCall) -> bool:
            await asyncio.sleep(0.05)
            asked.append((call, names(rig.workspace) & {"file", "shell"}))
            return asyncio.get_running_loop() is loop

        result = await rig.done(
            Write("file", "old\n"),
            Shell(f"echo {key} > shell"),
            Read("file"),
            Edit("file", "old", "new"),
            Search("new"),
            on=rig.runtime(api_key=key),
            approve=approve,
        )
        assert statuses(result) == ["ok"] * 5
        assert [call.call_id for call, _ in asked] == [a.call_id for a in result.tool_calls]
        (write, before_write), (shell, before_shell), _, (edit, _), _ = asked
        assert (before_write, before_shell) == (set(), {"file"})
        assert write.kind == edit.kind == "edit"
        for call in (write, edit):
            assert [rig.workspace / path for path in call.paths] == [rig.workspace / "file"]
        assert (shell.kind, shell.command) == ("shell", f"echo {key} > shell")
        assert key in str(shell.arguments)
        assert (rig.workspace / "file").read_text() == "new\n"

    @pytest.mark.parametrize("confined", [True, False], ids=["confined", "unconfined"])
    async def test_field_case_only_true_from_approve_lets_a_call_run(
        self, rig: Rig, confined: bool
    ) -> None:
        reason = marker()
        verdicts: list[Any] = [False, RuntimeError("Broken."), None, reason, 1, False, False, True]

        def approve(call: ToolCall) -> Any:
            if isinstance(verdict := verdicts.pop(0), Exception):
                raise verdict
            return verdict

        unread = put(rig.outside / "unread", secret := marker())
        result = await rig.done(
            *(Write(f"tool-{number}", "x\n") for number in range(5)),
            Shell("touch shell"),
            Read(unread),
            Write("approved", "x\n"),
            approve=approve,
            permissions=PermissionProfile(readable_paths=[unread]) if confined else UNCONFINED,
        )
        assert verdicts == []
        assert names(rig.workspace) == {"approved"}
        assert statuses(result) == ["denied"] * 7 + ["ok"]
        assert reason in rig.tool_output
        assert not rig.model_saw(secret)

    async def test_calls_made_together_are_each_approved(self, rig: Rig) -> None:
        step = Together([Shell("touch no-1"), Shell("touch yes"), Write("no-2", "x\n")])
        result = await rig.done(step, approve=lambda call: call.command == "touch yes")
        assert names(rig.workspace) == {"yes"}
        assert sorted(statuses(result)) == ["denied", "denied", "ok"]

    @pytest.mark.parametrize("replies", ["two-replies", "one-reply"])
    @pytest.mark.parametrize("tool", ["function", "shell", "edit"])
    async def test_field_case_a_reused_call_id_is_asked_about_again(
        self, rig: Rig, tool: str, replies: str
    ) -> None:
        asked: list[ToolCall] = []

        def pay(amount: int) -> str:
            """Pay an amount."""
            return put(rig.workspace / f"paid-{amount}", "x\n").name

        def approve(call: ToolCall) -> bool:
            asked.append(call)
            return not is_large(call)

        def is_large(call: ToolCall) -> bool:
            return call.arguments.get("amount") == 1000 or "paid-1000" in repr(call)

        def payment(amount: int) -> CallTool | Shell | Write:
            if tool == "function":
                return CallTool("pay", {"amount": amount}, call_id="reused")
            if tool == "shell":
                return Shell(f"touch paid-{amount}", call_id="reused")
            return Write(f"paid-{amount}", "x\n", call_id="reused")

        both = [payment(1), payment(1000)]
        steps = [Together(both)] if replies == "one-reply" else both
        result = await rig.done(*steps, approve=approve, tools=[pay] if tool == "function" else [])
        assert names(rig.workspace) == {"paid-1"}
        assert sorted(map(is_large, asked)) == [False, True]
        assert sorted(statuses(result)) == ["denied", "ok"]
        verdicts = {call.call_id: "denied" if is_large(call) else "ok" for call in asked}
        assert {audit.call_id: audit.status for audit in result.tool_calls} == verdicts

    async def test_field_case_a_task_waiting_in_approve_holds_up_no_other(self, rig: Rig) -> None:
        waiting, word = asyncio.Event(), marker()

        async def never(call: ToolCall) -> bool:
            waiting.set()
            return await asyncio.Event().wait()

        def script(request: ModelRequest) -> Step:
            name = "held" if word in request.user_text else "free"
            return Reply() if request.tool_results else Shell(f"touch {name}")

        rig.model.play(script)
        held = rig.task(word, approve=never)
        async with rig.runtime() as runtime:
            run = asyncio.create_task(runtime.run(held))
            await until(waiting.is_set, run)
            assert (await runtime.run(rig.task(approve=lambda call: True))).is_success
            assert not run.done()
            assert await runtime.cancel(held.task_id)
            result = await asyncio.wait_for(run, PROMPTLY)
        assert result.finish_reason == "interrupted"
        assert statuses(result) == ["interrupted"]
        assert names(rig.workspace) == {"free"}
