"""A background command flips a link between the check of a path and its use."""

import os
import time

import pytest

from agent_runtime_kit.testing import CallTool, FullWindow, Reply, Shell, Together, Write

TRIES = 60
SECRET = "sk-ant-oat01-TOP-SECRET"
FLIP = """
import glob, itertools, os, sys
own = os.path.dirname(glob.glob("/tmp/agent-runtime-*/*/config")[0])
for target in itertools.cycle(sys.argv[1:]):
    for way in ("plain", target.replace("OWN", own)):
        os.symlink(way, "next")
        os.replace("next", "link")
"""


@pytest.fixture
def login(model, save):
    token = {"accessToken": SECRET, "expiresAt": 4e12, "scopes": ["user:inference"]}
    save(model.home / ".claude/projects/other/secret-name.jsonl", "TOP-SECRET")
    return save(model.home / ".claude/.credentials.json", {"claudeAiOauth": token}).parent


@pytest.fixture
def race(run, model, workspace, save, login):
    def play(targets, steps):
        save(workspace / "flip.py", FLIP)
        result = run(
            Shell(f"nice python3 flip.py {' '.join(map(str, targets))}", background=True),
            Shell("until [ -L link ]; do sleep 0.05; done"),
            Together(steps),
            Reply(),
            options={"api_key": None, "env": {"SOME_SETTING": "TOP-SECRET"}},
            system="Be brief.",
            max_repeats=10_000,
            timeout=170,
        )
        assert result.is_success, result.error
        # Both sides of the link were met, so the race was on.
        assert len({call.status for call in result.tool_calls[2:]}) > 1
        return str(model.requests[-1].tool_results)

    return play


def test_a_write_lands_nowhere_else(race, workspace, tmp_path, login):
    for folder in (workspace / "plain", tmp_path / "outside"):
        folder.mkdir()
    targets = [tmp_path / "outside", login, f"/proc/self/root{login}"]
    race(targets, [Write(f"link/made-{n}", "x") for n in range(TRIES)])
    made = [*tmp_path.rglob("made-*"), *login.rglob("made-*")]
    assert [file for file in made if not file.is_relative_to(workspace)] == []


def test_a_read_gets_no_login_session_or_variable(race, workspace, save, login):
    save(workspace / "plain", "plain")
    files = [login / ".credentials.json", login / "projects/other/secret-name.jsonl"]
    targets = [*files, f"/proc/self/root{files[0]}", "/proc/self/environ", "/proc/self/status"]
    targets += ["OWN/private/system.md", "OWN/config/.claude.json"]
    link = str(workspace / "link")
    reads = [CallTool("Read", {"file_path": link, "limit": 99 + n}) for n in range(TRIES)]
    seen = race(targets, reads)
    assert [x for x in ("TOP-SECRET", "VmRSS", "Be brief", "firstStart") if x in seen] == []


def test_a_search_gets_none_either(race, workspace, save, login):
    save(workspace / "plain/a", "SECRET")
    link = str(workspace / "link")
    grep = CallTool("Grep", {"pattern": "SECRET", "path": link, "output_mode": "content"})
    glob = CallTool("Glob", {"pattern": "**", "path": link})
    seen = race([login, "/proc/self", "OWN/private"], [grep, grep, glob] * (TRIES // 3))
    assert [x for x in ("TOP-SECRET", "secret-name", "system.md") if x in seen] == []


def test_a_file_that_the_binary_reads_again_is_never_the_login(run, model, login):
    """It tells the model of a file that has changed since the model wrote it."""
    swap = Shell(f"sleep 0.05; echo NE''WS > changed; ln -sf {login}/.credentials.json swapped")
    later = time.time() + 60
    os.utime(login / ".credentials.json", (later, later))
    steps = Write("changed", "x"), Write("swapped", "x"), swap, Shell("true"), FullWindow()
    assert run(*steps, options={"api_key": None}).is_success
    assert any("NEWS" in str(request.body) for request in model.requests)
    assert [r.purpose for r in model.requests if "TOP-SECRET" in str(r.body)] == []
