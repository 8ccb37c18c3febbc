"""What a task sees of the computer, and where its writes go."""

import os
import pwd
import shlex
import shutil
import sys
import tempfile
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent_runtime_kit._sandbox import proof
from agent_runtime_kit._sandbox.backends.bubblewrap import find_bubblewraps
from agent_runtime_kit._sandbox.backends.mounts import Overlays
from agent_runtime_kit._sandbox.description import describe
from agent_runtime_kit._sandbox.scratch import watched_scratch
from agent_runtime_kit.adapter import Access
from tests.sandbox.support import boundary, shell
from tests.sandbox.view.support import git, needs_bubblewrap, program, readable, write

pytestmark = [needs_bubblewrap, pytest.mark.usefixtures("home")]
SHADOW = ["/etc/shadow"] if os.getuid() == 0 else []
CREDENTIALS = (".pgpass", ".cargo/credentials.toml", ".bash_history", ".ssh/id_ed25519")


def test_the_rest_of_the_computer_is_out_of_sight(home, tmp_path):
    write(home / ".cargo/registry/crate")
    others = [write(home / name) for name in (*CREDENTIALS, "other/.env", "notes.txt")]
    others += [write(tmp_path / "sibling"), *SHADOW]
    assert readable(boundary(), *others, write("own"), "/etc/passwd") == [
        Path("own").absolute(),
        "/etc/passwd",
    ]
    # The calling program's Python is visible, and with it the folders on the way there.
    data = [top for top in ("/srv", "/mnt", "/var/log") if not Path(sys.prefix).is_relative_to(top)]
    assert shell(f"ls -d /run/* {' '.join(data)} 2>&-").output == ""


def test_the_home_and_tmp_are_the_tasks_own(home):
    names = f"~/made /tmp/{home.parent.name} /var/tmp/{home.parent.name}"
    assert shell(f"echo x | tee {names} >/dev/null; cat {names}").output == "x\n" * 3
    assert shell(f"cat {names} 2>&-").output == ""
    assert not any(Path(name).expanduser().exists() for name in names.split())


@pytest.mark.parametrize("readable_paths", [[], ["/"]], ids=str)
@pytest.mark.parametrize("place", ["home/projects/app", "home/.cache/tool/app", "deep/er/app"])
def test_a_write_beside_the_workspace_fails(tmp_path, place, readable_paths):
    (workspace := tmp_path / place).mkdir(parents=True)
    drawn = boundary(workspace, readable_paths=readable_paths)
    assert shell("touch ../outside", drawn).exit_code != 0
    assert shell('touch inside "$TMPDIR/file"', drawn).exit_code == 0
    assert (workspace / "inside").exists()


def test_the_callers_link_to_the_workspace_works(home):
    (home / "link").symlink_to(Path.cwd())
    drawn = boundary(home / "link")
    assert drawn.workspace == Path.cwd() and drawn.access(home / "link/made") is Access.WRITE
    assert shell("touch ~/link/made", drawn).exit_code == 0 and Path("made").exists()


def test_readable_paths_are_read_only_and_take_nothing_away(home):
    data, own = write(home / "data/file"), write("sub/file")
    drawn = boundary(readable_paths=["~/data", "sub"])
    assert readable(drawn, data, write(home / "other")) == [data]
    assert shell(f"echo x > {own}; echo x > {data}", drawn).exit_code != 0
    assert (own.read_text(), data.read_text()) == ("x\n", "s3cret")


@pytest.mark.parametrize("wide", [{"readable_paths": ["/"]}, {"writable_paths": ["/"]}], ids=str)
def test_with_all_in_view_credentials_and_other_tasks_stay_hidden(home, tmp_path, wide):
    plain = [write(home / "notes.txt"), write(tmp_path / "sibling")]
    credentials = [write(home / name) for name in CREDENTIALS]
    with watched_scratch() as other:
        files = [*plain, *credentials, write(other.path / "file"), *SHADOW]
        assert readable(boundary(**wide), *files) == plain


