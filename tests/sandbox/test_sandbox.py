"""The boundary and the kit's shell, judged by files and sockets."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_runtime_kit._sandbox import proof
from agent_runtime_kit._sandbox.backends.bubblewrap import Bubblewrap, find_bubblewraps
from agent_runtime_kit._sandbox.backends.mounts import Overlays
from agent_runtime_kit._sandbox.boundary import Access
from agent_runtime_kit._sandbox.files import read_file, search_files
from agent_runtime_kit.adapter import SandboxError
from tests.sandbox.support import boundary, needs_sandbox, shell


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments], check=True)


def test_no_spelling_of_a_path_gets_more_than_its_target(tmp_path):
    for folder in ("sub/deep", "secret", "../out/inner"):
        Path(folder).mkdir(parents=True)
    links = {"up": "..", "out": "../out/inner", "in": "sub/deep", "sub/hide": "../secret"}
    for name, target in links.items():
        Path(name).symlink_to(target)
    workspace, drawn = Path.cwd(), boundary(hidden_paths=["secret"])

    @given(st.lists(st.sampled_from([*links, "..", "sub", "secret", "workspace"]), max_size=6))
    def check(parts):
        path = Path(*parts, "file")
        for target in (path.resolve(), Path(os.path.normpath(workspace / path)).resolve()):
            assert drawn.access(path) is Access.NONE or workspace / "secret" not in target.parents
            assert drawn.access(path) is not Access.WRITE or workspace in target.parents

    check()
    assert drawn.access("in/file") is Access.WRITE


@pytest.mark.parametrize("path", ["/proc/self/environ", "via/file", "loop", "a\0b"])
def test_paths_that_cannot_be_judged_are_closed(path):
    Path("via").symlink_to("/proc/self/cwd")
    Path("loop").symlink_to("loop")
    assert boundary().access(path) is Access.NONE


def test_a_forged_git_pointer_opens_no_other_repository(tmp_path):
    git("init", "-q", str(tmp_path / "other"))
    Path(".git").write_text(f"gitdir: {tmp_path}/other/.git\n")
    assert boundary().access(tmp_path / "other/.git/refs/x") is Access.NONE


def test_read_and_search_skip_what_is_hidden():
    Path("secret").mkdir()
    Path("secret/key").write_text("needle 1")
    Path("link").symlink_to("secret/key")
    Path("open.txt").write_text("hay\nneedle 2")
    drawn = boundary(hidden_paths=["secret"])
    assert search_files(drawn, "needle") == f"{Path.cwd()}/open.txt:2:needle 2\n"
    assert read_file(drawn, "open.txt", 2) == "2\tneedle 2"
    with pytest.raises(PermissionError):
        read_file(drawn, "link")


@needs_sandbox
def test_renaming_a_parent_does_not_uncover_a_hidden_file():
    Path("config").mkdir()
    Path("config/key").write_text("s3cret")
    drawn = boundary(hidden_paths=["config/key"])
    shell("mv config moved; echo ok > config/other", drawn)
    assert "s3cret" not in shell("cat */key", drawn).output
    assert Path("config/other").read_text() == "ok\n"


@pytest.mark.skipif(not find_bubblewraps(), reason="Install bubblewrap.")
def test_a_workspace_swapped_for_a_link_is_not_mounted(tmp_path):
    (inner := Path("inner")).mkdir()
    drawn = boundary(inner)
    inner.rmdir()
    inner.symlink_to(tmp_path)
    with pytest.raises(SandboxError, match="has become a link"):
        shell("touch made", drawn)
    assert not (tmp_path / "made").exists()


@needs_sandbox
def test_a_workspace_inside_a_hidden_folder_is_usable_and_its_siblings_are_not(tmp_path):
    (tmp_path / "sibling").write_text("s3cret")
    result = shell("cat ../sibling; touch ../new made", boundary(hidden=[tmp_path]))
    assert "s3cret" not in result.output
    assert Path("made").exists() and not (tmp_path / "new").exists()


@needs_sandbox
@pytest.mark.parametrize("network", [False, True])
def test_no_kind_of_socket_reaches_a_unix_socket_of_the_host(network):
    program = """
import socket
for make in (lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
             lambda: socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0]):
    try: make().sendto(b"x", "host.sock")
    except OSError: print("closed")
"""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as host:
        host.bind("host.sock")
        host.setblocking(False)
        result = shell(shlex.join([sys.executable, "-c", program]), boundary(network=network))
        assert result.output == "closed\nclosed\n"
        with pytest.raises(BlockingIOError):
            host.recv(1)


@needs_sandbox
def test_a_huge_command_and_odd_variables_stay_text():
    text, value = "x" * 300_000, "$(touch bad) '\"\n--bind"
    result = shell(f"cat > big <<'END'\n{text}\nEND\nprintf %s \"$ODD\"", ODD=value)
    assert (result.output, Path("big").read_text()) == (value, text + "\n")


@needs_sandbox
def test_long_output_is_cut_visibly_and_a_slow_command_is_stopped():
    output = shell("echo first; head -c 50000000 /dev/zero; echo last").output
    assert (
        output.startswith("first") and output.endswith("last\n") and "bytes of output cut" in output
    )
    assert str(shell("echo so far; sleep 300", timeout=1)) == "Timed out, and was stopped\nso far\n"


@pytest.mark.parametrize(
    ("body", "problem"),
    [('shift 2; exec "$@"', "let a connection"), ("echo no namespaces >&2", "no namespaces")],
)
def test_a_sandbox_that_confines_nothing_or_runs_nothing_is_refused(body, problem, monkeypatch):
    (program := Path("bwrap").absolute()).write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o755)
    monkeypatch.setattr(proof, "find_backends", lambda: [Bubblewrap(str(program), Overlays.NONE)])
    monkeypatch.setattr(proof, "_proofs", {})
    with pytest.raises(SandboxError, match=f"{problem}.*full-access"):
        shell("true")
