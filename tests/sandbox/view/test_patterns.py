"""`hidden_paths`, with git as the judge of what a pattern means."""

import itertools
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime_kit._sandbox.files import search_files
from agent_runtime_kit._sandbox.view.patterns import MAX_MOUNTS, is_pattern
from agent_runtime_kit._values.errors import FieldError
from agent_runtime_kit.adapter import Access
from tests.sandbox.support import boundary, shell
from tests.sandbox.view.support import git, needs_bubblewrap, readable, write

pytestmark = pytest.mark.usefixtures("home")

FOLDERS, FILES = ("a", "b.d", "A1"), (".key", "a.pem", "ab", "x y", "*")
STEPS = (
    "a",
    "b.d",
    "ab",
    "*",
    "**",
    "*.pem",
    "a*",
    "?",
    ".*",
    "[ab]*",
    "[!a]*",
    "*[[:digit:]]",
    "\\*",
)
PATTERNS = st.builds(
    lambda steps, start: start + "/".join(steps),
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=3),
    st.sampled_from(["", "", "/", "!"]),
).filter(lambda entry: is_pattern(entry) and entry != "*")


def test_patterns_hide_what_git_would_ignore_now_and_later(tmp_path):
    ways = (way for depth in range(3) for way in itertools.product(FOLDERS, repeat=depth))
    files = ["/".join([*way, name]) for way in ways for name in FILES]
    for file in files:
        write(file)
    git("init", "-q")
    (empty := tmp_path / "we[i]rd *").mkdir()

    @settings(max_examples=40)
    @given(st.lists(PATTERNS, min_size=1, max_size=3).filter(lambda lines: lines[0][0] != "!"))
    def check(lines):
        write(".git/info/exclude", "\n".join(lines))
        asked = {"input": "\0".join(files), "capture_output": True, "text": True}
        ignored = subprocess.run(["git", "check-ignore", "-z", "--stdin"], **asked).stdout
        for drawn in (boundary(hidden_paths=lines), boundary(empty, hidden_paths=lines)):
            hidden = {file for file in files if drawn.access(file) is Access.NONE}
            assert hidden == set(ignored.split("\0")[:-1])
        masks = boundary(hidden_paths=lines).paths(Access.NONE)
        masks = [mask for mask in masks if mask.is_relative_to(Path.cwd())]
        assert hidden == {f for f in files if any(map(Path(f).absolute().is_relative_to, masks))}

    check()


@needs_bubblewrap
@pytest.mark.parametrize("filesystem", ["workspace-write", "full-access"])
def test_matches_are_hidden_from_the_shell(home, filesystem):
    git("init", "-q")
    hidden = [write(name) for name in ("a/b/.env", "a/config", "keys/1", home / ".pyenv/x.key")]
    Path("a/link.pem").symlink_to(target := write("target"))
    shown = [write("a/public.pem"), Path(".git/config")]
    entries = ["**/.env", "**/config", "key?", "~/**/*.key", "*.pem", "!public.pem"]
    drawn = boundary(hidden_paths=entries, filesystem=filesystem)
    assert readable(drawn, *hidden, target, *shown) == shown


def test_a_search_skips_a_match_that_was_made_later():
    drawn = boundary(hidden_paths=["*.pem"])
    write("later/key.pem")
    assert search_files(drawn, "s3cret") == "No matches."


def test_plain_entries_name_one_path_even_with_odd_characters():
    names = ["key", "app/[id].tsx", "app/$route.tsx"]
    for name in (*names, "sub/key"):
        write(name)
    drawn = boundary(hidden_paths=[*names, "missing"])
    assert {drawn.access(name) for name in (*names, "missing")} == {Access.NONE}
    assert drawn.access("sub/key") is Access.WRITE


def test_a_file_that_is_named_like_a_pattern_does_not_turn_it_off():
    write("key?.pem")
    assert boundary(hidden_paths=["key?.pem"]).access("key1.pem") is Access.NONE


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        (["$HOME/.pgpass"], "variables"),
        (["${HOME}/*.pem"], "variables"),
        (["*.{pem,key}"], "braces"),
        (["~no-such-user/x"], "no such user"),
        (["key[12"], "not closed"),
        (["*/../x"], "back up"),
        (["secrets\\key"], "separated by /"),
        (["key "], "space"),
        (["!key"], "needs a pattern before it"),
        (["secrets", "*.pem", "!secrets/key"], "cannot reveal"),
        (["/secrets"], "remove the leading /"),
        (["."], "the workspace"),
    ],
)
def test_an_entry_that_cannot_mean_what_it_says_is_refused(entries, problem):
    write("secrets/key")
    with pytest.raises(FieldError, match=problem):
        boundary(hidden_paths=entries)


@needs_bubblewrap
def test_matches_up_to_the_limit_are_hidden_and_more_are_refused():
    for number in range(MAX_MOUNTS // 2):
        write(f"{number}/key.pem")
    drawn = boundary(hidden_paths=["*.pem"])
    assert shell("cat */key.pem 2>&-; echo done", drawn, timeout=120).output == "done\n"
    write("last.pem")
    with pytest.raises(FieldError, match="Hide whole folders"):
        boundary(hidden_paths=["*.pem"])