def test_with_all_readable_the_home_is_copy_on_write(home):
    notes = write(home / "notes.txt", "old\n")
    result = shell("echo new >> ~/notes.txt; cat ~/notes.txt", boundary(readable_paths=["/"]))
    assert result.output.endswith("new\n") or "Read-only" in result.output
    assert notes.read_text() == "old\n"


def test_full_access_keeps_the_hosts_own_view(home):
    files = [write(home / ".pgpass"), write(".env")]
    assert readable(boundary(home, filesystem="full-access"), *files) == files


def test_without_overlays_stores_are_read_only_and_caches_start_empty(home, tmp_path, monkeypatch):
    plain = [backend for backend in find_bubblewraps() if backend.overlays is Overlays.NONE]
    monkeypatch.setattr(proof, "find_backends", lambda: plain)
    monkeypatch.setattr(proof, "_proofs", {})
    monkeypatch.setenv("UV_CACHE_DIR", str(write(tmp_path / "uv/old").parent))
    write(home / ".cargo/registry/crate", "crate\n")
    command = "touch $UV_CACHE_DIR/new; ls $UV_CACHE_DIR; cd ~/.cargo/registry; touch x 2>&-; cat *"
    assert shell(command).output == "new\ncrate\n"
    assert not (tmp_path / "uv/new").exists()


@pytest.mark.parametrize("readable_paths", [[], ["/"]], ids=str)
def test_javas_folders_work_where_home_is_not_the_accounts(tmp_path, monkeypatch, readable_paths):
    account = tmp_path / "account"
    monkeypatch.setattr(pwd, "getpwuid", lambda _: SimpleNamespace(pw_dir=str(account)))
    write(account / ".m2/repository/library.jar", "library\n")
    write(account / ".m2/settings.xml", "<a><id>mirror</id><password>s3cret</password></a>")
    hidden = [write(account / ".gradle/gradle.properties")]
    hidden += [] if readable_paths else [write(account / "notes.txt")]
    drawn = boundary(readable_paths=readable_paths)
    used = shell(f"cd {account} && mkdir .gradle/native && cat .m2/*/*.jar .m2/settings.xml", drawn)
    assert "library" in used.output and "mirror" in used.output and "s3cret" not in used.output
    assert readable(drawn, *hidden) == []
    assert not (account / ".gradle/native").exists()


def test_a_folder_on_path_brings_its_programs_and_no_data(home, tmp_path, monkeypatch):
    tools = {
        "a": home / "bin",
        "b": home / ".local/bin",
        "c": home / "project/bin",
        "d": home / "unpacked",
    }
    for name, folder in tools.items():
        program(folder / name)
    write(home / "project/lib/part", "ran\n")
    program(home / "project/bin/c", 'cat "${0%/*}/../lib/part"')
    write(home / "apps/tool/pyvenv.cfg", "")
    write(home / "apps/tool/part", "ran\n")
    target = program(home / "apps/tool/bin/e", f"cat {home}/apps/tool/part")
    (home / "apps/current").symlink_to(target)
    (home / ".local/bin/e").symlink_to("../../apps/current")
    wide = [home, home / ".local", tmp_path.parent / "missing", tempfile.gettempdir(), "/", "."]
    monkeypatch.setenv("PATH", ":".join(map(str, [*tools.values(), *wide, "/usr/bin", "/bin"])))
    names = ("notes", ".local/share/app/db", "project/.env", "unpacked/data.csv", "apps/notes")
    assert readable(boundary(), *(write(home / name) for name in names)) == []
    assert shell("a; b; c; d; e").output == "ran\n" * 5


def test_a_variable_brings_its_toolchain_but_never_the_home(home, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(program(tmp_path / "jdk/bin/java").parent.parent))
    monkeypatch.setenv("NVM_DIR", str(home))
    assert shell("$JAVA_HOME/bin/java; touch $JAVA_HOME/x 2>&-").output == "ran\n"
    assert readable(boundary(), write(home / "notes")) == []
    assert not (tmp_path / "jdk/x").exists()


