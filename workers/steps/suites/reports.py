"""What one run of a `test` step's command reported, in its output and in the files it wrote."""

import re
from collections.abc import Iterator
from dataclasses import replace
from glob import escape
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.status import Reason
from rigci.workers.process.commands import Exit
from rigci.workers.results import OutputReader, Reading, merge, read_file
from rigci.workers.results.bazel import Target, root_of
from rigci.workers.results.lines import SLICE_BYTES, LineReader
from rigci.workers.results.pytest import STOPPED_EARLY
from rigci.workers.results.report import Message
from rigci.workers.steps.context import StepContext
from rigci.workers.steps.suites.files import Files, unmatched
from rigci.workers.steps.suites.ledger import (
    Ledger,
)
from rigci.workers.steps.suites.testlogs import TestLogs

_CTEST_CUT = re.compile(r"test output was removed since it exceeds the threshold of \d+ bytes")
_CTEST_LOG = "Testing/Temporary/LastTest.log"
_CTEST_TEST = re.compile(r"\d+/\d+ Test: (.*)")
_CTEST_FAILED = re.compile(rb"\n\t *\d+ - (.+) \(([\w ]+)\)[^()\n]*(?=\n)")
"""A line of CTest's closing list, which unlike its report says how a test ended."""

CTEST_ENDS = {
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
            return replace(case, message=f"{CTEST_ENDS.get(word, word)}\n{said}".strip())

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
