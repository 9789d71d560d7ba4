"""What real runners print, through a real step, as an excerpt and as a place in the log."""

import re
import shlex
import sys
from types import SimpleNamespace

import pytest

from rigci.flows.wire.outcome import ErrorLine, StepResult
from rigci.flows.wire.report import Failure
from rigci.flows.wire.status import Status, Verdict
from rigci.orchestrator.files.logs import LogFile
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.causes import by_cause
from rigci.orchestrator.web.places import first_error, of_test
from tests.googletest import build
from tests.programs import need
from tests.workers.steps.conftest import Rig

PYTHON = shlex.quote(sys.executable)
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest"
FILLER = "".join(f"        step_{number} = {number}\n" for number in range(900))
NOISE = "        for n in range(20000): print('noise', n)\n"
SOURCE = f"""import unittest
class T(unittest.TestCase):
    def test_before(self): pass
    def test_sum_of_more(self): self.assertEqual(1, 0)
    def test_sum(self):
{NOISE}{FILLER}        self.assertEqual(step_7, 6)
{FILLER}    def test_then(self): pass
"""
CPP = r"""
    void noise() { for (int n = 0; n < 60000; n++) printf("noise %d\n", n); }
    TEST(Ops, Before) {}
    TEST(Ops, SumOfMore) { EXPECT_EQ(1, 0); }
    #line 50 "ops_test.cc"
    TEST(Ops, Sum) { int sum = 7; noise(); EXPECT_EQ(sum, 6); noise(); }
    TEST(Ops, Then) {}
"""


class Seen:
    def __init__(self, rig, kind, **fields):
        self.ran = rig.run(kind, **{"retries": 0, **fields})
        self.log = LogFile(rig.folder, 1)
        self.log.append(0, rig.bench.log_bytes)
        self.attempt = SimpleNamespace(id=1, steps=(), status=Status.FAILED)

    def failure(self, test, **fields):
        one = self.ran.first(test)
        given = {"verdict": Verdict.NEW, "blocking": True, "attempt": 1, **fields}
        return Failure(test=test, message=one.case.message, log_offset=one.log_offset, **given)

    def excerpt(self, test):
        return "\n".join(digest.excerpt(self.failure(test), 8))

    def line(self, offset):
        return self.log.read(offset, 500).decode().partition("\n")[0]

    def marked(self, test):
        failure = self.failure(test)
        return self.line(of_test(self.log, self.attempt, test, failure.message, failure.log_offset))


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.mark.parametrize(
    ("kind", "command", "report", "owner"),
    [
        ("pytest", f"{PYTEST} -v", (), "test_x.py::T::"),
        ("pytest", f"{PYTEST} -v --color=yes --tb=short", (), "test_x.py::T::"),
        ("test", f"{PYTEST} -v", (), "test_x.py::T::"),
        ("test", f"{PYTEST} --junitxml=r.xml", ("r.xml",), "test_x.T."),
        ("test", f"{PYTHON} -m unittest -v -b", (), "test_x.T."),
    ],
    ids=["plugin", "short", "console", "junit", "unittest"],
)
def test_a_long_python_test(rig, kind, command, report, owner):
    rig.write({"test_x.py": SOURCE})
    seen = Seen(rig, kind, command=command, report=report)
    excerpt = seen.excerpt(f"{owner}test_sum")
    for part in ("self.assertEqual(step_7, 6)", "907", "AssertionError: 7 != 6"):
        assert excerpt.count(part) == 1, excerpt
    assert "test_sum" in seen.failure(f"{owner}test_sum").message
    marked = seen.marked(f"{owner}test_sum")
    assert re.search(r"^> +self.assertEqual\(step_7|(_ T\.|FAIL: )test_sum ", marked)
    assert "test_sum_of_more " in seen.marked(f"{owner}test_sum_of_more")


def test_pytest_without_tracebacks_still_gives_the_statement(rig):
    rig.write({"test_x.py": "def test_a():\n    total = 7\n    assert total == 6\n"})
    seen = Seen(rig, "pytest", command=f"{PYTEST} -v --tb=no")
    assert seen.excerpt("test_x.py::test_a").splitlines() == [
        "test_x.py:3: in test_a",
        "    assert total == 6",
        "E   assert 7 == 6",
    ]
    assert "test_a" in seen.marked("test_x.py::test_a")


