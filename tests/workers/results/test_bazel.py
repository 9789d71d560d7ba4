import tracemalloc

import pytest

from rigci.flows.wire.cases import Counts
from rigci.workers.results import OutputReader, bazel
from tests.workers.results.samples import FAILING, ONE_EACH, case, read, statuses


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("(cached) PASSED in 0.1s", "passed"),
        ("(1/3 cached) PASSED in 0.1s", "passed"),
        ("FLAKY, failed in 1 out of 2 in 0.1s", "flaky"),
        ("TIMEOUT in 300.0s", "failed"),
        ("FAILED in 2 out of 3 in 0.1s", "failed"),
        ("FAILED TO BUILD", "failed"),
        ("SKIPPED", "skipped"),
    ],
)
def test_bazel_status(result, status):
    reading = read(f"@@dep+//ops:relu_test      {result}\n")
    assert (statuses(reading), reading.complete) == ({"@@dep+//ops:relu_test": status}, True)


def test_bazel_no_status_is_incomplete():
    reading = read("//a:a_test   PASSED in 0.1s\n//a:b_test   NO STATUS\n")
    assert (reading.complete, reading.counts) == (False, Counts(passed=1))
    assert reading.problems == ("//a:b_test has no result: NO STATUS",)


def test_bazel_timeout_wins_over_the_targets_own_passing_output():
    passing = "[==========] 1 test from 1 test suite ran. (0 ms total)\n[  PASSED  ] 1 test.\n"
    quoted = f"{'=' * 20} Test output for //ops:relu_test:\n{passing}{'=' * 80}\n"
    reading = read(quoted + FAILING["bazel"].replace("FAILED", "TIMEOUT"))
    assert (reading.format, reading.counts) == ("bazel", ONE_EACH)
    assert "[  PASSED  ] 1 test." in case(reading, "//ops:relu_test").message
    assert case(reading, "//ops:relu_test").duration == 0.2


def test_bazel_streamed_output_is_not_counted_twice():
    log = "WARNING: Streamed test output requested.\n" + FAILING["gtest"] + FAILING["bazel"]
    assert read(log) == read(FAILING["bazel"])


def test_bazel_totals_fill_in_for_targets_that_are_not_listed():
    assert read("Executed 1 out of 9 tests: 9 tests pass.\n").counts == Counts(passed=9)
    assert not read("Executed 1 out of 9 tests: 1 test passes and 8 were skipped.\n").complete


def test_bazel_build_failure_beside_passing_tests():
    log = "INFO: Found 3 targets and 1 test target...\nERROR: Build did NOT complete successfully\n"
    reading = read(log + "//a:a_test PASSED in 0.1s\nExecuted 1 out of 1 test: 1 test passes.\n")
    assert reading.problems == ("Bazel's build did not complete",)


def test_bazel_build_errors_beside_passing_tests_are_not_green():
    reading = read(
        "//a:a_test   PASSED in 0.1s\n\nExecuted 1 out of 1 test: 1 test passes.\n"
        "All tests passed but there were other errors during the build.\n"
    )
    assert (reading.green, reading.problems) == (False, ("Bazel's build did not complete",))


@pytest.mark.parametrize("line", ["[1 / 2] Testing a", "INFO: From Testing a", "\t//a:b FAILED"])
def test_any_line_that_starts_a_run_is_seen_without_others_near_it(line):
    assert not read(f"{line}\n").green


@pytest.mark.parametrize("word", ["FAIL", "FAILED", "TIMEOUT"])
def test_the_output_of_passing_targets_is_let_go_and_that_of_failing_ones_kept(word, monkeypatch):
    def output(name, text):
        return f"{'=' * 20} Test output for //a:{name}:\n{text}\n{'=' * 80}\n".encode()

    monkeypatch.setattr(bazel, "_RECENT_CHARACTERS", 200_000)
    reader = OutputReader()
    reader.feed(f"INFO: Found 302 test targets...\n{word}: //a:first (see test.log)\n".encode())
    reader.feed(output("first", "too early"))
    tracemalloc.start()
    try:
        for n in range(300):
            reader.feed(output(n, ("y" * 99 + "\n") * 200))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    reader.feed(output("last", "too late") + b"//a:first FAILED\n//a:last FAILED\n")
    assert held < 1_000_000
    messages = [one.message for one in reader.finish().cases]
    assert messages == ["FAILED\ntoo early", "FAILED\ntoo late"]
