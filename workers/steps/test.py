"""The `test` step: any command, judged by its exit status and its reports together."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from glob import escape
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Case, CaseStatus, runner_name
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.status import Reason
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.process.commands import Exit
from rigci.workers.results import OutputReader, Reading, merge, read_file
from rigci.workers.results.bazel import Target, is_label, root_of
from rigci.workers.results.lines import SLICE_BYTES, LineReader
from rigci.workers.results.pytest import STOPPED_EARLY
from rigci.workers.results.report import Message
from rigci.workers.results.twins import Twins, tell_apart, worst_of_each
from rigci.workers.results.unittest import is_runnable
from rigci.workers.steps.context import StepContext, StepEnd
from rigci.workers.steps.suites.files import Files, files_of, unmatched
from rigci.workers.steps.suites.ledger import (
    Ledger,
    Output,
    Repeatable,
    judge_exit,
    judge_failures,
    may_be_empty,
    worst,
)
from rigci.workers.steps.suites.script import Script
from rigci.workers.steps.suites.testlogs import TestLogs

_CTEST_CUT = re.compile(r"test output was removed since it exceeds the threshold of \d+ bytes")

_CTEST_LOG = "Testing/Temporary/LastTest.log"

_CTEST_TEST = re.compile(r"\d+/\d+ Test: (.*)")

_CTEST_FAILED = re.compile(rb"\n\t *\d+ - (.+) \(([\w ]+)\)[^()\n]*(?=\n)")
"""A line of CTest's closing list, which unlike its report says how a test ended."""

_CTEST_ENDS = {
    "Failed": "exited with an error status",
    "SEGFAULT": "killed by SIGSEGV",
    "ILLEGAL": "killed by SIGILL",
    "NUMERICAL": "killed by SIGFPE",
    "INTERRUPT": "killed by SIGINT",
    "Subprocess aborted": "killed by SIGABRT",
    "Subprocess killed": "killed by SIGKILL",
    "Subprocess terminated": "killed by SIGTERM",
    "Bus error": "killed by SIGBUS",
    "Timeout": "timed out",
}


