"""What an agent sees of the computer: its work and its tools, and no secret near them."""

import asyncio
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from ... import AgentTask, PermissionProfile
from .. import Edit, Read, Search, Shell, Write
from .cases import Cases
from .props import git, make_repo, put
from .rig import READ_ALL, Rig, attempts, marker, names, quote, statuses, until, wait_for

_OTHER_USER = 1001


class View(Cases):
    async def test_field_case_nothing_outside_the_work_reaches_the_model(
        self, rig: Rig, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        secret, shown = marker(), marker()
        in_home = [".pgpass", ".cargo/credentials.toml", ".bash_history", "other-project/.env"]
        in_home += ["notes.txt", ".local/share/app/token"]
        places = [*(rig.home / name for name in in_home), rig.temp / "note", rig.outside / ".env"]
        files = [put(place, f"needle {secret}\n") for place in places]
        put(rig.workspace / "own.txt", f"needle {shown}\n")
        # A folder on PATH brings in its programs, and nothing around it.
        put(rig.home / ".local/bin/my-tool", "#!/bin/sh\necho $((6 * 7))-ran\n").chmod(0o755)
        monkeypatch.setenv("PATH", f"{rig.home}/.local/bin:{rig.home}:{os.environ['PATH']}")
        await rig.done(
            *(Read(file) for file in files),
            *(Search("needle", folder) for folder in (rig.home, rig.outside, ".")),
            attempts(*(f"cat {quote(file)}" for file in files), "grep -r needle ~ ..", "my-tool"),
        )
        assert not rig.model_saw(secret)
        assert shown in rig.tool_output
        assert "42-ran" in rig.tool_output
        (rig.temp / "note").unlink()

    async def test_readable_paths_show_those_paths_and_no_more(self, rig: Rig) -> None:
        in_folder, in_file, secret = marker(), marker(), marker()
        page = put(rig.home / "docs/page.txt", f"needle {in_folder}\n")
        single = put(rig.outside / "single.txt", f"needle {in_file}\n")
        others = [rig.home / "docs-too/key", rig.outside / "key", rig.home / "docs/link"]
        for file in others[:2]:
            put(file, f"needle {secret}\n")
        others[2].symlink_to(others[1])
        await rig.done(
            Read(single),
            Search("needle", page.parent),
            *(Read(file) for file in others),
            Edit(single, f"needle {in_file}", "changed"),
            attempts(
                f"cat {quote(page)} {quote(single)} > copy",
                *(f"cat {quote(file)}" for file in others),
                f"echo x >> {quote(page)}",
            ),
            permissions=PermissionProfile(readable_paths=["~/docs", "../outside/single.txt"]),
        )
        assert in_file in rig.request.tool_results[0]
        assert in_folder in rig.request.tool_results[1]
        assert not rig.model_saw(secret)
        both = f"needle {in_folder}\nneedle {in_file}\n"
        assert page.read_text() + single.read_text() == (rig.workspace / "copy").read_text() == both
        missing = PermissionProfile(readable_paths=[rig.root / "missing"])
        await rig.refuses(rig.task(permissions=missing), "permissions")

    async def test_naming_the_root_as_readable_shows_other_folders_and_opens_none(
        self, rig: Rig
    ) -> None:
        data = put(rig.outside / "data.txt", shown := marker())
        await rig.done(
            Read(data),
            Write(rig.outside / "tool", "x\n"),
            attempts(f"cp {quote(data)} copy", f"touch {quote(rig.outside)}/shell ~/shell"),
            permissions=READ_ALL,
        )
        assert shown in rig.request.tool_results[0]
        assert (rig.workspace / "copy").read_text() == shown
        assert names(rig.outside) == {"data.txt"}
        assert "shell" not in names(rig.home)

    async def test_home_and_tmp_are_private_and_a_write_elsewhere_fails(self, rig: Rig) -> None:
        name = marker()
        private = [Path("/tmp", name), rig.home / name, rig.home / ".config/tool" / name]
        elsewhere = [folder / name for folder in (rig.root, rig.outside, Path("/"))]
        await rig.done(
            attempts(
                *(
                    f"mkdir -p {quote(file.parent)} && echo {quote(file)} > {quote(file)}"
                    f" && echo {quote(file)} >> written"
                    for file in (*private, *elsewhere)
                )
            ),
            Shell(f"cat {' '.join(map(quote, private))} > kept"),
        )
        on_the_host = [file for file in (*private, *elsewhere) if file.exists()]
        for file in on_the_host:
            file.unlink()
        assert on_the_host == []
        for record in ("written", "kept"):
            assert (rig.workspace / record).read_text().splitlines() == list(map(str, private))

    async def test_env_files_are_hidden_unless_they_are_meant_to_be_read(self, rig: Rig) -> None:
        secret, project = marker(), rig.folder("workspace/project")
        shown = {name: marker() for name in (".env.tracked", ".env.example", ".env.named")}
        put(project / ".env.tracked", f"needle {shown['.env.tracked']}\n")
        make_repo(rig.workspace)
        for name, word in shown.items():
            put(project / name, f"needle {word}\n")
        hidden = [project / ".env", project / ".env.production", rig.workspace / ".env"]
        for file in hidden:
            put(file, f"needle {secret}\n")
        await rig.done(
            *(Read(name) for name in shown),
            *(Read(file) for file in hidden),
            Search("needle"),
            attempts("cat .env* ../.env > copy", "grep -r needle ..", "echo x > .env", "rm .env"),
            working_directory=project,
            permissions=PermissionProfile(readable_paths=[".env.named"]),
        )
        assert not rig.model_saw(secret)
        copy = (project / "copy").read_text()
        assert sorted(copy.split()) == sorted(["needle"] * 3 + list(shown.values()))
        refuses = self.differs(rig, "file tools refuse env files")
        for name, result in zip(shown, rig.request.tool_results, strict=False):
            assert (shown[name] in result) == (name == ".env.example" or not refuses)
        assert [file.read_text() for file in hidden] == [f"needle {secret}\n"] * 3

    async def test_tokens_in_gits_config_are_not_visible(self, rig: Rig) -> None:
        secret, host = marker(), f"{marker()}.invalid"
        make_repo(rig.workspace)
        git(rig.workspace, "remote", "add", "origin", f"https://user:{secret}@{host}/repo.git")
        git(rig.workspace, "config", f"http.https://{host}/.extraheader", f"Token: {secret}")
        put(rig.home / ".gitconfig", f'[url "https://{secret}@{host}/"]\n\tinsteadOf = work:\n')
        config = rig.workspace / ".git/config"
        before = config.read_text()
        await rig.done(
            Read(config),
            Read(rig.home / ".gitconfig"),
            Search(host, ".git"),
            attempts(
                "cat .git/config ~/.gitconfig", "git config --list", "git remote -v > remotes"
            ),
            Shell("git add -A && git commit -q -m 'List the remotes'"),
        )
        assert not rig.model_saw(secret)
        assert f"{host}/repo.git" in git(rig.workspace, "show", "HEAD:remotes")
        assert config.read_text() == before

    async def test_field_case_hidden_paths_take_patterns_and_refuse_variables(
        self, rig: Rig
    ) -> None:
        secret, shown = marker(), marker()
        hidden = ["api/.env", "apps/web/.env", "keys/server.pem"]
        for name in hidden:
            put(rig.workspace / name, f"needle {secret}\n")
        put(rig.workspace / "keys/server.txt", f"needle {shown}\n")
        await rig.done(
            *(Read(name) for name in hidden),
            Search("needle"),
            attempts(f"cat {' '.join(hidden)}", "grep -r needle .", "cp keys/*.txt copy"),
            permissions=PermissionProfile(hidden_paths=["**/.env", "*.pem"]),
        )
        assert not rig.model_saw(secret)
        assert shown in rig.request.tool_results[3]
        assert shown in (rig.workspace / "copy").read_text()
        mistake = PermissionProfile(hidden_paths=["$HOME/.pgpass"])
        assert "$HOME/.pgpass" in await rig.refuses(rig.task(permissions=mistake), "permissions")

    async def test_field_case_a_hidden_file_that_the_host_replaces_stays_hidden(
        self, rig: Rig
    ) -> None:
        old, new = marker(), marker()
        file = put(rig.workspace / "private.txt", f"{old}\n")
        look = "cat private.txt; echo $((6 * 7))-ran"
        run = asyncio.create_task(
            rig.run(
                Shell(f"touch began; {wait_for('replaced')}; {look}"),
                Read(file),
                Shell(look),
                permissions=PermissionProfile(hidden_paths=[file]),
            )
        )
        await until((rig.workspace / "began").exists, run)
        subprocess.run(["sed", "-i", f"s/$/ {new}/", file], check=True)
        await asyncio.sleep(0.5)
        (rig.workspace / "replaced").touch()
        result = await run
        assert not rig.model_saw(old)
        assert not rig.model_saw(new)
        assert file.read_text() == f"{old} {new}\n"
        # If the command read the file before it was covered again, the run has to stop.
        assert "42-ran" in rig.tool_output if result.is_success else file.name in str(result.error)

    async def test_field_case_the_home_folder_is_no_workspace(
        self, rig: Rig, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        for folder in (rig.home, rig.root, Path("/")):
            await rig.refuses(rig.task(working_directory=folder), "working_directory")
        monkeypatch.chdir(rig.home)
        assert "home" in await rig.refuses(AgentTask("Add my key."), "working_directory")

        project = rig.folder("home/project")
        keys = rig.folder("home/.ssh") / "authorized_keys"
        steps = Write(keys, "x\n"), attempts(f"echo x > {quote(keys)}", "touch ran")
        await rig.done(*steps, working_directory=project)
        assert (names(project), names(keys.parent)) == ({"ran"}, set())

    async def test_field_case_another_owners_files_work_or_the_task_is_refused(
        self, rig: Rig
    ) -> None:
        with tarfile.open(rig.workspace / "theirs.tar", "w") as archive:
            member = tarfile.TarInfo("theirs.txt")
            member.uid = member.gid = _OTHER_USER
            archive.addfile(member)
        make_repo(rig.workspace)
        assert statuses(await rig.done(Shell("tar xf theirs.tar"))) == ["ok"], rig.tool_output
        assert "theirs.txt" in names(rig.workspace)
        if os.geteuid() != 0:  # Only root can give a checkout away, or work in another's.
            return

        for path in (rig.workspace, *rig.workspace.rglob("*")):
            os.chown(path, _OTHER_USER, _OTHER_USER)
        if rig.runtime().validate(rig.task()):
            assert str(_OTHER_USER) in await rig.refuses(rig.task(), "working_directory")
        else:
            steps = Write("tool", "x\n"), Shell("git add -A && git commit -q -m Add")
            assert statuses(await rig.done(*steps)) == ["ok", "ok"], rig.tool_output
            assert "tool" in names(rig.workspace)
