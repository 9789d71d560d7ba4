"""Logs in the forms that Zephyr's ztest.c and tc_util.h print."""

import pytest

from rigci.flows.wire.cases import Counts
from tests.workers.results.samples import case, read

RULE = "=" * 67
BEGUN = f"""*** Booting Zephyr OS build v4.2.0 ***
Running TESTSUITE dsp
{RULE}
START - test_fir
gain 3 PASS - test_fir in 0.012 seconds
{RULE}
START - test_fft
"""
PASSES = " PASS - test_fft in 1.500 seconds\nTESTSUITE dsp succeeded\n"
FAILS = """
    Assertion failed at WEST_TOPDIR/app/src/fft.c:42: dsp_test_fft: (bin not equal to 3)
ok 1 this is only the test's output
 FAIL - test_fft in 0.003 seconds
TESTSUITE dsp failed.
"""
FATAL = "E: >>> ZEPHYR FATAL ERROR 2: Stack overflow on CPU 0\n"
GOOD, BAD = (f"{RULE}\nPROJECT EXECUTION {word}\n" for word in ("SUCCESSFUL", "FAILED"))


def summary(passed, failed, *lines):
    totals = f"pass = {passed}, fail = {failed}, skip = 0, total = 2 duration = 0.015 seconds"
    tests = "".join(f" - {word} - [dsp.{test}] duration = 0.001 seconds\n" for word, test in lines)
    return f"------ TESTSUITE SUMMARY START ------\nSUITE X - 50.00% [dsp]: {totals}\n{tests}"


def results(reading):
    return {one.id: one.status for one in reading.cases}


def test_a_failure_has_its_suite_its_place_and_its_words():
    tail = summary(1, 1, ("FAIL", "test_fft"), ("PASS", "test_fir"))
    reading = read((BEGUN + FAILS + tail + BAD).replace("\n", "\r\n"))
    assert (reading.format, reading.complete, reading.problems) == ("ztest", True, ())
    assert results(reading) == {"dsp.test_fir": "passed", "dsp.test_fft": "failed"}
    failed = case(reading, "dsp.test_fft")
    assert (failed.file, failed.line, failed.duration) == ("app/src/fft.c", 42, 0.003)
    assert "(bin not equal to 3)" in failed.message


@pytest.mark.parametrize("end", ["", FATAL, FATAL + BAD, FATAL + BEGUN])
def test_a_crash_fails_the_running_test_and_leaves_the_run_incomplete(end):
    reading = read(BEGUN + end)
    assert results(reading) == {"dsp.test_fir": "passed", "dsp.test_fft": "failed"}
    assert not reading.complete
    assert ("Stack overflow" in case(reading, "dsp.test_fft").message) == bool(end)


def test_a_test_may_reset_the_board_but_a_fatal_error_stays_a_failure():
    assert read(BEGUN + BEGUN + PASSES + GOOD).green
    assert results(read(BEGUN + FATAL + BEGUN + PASSES + GOOD))["dsp.test_fft"] == "failed"


def test_a_failed_repeat_is_not_mended_by_a_pass():
    assert results(read(BEGUN + FAILS + BEGUN + PASSES + BAD))["dsp.test_fft"] == "failed"


def test_without_verbose_output_the_summary_speaks():
    quiet = "Running TESTSUITE dsp\nTESTSUITE dsp failed.\n"
    named = read(quiet + summary(1, 1, ("FLAKY", "test_fft"), ("PASS", "test_fir")) + BAD)
    assert (named.counts, named.unnamed) == (Counts(passed=1, failed=1), Counts())
    assert read(quiet + summary(1, 1) + BAD).unnamed == Counts(passed=1, failed=1)


def test_nothing_is_green_without_zephyrs_own_word():
    assert read(BEGUN + PASSES + GOOD).green
    assert not read(BEGUN + PASSES).green
    assert "zassume" in read(BEGUN + PASSES + BAD).problems[0]
