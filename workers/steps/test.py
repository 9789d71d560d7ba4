"""The `test` step: any command, judged by its exit status and its reports together."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rigci.flows.wire.cases import Case, CaseStatus, runner_name
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.status import Reason
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.results import Reading
from rigci.workers.results.bazel import is_label
from rigci.workers.results.gtest import UNFINISHED
from rigci.workers.results.twins import Twins, tell_apart, worst_of_each
from rigci.workers.results.unittest import is_runnable
from rigci.workers.steps.context import StepContext, StepEnd
from rigci.workers.steps.suites.files import files_of
from rigci.workers.steps.suites.ledger import (
    Ledger,
    Output,
    Repeatable,
    judge_exit,
    judge_failures,
    may_be_empty,
    worst,
)
from rigci.workers.steps.suites.reports import Reports
from rigci.workers.steps.suites.script import Script

_FAILURE_CODES = range(1, 124)
"""Runners differ in their code for a failed test. Those above are timeouts, crashes and shells'."""

_NO_TESTS_CODES = (4, 5)
"""What Bazel, and pytest and unittest, exit with when they find no test."""

_CANNOT_LIST = "a `test` step cannot list its tests, so they run"


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    selection = context.assignment.spec.selection
    if selection.list_only:
        context.say(_CANNOT_LIST)
    start, began = context.log_offset, time.monotonic()
    script = Script(context)
    reading, reach = _run_command(context, ledger, script, context.selected, first=True)
    took = time.monotonic() - began
    twins = Twins(reading)
    first = twins.first
    tests = worst_of_each([*first.cases, *_watched_passes(context, first, first)])
    for case in tests.values():
        ledger.add(case, alone=False, log_offset=start)
    rounds = ledger.further_rounds(tests, began)
    # Nothing cancels a problem, and the command may take hours to run again.
    while not ledger.has_problems and (again := next(rounds, None)) is not None:
        ledger.flush()
        wanted = context.selected if selection.repeat > 1 else again
        start = context.log_offset
        reading, further = _run_command(context, ledger, script, wanted, first=False)
        later = twins.recognise(reading)
        alone = _lost_company(first, later)
        # A retry that ran more than it was asked to is a whole run, and may have got further.
        whole = later.counts.executed > len(wanted) and not alone
        if whole and worst([further[0], reach[0]]) is reach[0]:
            reach = further
        results = _later_results(first, later, ledger.failed(tests))
        for case in worst_of_each([*results, *_watched_passes(context, first, later)]).values():
            ledger.add(case, alone=alone, log_offset=start)
            tests.setdefault(case.id, case)
        if selection.repeat > 1 and later.counts.total < first.counts.total:
            ledger.problem(Reason.INCOMPLETE, "a repeat reported fewer tests than the first run")
    ledger.note_reach(*reach)
    if script.only_tests:
        # With `report`, a run of some tests would overwrite the results of all.
        if "RIGCI_TESTS" in context.step.command and not context.step.report:
            timed = ledger.seconds(tests)
            took = max(took - timed, 0) if timed else took / max(first.counts.total, 1)
        repeat = partial(_repeat, context, ledger, script, twins)
        ledger.repeat_edited([Repeatable(tests, repeat, took)])
    end = ledger.end(_executed(context, first), unnamed=first.unnamed)
    return replace(end, message=end.message or _CANNOT_LIST) if selection.list_only else end


def _repeat(
    context: StepContext, ledger: Ledger, script: Script, twins: Twins, tests: list[str]
) -> None:
    start, wanted = context.log_offset, [] if context.step.report else tests
    later = twins.recognise(_run_command(context, ledger, script, wanted, first=False)[0])
    # A reader blames the test that was running when the command was stopped.
    for case in () if context.stop() else worst_of_each(later.cases).values():
        ledger.add(case, alone=_lost_company(twins.first, later), log_offset=start)


def _run_command(
    context: StepContext, ledger: Ledger, script: Script, tests: Sequence[str], *, first: bool
) -> tuple[Reading, tuple[Reach, str]]:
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
        reports.feed(data)
        output.scan(data)

    env = {"RIGCI_TESTS": files.write("tests", "\n".join(tests) + "\n")} if tests else {}
    try:
        ended = context.shell(script.prepare(), env=env, output=take)
    except DeviceLostError:
        # A reader blames the test that was running, so failures cannot be trusted here.
        if first and not context.step.report and (printed := reports.console.finish()):
            for case in worst_of_each(tell_apart(printed).cases).values():
                if case.status is not CaseStatus.FAILED:
                    ledger.add(case, alone=False)
            ledger.flush()
        raise
    reading = reports.read(ended, first=first, whole=not tests)
    if ended.crash:
        reading = replace(reading, cases=[_with_crash(case, ended.crash) for case in reading.cases])
    messages = [case.message for case in reading.cases if case.status is CaseStatus.FAILED]
    findings = [found for found in output.findings if not any(found in text for text in messages)]
    empty = _NO_TESTS_CODES if not reading.counts.executed else ()
    judge_exit(ledger, "the command", ended, _FAILURE_CODES if messages else empty, findings)
    if not messages or context.is_aside:
        return reading, (Reach.END if ended.ok else Reach.DOUBTFUL, "")
    if not ended.ok:
        judge_failures(ledger, script.failures(), reading.failed_runs)
    if reading.counts.total == 1 and messages == [""] and not (ended.ok or ended.stopped):
        # The command ran nothing else, so its end is the test's own.
        reading = replace(reading, cases=[replace(reading.cases[0], message=ended.describe())])
    return reading, (Reach.STOPPED, reports.cut) if reports.cut else script.reach()


def _with_crash(case: Case, crash: str) -> Case:
    return replace(case, message=f"{case.message}\n{crash}") if UNFINISHED in case.message else case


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


def _watched_passes(context: StepContext, first: Reading, reading: Reading) -> list[Case]:
    """Triage needs the passes of the tests that it asks about, which a quiet runner only counts."""
    if not _passed_unnamed(first, reading, []):
        return []
    named = {context.portable_id(case.id) for case in reading.cases}
    watched = (test for test in context.assignment.spec.selection.watched if test not in named)
    return [Case(id=context.local_id(test), status=CaseStatus.PASSED) for test in watched]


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
