"""`agent-runtime sandbox`, in a process of its own."""

import signal
import subprocess

from tests.sandbox.support import needs_sandbox

pytestmark = needs_sandbox


def test_a_command_has_its_streams_and_exit_code_and_changes_only_the_workspace(user):
    line = "cat > inside; touch ../../outside 2>&-; echo $GIVEN; exit 7"
    outcome = user.run("sandbox", "--env", "GIVEN=text", "--", line, stdin=b"typed")
    assert (outcome.code, outcome.out) == (7, "text\n")
    assert (user.folder / "inside").read_text() == "typed"
    assert not (user.folder.parent.parent / "outside").exists()


def test_a_branch_that_was_kept_is_named(user):
    commit = "git -c user.name=a -c user.email=a@b commit --allow-empty -m one"
    subprocess.run(f"git init; {commit}; git branch side", shell=True, cwd=user.folder, check=True)
    outcome = user.run("sandbox", "--", "git branch -D side")
    assert outcome.code == 0 and "refs/heads/side" in outcome.err


def test_several_words_are_a_program_and_its_arguments(user):
    assert user.run("sandbox", "echo", "-n", "$(touch bad); a").out == "$(touch bad); a"


def test_a_profile_that_cannot_be_kept_is_refused_in_the_words_of_the_flags(user):
    outcome = user.run("sandbox", "--writable", "missing", "--", "touch ran")
    assert outcome.code == 2 and "--writable names 'missing'" in outcome.err
    assert not (user.folder / "ran").exists()


def test_an_interrupt_ends_the_command(user):
    process = user.start("sandbox", "--", "echo started; sleep 300", stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"started\n"
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.stdout.read()) == (130, b"")
