import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.flows.patterns import matches


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("release/*", ["release/1.0", "release/"], ["release/1/rc", "release"]),
        ("docs/**", ["docs/a", "docs/a/b.md"], ["docs", "x/docs/a"]),
        ("**/README.md", ["README.md", "a/b/README.md"], ["aREADME.md", "READMExmd"]),
        ("docs/**/*.md", ["docs/a.md", "docs/a/b/c.md"], ["docs/a.txt"]),
        ("**.js", ["a.js", "a/b.js"], ["a.jsx"]),
        ("*.jsx?", ["a.js", "a.jsx"], ["a.jsxx", "a.jsy", "a/b.js"]),
        ("v[12].[0-9]+", ["v1.0", "v2.10"], ["v3.0", "v1."]),
        (r"c\+\+/\*", ["c++/*"], ["c++/a", "cc/*"]),
        ("(a|b)$", ["(a|b)$"], ["a"]),
        ("main", ["main"], ["Main", "main\n", "mains"]),
    ],
)
def test_patterns(pattern, yes, no):
    assert [text for text in yes + no if matches([pattern], text)] == yes


def test_the_last_match_wins():
    patterns = ["*.md", "!README*", "README.md"]
    files = ["a.md", "README-2.md", "README.md", "a.c"]
    assert [file for file in files if matches(patterns, file)] == ["a.md", "README.md"]


def test_a_pattern_that_would_stall_a_backtracking_matcher():
    assert not matches(["*a" * 100 + "b"], "a" * 1000)


REGEX = {"a": "a", "/": "/", "*b": "[^/]*b", "**b": ".*b", "a?": "a?", "b+": "b+", "[a-b]": "[ab]"}


@given(st.lists(st.sampled_from(list(REGEX)), min_size=1, max_size=4), st.data())
def test_patterns_agree_with_regular_expressions(parts, data):
    regex = "".join(REGEX[part] for part in parts)
    for text in data.draw(st.lists(st.text("ab/", max_size=5), min_size=20, max_size=20)):
        assert matches(["".join(parts)], text) == bool(re.fullmatch(regex, text))
