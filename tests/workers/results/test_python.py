"""Output of real unittest and pytest runs."""

import os
import subprocess
import sys

import pytest

from rigci.flows.wire.cases import Counts
from rigci.workers.results import read_file
from tests.workers.results.samples import RULE, THIN, assert_no_cut_is_green, case, read, statuses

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
PYTEST = """\
import os, unittest, pytest
@pytest.mark.parametrize("x", ["a - b] c", "d::e"])
def test_p(x): assert x == "d::e"
@pytest.fixture
def leaky():
    yield
    raise OSError("in teardown")
def test_teardown(leaky): pass
def test_chatty(): print("hello")
@pytest.mark.skip(reason="no DSP")
def test_skip(): pass
@pytest.mark.xfail
def test_xfail(): assert False
def test_sub(subtests):
    for i in range(3):
        with subtests.test("size", i=i): assert i == 0
class T(unittest.TestCase):
    def test_sub(self):
        for i in range(2):
            with self.subTest(i=i): self.assertEqual(i, 0)
def test_stop(): pytest.exit("enough", 0)
def test_crash(): os._exit(0)
"""
PYTEST_CASES = {
    "m.py::test_p[a - b] c]": "failed",
    "m.py::test_p[d::e]": "passed",
    "m.py::test_teardown": "failed",
    "m.py::test_chatty": "passed",
    "m.py::test_skip": "skipped",
    "m.py::test_xfail": "skipped",
    "m.py::test_sub": "failed",
    "m.py::T::test_sub": "failed",
}
USUAL = ("m.py", "-k", "not stop and not crash")


@pytest.fixture
def python(tmp_path):
    def run(source, *arguments):
        (tmp_path / "m.py").write_text(source)
        return subprocess.run(
            [sys.executable, "-u", "-m", *arguments],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ).stdout

    return run


def failures(cases):
    return {id for id, status in cases.items() if status == "failed"}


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


@pytest.mark.parametrize("flags", ["", "-q", "-rA", "-v --color=yes", "-vs", "-v -p xdist -n1"])
def test_pytest(python, flags):
    reading = read(python(PYTEST, "pytest", *USUAL, *flags.split()))
    assert (reading.format, reading.complete) == ("pytest", True)
    assert reading.counts == Counts(passed=2, failed=4, skipped=2)
    assert failures(statuses(reading)) == failures(PYTEST_CASES)
    failed = case(reading, "m.py::test_p[a - b] c]")
    assert (failed.file, failed.line) == ("m.py", 3)
    assert "assert 'a - b] c' == 'd::e'" in failed.message
    assert "in teardown" in case(reading, "m.py::test_teardown").message
    assert "assert 2 == 0" in case(reading, "m.py::test_sub").message
    if "v" in flags:
        assert statuses(reading) == PYTEST_CASES


def test_pytest_xml_and_cuts(python, tmp_path):
    log = python(PYTEST, "pytest", *USUAL, "--tb=no", "--junitxml=out.xml")
    assert_no_cut_is_green(log)
    reading = read_file(tmp_path / "out.xml")
    assert statuses(reading)["m.T.test_sub"] == statuses(reading)["m.test_teardown"] == "failed"
    assert (reading.counts, reading.problems) == (Counts(passed=2, failed=4, skipped=2), ())


def test_pytest_that_dies_or_stops_is_incomplete(python):
    died = read(python(PYTEST, "pytest", "-v", "m.py", "-k", "chatty or crash"))
    assert statuses(died) == {"m.py::test_chatty": "passed", "m.py::test_crash": "failed"}
    stopped = read(python(PYTEST, "pytest", "m.py", "-k", "chatty or stop or crash"))
    assert stopped.counts == Counts(passed=1)
    assert (died.complete, stopped.complete) == (False, False)


def test_pytest_collection_error(python):
    reading = read(python("import absent", "pytest", "m.py"))
    assert (statuses(reading), reading.counts) == ({"m.py": "failed"}, Counts(failed=1))
    assert "No module named 'absent'" in reading.cases[0].message


def test_pytest_reruns_and_durations():
    reading = read(
        "t.py::test_a RERUN  [100%]\nt.py::test_a PASSED  [100%]\n"
        "=== slowest durations ===\n1.50s call     t.py::test_a\n0.25s setup    t.py::test_a\n"
        "=== 1 passed, 1 rerun in 61.20s (0:01:01) ===\n"
    )
    assert (reading.counts, reading.cases[0].duration) == (Counts(flaky=1), 1.75)


STOPPING = """\
import pytest
def test_a(): pass
def test_b(): {}
def test_c(): assert False
"""


@pytest.mark.parametrize(
    "stop", ["raise KeyboardInterrupt", "pytest.exit('')", "pytest.exit('', 0)"]
)
def test_an_interrupted_pytest_is_incomplete_when_quiet_and_in_xml(python, tmp_path, stop):
    log = python(STOPPING.format(stop), "pytest", "-q", "m.py", "--junitxml=out.xml")
    for reading in (read(log), read_file(tmp_path / "out.xml")):
        assert (reading.complete, reading.counts) == (False, Counts(passed=1))


def test_an_internal_error_of_a_quiet_pytest_is_incomplete(python, tmp_path):
    hook = "def pytest_runtest_logstart(nodeid): assert 'test_b' not in nodeid"
    (tmp_path / "conftest.py").write_text(hook)
    reading = read(python(STOPPING.format("pass"), "pytest", "-q", "m.py"))
    assert reading.problems == ("pytest stopped early: INTERNALERROR",)
