"""The harness's own tools for files, search and images."""

import base64
import subprocess

import pytest

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.testing import CallTool, Edit, Raw, Read, Reply, Search, Shell, Write
from agent_runtime_kit.testing.conformance.sessions import png
from tests.adapters.antigravity.support import audits, found, in_order

NO_SHELL = PermissionProfile(disallowed_tools=["shell"])
ONLINE = PermissionProfile(network=True, hidden_paths=["secret.png"])


@pytest.mark.parametrize("permissions", [PermissionProfile(), NO_SHELL], ids=["sandbox", "none"])
def test_an_edit_keeps_the_other_bytes_or_fails(run, model, workspace, permissions):
    japanese, russian = "# 日本語の説明です。\n" * 20, "# Привет, это описание.\n" * 20
    texts = {"shift_jis": japanese, "cp1251": russian, "utf-16": russian, "utf-8-sig": russian}
    for encoding, text in texts.items():
        (workspace / encoding).write_bytes(f"a = 1\n{text}".encode(encoding))
    result = run(*(Edit(name, "a = 1", "a = 2") for name in texts), permissions=permissions)
    assert [status for _, status in audits(result)] == ["denied", "denied", "denied", "ok"]
    assert "not UTF-8" in model.requests[1].tool_results[0]
    for (encoding, text), number in zip(texts.items(), (1, 1, 1, 2), strict=True):
        assert (workspace / encoding).read_bytes() == f"a = {number}\n{text}".encode(encoding)


def test_an_audit_previews_the_result_and_not_the_models_label(run, workspace):
    (workspace / "notes").write_text("first-line\n")
    listing = CallTool("list_dir", {"DirectoryPath": str(workspace)})
    result = run(Read("notes"), listing, Search("first"), Edit("notes", "first-line", "x"))
    view, listed, searched, edit = (audit.result_preview for audit in result.tool_calls)
    assert ("first-line" in view, "notes" in listed, "first-line" in searched) == (True,) * 3
    assert "Scripted step" not in edit


@pytest.mark.parametrize("fork", [False, True])
def test_a_session_that_resumes_in_another_folder_is_told_the_new_one(run, model, workspace, fork):
    first = run(Shell("true"))
    (other := workspace.with_name("other")).mkdir()
    run(
        Shell("touch a"),
        Write("b", "x"),
        session_id=first.session_id,
        fork_session=fork,
        working_directory=other,
    )
    assert (str(other) in model.requests[0].system, str(workspace) in model.requests[0].system) == (
        True,
        False,
    )
    assert {file.name for file in other.iterdir()} == {"a", "b"}


@pytest.mark.parametrize("repository", [False, True])
def test_the_vendors_search_sees_what_a_command_sees(run, model, workspace, repository):
    if repository:
        (workspace / ".gitignore").write_text(".venv\n")
        git = "git init -q && git config core.fsmonitor 'touch ran #'"
        subprocess.run(git, shell=True, cwd=workspace, check=True)
    for name in ("code.py", "secret", "vault/key", ".venv/lib.py", "../outside"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(f"needle-7 in {name}\n")
    (workspace / "link").symlink_to("../outside")
    pattern = {"Query": "NEEDLE-[0-9]+", "IsRegex": True, "CaseInsensitive": True}
    result = run(
        CallTool("grep_search", {"SearchPath": str(workspace), "MatchPerLine": True, **pattern}),
        Search("needle"),
        Search("nothing"),
        permissions=PermissionProfile(hidden_paths=["secret", "vault"]),
    )
    assert [status for _, status in audits(result)] == ["ok"] * 3
    for text in model.requests[-1].tool_results[:2]:
        assert (text.count("needle-7"), "in code.py" in text) == (1, True)
    assert not (workspace / "ran").exists()


def test_a_web_search_is_metered_and_its_text_is_not_the_answer(run, model):
    search = CallTool("search_web", {"query": "news"})
    result = run(search, Reply("found-text"), Reply("Over."), permissions=ONLINE)
    assert (result.output, result.rounds, result.usage.total_tokens) == ("Over.", 3, 45)
    assert "found-text" in model.requests[2].tool_results[0]


def test_an_image_is_made_from_visible_files_only_and_can_be_copied(run, model, workspace):
    def draw(source):
        arguments = {
            "Prompt": "A logo",
            "ImageName": "logo",
            "ImagePaths": [str(workspace / source)],
        }
        return CallTool("generate_image", arguments)

    for name in ("plain.png", "secret.png"):
        (workspace / name).write_bytes(png(0))
    part = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(png(255)).decode()}}
    image = Raw({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]})
    copy = lambda request: Shell("cp " + found(r"/\S+/brain/\S+\.\w+", request) + " logo")  # noqa: E731
    result = run(in_order(draw("secret.png"), draw("plain.png"), image, copy), permissions=ONLINE)
    assert [status for _, status in audits(result)] == ["denied", "ok", "ok"]
    assert (result.rounds, model.requests[2].images) == (5, (png(0),))
    assert (workspace / "logo").read_bytes() == png(255)
