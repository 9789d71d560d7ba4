"""Small reports of each format, and ways to read them."""

from contextlib import ExitStack, contextmanager
from itertools import pairwise
from unittest import mock

from rigci.flows.wire.cases import Counts
from rigci.workers.results import CONSOLE_FORMATS, OutputReader

RULE, THIN = "=" * 70, "-" * 70

# Each has one pass and then one failure, and a closing marker.
FAILING = {
    "junit": """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="s" tests="2" failures="1">
<testcase classname="Relu" name="Größe" time="0.5"/>
<testcase classname="Relu" name="Clamps"><failure message="bad">relu.cc:7
ünequal</failure></testcase>
</testsuite></testsuites>
""",
    "gtest": """[==========] Running 2 tests from 1 test suite.
[ RUN      ] Relu.Größe
[       OK ] Relu.Größe (1 ms)
[ RUN      ] Relu.Clamps
relu.cc:7: Failure
ünequal
[  FAILED  ] Relu.Clamps (2 ms)
[==========] 2 tests from 1 test suite ran. (3 ms total)
[  PASSED  ] 1 test.
[  FAILED  ] 1 test, listed below:
[  FAILED  ] Relu.Clamps
""",
    "bazel": """INFO: Found 2 test targets...
//ops:add_test                      (cached) PASSED in 0.1s
//ops:relu_test                              FAILED in 0.2s

Executed 1 out of 2 tests: 1 test passes and 1 fails locally.
""",
    "unittest": f"""test_a (m.T.test_a) ... ok
test_b (m.T.test_b) ... FAIL

{RULE}
FAIL: test_b (m.T.test_b)
{THIN}
AssertionError: ünequal

{THIN}
Ran 2 tests in 0.001s

FAILED (failures=1)
""",
    "pytest": """===== test session starts =====
t.py::test_a PASSED   [ 50%]
t.py::test_b FAILED   [100%]
===== FAILURES =====
_____ test_b _____
E   ünequal
===== 1 failed, 1 passed in 0.01s =====
""",
    "tap": "TAP version 13\nok 1 - größe\nnot ok 2 - clamps\n# ünequal\n1..2\n",
}
ONE_EACH = Counts(passed=1, failed=1)


def read(data, format=None, cuts=()):
    data = data.encode() if isinstance(data, str) else data
    reader = OutputReader(format)
    for piece in pieces(data, cuts):
        reader.feed(piece)
    return reader.finish()


@contextmanager
def line_by_line():
    """Nothing is skimmed."""
    with ExitStack() as patches:
        for kind in CONSOLE_FORMATS.values():
            patches.enter_context(mock.patch.object(kind, "must_read", lambda _, text: bool(text)))
        yield


def pieces(data, cuts):
    places = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in pairwise(places)]


def statuses(reading):
    return {case.id: case.status.value for case in reading.cases}


def case(reading, id):
    return next(case for case in reading.cases if case.id == id)


def assert_no_cut_is_green(data):
    data = data.encode() if isinstance(data, str) else data
    for end in range(len(data) + 1):
        reading = read(data[:end])
        assert reading is None or not reading.green, data[:end].decode(errors="replace")


def failures(cases):
    return {id for id, status in cases.items() if status == "failed"}
