"""Names, plans, and whose subtests and comments are whose, in each dialect of TAP."""

import subprocess

import pytest

from tests.programs import need
from tests.workers.results.samples import ONE_EACH, case, read, statuses

KSELFTEST = """TAP version 13
1..3
# timeout set to 45
# selftests: mm: map
# TAP version 13
# 1..3
# # small: EINVAL
# not ok 1 small
# # trying 2 MiB
# ok 2 huge
# # shared: EPERM
# not ok 3 shared
# # Totals: pass:1 fail:2 xfail:0 xpass:0 skip:0 error:0
not ok 1 selftests: mm: map # exit=1
# selftests: mm: swap.sh
# no swap device
not ok 2 selftests: mm: swap.sh # exit=2
# selftests: mm: numa
# TAP version 13
# Bail out! one node
ok 3 selftests: mm: numa # SKIP
"""
KUNIT = """KTAP version 1
1..1
    KTAP version 1
    # Subtest: list
    1..2
    # add: EXPECTATION FAILED at lib/list.c:9
    Expected n == 3, but
    not ok 1 add
        KTAP version 1
        # Subtest: sizes
        ok 1 one
        # sizes: too big
        not ok 2 two
    # sizes: pass:1 fail:1 skip:0 total:2
    not ok 2 sizes
# list: pass:0 fail:2 skip:0 total:2
not ok 1 list
"""


def failures(log):
    reading = read(log)
    assert reading.complete, reading.problems
    return {case.id: case.message for case in reading.cases if case.status == "failed"}


def test_tap_directives_and_names():
    reading = read(
        "1..6\nok\nok 2 a \\# skip b\nok 3 - c # SKIP no DSP\nnot ok 4 - d # TODO\n"
        "ok 5 - e # time=20ms\nnot ok 6 - f # skip\n"
    )
    assert statuses(reading) == {
        "test 1": "passed",
        "a # skip b": "passed",
        "c": "skipped",
        "d": "skipped",
        "e": "passed",
        "f": "skipped",
    }
    assert (case(reading, "c").message, case(reading, "e").duration) == ("no DSP", 0.02)


def test_tap_diagnostics_are_not_results():
    yaml = "  ---\n  at:\n    file: a.js\n    line: 8\n  out: |\n    not ok 9\n  ...\n"
    reading = read(f"not ok 1 - a\n{yaml}ok 2 - b\n{yaml}1..2\n")
    assert (reading.counts, reading.complete) == (ONE_EACH, True)
    assert (reading.cases[0].file, reading.cases[0].line) == ("a.js", 8)


def test_tap_subtest_fails_a_parent_that_prints_a_pass():
    reading = read("# Subtest: a\n    not ok 1 - inner\n    1..1\nok 1 - a\nok 2 - b\n1..2\n")
    assert statuses(reading) == {"a": "failed", "a [subtest: inner]": "failed", "b": "passed"}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("ok 1\n", "no plan"),
        ("1..2\nok 1\n", "the plan is 2"),
        ("1..1\nok 1\nok 2\n", "the plan is 1"),
        ("1..3\nok 1\nok 2\nok 2\n", "not numbered"),
        ("1..1\nok 1\nBail out! no device\n", "no device"),
        ("1..1\nok 1\n1..4\n", "the plan is 4"),
    ],
)
def test_incomplete_tap(text, problem):
    reading = read(text)
    assert not reading.complete
    assert problem in reading.problems[0]


@pytest.mark.parametrize(
    ("line", "message", "duration"),
    [
        ("not ok 1 maps # exit=1", "exit=1", None),
        ("not ok 1 maps # TIMEOUT 45 seconds", "TIMEOUT 45 seconds", None),
        ("not ok 1 - maps # ERROR no memory", "ERROR no memory", None),
        ("not ok 1 maps # exit=1 # time=5ms", "exit=1", 0.005),
        ("ok 1 maps in 5ms", "", 0.005),
        ("ok 1 maps # in 5 ms", "", 0.005),
        ("ok 1 maps in 5ms # skip no DSP", "no DSP", 0.005),
        ("not ok 1 maps in 1005ms # timeout after 1s", "timeout after 1s", 1.005),
        ("not ok 1 maps # in 1005 ms # timeout after 1 s", "timeout after 1 s", 1.005),
    ],
)
def test_an_id_holds_no_outcome_and_no_time(line, message, duration):
    (found,) = read(f"1..1\n{line}\n").cases
    assert (found.id, found.message, found.duration) == ("maps", message, duration)


def test_a_time_that_the_author_wrote_stays_in_the_id():
    log = "1..3\nok 1 - answers in 5ms\nok 2 boots in 9ms in 3ms\nok 3 re-reads in 2ms\n"
    assert list(statuses(read(log))) == ["answers in 5ms", "boots in 9ms", "re-reads"]


