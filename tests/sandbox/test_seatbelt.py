"""What can be checked of the macOS back end without macOS."""

from pathlib import Path

from agent_runtime_kit._sandbox.backends import seatbelt
from tests.sandbox.support import boundary
from tests.sandbox.view.support import write


def test_the_profile_holds_no_path_and_opens_the_network_only_when_asked():
    offline, online = (seatbelt.profile(boundary(network=on)) for on in (False, True))
    assert str(Path.cwd()) not in offline and online.count("(") == online.count(")")
    assert "(remote ip)" in online and " ip)" not in offline and "DOOR" not in online


def test_the_stand_in_home_gets_settings_and_toolchains_and_changes_no_real_file(home, tmp_path):
    write(home / "dotfiles/npmrc", "fund=false\n_authToken=s3cret\n")
    (home / ".npmrc").symlink_to("dotfiles/npmrc")
    for name in (".rustup/settings.toml", ".cache/uv/old", ".pgpass"):
        write(home / name)
    seatbelt.furnish_home(boundary(), stand_in := tmp_path / "stand-in")
    assert (stand_in / ".npmrc").read_text() == "fund=false\n"
    assert (stand_in / ".rustup").readlink() == home / ".rustup"
    assert sorted(path.name for path in stand_in.iterdir()) == [".npmrc", ".rustup", "dotfiles"]
    assert "s3cret" in (home / ".npmrc").read_text()
