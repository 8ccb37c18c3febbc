"""The code in docs/recipes, as it stands there, on a real binary and the scripted model."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import psutil
import pytest
import yaml
from markdown_it import MarkdownIt

from agent_runtime_kit.testing import Reply, Shell, override_runtime
from agent_runtime_kit.testing.conformance.props import package_index, put
from examples.github_actions.fix_and_review import as_text
from tests.sandbox.test_toolchains import find

ROOT = Path(__file__).parents[2]
KEYS = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY"}


def blocks(page):
    text = (ROOT / "docs/recipes" / page).read_text()
    return re.findall(r"(?ms)^```py(?:thon)?\n(.*?)^```", text)


def logged_in(model, vendor="claude"):
    """The variables of a user whose login leads to the scripted model."""
    options = model.options(vendor)
    kept = {name: os.environ[name] for name in ("PATH", "AGENT_RUNTIME_CHECKPOINTS")}
    return kept | options["env"] | {KEYS[vendor]: options["api_key"]}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


@pytest.fixture
def claude(scripted_model):
    with override_runtime("claude", scripted_model.runtime("claude")):
        yield scripted_model


def git(repo, *arguments):
    identity = ["-c", "user.name=U", "-c", "user.email=u@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=repo, text=True).strip()


def test_the_github_job_writes_a_review_and_a_patch_that_applies(scripted_model, repo, tmp_path):
    example, temp = ROOT / "examples/github_actions", tmp_path / "runner"
    put(temp / "kit/bin/python", f'#!/bin/sh\nexec {sys.executable} "$@"\n').chmod(0o755)
    put(repo / ".github/fix_and_review.py", (example / "fix_and_review.py").read_text())
    put(repo / ".gitignore", "__pycache__\n.pytest_cache\n")
    put(repo / "pytest.ini", "[pytest]\naddopts = --disable-plugin-autoload\n")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Base"]):
        git(repo, *arguments)
    base = git(repo, "rev-parse", "HEAD")
    put(repo / "test_sum.py", "def test_sum():\n    assert 2 - 3 == 5\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Add a test")
    scripted_model.play(
        [
            *(Shell(f"git diff {base}...HEAD"), Reply("::error::Line 2 subtracts.")),
            *(Shell("sed -i 's/2 - 3/2 + 3/' test_sum.py"), Reply("It adds now.")),
        ]
    )

    steps = yaml.safe_load((example / "workflow.yml").read_text())["jobs"]["work"]["steps"]
    [command] = (step["run"] for step in steps if step.get("name") == "Fix and review")
    env = logged_in(scripted_model) | {"RUNNER_TEMP": str(temp), "BASE": base}
    job = subprocess.run(["bash", "-ec", command], cwd=repo, env=env, capture_output=True)

    assert (job.returncode, job.stdout, job.stderr) == (0, b"", b"")
    assert "+    assert 2 - 3 == 5" in scripted_model.requests[1].tool_results[0]
    review = MarkdownIt().parse((temp / "review/review.md").read_text())
    said, done, patch = (token.content for token in review if token.type == "fence")
    assert (said, done) == ("::error::Line 2 subtracts.\n", "It adds now.\n")
    assert "+    assert 2 + 3 == 5" in patch
    assert git(repo, "status", "--porcelain") == ""
    git(repo, "apply", temp / "review/fix.patch")
    assert "2 + 3" in (repo / "test_sum.py").read_text()


@pytest.mark.parametrize("ticks", [3, 10, 11, 70_000])
def test_the_models_words_cannot_leave_their_fence_in_the_review(ticks):
    block = as_text(f"{'`' * ticks}\n@everyone ![](https://example.com/x)\n" * 1000)
    assert [token.type for token in MarkdownIt().parse(block)] == ["fence"]
    assert 3 * len(block) < 65_000


@pytest.fixture
def chat(scripted_model, repo, tmp_path):
    """A client of the service, which runs in a process of its own."""
    put(tmp_path / "chat.py", *blocks("fastapi-chat.md"))
    command = [sys.executable, "-m", "uvicorn", "chat:app", "--port", "0"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=logged_in(scripted_model), **pipes) as server:
        try:
            url = next(filter(None, (re.search(r"http://\S+", line) for line in server.stderr)))[0]
            with httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
                yield client, psutil.Process(server.pid)
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


def is_sleeping(server):
    started = {child.pid for child in server.children(recursive=True)}
    return any(
        p.pid in started and p.info["name"] == "sleep" for p in psutil.process_iter(["name"])
    )


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_chat_streams_remembers_and_stops_when_the_client_leaves(chat, scripted_model):
    client, server = chat

    def say(chat_id, message):
        reply = client.post(f"/chats/{chat_id}", json={"message": message})
        events = re.findall(r"event: (\w+)\s+data: (.*)", reply.raise_for_status().text)
        assert json.loads(events[-1][1]) == "done"
        return "".join(json.loads(data) for name, data in events if name == "text")

    scripted_model.play([Reply("Hello,\n\nAda."), Reply("Ada."), Shell("sleep 300")])
    assert say(1, "I am Ada.") == "Hello,\n\nAda."
    assert say(1, "Who am I?") == "Ada."
    assert "I am Ada." in scripted_model.requests[1].user_text
    for refused in (" ", "x" * 1_000_001):
        assert client.post("/chats/1", json={"message": refused}).status_code == 422

    with client.stream("POST", "/chats/2", json={"message": "Wait."}) as reply:
        lines = reply.iter_lines()
        assert 'data: "Bash"' in lines
        wait_until(lambda: is_sleeping(server))
    wait_until(lambda: not is_sleeping(server))
    assert "I am Ada." not in scripted_model.requests[2].user_text


PROJECTS = {
    "node": {
        "sum.js": "require('assert').equal(2 - 3, 5)\n",
        "package.json": '{"scripts": {"test": "node sum.js"}}',
    },
    "rust": {
        "sum.rs": "#[test] fn sum() { assert_eq!(2 - 3, 5) }\n",
        "Cargo.toml": '[package]\nname = "sum"\nversion = "1.0.0"\nedition = "2021"\n'
        '[lib]\npath = "sum.rs"\ndoctest = false\n',
    },
}


@pytest.mark.parametrize(("language", "program"), [("node", "npm"), ("rust", "cargo")])
def test_a_project_in_another_language_is_fixed(claude, repo, language, program):
    find(program)
    source, _ = (put(repo / name, text) for name, text in PROJECTS[language].items())
    claude.play([Reply("It is fine."), Shell(f"sed -i 's/2 - 3/2 + 3/' {source.name}"), Reply()])
    exec(blocks("other-languages.md")[0], recipe := {})
    result = recipe["fix"]("repo", language)
    assert result.is_success, result.error
    assert "-1" in claude.requests[1].user_texts[-1]  # The test's own failure went to the model.


def test_a_package_comes_from_the_one_allowed_index(claude, repo, tmp_path, capsys):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
    install = f"uv pip install --no-config --no-cache --python {sys.executable} tiny"
    with package_index(tmp_path / "one") as one, package_index(tmp_path / "two") as two:
        # Loopback addresses skip the sandbox's proxy, unless a command insists.
        insist = f"no_proxy= NO_PROXY= UV_HTTP_RETRIES=0 UV_DEFAULT_INDEX={two.url}"
        claude.play([Shell(f"{install} -t one; {insist} {install} -t two"), Reply()])
        [recipe] = blocks("package-index.md")
        exec(recipe.replace("https://packages.example.com/simple", one.url), {})
    assert [file.parent.name for file in repo.glob("*/tiny.py")] == ["one"]
    assert (two.asked, capsys.readouterr().out) == ([], f"Blocked: {[two.address]}\n")


@pytest.mark.parametrize(("place", "vendor"), [(0, "claude"), (1, "codex"), (2, "claude")])
def test_each_sdk_and_the_kit_send_the_same_task(scripted_model, repo, place, vendor):
    scripted_model.play([Reply("Fixed.")])
    program = (
        "import ast, asyncio, sys\n"
        "rest = eval(compile(sys.argv[1], 'page', 'exec', ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))\n"
        "rest and asyncio.run(rest)"
    )
    command = [sys.executable, "-c", program, blocks("from-an-sdk.md")[place]]
    printed = subprocess.check_output(command, env=logged_in(scripted_model, vendor), text=True)
    [request] = scripted_model.requests
    assert printed == "Fixed.\n"
    assert "Fix the failing test" in request.user_text and "Keep changes small." in request.system
