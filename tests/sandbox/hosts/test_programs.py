"""Real programs in a real sandbox. The caller's proxy, on loopback, knows the made-up names."""

import asyncio
import hashlib
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from agent_runtime_kit.adapter import in_thread
from tests.gateway.network import HttpServer, PrivateCA, Proxy, TlsFront
from tests.sandbox.support import boundary, needs_sandbox, opened

pytestmark = [pytest.mark.anyio, needs_sandbox]
INDEX, OTHER = "index.example.test", "other.example.test"
slow = pytest.mark.binary


@pytest.fixture
def files(tmp_path, monkeypatch):
    """What both hosts serve, by path. Their certificate's authority lies outside the workspace."""
    served, ca = {}, PrivateCA(tmp_path)

    def reply(received):
        path = received.path.partition("?")[0]
        return (200, served[path]) if path in served else (404, b"")

    with HttpServer(reply) as site, TlsFront(site.url, ca) as front:
        ports = {f"{INDEX}:80": site.port, INDEX: front.port, OTHER: front.port}
        with Proxy(ports, login="user:made-up-password") as proxy:
            monkeypatch.setenv("ALL_PROXY", proxy.url)
            for name in (
                *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
                *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
            ):
                monkeypatch.setenv(name, ca.file)
            yield served
    assert proxy.refused == []
    assert not any(name.startswith(OTHER) for name in proxy.passed)


def allowing(*hosts):
    return opened(replace(boundary(allowed_hosts=hosts), allowed_hosts=hosts))


def need(program):
    return shutil.which(program) or pytest.skip(f"Install {program}.")


async def reaches_only_the_index(command):
    """Run a command with each host in place of HOST. Return what the refused one printed."""
    async with allowing(INDEX) as sandbox:
        refused = await sandbox.run(command.replace("HOST", OTHER), timeout=100)
        assert refused.exit_code not in (0, None), refused.output
        allowed = await sandbox.run(command.replace("HOST", INDEX), timeout=100)
        assert allowed.exit_code == 0, allowed.output
        assert sandbox.blocked_hosts == [OTHER]
    return refused.output