class Reports:
    """Made before the command runs, so that it can tell which files the command wrote."""

    def __init__(self, context: StepContext, ledger: Ledger, files: Files) -> None:
        self._context = context
        self._step = context.step
        self._testlogs = TestLogs(context)
        self._ledger = ledger
        self._files = files
        self._before = files.stamps(self._find(), before=True)
        self.console = OutputReader(None if self._step.report else self._step.format)
        self.cut = ""
        """What a runner's own output says of its early end."""
        self._line = b"\n"
        self._ends: dict[str, str] = {}

    def feed(self, data: bytes) -> None:
        self.console.feed(data)
        if self._step.report:
            text = self._line + data
            for found in _CTEST_FAILED.finditer(text):
                self._ends[found[1].decode(errors="replace")] = found[2].decode()
            self._line = text[text.rfind(b"\n") :][:2000]

    def read(self, ended: Exit, *, first: bool, whole: bool) -> Reading:
        """Only a `whole` run owes a file for every glob. After the `first`, old files are ours."""
        console = self.console.finish()
        if console and not console.complete and (not self._step.report or not ended.ok):
            self.cut = next(iter(console.problems), "the output is cut off")
        if not self._step.report:
            if console is None:
                remedy = (
                    "; if it writes reports, name them in `report`" if first and ended.ok else ""
                )
                self._incomplete(f"the command's output: {self.console.refusal}{remedy}")
                return merge([])
            return self._checked("the command's output", self._with_tests(console, []))
        found, globs, targets = self._find(), self._step.report, []
        logs = {} if self._step.on_device else {path: self._context.cwd / path for path in found}
        logs = {path: file for path, file in logs.items() if root_of(file)}
        asked = logs or any("testlogs" in glob for glob in globs)
        if asked and console and self._from_bazel(console):
            # Bazel's summary says which of these files count, and a cached one is rightly old.
            summary, console = _split_off_bazel(console)
            tests = self._with_tests(summary, list(logs.values()))
            targets = [self._checked("the command's output", tests)]
            found = [path for path in found if path not in logs]
            globs = tuple(glob for glob in globs if "testlogs" not in glob)
        stamps = self._files.stamps(found, before=False)
        stale = {path for path, stamp in stamps.items() if stamp == self._before.get(path)}
        stale |= {path for path in logs.keys() & stamps if not self._testlogs.is_fresh(logs[path])}
        fresh = [path for path in stamps if path not in stale]
        if whole or not (stamps or targets):
            for glob in unmatched(self._files, globs, list(stamps)):
                self._incomplete(f"no report matches {glob!r} in {self._files.place}")
        if stale and (first or not fresh):
            remedy = "; let Bazel's test summary reach the output" if min(stale) in logs else ""
            text = f"{min(stale)} is stale: this run of the command did not write it{remedy}"
            self._incomplete(text)
        reading = merge([*targets, *self._read_files(fresh)])
        if console:
            self._compare(console, reading, ended)
        return self._with_crashed(console, reading) if console else reading

    def _with_crashed(self, console: Reading, reports: Reading) -> Reading:
        """A googletest binary that crashes writes no report, but it has printed its results."""
        if console.format != "gtest" or console.complete or self._ends:
            return reports
        named = {case.id for case in reports.cases}
        printed = [case for case in console.cases if case.id not in named]
        return merge([reports, Reading(format=reports.format, cases=printed)])

    def _from_bazel(self, console: Reading) -> bool:
        named = any(isinstance(case, Target) for case in console.cases)
        counted = console.format == "bazel" and console.complete
        return (named or counted) and not self._step.on_device

    def _with_tests(self, console: Reading, matched: list[Path]) -> Reading:
        if not self._from_bazel(console):
            return console
        reading = self._testlogs.expand(console, matched)
        if self._testlogs.refusal and self._step.report:
            self._incomplete(self._testlogs.refusal)
        elif self._testlogs.refusal:
            self._context.say(f"each Bazel target counts as one test: {self._testlogs.refusal}")
        return reading

    def _with_whole_output(self, path: str, reading: Reading) -> Reading:
        """CTest cuts a long output from its report, assertion and all, but not from its own log."""
        failed = (case for case in reading.cases if case.status is CaseStatus.FAILED)
        cut = {case.id for case in failed if _CTEST_CUT.search(case.message)}
        if not cut:
            return reading
        beside = (escape((up / _CTEST_LOG).as_posix()) for up in PurePosixPath(path).parents)
        logs = self._files.find([*beside, f"*/{_CTEST_LOG}", f"*/*/{_CTEST_LOG}"])
        outputs: dict[str, str] = {}
        for log in map(self._files.fetch, logs):
            if self._testlogs.is_fresh(log):
                outputs = _ctest_outputs(self._context.open(log), cut) | outputs
        cases = [
            replace(case, message=outputs.get(case.id, case.message)) for case in reading.cases
        ]
        return replace(reading, cases=cases)

    def _with_ends(self, reading: Reading) -> Reading:
        """A crash is another failure than an exit, whatever the test printed before it."""

        def told(case: Case) -> Case:
            word = self._ends.get(case.id) if case.status is CaseStatus.FAILED else None
            if not word or (word == "Failed" and case.message not in ("", word)):
                return case
            said = case.message.removeprefix(word).lstrip("\n")
            return replace(case, message=f"{_CTEST_ENDS.get(word, word)}\n{said}".strip())

        return replace(reading, cases=list(map(told, reading.cases))) if self._ends else reading

    def _find(self) -> list[str]:
        return self._files.find(self._step.report) if self._step.report else []

    def _read_files(self, paths: list[str]) -> Iterator[Reading]:
        for path in paths:
            copy = self._files.fetch(path)
            try:
                reading = self._checked(
                    path, read_file(copy, self._step.format, self._context.open)
                )
                yield self._with_ends(self._with_whole_output(path, reading)).found_in(path)
            except InputError as error:
                self._incomplete(str(error).replace(str(copy), path))

    def _checked(self, source: str, reading: Reading) -> Reading:
        reason = Reason.STEP_FAILED if reading.complete else Reason.INCOMPLETE
        problems = list(reading.problems)
        if reading.unnamed.failed:
            problems.append(f"it counts failures that it does not name ({reading.unnamed.failed})")
        if not reading.complete and not problems:
            problems.append("it is cut off")
        for problem in problems:
            self._ledger.problem(reason, f"{source}: {problem}")
        return reading

    def _compare(self, console: Reading, reports: Reading, ended: Exit) -> None:
        """A binary that crashes or times out may leave no failure in any file."""
        # A loop over googletest binaries may lose an exit status as well as a report.
        # `pytest.exit` may give status 0 and leave no trace in the XML.
        stopped = any(problem.startswith(STOPPED_EARLY) for problem in console.problems)
        if console.format == "gtest" or stopped or not (ended.ok or console.complete):
            self._checked("the command's output", console)
        if console.format == "gtest" and not (reports.counts.failed or reports.counts.flaky):
            for test in (case.id for case in console.cases if case.status is CaseStatus.FAILED):
                self._ledger.problem(Reason.STEP_FAILED, f"{test} failed, and no report says so")
        if console.format == "bazel":
            for target in sorted(_failed_targets(console) - _failed_targets(reports)):
                text = f"{target} failed, and no report names a test of it that did"
                self._ledger.problem(Reason.STEP_FAILED, text)

    def _incomplete(self, text: str) -> None:
        self._ledger.problem(Reason.INCOMPLETE, text)


def _split_off_bazel(console: Reading) -> tuple[Reading, Reading | None]:
    """What other runners in the command printed is counted from their own reports."""
    if console.format == "bazel":
        return console, None
    targets = [case for case in console.cases if isinstance(case, Target)]
    summary = Reading(
        format="bazel", cases=targets, complete=console.complete, problems=console.problems
    )
    return summary, console


def _ctest_outputs(file: BinaryIO, tests: set[str]) -> dict[str, str]:
    outputs: dict[str, Message] = {}
    lines, test, output = LineReader(), "", None
    with file:
        while data := file.read(SLICE_BYTES):
            for text, _, _ in lines.feed(data):
                if output and text.endswith("<end of output>"):
                    output.add(text.removesuffix("<end of output>"))
                    test, output = "", None
                elif output:
                    output.add_line(text)
                elif heading := _CTEST_TEST.fullmatch(text):
                    test = heading[1]
                elif test in tests and text.startswith("-----"):
                    output = outputs[test] = Message()
    return {test: str(output) for test, output in outputs.items()}


def _failed_targets(reading: Reading) -> set[str]:
    failed = (case for case in reading.cases if case.status is CaseStatus.FAILED)
    return {case.id.partition("::")[0] for case in failed}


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
