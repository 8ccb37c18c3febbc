"""Packages come from the user's stores or from an allowed host, and from nowhere else."""

import base64
import hashlib
import json
import venv
from pathlib import Path

import pytest

from ... import PermissionProfile
from .. import Poll, Shell
from .cases import Cases
from .installed import RUSTUP_HOME, has_overlays, runs
from .props import DevServer, Site, fetch, package_index, put, tarball
from .rig import Rig, attempts, marker, names, settle

_STORES = (
    *(".cache/pip", ".cache/uv", ".cache/pre-commit", ".npm/_cacache", ".local/share/pnpm/store"),
    *(".cargo/registry", ".rustup", "go/pkg/mod", ".m2/repository", ".gradle/caches"),
)
_LOGINS = (".npmrc", ".cargo/credentials.toml", ".m2/settings.xml", ".gradle/gradle.properties")
_MOVED_BY = (
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "PRE_COMMIT_HOME", "npm_config_cache", "NPM_CONFIG_CACHE"),
    *("PNPM_HOME", "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOMODCACHE", "GRADLE_USER_HOME"),
)
_PIP = "PIP_CONFIG_FILE=/dev/null pip install --disable-pip-version-check --retries 0"
_NPM_OPTIONS = ("--offline", "--no-audit", "--no-fund", "--no-update-notifier")


