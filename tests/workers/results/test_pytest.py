"""Output of real pytest runs."""

import pytest

from rigci.flows.wire.cases import Counts
from rigci.workers.results import read_file
from tests.workers.results.samples import assert_no_cut_is_green, case, failures, read, statuses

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


@pytest.mark.parametrize("line", ["t.py .F [ 50%] ", f"! _pytest.outcomes.Exit: {'why ' * 20}!"])
def test_any_line_that_starts_a_session_is_seen_without_others_near_it(line):
    assert not read(f"{line}\n").green


DOTTY = """\
import os
print("...")
def test_a(): print("\\n..F.s\\nimage.bin ....")
def test_b(): print("\\n.....", flush=True); os._exit(0)
"""


def test_dots_that_tests_print_in_a_verbose_session_are_their_output(python):
    reading = read(python(DOTTY, "pytest", "-vs", "m.py"))
    assert (reading.counts, reading.complete) == (Counts(passed=1, failed=1), False)
    assert case(reading, "m.py::test_b").message.endswith(".....")


def test_a_printed_id_does_not_make_a_session_verbose():
    log = "=== test session starts ===\nt.py ..\nt.py::test_a PASSED\n.F\n"
    assert read(log).counts == Counts(passed=3, failed=1)