def tarball(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return data.getvalue()


@pytest.fixture
def python_index(files):
    wheel, name = io.BytesIO(), "probe-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("probe.py", "")
        info = "probe-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "probe.py,,\n")
    files[f"/{name}"] = wheel.getvalue()
    return f"https://HOST/{name}"


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_curl(files, scheme):
    need("curl")
    files["/page"] = b"text"
    said = await reaches_only_the_index(f"curl -sS --fail-with-body {scheme}://HOST/page")
    assert ("allowed_hosts" if scheme == "http" else "403") in said


@slow
async def test_pip(python_index):
    subprocess.run([sys.executable, "-m", "venv", ".venv"], check=True)
    options = "--disable-pip-version-check --retries 0 --no-index --target out"
    said = await reaches_only_the_index(
        f"PIP_CONFIG_FILE=/dev/null .venv/bin/pip install {options} {python_index}"
    )
    assert "allowed_hosts" in said
    assert Path("out/probe.py").exists()


@slow
async def test_uv(python_index):
    uv = Path(sys.executable).with_name("uv")
    options = f"--no-config --no-cache --no-index --python {sys.executable} --target out"
    program = uv if uv.exists() else need("uv")
    await reaches_only_the_index(
        f"UV_HTTP_RETRIES=0 {program} pip install {options} {python_index}"
    )
    assert Path("out/probe.py").exists()


@slow
async def test_npm_although_its_settings_name_another_proxy(files):
    need("npm")
    package = {"name": "probe", "version": "1.0.0"}
    files["/probe.tgz"] = tarball({"package/package.json": json.dumps(package)})
    version = {**package, "dist": {"tarball": f"https://{INDEX}/probe.tgz"}}
    files["/probe"] = {**package, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    Path("package.json").write_text("{}")
    Path(".npmrc").write_text("https-proxy=http://127.0.0.1:9\nupdate-notifier=false\n")
    options = "--no-audit --cache cache --fetch-retries 0 --userconfig none --globalconfig neither"
    await reaches_only_the_index(f"npm install {options} --registry https://HOST probe")
    assert Path("node_modules/probe/package.json").exists()


@slow
async def test_the_fetch_of_node(files):
    version = subprocess.check_output([need("node"), "--version"], text=True)
    if tuple(map(int, re.findall(r"\d+", version))) < (22, 21):
        pytest.skip("Node's fetch reads proxy variables from 22.21 on.")
    files["/page"] = b"text"
    await reaches_only_the_index("""node -e 'fetch("https://HOST/page").then(r => r.text())'""")


async def test_git(files, tmp_path):
    need("git")
    source = tmp_path / "source"
    commit = "git -c user.name=A -c user.email=a@a.test -c commit.gpgsign=false commit -qm one"
    steps = f"git init -q {source}; cd {source}; touch file; git add file; {commit}"
    subprocess.run(["sh", "-ec", f"{steps}; git update-server-info"], check=True)
    for path in filter(Path.is_file, (source / ".git").rglob("*")):
        files[f"/{path.relative_to(source)}"] = path.read_bytes()
    await reaches_only_the_index("git clone -q https://HOST/.git clone")
    assert Path("clone/file").exists()


@slow
async def test_cargo(files):
    need("cargo")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = {"probe-1.0.0/Cargo.toml": manifest.format("probe"), "probe-1.0.0/src/lib.rs": ""}
    data = files["/probe/1.0.0/download"] = tarball(crate)
    files["/config.json"] = {"dl": f"https://{INDEX}"}
    entry = {"name": "probe", "vers": "1.0.0", "deps": [], "features": {}}
    files["/pr/ob/probe"] = {**entry, "cksum": hashlib.sha256(data).hexdigest()}
    dependency = '[dependencies]\nprobe = { version = "1", registry = "own" }\n'
    Path("Cargo.toml").write_text(manifest.format("app") + dependency)
    Path("src").mkdir()
    Path("src/lib.rs").touch()
    settings = "CARGO_HOME=$PWD/home CARGO_NET_RETRY=0 CARGO_REGISTRIES_OWN_INDEX"
    await reaches_only_the_index(f"{settings}=sparse+https://HOST/ cargo fetch")
    assert list(Path("home").rglob("probe-1.0.0.crate"))


@slow
async def test_maven(files):
    need("mvn")
    parent = "<groupId>g</groupId><artifactId>parent</artifactId><version>1</version>"
    project = "<project><modelVersion>4.0.0</modelVersion>{}</project>".format
    pom = project(f"{parent}<packaging>pom</packaging>").encode()
    files["/g/parent/1/parent-1.pom"] = pom
    files["/g/parent/1/parent-1.pom.sha1"] = hashlib.sha1(pom).hexdigest().encode()
    Path("pom.xml").write_text(project(f"<parent>{parent}</parent><artifactId>a</artifactId>"))
    mirror = "<mirror><id>own</id><mirrorOf>*</mirrorOf><url>http://${env.MIRROR}</url></mirror>"
    Path("settings.xml").write_text(f"<settings><mirrors>{mirror}</mirrors></settings>")
    options = "-B -U -s settings.xml -gs settings.xml -Dmaven.repo.local=repository"
    await reaches_only_the_index(f"MIRROR=HOST mvn {options} validate")
    assert Path("repository/g/parent/1/parent-1.pom").exists()


async def test_own_servers_stay_direct_and_the_callers_proxy_stays_unseen(files):
    need("curl")
    fetch = "curl -sf --retry 20 --retry-connrefused --retry-delay 1 -o /dev/null"
    async with allowing(INDEX) as sandbox:
        await sandbox.run(f"{sys.executable} -m http.server -b 127.0.0.1 8000 &>/dev/null &")
        for host in ("localhost", "127.0.0.1"):
            assert (await sandbox.run(f"{fetch} http://{host}:8000/")).exit_code == 0
        assert sandbox.blocked_hosts == []
        assert "made-up-password" not in (await sandbox.run("env")).output
        callers = os.environ["ALL_PROXY"].rpartition(":")[2]
        assert (await sandbox.run(f": <>/dev/tcp/127.0.0.1/{callers}")).exit_code != 0


async def test_one_port_of_the_host_appears_inside():
    def database(listener):
        """Like MySQL, it speaks first."""
        with listener.accept()[0] as client:
            client.sendall(b"ready\n")
            client.sendall(client.recv(100).upper())

    with (
        socket.create_server(("127.0.0.1", 0)) as listed,
        socket.create_server(("127.0.0.1", 0)) as unlisted,
    ):
        listed.settimeout(30)
        port, other = listed.getsockname()[1], unlisted.getsockname()[1]
        talk = f"exec 3<>/dev/tcp/localhost/{port}; read -u3 a; echo $a? >&3; cat <&3"
        async with allowing(f"localhost:{port}") as sandbox:
            said, _ = await asyncio.gather(sandbox.run(talk), in_thread(database, listed))
            assert said.output.strip() == "READY?"
            assert (await sandbox.run(f": <>/dev/tcp/127.0.0.1/{other}")).exit_code != 0
