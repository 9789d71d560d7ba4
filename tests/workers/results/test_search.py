"""Skimming the plain lines of a log gives what reading every line does."""

import random

import pytest

from benchmarks.results import BUILD, INDENTED, TALK
from rigci.workers import results
from rigci.workers.results import CONSOLE_FORMATS, report
from rigci.workers.results.lines import SLICE_BYTES
from tests.workers.results.samples import FAILING, line_by_line, read

PLAIN = ["loaded node 17", "Wrote 4 kB", "", "größe  ", "日本 5ms", "a b [ 1/2]", "p" * 2100]
# Each means something to one format, and is easily overlooked.
ODD = [
    *("[  SKIPPED ] Relu.Clamps (1 ms)", "a.cc(3): error: no", "a.cc:3: Failure", "./relu_test"),
    *("..F.", "t.py .s 5ms", "t.py . [ 50%] ", "t.py::test_c", "x RERUN", "___ test_a ___"),
    *("0.50s call t.py::test_a", "! Interrupted !", "=== PASSES ===", "a " + "." * 2000 + "p"),
    *("was ok\u2003", "a expected failure", "a skipped 'why'", "run (m.T.run)", "OK", "-" * 70),
    *("  why", "\u2003ok 3", "# note", "}", "a ok 2 b", "not [1]", "t/a.t ..", "# selftests: a"),
    *("\t//a:b FAILED", "  Stats over 3 runs: ", "ERROR: no", "[1 / 2] Testing a", "=" * 80),
    *("START - t9", " FAIL - t1 in 0.1 seconds", " - FAIL - [op.t1] ", "TESTSUITE op failed."),
    *("INSTRUMENTATION_STATUS: stack=a", "INSTRUMENTATION_STATUS_CODE: -2", "[    1.000000] usb"),
    *("FAIL: test_b (m.T.test_b)", "Says why. ... ok", "3 objects collected in 0.1s", " ok 1"),
    *("\fok", "  ---", "\f//a:b PASSED", "t.py . [ 50%]\f", ".s\u2003", "Ran 1 test in 0.1s"),
    *("#define A", "  # else", "  #0 0x1f", "ok 1 - a {", "  }", "  ...", " 1..2", "ok", "a (b.a)"),
    *("setUpClass (m)", "Says why ...", "a [ 5%] b", "@a//b:c (cached) PASSED", "a: //b:c"),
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
    monkeypatch.setattr(results, "_WINDOW", 100)
    monkeypatch.setattr(results, "_PIECE", 20)
    monkeypatch.setattr(report, "_HELD", 3000)
    monkeypatch.setattr(report, "MESSAGE_CHARACTERS", 1000)
    chance = random.Random(1)
    logs = [(untidy(format, chance), chance.choice([None, format])) for _ in range(60)]
    skimmed = [read(*log) for log in logs]
    with line_by_line():
        assert list(map(repr, skimmed)) == [repr(read(*log)) for log in logs]
    assert any(case.message for one in skimmed if one for case in one.cases)


@pytest.mark.parametrize("format", CONSOLE_FORMATS)
def test_no_cue_that_ends_a_line_can_hide_one_that_starts_the_next(format):
    cues = CONSOLE_FORMATS[format].CUES
    assert not ("\n" in [cue[0] for cue in cues] and "\n" in [cue[-1] for cue in cues])


FAR = ("y" * 99 + "\n") * (3 * SLICE_BYTES // 100)


@pytest.mark.parametrize(
    "log",
    [
        "# why\n{}not ok - a\n1..1\n",
        "t/a.t ..\n{}1..1\nok 1 - a\n",
        "    1..2\n{}    ok 1 - x\nok 1 - a\n1..1\n",
        "t.py . [ 50%]\f\n{}t.py F [100%]\n",
        "\f//a:b FAILED\n{}//a:c PASSED\n",
    ],
)
def test_a_line_counts_however_far_it_is_from_the_next(log):
    assert repr(read(log.format(FAR))) == repr(read(log.format("")))


def test_what_follows_an_error_is_bazels_only_so_far():
    end = "//a:b FAILED TO BUILD\n"
    assert "the end" not in read(f"ERROR: no\n{FAR}the end\n{end}").cases[0].message
    running = f"INFO: Found 1 test target...\nERROR: no\n{FAR}the end\n{end}"
    assert read(running).cases[0].message.endswith("the end")


def test_other_programs_collect_things_too():
    assert read("no error\n3 objects collected in 0.1s\n") is None


def lines_read(log, monkeypatch):
    seen = []
    for kind in CONSOLE_FORMATS.values():

        def noting(self, line, read=kind.read):
            seen.append(line)
            read(self, line)

        monkeypatch.setattr(kind, "read", noting)
    assert read(log).green
    return seen


@pytest.mark.parametrize("format", CONSOLE_FORMATS)
def test_a_build_around_a_run_is_skimmed(format, monkeypatch):
    log = BUILD * 30 + runs_of(format)[0] + BUILD * 30
    assert len(lines_read(log, monkeypatch)) < 100


def test_indented_output_in_tap_is_skimmed(monkeypatch):
    log = f"1..1\n{INDENTED * 200}  # why\n{INDENTED * 200}ok 1 - a\n"
    assert len(lines_read(log, monkeypatch)) < 100


def test_a_build_is_no_part_of_a_tap_failure():
    failure = "not ok 1 - a\n# if it fails\n    #0 0x1f in main\n"
    reading = read(f"{BUILD}{failure}{BUILD}1..1\n")
    assert reading.cases[0].message == "if it fails\n0 0x1f in main"
