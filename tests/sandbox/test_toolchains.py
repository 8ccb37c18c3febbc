"""Real toolchains build and test a project in the default sandbox, offline, from a private home."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agent_runtime_kit._sandbox.backends.mounts import Overlays
from agent_runtime_kit._sandbox.proof import proven_backend
from agent_runtime_kit.adapter import in_thread
from tests.sandbox.support import boundary, opened
from tests.sandbox.view.support import needs_bubblewrap, write

pytestmark = [pytest.mark.anyio, pytest.mark.binary, needs_bubblewrap]
REAL_ENVIRONMENT = dict(os.environ)
REAL_PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Install {what}.")


def find(name):
    return Path(shutil.which(name, path=REAL_PATH) or missing(name))


@pytest.fixture(autouse=True)
def tools(home, monkeypatch):
    """Return a function that links programs into ~/.local/bin, as their installers do."""
    (folder := home / ".local/bin").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{folder}:{home}/.cargo/bin:/usr/bin:/bin")

    def link(*names):
        for name in names:
            (folder / name).symlink_to(find(name))

    return link


@pytest.fixture
async def overlays():
    if (await proven_backend()).overlays is Overlays.NONE:
        missing("bubblewrap 0.11, or the codex extra")


def on_host(command, folder="."):
    variables = {name: os.environ[name] for name in ("PATH", "HOME")}
    subprocess.run(command, shell=True, check=True, cwd=folder, env=variables)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def succeeds(command, *stores):
    before = [contents(store) for store in stores]
    async with opened(await in_thread(boundary)) as sandbox:
        result = await sandbox.run(command, timeout=150)
    assert result.exit_code == 0, result.output
    assert [contents(store) for store in stores] == before
    return result.output


async def test_make_builds_a_c_program(tools):
    tools("make", "cc")
    write("main.c", '#include <stdio.h>\nint main(void) { printf("%d", 6 * 7); return 0; }\n')
    write("Makefile", "test: main\n\ttest `./main` = 42\n")
    await succeeds("make test")


async def test_java_compiles_and_makes_a_temp_file(home, monkeypatch):
    (current := home / ".sdkman/candidates/java/current").parent.mkdir(parents=True)
    current.symlink_to(find("javac").resolve().parent.parent)
    monkeypatch.setenv("JAVA_HOME", str(current))
    monkeypatch.setenv("PATH", f"{current}/bin:/usr/bin:/bin")
    write(
        "Main.java",
        "import java.nio.file.*;\n"
        "class Main { public static void main(String[] arguments) throws Exception {\n"
        '  Path file = Files.writeString(Files.createTempFile("test", ".txt"), "42");\n'
        "  System.out.println(Files.readString(file)); } }\n",
    )
    assert await succeeds("$JAVA_HOME/bin/javac Main.java && java -cp . Main") == "42\n"


@pytest.mark.usefixtures("overlays")
async def test_uv_installs_from_its_cache_with_the_users_index(home, tmp_path):
    shutil.copy(find("uv"), home / ".local/bin")
    (index := tmp_path / "index/answer").mkdir(parents=True)
    with zipfile.ZipFile(index / "answer-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "VALUE = 42\n")
        wheel.writestr(
            "answer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1\n"
        )
        wheel.writestr("answer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("answer-1.dist-info/RECORD", "")
    write("pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["answer"]\n')
    write("test_app.py", "import answer\nassert answer.VALUE == 42\n")
    python = Path(sys.executable).resolve()
    with serving(index.parent) as url:
        write(home / ".config/uv/uv.toml", f'[[index]]\nurl = "{url}"\ndefault = true\n')
        on_host(f"uv sync -q --python {python} && rm -r .venv uv.lock")
    await succeeds(f"uv run --offline --python {python} test_app.py", home / ".cache")


@pytest.mark.usefixtures("overlays")
async def test_npm_installs_offline_from_a_warm_cache(home, tmp_path, monkeypatch):
    (programs := home / ".nvm/versions/node/v1/bin").mkdir(parents=True)
    for name in ("node", "npm"):
        (programs / name).symlink_to(find(name))
    monkeypatch.setenv("PATH", f"{programs}:/usr/bin:/bin")
    write(tmp_path / "package/package.json", '{"name": "answer", "version": "1.0.0"}')
    write(tmp_path / "package/index.js", "module.exports = 42")
    archive = pack(tmp_path / "package", tmp_path / "index/answer.tgz")
    project = {"dependencies": {"answer": "1.0.0"}, "scripts": {"test": "node test.js"}}
    write("package.json", json.dumps(project))
    write("test.js", "require('assert').equal(require('answer'), 42)")
    with serving(archive.parent) as url:
        checksum = hashlib.sha1(archive.read_bytes()).hexdigest()
        dist = {"tarball": f"{url}answer.tgz", "shasum": checksum}
        versions = {"1.0.0": {"name": "answer", "version": "1.0.0", "dist": dist}}
        write(tmp_path / "index/answer", json.dumps({"name": "answer", "versions": versions}))
        settings = f"registry={url}\naudit=false\nupdate-notifier=false\n"
        write(home / ".npmrc", f"{settings}{url.removeprefix('http:')}:_authToken=s3cret\n")
        on_host("npm install --silent && rm -r node_modules package-lock.json")
    await succeeds("npm install --offline && npm test && ! grep -rs s3cret ~", home / ".npm")


@pytest.mark.usefixtures("overlays")
@pytest.mark.parametrize("rustup_home", ["home/.rustup", "elsewhere/rustup"])
async def test_cargo_unpacks_a_crate_into_its_store(
    home, tmp_path, tools, monkeypatch, rustup_home
):
    tools("cc")
    asked = [find("rustc"), "--print", "sysroot"]
    sysroot = subprocess.check_output(asked, env=REAL_ENVIRONMENT, text=True).strip()
    (home / ".cargo/bin").mkdir(parents=True)
    rustup = tmp_path / rustup_home
    write(rustup / "settings.toml", 'version = "12"\ndefault_toolchain = "own"\n')
    (rustup / "toolchains").mkdir()
    (rustup / "toolchains/own").symlink_to(sysroot)  # As `rustup toolchain link` does.
    if proxy := shutil.which("rustup", path=REAL_PATH):
        shutil.copy(proxy, home / ".cargo/bin")
    for name in ("cargo", "rustc"):  # Not every system packages rustup itself.
        target = "rustup" if proxy else rustup / "toolchains/own/bin" / name
        (home / ".cargo/bin" / name).symlink_to(target)
    if not rustup.is_relative_to(home):
        monkeypatch.setenv("RUSTUP_HOME", str(rustup))

    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    write(tmp_path / "answer-1.0.0/Cargo.toml", manifest.format("answer"))
    write(tmp_path / "answer-1.0.0/src/lib.rs", "pub const VALUE: u8 = 42;")
    crate = pack(tmp_path / "answer-1.0.0", Path("registry/answer-1.0.0.crate").absolute())
    checksum = hashlib.sha256(crate.read_bytes()).hexdigest()
    entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    write("registry/index/an/sw/answer", json.dumps(entry))
    source = (
        f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nlocal-registry = "{crate.parent}"'
    )
    write(home / ".cargo/config.toml", f'[registry]\ntoken = "s3cret"\n{source}\n')
    write(home / ".cargo/credentials.toml", '[registry]\ntoken = "s3cret"\n')
    write(home / ".cargo/registry/CACHEDIR.TAG", "")
    write("Cargo.toml", manifest.format("app") + '[dependencies]\nanswer = "1"\n')
    write("src/lib.rs", "#[test] fn it_is_right() { assert_eq!(answer::VALUE, 42) }")

    command = (
        "cargo test --lib && ls ~/.cargo/registry/src/*/answer-* && ! grep -s s3cret ~/.cargo/*"
    )
    assert "1 passed" in await succeeds(command, home / ".cargo/registry", rustup)


def pack(folder, archive):
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(folder, folder.name)
    return archive


@contextmanager
def serving(folder):
    """Serve a package index on loopback."""

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
