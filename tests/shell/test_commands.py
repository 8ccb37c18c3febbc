"""Whatever bash would start is among the parsed commands, or the line counts as unparsed."""

import os
import shutil
import subprocess
import tempfile
from itertools import takewhile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent_runtime_kit._shell.commands import parse
from agent_runtime_kit._shell.syntax import MAX_LINE, Unparsed


def argument_lists(line):
    return [[word.text for word in command] for command in parse(line)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", ""),
        ("a x && b || c; d & e\nf", "a x,b,c,d,e,f"),
        ("a 2>&1 | b |& c >/dev/null", "a,b,c"),
        ("a >log x y", "a x y"),
        ("a x \\\n  y # b", "a x y"),
        ("a\n\\b 'x'\"y\"z\\; $'q'", "a,b xyz; q"),
        ('a "$(b "$(c)")"', 'a $(b "$(c)"),b $(c),c'),
        ("a `b` <(c) ${x:-$(d)}", "a `b` <(c) ${x:-$(d)},b,c,d"),
        ("a '$(b)' \"\\$(c)\"", "a $(b) $(c)"),
        ("CI=1 X=$(a) b", "a,b"),
        ("a x <<E | b\n  $(c) `d`\nE\ne", "a x,b,c,d,e"),
        ("a <<-E\n\t$(b)\n\tE", "a,b"),
        ("a > f <<'E'\n$(b) it's\nE", "a"),
        ("a <<<$(b)", "a,b"),
        ("f() { a; }; f", "a,f"),
        ("for x in $(a) y; do b $x; done", "a,b $x"),
        ("while a; do if ! b; then c; else (d); fi; done < f", "a,b,c,d"),
        ("case $(a) in x|y) b;; *) c;; esac", "a,b,c"),
        ("[ -f x ] && [[ $(a) == y && $? -eq 0 ]]", "[ -f x ],a"),
        ("time -p a; exec b; command -v c", "a,exec b,b,command -v c"),
        ("export A=1; a é {} HEAD@{1} $((1 + 2))", "export A=1,a é {} HEAD@{1} $((1 + 2))"),
    ],
)
def test_every_command_of_a_line_is_found(line, expected):
    assert ",".join(map(" ".join, argument_lists(line))) == expected


def test_a_commit_message_as_models_write_it_is_parsed():
    line = "git add -A && git commit -m \"$(cat <<'EOF'\nFix it (it's `x`)\n\nWhy.\nEOF\n)\""
    assert [words[:2] for words in argument_lists(line)] == [
        ["git", "add"],
        ["git", "commit"],
        ["cat"],
    ]


@pytest.mark.parametrize(
    "line",
    [
        *("a 'x", "a &&", "a <<E\nx", "a\0", "a x\\\ny", "coproc a", "a `b \\`c\\``"),
        *("$x", "$(a) x", "{a,b}", "./a*", "eval a", "command $x"),
        *("PATH=. a", "PATH=.; a", "export PATH=.", "for PATH in .; do a; done", "LD_PRELOAD=x a"),
        *("a $((x))", "a ${x@P}", "a ${!x}", "a ${y[x]}", "[[ $x -eq 1 ]]", "a >&'$(b)'"),
        pytest.param("a " * MAX_LINE, id="long"),
        pytest.param("a|" * 50_000, id="pipes"),
        pytest.param("a " + "$(a " * 5_000 + ")" * 5_000, id="deep"),
    ],
)
def test_a_line_whose_commands_are_not_certain_is_unparsed(line):
    with pytest.raises(Unparsed):
        parse(line)


# With an empty PATH, bash hands every program that it would start to this function.
RECORDER = """
command_not_found_handle() { printf '%s\\0' "$@" > "$LOG/$BASHPID"; }
trap wait EXIT
"""
FORMS = [
    *("@; @", "@ && @", "@ || @", "@ | @", "@\n@", "@ & @", "( @ )", "{ @; }", "! @", "time @"),
    *("a $(@)", 'b "x $(@)"', "c `@`", "a <(@)", "a ${u:-$(@)}", "v=$(@) b", "a <<<$(@)"),
    *("a <<E\n$(@)\nE\n@", "a <<-E | b\n\t`@`\n\tE\n@", "a <<'E'\n@\nE\n@", "a '@'", "a #@\n@"),
    *("f() { @; }; f", "for v in x $(@); do @; done", "if @; then @; else @; fi", "command @"),
    *("case x in y) @;; x|$(@)) @;; esac", "[[ -n $(@) ]] && @", "[ x ] && @", "@ >o y", "@ 2>&1"),
]
NOISE = [
    *" \t\n\r;&|()<>{}[]'\"`\\$#!=*~-é",
    *("\\\n", "$(", "${", "$((", "$'", "<<", "E", "\nE\n", " a ", "$v", "2", "]]", "v='u[$(c)]';"),
]


@st.composite
def lines(draw):
    line = "@"
    for form in draw(st.lists(st.sampled_from(FORMS), min_size=1, max_size=4)):
        places = [at for at, character in enumerate(line) if character == "@"]
        at = draw(st.sampled_from(places))
        line = line[:at] + form + line[at + 1 :]
    while "@" in line:
        line = line.replace("@", draw(st.sampled_from(["a", "b x", "c 'x y' z", '"a" \\x'])), 1)
    for noise in draw(st.lists(st.sampled_from(NOISE), max_size=3)):
        at = draw(st.integers(0, len(line)))
        line = line[:at] + noise + line[at + draw(st.integers(0, 1)) :]
    return line


def started_by_bash(line):
    with tempfile.TemporaryDirectory() as folder:
        log, work = Path(folder, "log"), Path(folder, "work")
        log.mkdir(), work.mkdir()
        Path(folder, "recorder").write_text(RECORDER)
        variables = {"PATH": f"{folder}/none", "LOG": log, "BASH_ENV": f"{folder}/recorder"}
        # The pipe stays open until background commands have ended too. FUNCNEST ends recursion.
        subprocess.run(
            [shutil.which("bash"), "--norc", "-c", "--", line],
            cwd=work,
            env={**variables, "HOME": work, "FUNCNEST": "3"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        return [os.fsdecode(file.read_bytes()).split("\0")[:-1] for file in log.iterdir()]


def covers(command, started):
    """From a computed word on, any arguments can come."""
    fixed = [*takewhile(lambda word: word.known is None and "~" not in word.text, command)]
    compared = started if len(fixed) == len(command) else started[: len(fixed)]
    return [word.text for word in fixed] == compared


def test_the_recorder_sees_what_bash_starts():
    assert sorted(started_by_bash("a 'x y' $(b) | c &")) == [["a", "x y"], ["b"], ["c"]]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(lines())
@example("a\n\\b")
@example("a #b\ntime c")
@example("a $(a <<E\nE\nb; c)")
@example("a <<E\n$(b 'x\\\ny')\nE")
def test_whatever_bash_starts_is_among_the_parsed_commands(line):
    try:
        commands = parse(line)
    except Unparsed:
        return
    for started in started_by_bash(line):
        assert any(covers(command, started) for command in commands), started
