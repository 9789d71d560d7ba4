"""The `test` step: any command, judged by its exit status and its reports together."""

from collections.abc import Sequence

from flows.wire.cases import Case, CaseStatus, runner_name
from flows.wire.status import Reason
from workers.devices.errors import DeviceLostError
from workers.results import Reading
from workers.results.bazel import is_label
from workers.results.twins import Twins, tell_apart, worst_of_each
from workers.results.unittest import is_runnable
from workers.steps.context import StepContext, StepEnd
from workers.steps.suites.files import files_of
from workers.steps.suites.ledger import Ledger, may_be_empty
from workers.steps.suites.output import Output, judge_exit
from workers.steps.suites.reports import Reports

_FAILURE_CODES = range(1, 124)
"""Runners differ in their code for a failed test. Those above are timeouts, crashes and shells'."""
_NO_TESTS_CODES = (4, 5)
"""What Bazel, and pytest and unittest, exit with when they find no test."""


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    selection = context.assignment.spec.selection
    start = context.log_offset
    twins = Twins(_run_command(context, ledger, selection.tests, first=True))
    first = twins.first
    tests = worst_of_each(first.cases)
    for case in tests.values():
        ledger.add(case, alone=False, log_offset=start)
    rounds = ledger.further_rounds(tests)
    # Nothing cancels a problem, and the command may take hours to run again.
    while not ledger.has_problems and (again := next(rounds, None)) is not None:
        ledger.flush()
        wanted = selection.tests if selection.repeat > 1 else again
        start = context.log_offset
        later = twins.recognise(_run_command(context, ledger, wanted, first=False))
        alone = _lost_company(first, later)
        for case in _later_results(first, later, ledger.failed(tests)):
            ledger.add(case, alone=alone, log_offset=start)
            tests.setdefault(case.id, case)
        if selection.repeat > 1 and later.counts.total < first.counts.total:
            ledger.problem(Reason.INCOMPLETE, "a repeat reported fewer tests than the first run")
    return ledger.end(_executed(context, first), unnamed=first.unnamed)


def _run_command(
    context: StepContext, ledger: Ledger, tests: Sequence[str], *, first: bool
) -> Reading:
    tests = list(dict.fromkeys(map(runner_name, tests)))
    if not all(map(is_runnable, tests)):
        tests = ()
    if not context.step.report:
        # Such a command hands these to Bazel, which selects by target.
        tests = list(dict.fromkeys(t.partition("::")[0] if is_label(t) else t for t in tests))
    files = files_of(context)
    reports = Reports(context, ledger, files)
    output = Output()

    def take(data: bytes) -> None:
        context.write(data)
        reports.console.feed(data)
        output.scan(data)

    env = {"RIGCI_TESTS": files.write("tests", "\n".join(tests) + "\n")} if tests else {}
    try:
        ended = context.shell(context.step.command, env=env, output=take)
    except DeviceLostError:
        # A reader blames the test that was running, so failures cannot be trusted here.
        if first and not context.step.report and (printed := reports.console.finish()):
            for case in worst_of_each(tell_apart(printed).cases).values():
                if case.status is not CaseStatus.FAILED:
                    ledger.add(case, alone=False)
            ledger.flush()
        raise
    reading = reports.read(ended, first=first, whole=not tests)
    messages = [case.message for case in reading.cases if case.status is CaseStatus.FAILED]
    findings = [found for found in output.findings if not any(found in text for text in messages)]
    empty = _NO_TESTS_CODES if not reading.counts.executed else ()
    judge_exit(ledger, "the command", ended, _FAILURE_CODES if messages else empty, findings)
    return reading


def _later_results(first: Reading, later: Reading, failed: list[str]) -> list[Case]:
    """What a retry or repeat shows."""
    named = worst_of_each(later.cases)
    results = list(named.values())
    for target in (test for test in failed if is_label(test) and test not in named):
        # It crashed as a whole before, and now names its tests.
        counts = later.groups.get(target)
        if counts and counts.executed and not counts.failed:
            results.append(Case(id=target, status=CaseStatus.PASSED, group=target))
    if _passed_unnamed(first, later, failed):
        before = worst_of_each(first.cases)
        for test in (test for test in failed if test not in named):
            group = before[test].group if test in before else ""
            results.append(Case(id=test, status=CaseStatus.PASSED, group=group))
    return results


def _passed_unnamed(first: Reading, later: Reading, failed: list[str]) -> bool:
    """A quiet runner names only failures. Its totals must leave no room for a skip or omission."""
    if not later.complete or later.problems or later.unnamed.failed or not later.unnamed.passed:
        return False
    same_again = (later.counts.total, later.counts.skipped) == (
        first.counts.total,
        first.counts.skipped,
    )
    return same_again or later.counts.total == later.counts.executed == len(failed)


def _lost_company(first: Reading, later: Reading) -> bool:
    """A report's order need not be the running order, so any missing test may have come first."""
    executed = {case.id for case in first.cases if case.status is not CaseStatus.SKIPPED}
    missing = executed - {case.id for case in later.cases}
    return later.counts.executed < first.counts.executed or len(missing) > later.unnamed.passed


def _executed(context: StepContext, reading: Reading) -> dict[str, int]:
    parts = {name: counts.executed for name, counts in reading.groups.items()}
    required = {name: n for name, n in parts.items() if not may_be_empty(context.step, name)}
    if context.step.allow_empty is not True and (required or not parts):
        required[""] = reading.counts.executed
    if context.assignment.spec.selection.tests:
        return {name: count for name, count in required.items() if count}
    return required
