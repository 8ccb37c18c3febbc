import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from examples.sdk_evolution.__main__ import main
from tests.examples.sdk_evolution.miniature import build_index, build_project, git


def isolate(monkeypatch, world, *folders):
    """uv sees these folders of wheels and no index, and git no settings of the user's."""
    for name in list(os.environ):
        if name.startswith(("UV_", "GIT_", "GH_", "GITHUB_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    links = json.dumps([str(world / "index" / folder) for folder in folders])
    (settings := world / f"uv-{'-'.join(folders)}.toml").write_text(
        f'no-index = true\noffline = true\nfind-links = {links}\ncache-dir = "{world}/cache"\n'
    )
    (world / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(world / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    world = tmp_path_factory.mktemp("world")
    build_index(world / "index", world / "trace")
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, world, "pinned")
        build_project(world / "project", world / "mypy")
    return world


class Maintainer:
    """Someone with a clone of the miniature project, a remote, and stand-ins for gh and npm."""

    def __init__(self, world, folder, monkeypatch):
        self.world, self.monkeypatch = world, monkeypatch
        self.remote, self.checkout = folder / "remote.git", folder / "checkout"
        self.reports, self._gh_log = folder / "report", folder / "gh.log"
        self.use_index("pinned", "newer")
        git(folder, "clone", "--bare", world / "project", self.remote)
        git(folder, "clone", self.remote, self.checkout)
        (world / "trace").write_text("")
        self.gh = folder / "bin/gh"
        self.gh.parent.mkdir()
        self.gh.write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" >> '{self._gh_log}'\necho pull/1\n")
        self.gh.chmod(0o755)
        self.publish_on_npm("1.0.0")
        monkeypatch.setenv("PATH", str(self.gh.parent), prepend=os.pathsep)
        monkeypatch.chdir(self.checkout)

    def publish_on_npm(self, version):
        (npm := self.gh.with_name("npm")).write_text(f"#!/bin/sh\necho '{version}'\n")
        npm.chmod(0o755)

    def use_index(self, *folders):
        isolate(self.monkeypatch, self.world, *folders)

    def run(self, arguments=""):
        status = main([*arguments.split(), "--report-dir", str(self.reports)])
        findings = json.loads((self.reports / "evidence.json").read_text())
        case = findings["cases"][0] if findings["cases"] else {"gates": []}
        return SimpleNamespace(
            status=status,
            verdict=findings["verdict"],
            findings=findings,
            case=case,
            gates={gate["name"]: gate["status"] for gate in case["gates"]},
            report=(self.reports / "report.md").read_text(),
        )

    @property
    def vendor_environments(self):
        """One for each time that a candidate's code ran."""
        return [json.loads(line) for line in (self.world / "trace").read_text().splitlines()]

    @property
    def gh_arguments(self):
        return self._gh_log.read_text().splitlines() if self._gh_log.exists() else []

    @property
    def remote_branches(self):
        return git(self.remote, "branch", "--format=%(refname:short)").split()


@pytest.fixture
def maintainer(world, tmp_path, monkeypatch):
    return Maintainer(world, tmp_path, monkeypatch)


@pytest.fixture
def github(monkeypatch):
    """A local server in GitHub's place. It gives its `replies` in turn: (status, body)."""
    state = SimpleNamespace(replies=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append((self.path, self.headers["Authorization"]))
            status, body = state.replies.pop(0)
            self.send_response(status)
            self.send_header("Location", "/repos/someone/else/releases")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        state.stop = lambda: (server.shutdown(), server.server_close())
        monkeypatch.setenv("GITHUB_API_URL", state.url)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("GH_TOKEN", raising=False)
        monkeypatch.delenv("GITHUB_TOKEN", raising=False)
        yield state
        server.shutdown()
