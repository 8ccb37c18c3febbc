"""What users expect of an allow rule and a deny rule."""

import pytest

from agent_runtime_kit import AgentTask, FakeAgentRuntime, PermissionProfile, ToolCall
from agent_runtime_kit._core.tools.command_lines import check_command, check_typing
from agent_runtime_kit._shell.rules import CommandRules

ALLOW = CommandRules.of(PermissionProfile(allowed_commands=["pytest", "git diff", "./check"]))
DENY = CommandRules.of(PermissionProfile(disallowed_commands=["git push", "rm -rf", "curl"]))


def check(rules, line):
    return check_command(ToolCall("1", "shell", "shell", command=line), rules)


def typed(rules, *pieces):
    """Return the pieces that get through."""
    passed, unfinished = [], ""
    for piece in pieces:
        call = ToolCall("1", "stdin", "shell", command=piece, typed_into="7")
        if not (checked := check_typing(call, rules, unfinished)).refusal:
            passed, unfinished = [*passed, piece], checked.unfinished
    return passed


@pytest.mark.parametrize(
    "line",
    [
        "pytest",
        "CI=1 pytest -k 'a && b' tests/*.py 2>&1",
        "git diff $(git diff) | pytest",
        "./check",
    ],
)
def test_an_allow_list_passes(line):
    assert check(ALLOW, line).refusal is None


@pytest.mark.parametrize(
    "line",
    [
        *("pytest --version && touch b", "pytest $(touch b)", "pytest | sh", "pytest 'open"),
        *("pytest2", "./pytest", "/tmp/pytest", "PATH=. pytest", "env pytest", "bash -c pytest"),
        *("git", "git difftool", "git -c a=b diff", "git $x", "git dif?", "$x", "check"),
        *("GIT_EXTERNAL_DIFF=x git diff", "pytest() { touch b; }; pytest"),
    ],
)
def test_an_allow_list_denies_and_names_what_it_allows(line):
    assert "`pytest`, `git diff`" in check(ALLOW, line).refusal


@pytest.mark.parametrize(
    "line",
    [
        *("git push", "a && git  'push' -f", "/usr/bin/git push", "\\git pu''sh", "git >log push"),
        *("git -C x push", "git -c a=b --no-pager push", "A=1 git push", "PATH=/bin git push"),
        *("env -i A=1 git push", "sudo -u me timeout 5 git push", "command git push", "time curl"),
        *("echo x | xargs curl", "find . -exec rm -rf {} +", "uv run curl x", "exec -a x curl"),
        *("bash -c 'cd x; git push'", "sh -lc \"bash -c 'git push'\"", "eval 'git push'"),
        *("echo 'git push' | bash", "bash <<'E'\ngit push\nE", "trap 'git push' EXIT"),
        *("x=push; git $x", "git pu$(echo sh)", "g=curl; $g", "$GIT push", "$(which git) push"),
        *(
            "git {push,}",
            "timeout -s KILL 5 env A=1 curl",
            "for ((;;)); do curl; done",
            "echo curl | sh",
            "git pu\\\nsh",
            "git push 'open",
            "rm -fr x",
            "rm -r x -f",
            "rm -rfv x",
        ),
        pytest.param("echo " + "x" * 500_000, id="long"),
    ],
)
def test_a_deny_rule_denies(line):
    assert check(DENY, line).refusal


@pytest.mark.parametrize(
    "line",
    [
        *("git status", "git commit -m push", "git stash push", "git -C x log", "git pushed"),
        *("echo git push", "grep -r 'git push' .", "cat > f <<E\ngit push\nE", "which curl"),
        *(
            "rm x",
            "rm -f *.pyc $x",
            "$PYTHON -m pytest",
            "bash -c 'git log'",
            "npm run curl",
            "uv run pip show curl",
            "find . -name curl",
            "bash x.sh && man curl",
            "a $((i)); man curl",
            "echo $((i + 1))",
        ),
    ],
)
def test_a_deny_rule_leaves_other_work_alone(line):
    assert check(DENY, line).refusal is None


def test_a_deny_wins():
    profile = PermissionProfile(allowed_commands=["git"], disallowed_commands=["git push --force"])
    rules = CommandRules.of(profile)
    assert check(rules, "git push origin").refusal is None
    assert "`git push --force`" in check(rules, "git push origin --force").refusal


def test_a_call_whose_command_the_adapter_left_out_is_denied():
    assert check(DENY, None).refusal


def test_typed_text_is_judged_with_what_went_before():
    assert typed(DENY, "git pu", "sh\n") == ["git pu"]
    assert typed(DENY, "git \\\n", "push\r") == ["git \\\n"]
    assert typed(DENY, "echo 'a\n", "'; git", " push\n") == ["echo 'a\n", "'; git"]
    assert typed(DENY, "git pux\x7fsh\n") == []
    assert typed(DENY, "git\n", "push\n", "print(1)\n\x04") == ["git\n", "push\n", "print(1)\n\x04"]
    assert typed(ALLOW, "pytest ", "-q\n", "-q\n") == ["pytest ", "-q\n"]
    assert typed(ALLOW, "pytest ", "\x03", "touch b\n") == ["pytest ", "\x03"]
    assert typed(ALLOW, "pytest x\rtouch b\n", "pytest !-2\n") == []


@pytest.mark.parametrize("entry", ["", "git push:*", "Bash(ls)", "a && b", "A=1 b", "it's", "$X"])
def test_an_entry_that_cannot_mean_what_it_says_is_refused(entry):
    task = AgentTask("g", permissions=PermissionProfile(disallowed_commands=[entry]))
    [refusal] = FakeAgentRuntime().validate(task)
    assert f"disallowed_commands contains {entry!r}" in str(refusal)