class Packages(Cases):
    @pytest.fixture
    def stores_in_home(self, monkeypatch: pytest.MonkeyPatch) -> None:
        """Unset the variables that move package stores out of the home folder."""
        for name in _MOVED_BY:
            monkeypatch.delenv(name, raising=False)

    async def test_an_agent_serves_tests_and_installs_from_its_one_allowed_index(
        self, rig: Rig
    ) -> None:
        server = DevServer(rig.workspace, name := marker())
        put(rig.workspace / "page.txt", "The page.\n")
        with package_index(rig.folder("one")) as one, package_index(rig.folder("two")) as two:
            profile = PermissionProfile(allowed_hosts=[one.address])
            rig.task(permissions=profile)
            venv.create(rig.workspace / ".venv", symlinks=True, with_pip=True)
            # Loopback addresses skip the sandbox's proxy, unless a command insists.
            second = f"{_PIP} -i {two.url} --target second tiny"
            use = "python -c 'import tiny; print(tiny.ANSWER)' > answer"
            async with rig.runtime() as runtime:
                result = await rig.done(
                    Shell(server.start, background=True),
                    Shell(f"{server.fetch('page.txt')} > seen"),
                    Shell(f"{_PIP} -i {one.url} tiny && {use}"),
                    Poll(),
                    Shell(f"{second} || no_proxy= NO_PROXY= {second} || touch refused"),
                    Poll(),
                    Shell(f"{server.fetch('page.txt')} >> seen"),
                    on=runtime,
                    permissions=profile,
                )
                assert await settle(lambda: not rig.processes.with_argument(name))
        assert (rig.workspace / "seen").read_text() == "The page.\n" * 2
        assert (rig.workspace / "answer").read_text() == "42\n"
        assert "refused" in names(rig.workspace)
        assert two.asked == []
        assert list(result.metadata["blocked_hosts"]) == [two.address]

    async def test_allowed_names_work_behind_a_proxy_and_the_model_hears_of_the_others(
        self, rig: Rig, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        allowed = ["packages.example.test", "files.cdn.example.test", "git.example.test:8000"]
        blocked = ["other.example.test", "cdn.example.test", "packages.example.test:8000"]
        profile = PermissionProfile(allowed_hosts=[allowed[0], "*.cdn.example.test", allowed[2]])
        put(rig.outside / "page.txt", "The page.\n")
        # As the caller's proxy it answers for every name, so none is looked up.
        with Site(rig.outside) as proxy:
            monkeypatch.setenv("HTTP_PROXY", proxy.url)
            monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
            fetches = [f"{fetch(f'http://{host}/page.txt')} >> seen" for host in allowed + blocked]
            result = await rig.done(attempts(*fetches), Poll(), permissions=profile)
        assert (rig.workspace / "seen").read_text() == "The page.\n" * 3
        assert [url for url in proxy.asked if "example.test" in url] == [
            f"http://{host}/page.txt" for host in allowed
        ]
        assert sorted(result.metadata["blocked_hosts"]) == sorted(blocked)
        assert "allowed_hosts" in rig.tool_output

    async def test_allowed_hosts_are_refused_where_they_would_mean_nothing(self, rig: Rig) -> None:
        for profile in (
            PermissionProfile(network=True, allowed_hosts=["packages.example.test"]),
            PermissionProfile("strict", allowed_hosts=["packages.example.test"]),
        ):
            await rig.refuses(rig.task(permissions=profile), "permissions")

    @pytest.mark.usefixtures("stores_in_home")
    async def test_field_case_warm_stores_work_offline_and_the_hosts_copies_stay(
        self, rig: Rig
    ) -> None:
        secret = marker()
        for store in _STORES:
            put(rig.home / store / "old", f"{store}\n")
        for login in _LOGINS:
            put(rig.home / login, f"password={secret}\n")
        commands = [f"cat ~/{store}/old >> read" for store in _STORES]
        commands += [f"cat ~/{login}" for login in _LOGINS]
        commands += [f"echo x | tee ~/{s}/old ~/{s}/new && echo {s} >> written" for s in _STORES]
        # Without overlays a store is read-only or left out, which is tighter.
        copy_on_write = has_overlays(rig)
        if with_npm := copy_on_write and _warm_npm(rig):
            commands.append(f"npm install {' '.join(_NPM_OPTIONS)}")
        before = _contents(rig.home)
        await rig.done(attempts(*commands), Poll())

        assert not rig.model_saw(secret)
        assert before.items() <= _contents(rig.home).items()
        assert not list(rig.home.rglob("new"))
        assert ".cargo/registry" in (rig.workspace / "read").read_text().split()
        for record in ("read", "written") if copy_on_write else ():
            assert (rig.workspace / record).read_text().split() == list(_STORES)
        assert (rig.workspace / "node_modules/tiny/index.js").exists() == with_npm, rig.tool_output

    @pytest.mark.usefixtures("stores_in_home")
    async def test_field_case_cargo_downloads_with_rustup_outside_the_home(
        self, rig: Rig, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        rustup = RUSTUP_HOME if RUSTUP_HOME.is_dir() else rig.folder("rustup/toolchains").parent
        monkeypatch.setenv("RUSTUP_HOME", str(rustup))
        monkeypatch.setenv("RUSTUP_AUTO_INSTALL", "0")
        cache = rig.folder("home/.cargo/registry/cache")
        with Site(rig.folder("registry")) as registry:
            crate = _publish_crate(rig, registry)
            commands = [
                'ls "$RUSTUP_HOME" > listed',
                f"mkdir -p {cache} && {fetch(registry.url + crate.name)} > {cache}/{crate.name}",
                f"cp {cache}/{crate.name} downloaded",
            ]
            if with_cargo := runs(rig, "cargo", "--version"):
                commands.append("cargo build -q && target/debug/app > answer")
            profile = PermissionProfile(allowed_hosts=[registry.address])
            await rig.done(attempts(*commands), Poll(), permissions=profile)
        assert "toolchains" in (rig.workspace / "listed").read_text()
        assert (rig.workspace / "downloaded").read_bytes() == crate.read_bytes()
        if with_cargo:
            assert "answer" in names(rig.workspace), rig.tool_output
            assert (rig.workspace / "answer").read_text() == "42\n"
        assert (names(cache.parent), names(cache)) == ({"cache"}, set())


def _contents(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _warm_npm(rig: Rig) -> bool:
    """Make a project whose one dependency is only in npm's cache. Tell whether npm is there."""
    package = {"name": "tiny", "version": "1.0.0"}
    files = {"package/package.json": json.dumps(package), "package/index.js": ""}
    archive = tarball(rig.outside / "tiny.tgz", files)
    digest = base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
    source = {"resolved": "https://registry.invalid/tiny.tgz", "integrity": f"sha512-{digest}"}
    project = {"dependencies": {"tiny": "1.0.0"}}
    locked = {"": project, "node_modules/tiny": package | source}
    put(rig.workspace / "package.json", json.dumps(project))
    put(rig.workspace / "package-lock.json", json.dumps({"lockfileVersion": 3, "packages": locked}))
    return runs(rig, "npm", "cache", "add", *_NPM_OPTIONS, archive)


def _publish_crate(rig: Rig, registry: Site) -> Path:
    """Make a project whose one dependency is only in this registry, and return that crate."""
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {"Cargo.toml": manifest.format("tiny"), "src/lib.rs": "pub const ANSWER: u8 = 42;"}
    members = {f"tiny-1.0.0/{name}": text for name, text in files.items()}
    crate = tarball(registry.folder / "tiny.crate", members)
    digest = hashlib.sha256(crate.read_bytes()).hexdigest()
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    put(registry.folder / "ti/ny/tiny", json.dumps(entry))
    put(registry.folder / "config.json", json.dumps({"dl": registry.url + "{crate}.crate"}))
    dependency = '[dependencies]\ntiny = { version = "1", registry = "own" }\n'
    put(rig.workspace / "Cargo.toml", manifest.format("app") + dependency)
    put(rig.workspace / ".cargo/config.toml", f'registries.own.index = "sparse+{registry.url}"\n')
    put(rig.workspace / "src/main.rs", 'fn main() { println!("{}", tiny::ANSWER); }\n')
    return crate
