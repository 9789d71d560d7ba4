"""Output of real googletest binaries."""

import subprocess

import pytest

from rigci.flows.wire.cases import Counts
from rigci.workers.results import read_file
from tests.googletest import build
from tests.workers.results.samples import assert_no_cut_is_green, case, read, statuses

SOURCE = r"""
    #include <csignal>
    TEST(Relu, Chatty) { printf("no newline"); }
    TEST(Relu, Clamps) { EXPECT_EQ(1, 2); }
    TEST(Relu, Skips) { GTEST_SKIP() << "no DSP"; }
    TEST(Relu, DISABLED_Off) {}
    struct Sizes : testing::TestWithParam<int> {};
    TEST_P(Sizes, Odd) { EXPECT_EQ(GetParam() % 2, 1); }
    INSTANTIATE_TEST_SUITE_P(All, Sizes, testing::Values(3, 4));
    struct Teardown : testing::Test { static void TearDownTestSuite() { FAIL(); } };
    TEST_F(Teardown, Fine) {}
    TEST(Crash, Dies) { puts("last words"); fflush(stdout); raise(SIGSEGV); }
"""
USUAL = "--gtest_filter=Relu.*:All/*"
EXPECTED = {
    "Relu.Chatty": "passed",
    "Relu.Clamps": "failed",
    "Relu.Skips": "skipped",
    "All/Sizes.Odd/0": "passed",
    "All/Sizes.Odd/1": "failed",
}
COUNTS = Counts(passed=2, failed=2, skipped=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    binary = build(SOURCE, tmp_path_factory.mktemp("gtest") / "relu_test")
    return lambda *flags: subprocess.run([binary, *flags], capture_output=True).stdout


@pytest.mark.parametrize("flag", ["--gtest_color=no", "--gtest_color=yes", "--gtest_print_time=0"])
def test_cases(run, flag):
    reading = read(run(USUAL, flag))
    assert statuses(reading) == EXPECTED
    assert (reading.counts, reading.complete, reading.problems) == (COUNTS, True, ())
    failed = case(reading, "Relu.Clamps")
    assert (failed.file, failed.line) == ("<stdin>", 5)
    assert "Expected equality" in failed.message
    assert "no DSP" in case(reading, "Relu.Skips").message


def test_xml_gives_the_same_ids(run, tmp_path):
    run(USUAL, f"--gtest_output=xml:{tmp_path}/out.xml")
    assert statuses(read_file(tmp_path / "out.xml")) == EXPECTED | {"Relu.DISABLED_Off": "skipped"}


def test_brief_output_and_bare_totals_name_the_failures(run):
    brief = read(run(USUAL, "--gtest_brief=1"))
    assert "Expected equality" in case(brief, "Relu.Clamps").message
    full = run(USUAL)
    for reading in (brief, read(full[full.rindex(b"[====") :])):
        assert (reading.counts, reading.complete) == (COUNTS, True)
        assert statuses(reading)["All/Sizes.Odd/1"] == "failed"


def test_a_crash_fails_the_running_test_and_later_binaries_still_count(run):
    reading = read(run("--gtest_filter=Crash.*") + run(USUAL))
    assert statuses(reading) == {"Crash.Dies": "failed"} | EXPECTED
    assert "last words" in case(reading, "Crash.Dies").message
    assert not reading.complete


@pytest.mark.parametrize("filter", ["Relu.Skips", "Nothing"])
def test_a_binary_that_executed_nothing_is_named(run, filter):
    log = b"+ ./out/relu_test\n" + run("--gtest_filter=Relu.Chatty")
    log += b"SM8650: //backends:dsp_test\n" + run(f"--gtest_filter={filter}")
    reading = read(log)
    assert reading.groups["relu_test"] == Counts(passed=1)
    assert (reading.empty_groups, reading.complete, reading.green) == (["dsp_test"], True, False)


def test_a_suite_level_failure_is_not_green(run):
    log = run("--gtest_filter=Teardown.*")
    assert "outside any test" in read(log).problems[0]
    assert_no_cut_is_green(log)


def test_brief_output_shows_a_failure_outside_any_test(run):
    log = run("--gtest_filter=Teardown.*", "--gtest_brief=1")
    far = log.replace(b"[====", b"noise\n" * 100_000 + b"[====")
    for reading in (read(log), read(far)):
        assert "outside any test" in reading.problems[0]
    assert read(run(USUAL, "--gtest_brief=1") * 2).problems == ()


def test_no_cut_is_green(run):
    log = run(USUAL)
    assert_no_cut_is_green(log)
    assert_no_cut_is_green(log[log.rindex(b"[====") :])


def test_totals_in_which_none_passed_or_failed():
    reading = read("[==========] 10 tests from 2 test suites ran.\n[  PASSED  ] 0 tests.\n")
    assert (reading.counts, reading.complete, reading.green) == (Counts(skipped=10), True, False)


TOTALS = "[==========] 2 tests from 1 test suite ran. (2 ms total)\n[  PASSED  ] 2 tests.\n\n"


@pytest.mark.parametrize("dead", [0, 1, 2])
def test_a_binary_that_a_summary_names_and_gives_no_totals_is_incomplete(dead):
    log = "Building: //ops:all\n" + "".join(
        f"SM8650: //ops:op{n}_test\nloading\n" + ("Aborted\n" * 20 if n == dead else TOTALS)
        for n in range(3)
    )
    for cuts in ((), range(0, len(log), 7)):
        reading = read(log, cuts=cuts)
        assert (reading.complete, reading.counts) == (False, Counts(passed=4))
        assert reading.problems == (f"op{dead}_test printed no results",)


def test_a_leak_reported_after_the_totals_is_not_green():
    log = TOTALS + "noise\n" * 20 + "==7==ERROR: LeakSanitizer: detected memory leaks\n"
    for cuts in ((), range(0, len(log), 7)):
        problem = "after the last test, ERROR: LeakSanitizer: detected memory leaks"
        assert read(log, cuts=cuts).problems == (problem,)


def test_a_skip_is_seen_without_other_marks_near_it():
    assert read("[  SKIPPED ] Relu.Clamps (1 ms)\n").counts.skipped == 1
