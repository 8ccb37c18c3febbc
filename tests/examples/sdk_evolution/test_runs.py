"""The command, from its arguments to its exit status, on the miniature project."""

import io
import tarfile

import pytest

from agent_runtime_kit import FakeAgentRuntime, TaskStarted, read_journal
from agent_runtime_kit.testing import Edit, Fail, Reply, Write, override_runtime
from examples.sdk_evolution.__main__ import main
from tests.examples.sdk_evolution.miniature import ADAPTERS, git

COMPATIBLE = "--candidate claude-agent-sdk==1.1.0"
RENAMED = "--candidate claude-agent-sdk==2.0.0"
ALL_THE_WAY = "--inspect-candidates --implement --draft-pr"


def model(*actions, mend=()):
    """Answers each judge, deciding these actions in turn, and plays the mend."""
    actions, mend = iter(actions), iter(mend)

    def script(request):
        question = request.user_text.partition("\n")[0]
        if "with a Direction" in question:
            return Reply({"summary": "Onwards.", "opportunities": [], "risks": []})
        if "with a Decision" in question:
            return Reply({"action": next(actions), "reason": "I read it.", "changes": []})
        if "with a Review" in question:
            return Reply({"approved": True, "objections": []})
        return next(mend, Reply())

    return override_runtime("claude", FakeAgentRuntime(script=script))


def test_with_no_newer_release_there_is_nothing_to_do(maintainer):
    maintainer.use_index("pinned")
    assert main([]) == 0
    [folder] = (maintainer.checkout / "reports/sdk-evolution").iterdir()
    assert {file.name for file in folder.iterdir()} == {
        "report.md",
        "evidence.json",
        "events.jsonl",
    }
    assert (folder / "report.md").read_text().startswith("# SDK evolution: nothing to do")


def test_an_index_that_gives_no_version_is_not_nothing_to_do(maintainer):
    maintainer.use_index("absent")
    run = maintainer.run()
    assert (run.status, run.verdict) == (1, "incomplete")
    assert "The index gave no version of openai-codex" in run.report


