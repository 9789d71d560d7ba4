"""Output of real unittest runs."""

import pytest

from rigci.flows.wire.cases import Counts
from rigci.workers.results.lines import SLICE_BYTES
from tests.workers.results.samples import (
    FAILING,
    RULE,
    THIN,
    assert_no_cut_is_green,
    case,
    failures,
    read,
    statuses,
)

UNITTEST = '''\
import os, unittest
class T(unittest.TestCase):
    def test_bad(self): self.assertEqual(1, 2)
    def test_chatty(self): print("ERROR\\nhello")
    def test_doc(self):
        """Has a docstring."""
    @unittest.skip("no DSP")
    def test_skip(self): pass
    def test_sub(self):
        for i in range(3):
            with self.subTest(i=i): self.assertEqual(i, 0)
    @unittest.expectedFailure
    def test_xfail(self): assert False
    @unittest.expectedFailure
    def test_xpass(self): pass
    def test_z(self): pass
class Fixture(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no device")
    def test_a(self): pass
class Crash(unittest.TestCase):
    def test_a(self): pass
    def test_b(self): os._exit(0)
'''
UNITTEST_CASES = {
    "m.T.test_bad": "failed",
    "m.T.test_chatty": "passed",
    "m.T.test_doc": "passed",
    "m.T.test_skip": "skipped",
    "m.T.test_sub": "failed",
    "m.T.test_xfail": "skipped",
    "m.T.test_xpass": "failed",
    "m.T.test_z": "passed",
    "m.Fixture.setUpClass": "failed",
}


@pytest.mark.parametrize("flags", [["-v"], [], ["-b"], ["-q"]])
def test_unittest(python, flags):
    log = python(UNITTEST, "unittest", *flags, "m.T", "m.Fixture")
    reading = read(log)
    assert (reading.format, reading.complete) == ("unittest", True)
    assert reading.counts == Counts(passed=3, failed=4, skipped=2)
    assert failures(statuses(reading)) == failures(UNITTEST_CASES)
    bad = case(reading, "m.T.test_bad")
    assert (bad.file[-4:], bad.line) == ("m.py", 3)
    assert bad.message.endswith("1 != 2")
    if flags == ["-v"]:
        assert statuses(reading) == UNITTEST_CASES
        assert_no_cut_is_green(log)


def test_unittest_that_dies_is_not_hidden_by_the_next_run(python):
    crash = python(UNITTEST, "unittest", "-v", "m.Crash")
    assert statuses(read(crash)) == {"m.Crash.test_a": "passed", "m.Crash.test_b": "failed"}
    reading = read(crash + python(UNITTEST, "unittest", "-v", "m.T.test_z"))
    assert (reading.complete, reading.counts) == (False, Counts(passed=2, failed=1))


def test_unittest_that_only_skips_is_never_green(python):
    assert_no_cut_is_green(python(UNITTEST, "unittest", "m.T.test_skip"))


def test_absltest_is_read_as_unittest():
    reading = read(
        f"[ RUN      ] T.test_a\n[       OK ] T.test_a\n{THIN}\nRan 1 test in 0.1s\n\nOK"
    )
    assert (reading.format, reading.counts, reading.green) == ("unittest", Counts(passed=1), True)


def test_unittest_before_python_3_11():
    reading = read(
        "test_sub (m.T) ... test_xpass (m.T) ... unexpected success\ntest_z (m.T) ... ok\n\n"
        f"{RULE}\nFAIL: test_sub (m.T) (i=1)\n{THIN}\nAssertionError\n\n{THIN}\n"
        "Ran 3 tests in 0.001s\n\nFAILED (failures=1, unexpected successes=1)\n"
    )
    assert statuses(reading) == {id: UNITTEST_CASES[id] for id in statuses(reading)}
    assert reading.counts == Counts(passed=1, failed=2)


def test_a_test_that_is_only_mentioned_starts_no_run():
    stray = "FAIL: test_b (m.T.test_b)\n"
    for gap in ("", "\n" * 20, "y" * SLICE_BYTES + "\n"):
        assert read(f"{stray}{gap}test_xpass 2 found\n") is None
        assert read(stray + gap + FAILING["pytest"]) == read(FAILING["pytest"])
        assert read(stray + gap + FAILING["unittest"]) == read(FAILING["unittest"])


def test_a_first_test_with_a_docstring_starts_a_run():
    for name in ("runTest (m.T.runTest)", "loading runTest (m.T.runTest)"):
        reading = read(f"{name}\nHas a docstring. ... ")
        assert statuses(reading) == {"m.T.runTest": "failed"}


def test_dots_of_other_programs_are_no_passes():
    assert not read(f"+ ls -a\n.\n..\n\n{THIN}\nRan 0 tests in 0.0s\n\nOK\n").green
    skip = f"{THIN}\nRan 1 test in 0.0s\n\nOK (skipped=1)\n"
    assert read("...\n" + "downloaded\n" * 10 + skip).counts == Counts(skipped=1)
