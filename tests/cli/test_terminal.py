import re
import subprocess
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from agent_runtime_kit.cli.terminal import one_line, printable

HOSTILE = "[red]a[/red] :smile: \x1b]0;title\x07 \x9b2J \u202e"
SPELLED_OUT = r"[red]a[/red] :smile: \x1b]0;title\x07 \x9b2J \u202e"


def plain(terminal):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", terminal.seen.decode())


@given(st.text(st.characters(max_codepoint=0xA0) | st.characters(), max_size=300))
def test_no_control_character_gets_through(text):
    controls = {c for c in printable(text) if unicodedata.category(c) in ("Cc", "Cs")}
    assert controls <= {"\n", "\t"}
    assert len(one_line(text, 20).splitlines()) <= 1 and len(one_line(text, 20)) <= 20


def test_a_models_text_stays_text_live_and_in_the_log(user):
    user.script_the_fake(f"[Shell({HOSTILE!r}), Reply({HOSTILE!r}, chunk_size=1)]")
    for arguments in (("run", "fake", "Go", "--journal", "j"), ("log", "show", "j")):
        terminal = user.in_terminal(*arguments)
        assert terminal.finish() == 0
        assert f"✓ shell {SPELLED_OUT}" in plain(terminal)
        assert plain(terminal).count(SPELLED_OUT) >= 2
        assert not re.search("[\x1b\x07\x9b\u202e]", plain(terminal))


def test_text_and_cost_show_while_the_run_goes(user):
    user.prelude = "from agent_runtime_kit import Usage\n"
    user.script_the_fake("[Shell('ls', usage=Usage(900, 100, cost_usd=0.25)), Hang('So far')]")
    terminal = user.in_terminal("run", "fake", "Go", stdout=subprocess.PIPE)
    terminal.wait_for("So far")
    terminal.wait_for("1,000 tokens · $0.2500")
    terminal.type("\x03")
    assert (terminal.finish(), terminal.process.stdout.read()) == (130, b"")
    assert terminal.seen.rfind(b"\x1b[?25h") > terminal.seen.rfind(b"\x1b[?25l")  # The cursor.


def test_cautious_asks_about_each_call_though_the_goal_is_piped(user):
    user.script_the_fake("[Together([Write(name, 'all of it') for name in 'abc'])]")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    terminal = user.in_terminal("run", "fake", "-", "--mode", "cautious", **pipes)
    terminal.type("y\n")  # Too early to count.
    terminal.process.stdin.write(b"Go")
    terminal.process.stdin.close()
    for times, reply in enumerate(["", "y", "yes, but not there"], 1):
        terminal.wait_for("Allow?", times)
        terminal.type(f"{reply}\n")
    assert (terminal.finish(), terminal.process.stdout.read()) == (0, b"Done.\n")
    assert [file.name for file in user.folder.iterdir()] == ["b"]
    assert "Denied by the user: yes, but not there" in plain(terminal)


def test_a_question_does_not_outlast_the_timeout(user):
    user.script_the_fake("[Write('a', '')]")
    terminal = user.in_terminal("run", "fake", "Go", "--mode", "cautious", "--timeout", "1")
    assert terminal.finish() == 1
    assert "Allow?" in plain(terminal) and "timed_out" in plain(terminal)
    assert not (user.folder / "a").exists()
