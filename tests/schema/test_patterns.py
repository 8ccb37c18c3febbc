import re
import warnings

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from agent_runtime_kit._schema.pattern_syntax import with_pythons_meaning
from agent_runtime_kit._schema.patterns import BadPattern, Pattern

MEANINGS = [
    (r"^\p{L}+$", "Grüße", "a1"),
    (r"^\p{Script=Greek}+$", "αβ", "ab"),
    (r"^(?<year>\d{4})$", "2030", "203"),
    (r"^(?<one>.)\k<one>$", "aa", "ab"),
    (r"^(')?a\1$", "a", "'a"),
    (r"^(?<quote>')?a\k<quote>$", "'a'", "a'"),
    (r"^[^][a-c]$", "\nb", "d"),
    (r"^\p{C}$", "\u0378", "a"),
    (r"^[a-z]+$", "abc", "abc\n"),
    (r"^\d+$", "12", "\u0661\u0662"),
    (r"^\w+$", "a_1", "é"),
    (r"^[\W]$", "é", "a"),
    (r"^[^\S]\s$", "\ufeff\xa0", "\x1c\x85"),
    (r"\bend", "éend", "bend"),
    (r"^.$", "😀", "\r"),
    (r"^[^]*[.]$", "a\nb.", "a\nb"),
    (r"^a[]?$", "a", "a]"),
    (r"^\u{1F600}\ud83d\ude00\u00e9\cJ[\b]$", "😀😀é\n\b", "😀"),
    (r"^[\w-.]+$", "a-b.c", "a,b"),
    (r"^[^a]$", "\ud800", "\ud800\ud800"),
    # These have Python's syntax.
    (r"\A(?P<one>a{,2})(?#note)\Z", "aa", "aaa"),
    (r"^[^]]+[][]$", "a[", "]["),
    (r"^[[:alpha:]]$", "a]", "b"),
    (r"^/{d}/a{e}$", "/{d}/a{e}", "/{d}/b"),
    (r"(?ims)^a.b$", "x\nA\nB\ny", "ab"),
    (r"(?u)^\w+\d$", "é\u0661", "é-"),
    (r"^\N{DIGIT ONE}\U0001F600a++$", "1😀a", "1"),
    (r"^(a)(b)(c)(d)(e)(f)(g)(h)(i)(j)\10$", "abcdefghijj", "abcdefghij\b"),
    (r"^.{2,5000}$", "a" * 5000, "a" * 5001),
]


@pytest.mark.parametrize("end", ["", "(?=)"], ids=["as written", "with a lookahead"])
@pytest.mark.parametrize(("source", "good", "bad"), MEANINGS, ids=[row[0] for row in MEANINGS])
def test_a_pattern_means_the_same_to_both_engines(source, good, bad, end):
    assert Pattern(source + end).is_in(good)
    assert not Pattern(source + end).is_in(bad)


@pytest.mark.parametrize(
    "source",
    ["(", "a**", "[b-a]", r"\p{Nonsense}", r"\u{110000}", "[" * 10**5, "(a{999}){999}"],
    ids=lambda source: source[:20],
)
def test_what_cannot_be_compiled_is_refused(source):
    with pytest.raises(BadPattern):
        Pattern(source)


PARTS = [*"ab.^$|()[]{}*+?-, #é", "[^", "(?:", "(?=", "(?<!", "(?P<n>", "(?P=n)", "(?i:", "(?>"]
PARTS += [rf"\{letter}" for letter in "dwsDWSbAZ1.]n"] + ["{2}", "{,2}", "{e}", "[:alpha:]"]


@given(
    st.sampled_from(["", "(?i)", "(?s)", "(?m)", "(?x)", "(?a)"]),
    st.lists(st.sampled_from(PARTS), max_size=6).map("".join),
    st.text("abA1 -]é\u0661\n", min_size=1, max_size=4),
)
@example("(?x)", "a # a [ in a comment\n [b]", "ab")
def test_what_python_accepts_is_accepted_and_can_keep_its_meaning(flags, body, text):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            compiled = re.compile(flags + body)
        except re.error:
            assume(False)
        assert Pattern(with_pythons_meaning(compiled)).is_in(text) == bool(compiled.search(text))
    Pattern(flags + body)