def test_equal_tasks_get_equal_boundaries_until_a_toolchain_is_installed(home):
    assert boundary() == boundary() == boundary()
    tool = program(home / ".volta/bin/node")
    assert boundary().access(tool) is Access.READ
    write(home / ".npmrc", "fund=false\n")
    assert b"fund=false" in boundary().rewritten[home / ".npmrc"]
    write(home / ".npmrc", "fund=truee\n")
    assert b"fund=truee" in boundary().rewritten[home / ".npmrc"]


def test_the_callers_interpreter_and_the_workspaces_environment_run(tmp_path):
    venv.create(tmp_path / "environments/app", symlinks=True)
    Path(".venv").symlink_to(tmp_path / "environments/app")
    say = "-c 'import ssl, sys; print(sys.prefix)'"
    result = shell(f".venv/bin/python {say}; {shlex.quote(sys.executable)} {say}")
    assert result.output == f"{Path.cwd()}/.venv\n{sys.prefix}\n"


def test_links_that_an_earlier_task_planted_bring_nothing_in(home, monkeypatch):
    secret = program(home / "private/bin/python")
    write(".venv/pyvenv.cfg", f"home = {secret.parent}\n")
    Path(".venv/bin").mkdir()
    Path(".venv/bin/python").symlink_to(secret)
    for name in ("venv", "bin", "jdk"):
        Path(name).symlink_to(secret.parent)
    write(".cargo/config.toml", f'cafile = "{secret}"\ncache = "{secret.parent}"\n')
    monkeypatch.setenv("PATH", f"{Path.cwd()}/.venv/bin:{Path.cwd()}/bin:/usr/bin:/bin")
    monkeypatch.setenv("JAVA_HOME", f"{Path.cwd()}/jdk")
    monkeypatch.setenv("CARGO_HOME", f"{Path.cwd()}/.cargo")
    assert readable(boundary(), secret) == []


def test_certificates_are_visible_only_online(home, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle := write(home / "certs/ca.pem")))
    assert readable(boundary(), bundle) == []
    assert readable(boundary(network=True), bundle, write(home / "certs/key.pem")) == [bundle]


def test_the_repository_around_the_workspace_is_readable(tmp_path):
    git("init", "-q")
    above, workspace = write("README"), write("packages/app/file").parent
    drawn = boundary(workspace)
    assert readable(drawn, above) == [above]
    command = "git add . && git -c user.name=a -c user.email=a@b commit -qm made && ! touch ../x"
    assert shell(command, drawn).exit_code == 0
    assert git("ls-files") == "packages/app/file\n"


@pytest.mark.parametrize("top", ["home", "workspace"])
def test_a_repository_that_is_the_home_or_ignores_the_workspace_does_not_count(tmp_path, top):
    git("init", "-q", tmp_path / top)
    write(tmp_path / "workspace/.gitignore", "scratch/\n")
    workspace = write(tmp_path / top / "scratch/app/file").parent
    files = (write(tmp_path / top / "notes"), tmp_path / top / ".git/HEAD")
    assert readable(boundary(workspace), *files) == []


def test_a_service_account_whose_home_is_the_root_gets_one(monkeypatch):
    monkeypatch.setenv("HOME", "/")
    assert shell("touch ~/file && ls ~").output == "file\n"


@pytest.mark.skipif(os.getuid() != 0, reason="Only root can give files away.")
def test_root_unpacks_another_owners_archive_and_reads_their_repository(tmp_path):
    os.chown(write(tmp_path / "packed/file"), 1001, 1001)
    shutil.make_archive("archive", "tar", tmp_path / "packed")
    assert shell("mkdir out && tar xf archive.tar -C out").exit_code == 0
    git("init", "-q")
    for path in (Path(), *Path().rglob("*")):
        os.chown(path, 1001, 1001)
    assert shell("git status", boundary(filesystem="read-only")).exit_code == 0


def test_the_description_names_no_path_so_that_tasks_share_it(tmp_path):
    other = write(tmp_path / "other/.env").parent
    [told] = {describe(boundary(folder), runs_commands=True) for folder in (Path(), other)}
    assert "/tmp are private" in told and "cannot reach the network" in told
    assert "/tmp" not in describe(boundary(), runs_commands=False)
    assert describe(boundary(filesystem="full-access", network=True), runs_commands=True) is None
