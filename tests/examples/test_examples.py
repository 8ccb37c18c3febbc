"""The small examples, as scripts, on each real binary."""

import io
import runpy
from pathlib import Path

import pytest

from agent_runtime_kit.testing import Reply, ScriptedModel, Shell, override_runtime

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(vendor, monkeypatch, capsys, tmp_path):
    def run(name, script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, vendor, *arguments])
        with (
            ScriptedModel(script) as model,
            override_runtime(vendor, model.runtime(vendor)),
            pytest.raises(SystemExit) as ended,
        ):
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return ended.value.code, capsys.readouterr().out

    return run


def test_the_review_bot_prints_findings_and_changes_nothing(example, tmp_path):
    finding = {"path": "a.py", "line": 3, "severity": "error", "message": "Off by one."}
    outcome = example("review_bot.py", [Shell("touch made"), Reply([finding])], ".")
    assert outcome == (1, "error: 'a.py', line 3: 'Off by one.'\n")
    assert not (tmp_path / "made").exists()


def test_the_batch_changes_every_repo_on_one_budget(example, tmp_path):
    def script(request):
        return Reply() if request.tool_results else Shell("echo MIT > LICENSE")

    for name in "ab":
        (tmp_path / name).mkdir()
    code, output = example("batch.py", script, "Add a licence.", "a", "b")
    *repos, spent = output.splitlines()
    assert (code, repos) == (0, [f"{name}: done, changed ['LICENSE']" for name in "ab"])
    assert float(spent.removeprefix("Spent $")) > 0


def test_compare_applies_the_attempt_that_passes(monkeypatch, capsys, tmp_path):
    def script(request):
        word = "right" if "/responses" in request.path else "wrong"
        return Reply() if request.tool_results else Shell(f"echo {word} >> answer")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["compare.py", "claude,codex", "Answer.", "grep right answer"])
    with (
        ScriptedModel(script) as model,
        override_runtime("claude", model.runtime("claude")),
        override_runtime("codex", model.runtime("codex")),
        pytest.raises(SystemExit, match="0"),
    ):
        runpy.run_path(str(EXAMPLES / "compare.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith("Applied the attempt of codex.\n")
    assert (tmp_path / "answer").read_text() == "right\n"


def test_only_what_the_person_allows_is_run(example, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    script = [Shell("touch first"), Shell("touch second"), Reply("All done.")]
    code, output = example("approval.py", script, "Make files.")
    assert (code, output.endswith("All done.\ndone\n")) == (0, True)
    assert [file.name for file in tmp_path.iterdir()] == ["second"]
