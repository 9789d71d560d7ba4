"""Failures that stand for a file, class or Bazel target whose own tests have no result."""

import re
from collections.abc import Collection, Iterator

from rigci.flows.wire.cases import Case, runner_name
from rigci.orchestrator.triage.rules.facts import Result

_UNIMPORTED = "unittest.loader._FailedTest."
_FIXTURES = (".setUpClass", ".setUpModule")
_UNFINISHED_TARGET = ("FAILED TO BUILD", "TIMEOUT")
_GTEST_TOTAL = re.compile(r"\[={10}\] Running (\d{1,9}) tests? ")
_GTEST_RUN = re.compile(r"\[ RUN {6}\] (\S+)")
_GTEST_END = re.compile(r"\[={10}\] \d+ tests? from |\[  PASSED  \] \d| \d+ FAILED TEST")
_SEPARATOR = re.compile(r"::|[./]")


def stands_for_tests(case: Case) -> bool:
    in_pytest = runner_name(case.id) == case.file or case.message.startswith("collection failure")
    in_bazel = case.id.startswith(("//", "@")) and case.message.startswith(_UNFINISHED_TARGET)
    return in_pytest or in_bazel or not is_selectable(case.id) or _ended_a_binary(case)


def _ended_a_binary(case: Case) -> bool:
    """To CTest or Bazel a googletest binary is one test, though a crash leaves the rest unrun."""
    started = _GTEST_RUN.findall(case.message)
    if not started or started[-1] in case.id or _GTEST_END.search(case.message):
        return False
    total = _GTEST_TOTAL.search(case.message)
    return not total or len(started) < int(total[1])


def is_selectable(test: str) -> bool:
    """unittest cannot be asked for the ids that it gives such failures."""
    return not (test.startswith(_UNIMPORTED) or runner_name(test).endswith(_FIXTURES))


def with_holders(tests: Collection[str]) -> set[str]:
    """The ids that a result must be read for, so that `failed_holder` can answer."""
    return {*tests, *(holder for test in tests for holder in _holders(test))}


def failed_holder(test: str, result: Result) -> str | None:
    """What failed in the test's place. The test may then exist although the result lacks it."""
    for holder in _holders(test):
        messages = [seen.message for seen in result.tests.get(holder, ()) if seen.failed]
        # Asked for something that is not there, unittest makes up a failure of that name.
        name = re.escape(holder.rpartition(".")[2])
        made_up = rf"(?:No module named|has no attribute) '(?:[\w.]+\.)?{name}'"
        if any(not re.search(made_up, message) for message in messages):
            return holder
    return None


def _holders(test: str) -> Iterator[str]:
    path = test.partition("[")[0]
    for separator in _SEPARATOR.finditer(path):
        start = path[: separator.start()]
        yield start
        if separator[0] == ".":
            yield from (start + fixture for fixture in _FIXTURES)
            yield from (_UNIMPORTED + start, _UNIMPORTED + start.rpartition(".")[2])
