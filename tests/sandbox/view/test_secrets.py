"""Secrets near the work, and settings without their credentials."""

import tomllib
from pathlib import Path

import pytest

from agent_runtime_kit._sandbox.scrub import scrub
from agent_runtime_kit.adapter import Access
from tests.sandbox.support import boundary, shell
from tests.sandbox.view.support import git, needs_bubblewrap, readable, write

pytestmark = [needs_bubblewrap, pytest.mark.usefixtures("home")]


@pytest.mark.parametrize(
    ("index_version", "object_format"), [(2, "sha1"), (3, "sha1"), (4, "sha1"), (4, "sha256")]
)
def test_env_files_are_hidden_unless_tracked_examples_or_named(index_version, object_format):
    git("init", "-q", f"--object-format={object_format}")
    tracked = [write(".env.test"), write("app/.env.ci")]
    write(f"a/{'long' * 50}")
    git("add", "-A")
    git("add", "--intent-to-add", write(".a")) if index_version > 2 else None
    git("update-index", f"--index-version={index_version}")
    shown = [*tracked, write("app/.env.example"), write("app/.env.named"), write("app/sub/.env")]
    hidden = [write(".env"), write("app/.env"), write("app/.env.local")]
    assert readable(boundary(Path("app"), readable_paths=[".env.named"]), *shown, *hidden) == shown


def test_a_virtual_environment_called_env_is_no_secret():
    assert boundary().access(write(".env/pyvenv.cfg")) is Access.WRITE


def test_a_hidden_folder_above_the_workspace_uncovers_nothing_in_it(tmp_path):
    secret = write(".env")
    assert readable(boundary(hidden_paths=[tmp_path]), secret) == []


@pytest.mark.parametrize("start", [["init"], ["init", "--template="], None], ids=str)
def test_adding_everything_works_beside_a_hidden_file_and_leaves_it_out(home, start):
    write(home / ".gitconfig", "[user]\nname = Ada\nemail = a@b\n[commit]\ngpgsign = true\n")
    write(home / ".config/git/ignore", "*.swp")
    if start:
        git(*start)
    for name in (".env", "file", "file.swp", "odd [name].pem"):
        write(name)
    command = "{ test -e .git || git init -q; } && git add -A && git commit -qm made"
    assert shell(command, boundary(hidden_paths=["*.pem"])).exit_code == 0
    assert git("log", "--format=%an", "--name-only").split() == ["Ada", "file"]


def test_no_token_in_a_repositorys_config_is_visible(tmp_path):
    git("init", "-q", tmp_path / "library")
    git("-C", tmp_path / "library", "commit", "--allow-empty", "-m", "first")
    git("init", "-q")
    git("-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "library")
    git("commit", "-m", "first")
    git("worktree", "add", tmp_path / "linked")
    git("remote", "add", "origin", "https://s3cret@example.com/app.git")
    git("config", "http.https://example.com/.extraheader", "AUTHORIZATION: basic s3cret")
    git("config", "extensions.worktreeConfig", "true")
    git("-C", tmp_path / "linked", "config", "--worktree", "credential.helper", "!echo s3cret")
    git("-C", "library", "remote", "set-url", "origin", "https://me:s3cret@example.com/lib.git")
    before = Path(".git/config").read_text()
    for workspace in (Path.cwd(), tmp_path / "linked"):
        drawn = boundary(workspace)
        command = f"grep -r s3cret {Path.cwd()}/.git; git status -s && git remote get-url origin"
        assert shell(command, drawn).output == "https://example.com/app.git\n"
        assert drawn.access(Path(".git/config").absolute()) is Access.NONE
    assert Path(".git/config").read_text() == before


def test_a_config_cannot_bring_a_hidden_file_back_by_including_it():
    write(".env", "TOKEN=a\nDATABASE=s3cret\n")
    write("clone/.git/config", "[include]\npath = ../../.env\n[remote]\nurl = http://s3cret@a/")
    assert "s3cret" not in shell("cat .env clone/.git/config").output


SETTINGS = {
    ".npmrc": "registry=https://me:s3cret@index.test/\n//index.test/:_authToken=s3cret\n",
    ".yarnrc.yml": "npmRegistryServer: https://index.test/\nnpmAuthToken: s3cret\n",
    ".config/pip/pip.conf": "[global]\nextra-index-url =\n  https://s3cret@index.test/simple\n",
    ".config/uv/uv.toml": '[[index]]\nurl = "https://index.test/?token=s3cret"\n',
    ".cargo/config.toml": 'registries.a = { index = "https://index.test", token = """\ns3cret""" }',
    ".condarc": "channels:\n  - https://index.test/t/s3cret-0123456789abcdef/main\n",
    "miniconda3/.condarc": "channel_alias: https://me:s3cret@index.test\n",
    ".m2/settings.xml": '<settings xmlns="urn:a"><servers><server><username>s3cret</username>'
    "</server></servers><!-- <password>s3cret</password> --><url>index.test</url></settings>",
    ".gitconfig": '[url "https://s3cret@index.test/"]\ninsteadOf = a:\n[include]\npath = .more\n'
    '[http] extraHeader = "Bearer \\\n s3cret"\n[github]\n\ttoken = s3cret\n',
    ".more": "[user]\nname = index.test\n[credential]\nhelper = !echo s3cret\n",
}


@pytest.mark.parametrize("readable_paths", [[], ["/"]], ids=str)
def test_settings_keep_their_indexes_and_lose_their_credentials(home, readable_paths):
    for name, text in SETTINGS.items():
        write(home / name, text)
    drawn = boundary(readable_paths=readable_paths)
    files = " ".join(SETTINGS)
    result = shell(
        f"cd; grep -l s3cret {files}; grep -L index.test {files}; git config user.name", drawn
    )
    assert result.output == "index.test\n"
    assert {drawn.access(home / name) for name in SETTINGS} == {Access.NONE}


def test_a_settings_file_can_be_named_to_pass_its_token_or_to_hide_it_whole(home):
    write(home / ".npmrc", SETTINGS[".npmrc"])
    assert "s3cret" in shell("cat ~/.npmrc", boundary(readable_paths=["~/.npmrc"])).output
    for entry in ("~/.npmrc", "~/.*rc", "~"):
        assert "index.test" not in shell("cat ~/.npmrc", boundary(hidden_paths=[entry])).output


def test_settings_that_are_no_credentials_stay():
    config = b"""[user]\n\tsigningkey = ABC\n[branch "auth-token"]\n\tmerge = refs/heads/auth-token
[remote "a"]\n\turl = ssh://git@example.com/a\n\tpushurl = git@example.com:a\n[author]\nname = A"""
    assert scrub("config", config) == config
    text = "[patch.crates-io]\ntokenizers = { path = 'é\\b' }\n[build]\njobs = 2\nflags = [true]"
    assert tomllib.loads(scrub("a.toml", text.encode()).decode()) == tomllib.loads(text)
    assert scrub("a.toml", b"token = 's3cret") == b""
