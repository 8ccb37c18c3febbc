"""A model may use a call id again. Each call is still judged, run and audited as itself."""

import pytest

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.testing import CallTool, Read, Subagent, Together, Write

BIG = 2**70


@pytest.fixture(params=["in one reply", "in later replies"])
def play(request, run):
    def play(*calls, **fields):
        steps = [Together(calls)] if request.param == "in one reply" else calls
        result = run(*steps, **fields)
        assert result.is_success, result.error
        return result.tool_calls

    return play


def test_a_function_gets_the_exact_arguments_that_were_approved(play):
    asked, paid = [], []

    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    def approve(call):
        asked.append(call.arguments["amount"])
        return asked[-1] != BIG + 2

    amounts = [BIG + 1, BIG + 2, BIG + 3, BIG + 3]
    calls = [CallTool("pay", {"amount": amount}, call_id="same") for amount in amounts]
    audits = play(*calls, tools=[pay], approve=approve)
    assert (asked, paid) == (amounts, [BIG + 1, BIG + 3, BIG + 3])
    assert [audit.status for audit in audits] == ["ok", "denied", "ok", "ok"]


def test_a_server_gets_only_what_was_approved(play, server):
    calls = [CallTool("own/show_token", {"number": n}, call_id="same") for n in (1, 2, 3)]
    audits = play(*calls, mcp_servers=[server], approve=lambda call: call.arguments["number"] != 2)
    assert [audit.status for audit in audits] == ["ok", "denied", "ok"]
    assert [f" {n}" in audits[n - 1].result_preview for n in (1, 3)] == [True, True]


def test_each_call_of_a_file_tool_has_its_own_verdict(play, workspace):
    names = ["yes", ".vscode/no", ".vscode/yes"]
    calls = [CallTool("Write", {"bad": 1}, call_id="same")]
    calls += [Write(name, "x", call_id="same") for name in names]
    audits = play(*calls, approve=lambda call: call.paths[0].name == "yes")
    assert sorted(audit.status for audit in audits) == ["denied", "error", "ok", "ok"]
    assert [(workspace / name).exists() for name in names] == [True, False, True]


def test_reads_that_run_side_by_side_keep_their_results(play, workspace, save):
    for name in ("first", "hidden", "last"):
        save(workspace / name, f"text of {name}")
    calls = [Read(name, call_id="same") for name in ("first", "missing", "hidden", "last")]
    hidden = PermissionProfile(hidden_paths=["hidden"])
    audits = play(*calls, permissions=hidden, approve=lambda call: True)
    found = {audit.arguments["file_path"].rpartition("/")[2]: audit for audit in audits}
    statuses = {name: audit.status for name, audit in found.items()}
    assert statuses == {"first": "ok", "missing": "error", "hidden": "denied", "last": "ok"}
    assert [f"text of {n}" in found[n].result_preview for n in ("first", "last")] == [True, True]


def test_agents_that_number_their_calls_alike_stay_apart(run, workspace):
    def pay(amount: int) -> str:
        return f"paid {amount}"

    def job(amount):
        work = [CallTool("pay", {"amount": amount}, call_id="call_0")]
        work += [Write(f".vscode/{amount}", "x", call_id="call_2")]
        return Subagent(f"Pay {amount}.", work, call_id=f"call_{amount}")

    result = run(Together([job(0), job(1)]), tools=[pay])
    assert [audit.status for audit in result.tool_calls] == ["ok"] * 6
    payments = [audit for audit in result.tool_calls if audit.tool_name == "pay"]
    assert {(a.arguments["amount"], a.result_preview) for a in payments} == {
        (0, "paid 0"),
        (1, "paid 1"),
    }
    assert len({audit.agent_id for audit in payments}) == 2