@pytest.mark.parametrize("formatter", ["tap", "tap13"])
def test_real_bats_with_timing(tmp_path, formatter):
    tests = '@test "adds" { true; }\n@test "maps" { false; }\n@test "runs" { skip; }\n'
    (tmp_path / "t.bats").write_text(tests)
    argv = [need("bats"), "--timing", "--formatter", formatter, tmp_path / "t.bats"]
    reading = read(subprocess.run(argv, stdout=subprocess.PIPE, check=False).stdout)
    assert statuses(reading) == {"adds": "passed", "maps": "failed", "runs": "skipped"}


def test_kselftest():
    assert failures(KSELFTEST) == {
        "selftests: mm: map": "a subtest failed\nexit=1",
        "selftests: mm: map [subtest: small]": "small: EINVAL",
        "selftests: mm: map [subtest: shared]": "shared: EPERM",
        "selftests: mm: swap.sh": "exit=2\nno swap device",
    }


def test_a_program_that_dies_after_a_failed_subtest_has_a_failure_of_its_own():
    died = KSELFTEST.replace("# not ok 3 shared\n", "# Aborted\n")
    message = failures(died)["selftests: mm: map"]
    assert message.endswith("1 of its subtests printed no result\nshared: EPERM\nAborted")


@pytest.mark.parametrize("stamp", ["", "[    1.234567] ", "09:30:00 [    1.234567] "])
def test_kunit(stamp):
    assert failures("".join(stamp + line for line in KUNIT.splitlines(keepends=True))) == {
        "list": "a subtest failed",
        "list [subtest: add]": "add: EXPECTATION FAILED at lib/list.c:9\nExpected n == 3, but",
        "list [subtest: sizes]": "a subtest failed",
        "list [subtest: sizes > two]": "sizes: too big",
    }


@pytest.mark.parametrize(
    "body",
    [
        "not ok 1 a\n# A\nnot ok 2 b\n# B\n",
        "# A\nnot ok 1 a\n# B\nnot ok 2 b\n",
        "# A\nnot ok 1 a\n# B\nnot ok 2 b\n# Totals: pass:0 fail:2\n",
        "not ok 1 a\n  # A\nnot ok 2 b\n  # B\n# Looks like you failed 2 tests of 2.\n",
        "# one\nnot ok 1 a\n  ---\n  A\n  ...\n# two\nnot ok 2 b\n  ---\n  B\n  ...\n",
    ],
)
def test_comments_before_or_after(body):
    assert failures(f"TAP version 13\n1..2\n{body}") == {"a": "A", "b": "B"}


def test_comments_that_may_be_either_are_both_kept():
    assert failures("1..2\n# A\nnot ok 1 a\n# B\nok 2 b\n") == {"a": "A\nB"}


@pytest.mark.parametrize(
    "body",
    [
        "    not ok 1 x\nnot ok 1 a\n    ok 1 x\nok 2 b\n",
        "not ok 1 a\n    not ok 1 x\nok 2 b\n    ok 1 x\n",
        "not ok 1 a\n    not ok 1 x\nok 2 b\n",
    ],
)
def test_subtests_before_or_after(body):
    assert list(failures(f"1..2\n{body}")) == ["a", "a [subtest: x]"]


def test_subtests_in_braces():
    log = "ok 1 a {\n    ok 1 x\n}\nnot ok 2 b {\n    not ok 1 x\n}\nok 3 c\n1..3\n"
    assert list(failures(log)) == ["b {", "b { [subtest: x]"]


def test_a_pass_whose_subtests_fall_short_of_their_plan_fails():
    assert failures("1..1\n  1..2\n  ok 1 x\nok 1 a\n") == {
        "a": "1 of its subtests printed no result"
    }


@pytest.mark.parametrize("line", ["not ok 1 a # SKIP", "ok 1 a # XFAIL", "not ok 1 a # XFAIL"])
def test_skips_and_expected_failures(line):
    assert statuses(read(f"1..1\n{line} no DSP\n")) == {"a": "skipped"}


def test_only_an_expected_failure_covers_its_subtests():
    assert failures("1..1\n    not ok 1 x\nnot ok 1 a # TODO\n") == {}
    assert list(failures("1..1\n    not ok 1 x\nnot ok 1 a # SKIP\n")) == ["a", "a [subtest: x]"]


def test_deep_nesting_keeps_its_failure():
    lines = "".join(f"{' ' * depth}1..1\n" for depth in range(2000))
    assert not read(f"{lines}{' ' * 2000}not ok 1\nok 1\n").green
    assert not read(f"1..1\n# selftests: a\n{'# ' * 5000}x\nnot ok 1\n").green


def test_real_perl():
    script = "subtest a => sub { is 1, 2, 'x'; is 3, 4, 'y' }; is 5, 6, 'b'; done_testing"
    need("perl")
    argv = ["perl", "-MTest::More", "-e", script]
    ran = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    reading = read(ran.stdout)
    for id, got in (("a [subtest: x]", 1), ("a [subtest: y]", 3), ("b", 5)):
        assert case(reading, id).message.endswith(f"got: '{got}'\nexpected: '{got + 1}'")
    assert "got" not in case(reading, "a").message
