import pytest

from tests.workers.results.samples import read

STACK = "java.lang.AssertionError: no\n\tat a.Ops.add(Ops.java:7)\n"


def status(code, test=None, **values):
    if test:
        values |= {"class": "a.Ops", "test": test, "numtests": 2}
    keys = "".join(f"INSTRUMENTATION_STATUS: {key}={values[key]}\n" for key in sorted(values))
    return f"{keys}INSTRUMENTATION_STATUS_CODE: {code}\n"


def ran(test, code=0, **values):
    return status(1, test) + status(code, test, **values)


def ending(stream="\n\nOK (2 tests)\n"):
    return f"INSTRUMENTATION_RESULT: stream={stream}\nINSTRUMENTATION_CODE: -1\n"


CRASH = "INSTRUMENTATION_RESULT: shortMsg=Process crashed.\nINSTRUMENTATION_CODE: 0\n"
BOTH = ran("add") + ran("mul")
OWN_BUNDLES = status(2, median=5) + status(-1, p90=7) + status(0, p99=9)
QUOTE = "expected:\nINSTRUMENTATION_STATUS_CODE: 0\n[ RUN      ] Other.Test\n"
SET_UP = f"\nThere was 1 failure:\n1) a.Model\n{STACK}\nFAILURES!!!\nTests run: 2,  Failures: 1\n"
REFUSED = (
    "onError: commandError=true message=INSTRUMENTATION_FAILED: a/b\n"
    "android.util.AndroidException: INSTRUMENTATION_FAILED: a/b\n"
)


@pytest.mark.parametrize(
    ("log", "statuses", "problem"),
    [
        (BOTH + ending(), "passed passed", None),
        (status(0, "add") + ran("mul") + ending(), "passed passed", None),
        (status(1, "add") + ran("mul") + status(0, "add") + ending(), "passed passed", None),
        (status(1, "add") + ran("mul") + ending(), "passed failed", None),
        (
            ran("add") + status(1, "mul") + OWN_BUNDLES + status(0, "mul") + ending(),
            "passed passed",
            None,
        ),
        (ran("add", -3) + ran("mul", -4, stack=STACK) + ending(), "skipped skipped", None),
        (
            ran("add", -1, stack=STACK) + ran("mul", -2, stack=STACK) + ending(),
            "failed failed",
            None,
        ),
        (ran("add", -2, stack=QUOTE) + ran("mul") + ending(), "passed failed", None),
        (ran("null", -4) + ending(), "skipped", None),
        (BOTH + ending(SET_UP), "passed passed failed", None),
        (BOTH + ending("\nFAILURES!!!\n"), "passed passed", "failures that name no test"),
        (BOTH + ending("Fatal exception when running tests"), "passed passed", "Fatal exception"),
        (BOTH, "passed passed", "the output ends"),
        (BOTH + CRASH, "passed passed", "Process crashed."),
        (BOTH + status(-2, "mul", stack=STACK) + ending(), "passed passed", "after a.Ops#mul"),
        (ran("add") + ending(), "passed", "announced 1 more"),
        (ran("add") + status(1, "mul") + CRASH, "passed failed", "Process crashed."),
        (ran("add") + "INSTRUMENTATION_ABORTED: System has crashed.", "passed", "System has"),
        (status(-1, Error="Unable to find a/b") + REFUSED, "", "Unable to find a/b"),
        (REFUSED + BOTH + ending(), "passed passed", "a/b could not be started"),
    ],
    ids=lambda value: "" if not value or "INSTR" in value else value,
)
def test_a_run_is_read(log, statuses, problem):
    reading = read(log)
    assert reading == read(log.replace("\n", "\r\r\n"), "instrumentation")
    assert [case.status for case in reading.cases] == statuses.split()
    assert [problem in text for text in reading.problems] == [True] * bool(problem)
    assert reading.green == (statuses == "passed passed" and not problem)


def test_a_failure_has_its_id_and_its_whole_stack():
    (case,) = read(ran("add[1: a=b]", -2, stack=STACK, stream="\nError in add") + ending()).cases
    assert (case.id, case.message) == ("a.Ops#add[1: a=b]", STACK.strip())
