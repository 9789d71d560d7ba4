"""Skimming the plain lines of a log gives what reading every line does."""

import random

import pytest

from benchmarks.results import TALK
from rigci.workers import results
from rigci.workers.results import CONSOLE_FORMATS, report, search
from tests.workers.results.samples import FAILING, read

PLAIN = ["loaded node 17", "Wrote 4 kB", "", "größe  ", "日本 5ms", "a b [ 1/2]", "p" * 2100]
# Each means something to one format, and has none of its markers.
ODD = [
    *("[  SKIPPED ] Relu.Clamps (1 ms)", "a.cc(3): error: no", "a.cc:3: Failure", "./relu_test"),
    *("..F.", "t.py .s 5ms", "t.py . [ 50%] ", "t.py::test_c", "x RERUN", "___ test_a ___"),
    *("0.50s call t.py::test_a", "! Interrupted !", "=== PASSES ===", "a " + "." * 2000 + "p"),
    *("was ok\u2003", "a expected failure", "a skipped 'why'", "run (m.T.run)", "OK", "-" * 70),
    *("  why", "\u2003ok 3", "# note", "}", "a ok 2 b", "not [1]", "t/a.t ..", "# selftests: a"),
    *("\t//a:b FAILED", "  Stats over 3 runs: ", "ERROR: no", "[1 / 2] Testing a", "=" * 80),
    *("START - t9", " FAIL - t1 in 0.1 seconds", " - FAIL - [op.t1] ", "TESTSUITE op failed."),
    *("INSTRUMENTATION_STATUS: stack=a", "INSTRUMENTATION_STATUS_CODE: -2", "[    1.000000] usb"),
]


def runs_of(format):
    start, test, end = (part.format(n=1, noise="\n") for part in TALK[format])
    return [start + test + end, FAILING.get(format, start + test)]


def untidy(format, chance):
    """Runs with lines lost, output between their lines, and perhaps no end."""
    runs = [chance.choice(runs_of(name)) for name in (chance.choice(list(TALK)), format)]
    lines = []
    for line in "".join(runs[chance.randrange(2) :]).splitlines():
        lines += [line] * (chance.random() > 0.05)
        for _ in range(chance.randrange(3)):
            lines += chance.choices(PLAIN, k=chance.randrange(8))
            lines += chance.choices(ODD, k=chance.random() < 0.3)
    return "\n".join(lines[: chance.choice([None, chance.randrange(len(lines) + 1)])])


@pytest.mark.parametrize("format", CONSOLE_FORMATS)
def test_skimming_changes_no_reading(format, monkeypatch):
    monkeypatch.setattr(search, "_DENSE", 0)
    monkeypatch.setattr(report, "_HELD", 3000)
    monkeypatch.setattr(report, "MESSAGE_CHARACTERS", 1000)
    chance = random.Random(1)
    logs = [(untidy(format, chance), chance.choice([None, format])) for _ in range(60)]
    skimmed = [read(*log) for log in logs]
    monkeypatch.setattr(results, "lines_with", lambda _, text: [(0, len(text) - 1)])
    assert skimmed == [read(*log) for log in logs]
    assert any(case.message for one in skimmed if one for case in one.cases)


def test_a_word_that_ends_a_line_hides_none_that_starts_the_next():
    text = "\n" + "a" * 300 + "\nthe end\nbegin it\nb\n"
    ((start, end),) = search.lines_with(("end\n", "\nbegin"), text)
    assert text[start:end] == "\nthe end\nbegin it"