def test_a_release_above_the_cap_is_found_and_blocked_without_running_it(maintainer, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    run = maintainer.run()
    verdicts = [(case["candidate"]["version"], case["verdict"]) for case in run.findings["cases"]]
    assert verdicts == [("2.0.0", "blocked"), ("1.0.1", "incomplete")]
    assert run.status == 1
    assert "2.0.0 (above the cap)" in run.report
    assert "1.0.1 (above the cap)" not in run.report
    assert "- `claude_agent_sdk.ask.sandbox`\n" in run.report
    assert maintainer.vendor_environments == []


def test_skipped_behaviour_is_no_pass_whatever_the_model_says(maintainer):
    with model("adopt"):
        run = maintainer.run(f"{COMPATIBLE} --runtime claude")
    assert run.gates == {"api": "passed", "behaviour": "skipped", "judgement": "passed"}
    assert (run.status, run.verdict) == (1, "incomplete")
    assert "`claude_agent_sdk.fork`" in run.report


def test_the_fake_runs_the_three_tasks_and_judges_nothing(maintainer):
    run = maintainer.run(COMPATIBLE)
    events = read_journal(maintainer.reports / "events.jsonl")
    stages = [event.metadata["stage"] for event in events if isinstance(event, TaskStarted)]
    assert stages == ["direction", "decision", "review"]
    assert "No model judged" in run.report
    assert "judgement" not in run.gates


def test_a_model_that_fails_leaves_the_verdict_incomplete(maintainer):
    with override_runtime("claude", FakeAgentRuntime(script=[Fail("authentication")])):
        run = maintainer.run(f"{COMPATIBLE} --runtime claude")
    assert run.gates["judgement"] == "incomplete"


def test_a_release_with_no_wheel_is_not_built(maintainer, tmp_path):
    marker = tmp_path / "built"
    files = {
        "pyproject.toml": "[build-system]\nrequires=[]\nbuild-backend='b'\nbackend-path=['.']",
        "b.py": f"open({str(marker)!r}, 'w').close()",
    }
    (folder := maintainer.world / "index/source").mkdir()
    with tarfile.open(folder / "claude_agent_sdk-3.0.0.tar.gz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"claude_agent_sdk-3.0.0/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    maintainer.use_index("pinned", "source")
    run = maintainer.run("--candidate claude-agent-sdk==3.0.0 --inspect-candidates")
    assert run.gates == {"api": "incomplete", "behaviour": "incomplete"}
    assert not marker.exists()


def test_release_notes_reach_the_report_and_so_does_a_rejected_token(
    maintainer, github, monkeypatch
):
    monkeypatch.setenv("GH_TOKEN", "made-up-token")
    github.replies = [(200, [{"tag_name": "v1.1.0", "body": "Adds fork."}]), (401, {})]
    assert "Adds fork." in maintainer.run(f"{COMPATIBLE} --release-notes").report
    report = maintainer.run(f"{COMPATIBLE} --release-notes").report
    assert "rejected the token" in report
    assert "made-up-token" not in report


def test_a_safe_release_becomes_a_draft_and_never_sees_a_credential(maintainer, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-key")
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    checkout, branch = maintainer.checkout, "sdk-evolution/claude-agent-sdk-1.1.0"
    (checkout / "pyproject.toml").write_text("work in progress")
    start = git(checkout, "rev-parse", "HEAD")

    run = maintainer.run(f"{COMPATIBLE} {ALL_THE_WAY}")

    assert (run.status, run.verdict) == (0, "safe"), run.report
    assert list(run.gates) == ["api", "types", "contract", "conformance", "scripts/check"]
    diff = git(maintainer.remote, "diff", "--unified=0", "main", branch).splitlines()
    assert [line for line in diff if line.startswith("+") and line[1] != "+"] == [
        "+claude-agent-sdk==1.1.0",
        '+claude = ["claude-agent-sdk>=1.1.0,<1.2"]',
        '+PROFILE = dict(versions=">=1.1.0,<1.2")',
    ]
    assert maintainer.gh_arguments[:5] == [
        *("pr", "create", "--draft"),
        *("--base=main", f"--head={branch}"),
    ]
    assert (
        git(maintainer.remote, "rev-parse", "main") == git(checkout, "rev-parse", "HEAD") == start
    )
    assert git(checkout, "status", "--porcelain", "--ignored") == "M pyproject.toml"
    assert len(git(checkout, "worktree", "list").splitlines()) == 1
    assert "uncommitted changes" in run.report
    assert maintainer.vendor_environments
    for environment in maintainer.vendor_environments:
        assert "made-up-key" not in environment.values()
        assert environment["HOME"] != str(checkout.home())


def test_failures_are_told_apart_and_a_blocked_release_is_never_pushed(maintainer):
    run = maintainer.run(f"--candidate openai-codex==1.0.1 {ALL_THE_WAY}")
    evidence = run.case["assessment"]["evidence"]
    conformance = evidence["behaviour"][2]["result"]
    assert {f["name"].partition("::")[2]: f["cause"] for f in conformance["failures"]} == {
        "test_codex_answers": "regression",
        "test_codex_skips_itself": "regression",
        "test_codex_never_worked": "the pinned release fails too",
        "test_codex_is_unsteady": "passed on a second try",
    }
    assert conformance["skipped"] == 1
    assert evidence["protocol"]["missing"] == ["thread/start"]
    assert run.gates == {
        **dict.fromkeys(("api", "types", "contract", "scripts/check"), "passed"),
        **dict.fromkeys(("protocol", "conformance"), "blocked"),
    }
    assert (run.status, maintainer.remote_branches, maintainer.gh_arguments) == (1, ["main"], [])


def test_an_acp_agents_new_release_is_found_tried_and_taken(maintainer, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-key")
    maintainer.use_index("pinned")
    maintainer.publish_on_npm("1.1.2")
    run = maintainer.run("--inspect-candidates --implement")
    assert (run.status, run.verdict) == (0, "safe"), run.report
    assert list(run.gates) == ["conformance", "scripts/check"]
    branch = "sdk-evolution/google-gemini-cli-1.1.2"
    diff = git(maintainer.checkout, "diff", "--unified=0", "main", branch).splitlines()
    assert [line for line in diff if line.startswith("+") and line[1] != "+"] == [
        "+pin=@google/gemini-cli@1.1.2",
        '+RELEASE = dict(versions=">=1.1.2,<1.2", install="npm install -g @google/gemini-cli@1.1")',
    ]


def test_an_acp_agent_that_fails_where_the_pinned_one_passes_is_blocked(maintainer):
    run = maintainer.run("--candidate @google/gemini-cli==2.0.0 --inspect-candidates")
    assert (run.status, run.gates) == (1, {"conformance": "blocked"})


def test_an_agent_mends_the_adapter_but_cannot_touch_the_suite(maintainer):
    adapter = f"{ADAPTERS}/claude/__init__.py"
    mend = [
        Write("tests/testing/conformance/test_built_ins.py", "def test_claude(): pass"),
        Reply("All is well."),
        Edit(adapter, "sandbox=True", "jail=True"),
    ]
    with model("adapt", "adopt", mend=mend):
        run = maintainer.run(f"{RENAMED} --runtime claude {ALL_THE_WAY}")

    assert (run.status, run.verdict) == (0, "safe"), run.report
    before = {
        gate["name"] for gate in run.case["assessment"]["gates"] if gate["status"] != "passed"
    }
    assert before == {"api", "types", "conformance", "judgement"}
    branch = run.case["upgrade"]["branch"]
    assert git(maintainer.remote, "show", "--name-only", "--format=", branch) == adapter
    assert run.case["after_mend"]["commit"] == git(maintainer.remote, "rev-parse", branch)


@pytest.fixture
def no_trial(monkeypatch):
    """For tests of what follows the behaviour stage, which is the slow one."""
    monkeypatch.setattr("examples.sdk_evolution.pipeline.check_behaviour", lambda *_: [])


def test_a_model_can_hold_a_release_back(maintainer, no_trial):
    with model("hold"):
        run = maintainer.run(f"{COMPATIBLE} --runtime claude {ALL_THE_WAY}")
    assert (run.status, run.verdict) == (1, "blocked")
    assert git(maintainer.checkout, "branch") == "* main"


def test_an_existing_branch_is_left_as_it_is(maintainer, no_trial):
    git(maintainer.checkout, "branch", branch := "sdk-evolution/claude-agent-sdk-1.1.0")
    run = maintainer.run(f"{COMPATIBLE} {ALL_THE_WAY}")
    assert (run.status, run.gates["upgrade"]) == (1, "incomplete")
    assert git(maintainer.checkout, "diff", "main", branch) == ""


def test_a_draft_that_cannot_be_opened_is_no_success(maintainer, no_trial):
    maintainer.gh.write_text("#!/bin/sh\necho 'not logged in' >&2\nexit 4\n")
    run = maintainer.run(f"{COMPATIBLE} {ALL_THE_WAY}")
    assert (run.status, run.gates["pull request"]) == (1, "incomplete")
    assert "not logged in" in run.report


def refusal(arguments, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(arguments.split())
    assert stopped.value.code == 2
    return capsys.readouterr().err.partition("error:")[2]


@pytest.mark.parametrize(
    ("arguments", "way_out"),
    [
        ("--candidate requests==2.0", "openai-codex"),
        ("--candidate openai-codex", "NAME==VERSION"),
        ("--candidate openai-codex==../x", "NAME==VERSION"),
        ("--candidate opencode-ai==1.2", "1.2.3"),
        ("--runtime nobody", "claude"),
        ("--implement", "--inspect-candidates"),
        ("--draft-pr --inspect-candidates", "--implement"),
        ("--report-dir pyproject.toml", "pyproject.toml"),
    ],
)
def test_misuse_exits_with_2_and_names_the_way_out(maintainer, capsys, arguments, way_out):
    assert way_out in refusal(arguments, capsys)


def test_a_draft_never_publishes_the_users_own_commits(maintainer, capsys):
    git(maintainer.checkout, "commit", "--allow-empty", "--message=Private")
    assert "Push first" in refusal(ALL_THE_WAY, capsys)


def test_another_programs_report_is_not_overwritten(maintainer, capsys):
    (maintainer.checkout / "report.md").write_text("Mine")
    assert "--report-dir" in refusal("--report-dir .", capsys)
    assert (maintainer.checkout / "report.md").read_text() == "Mine"
