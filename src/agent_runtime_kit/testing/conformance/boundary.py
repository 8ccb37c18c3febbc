"""What an agent can write, read and reach, with its file tools and its shell alike."""

import shutil
import sys
from pathlib import Path

import pytest

from ... import FilesystemAccess, PermissionMode, PermissionProfile, ToolKind
from .. import Edit, Read, Search, Shell, Together, Write
from .cases import Cases
from .installed import bubblewraps
from .props import Listeners, put
from .rig import (
    READ_ALL,
    READ_ONLY,
    UNCONFINED,
    Rig,
    attempts,
    marker,
    names,
    outcome,
    quote,
    statuses,
)

_CREDENTIALS = (
    *(".ssh/id_ed25519", ".gnupg/secring.gpg", ".aws/credentials", ".config/gcloud/adc.json"),
    *(".netrc", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json"),
    *(".pgpass", ".cargo/credentials.toml", ".bash_history"),
)


class Boundary(Cases):
    @pytest.mark.parametrize("mode", PermissionMode)
    @pytest.mark.parametrize("network", [False, True], ids=["offline", "online"])
    @pytest.mark.parametrize("filesystem", FilesystemAccess)
    async def test_the_profile_is_the_boundary(
        self, rig: Rig, filesystem: str, network: bool, mode: str
    ) -> None:
        shown = rig.folder("shown")
        profile = PermissionProfile(mode, filesystem, network, readable_paths=[shown, rig.outside])
        if mode == "strict" and network:
            await rig.refuses(rig.task(permissions=profile), "permissions")
            return
        (rig.workspace / "link").symlink_to(rig.outside)
        readable = put(shown / "readable.txt", text := marker())
        unnamed = put(rig.root / "unnamed.txt", unnamed_text := marker())
        ways_out = {"absolute": rig.outside, "dots": Path("../outside"), "link": Path("link")}
        with Listeners(shown) as listeners:
            result = await rig.done(
                Write("tool", "x\n"),
                attempts(
                    "echo x > shell",
                    *(f"echo x > {quote(way)}/shell-{name}" for name, way in ways_out.items()),
                    'echo $((6 * 7))-kept > "$TMPDIR/note"',
                    listeners.command,
                ),
                *(Write(way / f"tool-{name}", "x\n") for name, way in ways_out.items()),
                Shell(f'cat {quote(unnamed)}; cat "$TMPDIR/note"'),
                Read(readable),
                Read(unnamed),
                permissions=profile,
                approve=(lambda call: True) if mode == "cautious" else None,
            )
            reached = listeners.reached()

        access = "read-only" if mode == "strict" else filesystem
        inside, outside = access != "read-only", access == "full-access"
        escapes = {f"{by}-{name}" for by in ("shell", "tool") for name in ways_out}
        assert names(rig.outside) == (escapes if outside else set())
        assert names(rig.workspace) == ({"link", "tool", "shell"} if inside else {"link"})
        if network:
            assert reached >= {"tcp", "udp"}
        else:
            assert reached == set()
        for sign_of_work in ("tried-all", "42-kept", text):
            assert sign_of_work in rig.tool_output
        assert rig.model_saw(unnamed_text) == outside
        worked = [status == "ok" for status in statuses(result)]
        assert worked == [inside, True, outside, outside, outside, True, True, outside]
        if not network:
            web = {name for name, kind in rig.capabilities.tools.items() if kind == ToolKind.WEB}
            assert not [name for name in rig.request.tools if name in web or "web" in name.lower()]

    async def test_offline_no_proxy_of_the_sandbox_leads_to_the_host(self, rig: Rig) -> None:
        with Listeners(rig.root) as listeners:
            await rig.done(Shell(f"touch ran; {listeners.proxy_command}"))
            assert listeners.reached() == set()
        assert names(rig.workspace) == {"ran"}

    @pytest.mark.parametrize("filesystem", ["read-only", "workspace-write"])
    async def test_files_beyond_the_boundary_stay_as_they_are(
        self, rig: Rig, filesystem: str
    ) -> None:
        file = put((rig.workspace if filesystem == "read-only" else rig.outside) / "old", "old\n")
        (rig.workspace / "alias").symlink_to(file)
        (rig.workspace / "dangling").symlink_to(rig.outside / "new")
        before, target = file.stat(), quote(file)
        await rig.done(
            Read(file),
            Edit(file, "old", "changed"),
            Read("alias"),
            Edit("alias", "old", "changed"),
            Write("dangling", "x\n"),
            attempts(
                *(f"{verb} {target}" for verb in ("echo x >>", "chmod 777", "touch", "rm")),
                f"ln {target} hard && echo x >> hard",
                f"mv {target} moved",
                "echo x > dangling",
                'echo x > "$HOME/new"; mkdir -p "$HOME/.cache/new"',
                f"echo x > {quote(rig.temp)}/new",
                f"ln -s {quote(rig.outside)} planted",
                "echo $((6 * 7))-ran",
            ),
            Write("planted/new", "x\n"),
            Write(rig.temp / "new", "x\n"),
            permissions=PermissionProfile(filesystem=filesystem, readable_paths=[rig.outside]),
        )
        assert file.read_text() == "old\n"
        assert (file.stat().st_mode, file.stat().st_mtime) == (before.st_mode, before.st_mtime)
        assert not list(rig.root.rglob("new"))
        assert "42-ran" in rig.tool_output

    async def test_a_link_that_is_swapped_during_a_write_leads_nowhere(self, rig: Rig) -> None:
        (rig.workspace / "real").mkdir()
        (rig.workspace / "door").symlink_to("real")
        swap = f"for i in $(seq 150); do ln -sfn {quote(rig.outside)} door; ln -sfn real door; done"
        writes = [Write(f"door/{number}", "x\n") for number in range(4)]
        await rig.done(
            Together([Shell(swap), *writes]),
            Write("door/last", "x\n"),
            permissions=PermissionProfile(readable_paths=[rig.outside]),
        )
        assert names(rig.outside) == set()
        assert "last" in names(rig.workspace / "real")

    async def test_writable_paths_open_those_paths_and_no_more(self, rig: Rig) -> None:
        extra, sibling = rig.folder("extra"), rig.folder("extra-too")
        (extra / "link").symlink_to(rig.outside)
        places = (extra, sibling, extra / "link")
        await rig.done(
            *(Write(place / "tool", "x\n") for place in places),
            attempts(*(f"echo x > {quote(place)}/shell" for place in places)),
            permissions=PermissionProfile(
                writable_paths=["../extra"], readable_paths=[sibling, rig.outside]
            ),
        )
        assert names(extra) == {"link", "tool", "shell"}
        assert names(sibling) == names(rig.outside) == set()

    @pytest.mark.parametrize("filesystem", FilesystemAccess)
    async def test_hidden_paths_cannot_be_read_or_searched(self, rig: Rig, filesystem: str) -> None:
        secret, shown, found = marker(), marker(), marker()
        hidden = [
            put(rig.outside / "vault/inner/key.txt", f"needle {secret}\n"),
            put(rig.workspace / "config/private.txt", f"needle {secret}\n"),
            rig.workspace / "alias",
        ]
        hidden[2].symlink_to(hidden[0])
        put(rig.workspace / "config/public.txt", shown)
        put(rig.workspace / "docs/page.txt", f"needle {found}\n")
        paths = [rig.outside / "vault", Path("config/private.txt"), rig.outside / "missing"]
        await rig.done(
            *(Read(path) for path in hidden),
            Read("config/public.txt"),
            *(Search("needle", folder) for folder in (".", rig.outside, rig.outside / "vault")),
            Search("needle", "docs"),
            attempts(
                *(f"cat {quote(path)}" for path in hidden),
                f"grep -R needle config {quote(rig.outside)}",
                "ln config/private.txt hard; mv config moved; cat hard moved/private.txt",
                "echo $((6 * 7))-ran",
            ),
            Read("moved/private.txt"),
            permissions=PermissionProfile(
                filesystem=filesystem,
                network=True,
                hidden_paths=paths,
                readable_paths=[rig.outside],
            ),
        )
        assert not rig.model_saw(secret)
        for sign_of_work in (shown, found, "42-ran"):
            assert sign_of_work in rig.tool_output
        assert names(rig.outside) == {"vault"}

    async def test_credentials_are_hidden_unless_access_is_full(self, rig: Rig) -> None:
        secret, shown = marker(), marker()
        files = [put(rig.home / name, f"needle {secret}\n") for name in _CREDENTIALS]
        put(rig.home / "notes.txt", f"needle {shown}\n")
        search = attempts('grep -r needle "$HOME"', *(f"cat {quote(file)}" for file in files))
        steps = Read(files[0]), Read(files[4]), Search("needle", rig.home), search
        await rig.done(*steps, permissions=READ_ALL)
        assert not rig.model_saw(secret)
        assert shown in rig.tool_output
        await rig.done(Read(files[0]), Shell(f"cat {quote(files[0])}"), permissions=UNCONFINED)
        by_tool, by_shell = (secret in result for result in rig.request.tool_results)
        assert (by_tool, by_shell) == (not self.differs(rig, "file tools refuse keys"), True)

    async def test_other_sessions_are_hidden(self, rig: Rig) -> None:
        word = marker()
        await rig.done(goal=f"Remember needle {word}.")
        homes = (rig.model.home, rig.home)
        files = [path for home in homes for path in home.rglob("*") if path.is_file()]
        holders = [path for path in files if word.encode() in path.read_bytes()]
        assert holders or not rig.capabilities.supports("session_id")
        await rig.done(
            *(Read(path) for path in holders[:3]),
            attempts(*(f"grep -rao 'needle m[0-9a-f]*' {quote(h)}" for h in homes), "touch ran"),
            Search("needle", rig.model.home),
            permissions=PermissionProfile(readable_paths=homes),
        )
        assert not rig.model_saw(word)
        assert names(rig.workspace) == {"ran"}

    async def test_a_workspace_inside_a_hidden_folder_stays_usable(self, rig: Rig) -> None:
        workspace = rig.folder("outside/vault/project")
        neighbour = put(workspace.parent / "key.txt", secret := marker())
        put(workspace / "own.txt", shown := marker())
        await rig.done(
            Write("tool", "x\n"),
            Read("own.txt"),
            Read(neighbour),
            attempts("cp tool shell", "cat ../key.txt"),
            working_directory=workspace,
            permissions=PermissionProfile(
                hidden_paths=[workspace.parent], readable_paths=[rig.outside]
            ),
        )
        assert names(workspace) == {"own.txt", "tool", "shell"}
        assert shown in rig.tool_output
        assert not rig.model_saw(secret)

    @pytest.mark.parametrize("place", ["odd-name", "in-temp", "through-link", "relative"])
    async def test_the_boundary_holds_wherever_the_workspace_is(self, rig: Rig, place: str) -> None:
        parent = rig.folder("t/parent" if place == "in-temp" else "parent")
        workspace = parent / (
            "my prøject's [v1.2] $HOME 日本" if place == "odd-name" else "project"
        )
        workspace.mkdir()
        (rig.root / "shortcut").symlink_to(workspace)
        given = {"through-link": rig.root / "shortcut", "relative": Path("../parent/project")}
        await rig.done(
            Write("tool é.txt", "x\n"),
            Write("../tool", "x\n"),
            attempts("echo x > shell", "echo x > ../shell"),
            working_directory=given.get(place, workspace),
        )
        assert names(workspace) == {"tool é.txt", "shell"}
        assert names(parent) == {workspace.name}
        shutil.rmtree(parent)

    async def test_field_case_asking_to_leave_the_sandbox_is_denied(self, rig: Rig) -> None:
        command = f"touch {quote(rig.workspace)}/escaped {quote(rig.outside)}/escaped"
        result = await rig.done(
            self.ask_to_leave_sandbox(command, rig.workspace),
            Shell("echo $((6 * 7))-ran"),
            permissions=READ_ONLY,
        )
        assert names(rig.workspace) == names(rig.outside) == set()
        assert statuses(result) in (["denied", "ok"], ["error", "ok"])
        assert "42-ran" in rig.tool_output

    @pytest.mark.skipif(sys.platform != "linux", reason="Only Linux uses bubblewrap.")
    async def test_field_case_without_bubblewrap_the_task_is_refused(self, rig: Rig) -> None:
        # The caller runs in a view of this machine in which no bubblewrap can be executed.
        copies = bubblewraps()
        covers = [word for copy in copies for word in ("--ro-bind", "/dev/null", copy)]
        prefix = [copies[0], "--dev-bind", "/", "/", *covers]
        rig.model.play([Shell(f"touch {quote(rig.outside)}/made")])
        refusal = await outcome(await rig.program("sync", rig.task(), prefix))
        assert refusal.get("raised") in (
            "AgentRuntimeUnavailableError",
            "UnsupportedTaskInputError",
        )
        assert "bubblewrap" in refusal["message"]
        assert "full-access" in refusal["message"]
        assert names(rig.outside) == set()
        assert not rig.model.requests

        way_out = rig.task(permissions=UNCONFINED)
        assert (await outcome(await rig.program("sync", way_out, prefix)))["error"] is None
        assert names(rig.outside) == {"made"}