def test_namesakes_in_two_files_and_a_crash_have_their_own_places(rig):
    files = {f"test_{name}.py": f"def test_same(): assert not '{name}'\n" for name in "ab"}
    rig.write({**files, "test_0.py": "import os\ndef test_same(): os._exit(3)\n"})
    seen = Seen(rig, "pytest", command=f"{PYTEST} -v")
    for name in "ab":
        failure = seen.failure(f"test_{name}.py::test_same")
        at = of_test(seen.log, seen.attempt, failure.test, failure.message, failure.log_offset)
        assert f"assert not '{name}'" in seen.log.read(at, 150).decode()
    assert seen.marked("test_0.py::test_same").startswith("test_0.py::test_same: the test did not")


@pytest.mark.parametrize(
    ("kind", "fields", "test"),
    [
        ("gtest", {"globs": ("t",)}, "t::Ops.Sum"),
        ("test", {"command": "./t"}, "Ops.Sum"),
        ("test", {"command": "./t --gtest_output=xml:r.xml", "report": ("r.xml",)}, "Ops.Sum"),
        ("test", {"command": "ctest --output-on-failure --output-junit r.xml"}, "sum"),
    ],
    ids=["managed", "console", "junit", "ctest"],
)
def test_a_noisy_googletest(rig, kind, fields, test):
    build(CPP, rig.workspace / "t")
    if test == "sum":
        need("ctest")
        rig.write({"CTestTestfile.cmake": "add_test(sum ./t --gtest_filter=-*More)"})
        fields = {**fields, "report": ("r.xml",)}
    seen = Seen(rig, kind, **fields)
    assert "ops_test.cc:50" in seen.excerpt(test)
    assert "  sum\n    Which is: 7\n  6" in seen.excerpt(test)
    assert seen.marked(test) == "ops_test.cc:50: Failure"


def test_one_cause_is_printed_once(rig):
    source = (
        "import pytest\n"
        "@pytest.fixture\n"
        "def phone(): raise OSError('no phone')\n"
        "def test_a(phone): pass\n"
        "def test_b(phone): pass\n"
        "def test_c(): raise OSError('no phone')\n"
    )
    rig.write({"test_x.py": source})
    seen = Seen(rig, "pytest", command=PYTEST)
    found = [(SimpleNamespace(id=1), None, seen.failure(f"test_x.py::test_{n}")) for n in "abc"]
    causes = by_cause(found)
    assert [len(cause.places) for cause in causes] == [2, 1]
    for cause in causes:
        assert "\n".join(digest.excerpt(cause.failure, 12)).count("OSError: no phone") == 1


def test_a_step_does_not_repeat_what_its_failed_test_says():
    given = {"step": "tests", "verdict": Verdict.NEW, "blocking": True}
    errors = (ErrorLine(text="E   assert 0"), ErrorLine(text="leaked 8 bytes"))
    test = Failure(test="a", message=">   assert 0\nE   assert 0", **given)
    step = Failure(test=None, message="exit code 23", errors=errors, **given)
    _, told = digest.told_once([test, step])
    assert digest.excerpt(told, 8) == ["exit code 23", "leaked 8 bytes"]


def test_the_first_error_is_one_that_blocks(rig):
    rig.write({"test_x.py": "def test_old(): assert 0\ndef test_new(): assert 0\n"})
    seen = Seen(rig, "pytest", command=f"{PYTEST} -v")
    old = seen.failure("test_x.py::test_old", blocking=False)
    new = seen.failure("test_x.py::test_new")
    assert "_ test_new _" in seen.line(first_error(seen.log, seen.attempt, [old, new]))
    assert "_ test_old _" in seen.line(first_error(seen.log, seen.attempt, [old]))

    start = seen.log.size
    seen.log.append(start, b"==> make\na.c:1:1: error: no\n")
    errors = (ErrorLine(text="a.c:1:1: error: no", offset=start + 9, specific=True),)
    seen.attempt.steps = (
        StepResult(kind="pytest", name="tests", status=Status.FAILED),
        StepResult(kind="run", name="make", status=Status.FAILED, log_offset=start, errors=errors),
    )
    step = Failure(
        test=None,
        step="make",
        verdict=Verdict.NEW,
        blocking=True,
        attempt=1,
        log_offset=start,
        errors=errors,
    )
    assert seen.line(first_error(seen.log, seen.attempt, [old, step])) == "a.c:1:1: error: no"


def test_of_a_huge_log_only_both_ends_are_searched(tmp_path, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.web.places._REACH", 1000)
    log, attempt = LogFile(tmp_path, 1), SimpleNamespace(steps=())
    text = "make\n" + ("noise\n" * 500).join(f"[ RUN      ] A.{name}\n" for name in "XYZ")
    log.append(0, text.encode())
    found = [of_test(log, attempt, f"A.{name}", "", 0) for name in "XYZ"]
    assert found == [5, 0, text.rindex("[ RUN")]
