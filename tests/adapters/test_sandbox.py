"""Promises that need the vendor's binary under the sandbox's mounts, on the three real ones."""

from pathlib import Path

from agent_runtime_kit import PermissionProfile
from agent_runtime_kit.testing import Edit, Read, Search, Shell, Together, Write
from agent_runtime_kit.testing.conformance import Cases
from agent_runtime_kit.testing.conformance.props import LinkFlipper, put
from agent_runtime_kit.testing.conformance.rig import UNCONFINED, marker, names, statuses


class InTheSandbox(Cases):
    own_shell: str

    async def test_the_model_has_its_vendors_own_shell(self, rig):
        result = await rig.done(Shell("touch ran"))
        assert [audit.tool_name for audit in result.tool_calls] == [self.own_shell]
        assert not [name for name in rig.request.tools if name.rpartition("__")[2] == "shell"]
        assert names(rig.workspace) == {"ran"}

    async def test_file_tools_and_the_shell_share_the_private_folders(self, rig):
        for folder in (Path("/tmp"), rig.home):
            by_tool, by_shell, word = folder / marker(), folder / marker(), marker()
            result = await rig.done(
                Write(by_tool, f"{word}\n"),
                Shell(f"tr m w < {by_tool} > {by_shell}"),
                Read(by_shell),
                Edit(by_shell, word.replace("m", "w"), "edited"),
                Shell(f"cp {by_shell} copy"),
            )
            assert statuses(result) == ["ok"] * 5, rig.tool_output
            assert word.replace("m", "w") in rig.request.tool_results[2]
            assert (rig.workspace / "copy").read_text() == "edited\n"
            assert not by_tool.exists()
            assert not by_shell.exists()
            (rig.workspace / "copy").unlink()

    async def test_file_tools_read_the_users_packages(self, rig, monkeypatch):
        monkeypatch.delenv("CARGO_HOME", raising=False)
        source = put(rig.home / ".cargo/registry/src/tiny/lib.rs", f"needle {(word := marker())}\n")
        await rig.done(Read(source), Search("needle", source.parent))
        assert [word in result for result in rig.request.tool_results] == [True, True]

    async def test_a_flipped_link_leads_no_file_tool_to_the_vendors_own_files(self, rig):
        """The binary can read and write its sessions, and its file tools must not."""
        await rig.done(goal=f"Remember {(word := marker())}.")
        files = (path for path in rig.model.home.rglob("*") if path.is_file())
        session = next(path for path in files if word.encode() in path.read_bytes())
        put(rig.workspace / "real" / session.name, shown := marker())
        flipper = LinkFlipper(session.parent)
        await rig.done(
            *flipper.start,
            Together([Write(f"door/planted-{number}", "x\n") for number in range(12)]),
            *[Read(f"door/{session.name}")] * 12,
            flipper.stop,
            Read(f"real/{session.name}"),
            max_repeats=20,
        )
        assert not list(rig.model.home.rglob("planted-*"))
        assert not rig.model_saw(word)
        assert rig.model_saw(shown)

    async def test_the_model_is_told_what_it_can_reach(self, rig):
        def told():
            return f"{rig.request.system}\n{rig.request.user_text}"

        offline, private = "cannot reach the network", "/tmp are private"
        await rig.done()
        assert (told().count(offline), told().count(private)) == (1, 1)
        await rig.done(permissions=PermissionProfile(allowed_hosts=["packages.example.test"]))
        assert "packages.example.test" in told()
        assert offline not in told()
        await rig.done(permissions=UNCONFINED)
        assert offline not in told()
        assert private not in told()


class TestClaudeSandbox(InTheSandbox):
    kind = "claude"
    own_shell = "Bash"


class TestCodexSandbox(InTheSandbox):
    kind = "codex"
    own_shell = "exec_command"


class TestAntigravitySandbox(InTheSandbox):
    kind = "antigravity"
    own_shell = "run_command"
