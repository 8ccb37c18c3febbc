"""A workspace that is shown from a copy."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from agent_runtime_kit._sandbox.files import read_file, search_files
from agent_runtime_kit.adapter import VendorAccess
from tests.sandbox.support import boundary, needs_sandbox, opened, shell
from tests.sandbox.view.support import write


def files(top):
    return {path: path.read_bytes() for path in Path(top).rglob("*") if path.is_file()}


@needs_sandbox
def test_commands_change_the_copy_and_nothing_real(tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    for name in ("a", "config/key", "node_modules/lib", "data/out/old"):
        write(Path(name).absolute(), "real")
    write(tmp_path / "copy/a", "copied")
    before = files(".")
    drawn = boundary(hidden_paths=["config/key", "data"], writable_paths=["data/out"])
    drawn = drawn.isolate(tmp_path / "copy", [Path("node_modules").absolute()])
    result = shell(
        "pwd; cat a node_modules/lib; cat config/key 2>/dev/null; exec 2>/dev/null;"
        "echo x | tee a config/b node_modules/lib data/out/new >/dev/null; git add a; rm -r .git",
        drawn,
    )
    assert result.output == f"{Path.cwd()}\ncopiedreal"
    assert files(".") == before
    for name in ("a", "config/b", "data/out/new"):
        assert (tmp_path / "copy" / name).read_text() == "x\n"


@needs_sandbox
@pytest.mark.anyio
async def test_the_vendors_binary_sees_the_copy_too(tmp_path):
    (copy := tmp_path / "copy").mkdir()
    vendor = VendorAccess(program=Path("/usr/bin/env"))
    async with opened(boundary().isolate(copy), vendor=vendor) as sandbox:
        await asyncio.to_thread(subprocess.run, [sandbox.launcher(()), "touch", "made"], check=True)
    assert (copy / "made").exists() and not Path("made").exists()


def test_the_kits_file_tools_read_the_copy_and_follow_its_links(tmp_path):
    write(tmp_path / "copy/sub/a", "copied")
    write(Path("sub/a").absolute(), "real")
    (tmp_path / "copy/link").symlink_to(Path("sub/a").absolute())
    drawn = boundary().isolate(tmp_path / "copy")
    assert read_file(drawn, "link") == "1\tcopied"
    assert search_files(drawn, "copied") == f"{Path.cwd()}/sub/a:1:copied\n"
