"""The results of one run of a `test` step's command, from its report files or its output."""

from collections.abc import Iterator

from flows.cases import CaseStatus
from flows.errors import InputError
from flows.status import Reason
from workers.processes import Exit
from workers.results import OutputReader, Reading, merge, read_file
from workers.results.pytest import STOPPED_EARLY
from workers.steps.context import StepContext
from workers.steps.suites.files import Files, unmatched
from workers.steps.suites.ledger import Ledger


class Reports:
    """Made before the command runs, so that it can tell which files the command wrote."""

    def __init__(self, context: StepContext, ledger: Ledger, files: Files) -> None:
        self._step = context.step
        self._ledger = ledger
        self._files = files
        self._before = files.stamps(self._find(), before=True)
        self.console = OutputReader(None if self._step.report else self._step.format)

    def read(self, ended: Exit, *, first: bool, whole: bool) -> Reading:
        """Only a `whole` run owes a file for every glob. After the `first`, old files are ours."""
        console = self.console.finish()
        if not self._step.report:
            if console is None:
                remedy = (
                    "; if it writes reports, name them in `report`" if first and ended.ok else ""
                )
                self._incomplete(f"the command's output: {self.console.refusal}{remedy}")
                return merge([])
            return self._checked("the command's output", console)
        stamps = self._files.stamps(self._find(), before=False)
        stale = {path for path, stamp in stamps.items() if stamp == self._before.get(path)}
        fresh = [path for path in stamps if path not in stale]
        if whole or not stamps:
            for glob in unmatched(self._files, self._step.report, list(stamps)):
                self._incomplete(f"no report matches {glob!r} in {self._files.place}")
        if stale and (first or not fresh):
            self._incomplete(f"{min(stale)} is stale: this run of the command did not write it")
        reading = merge(list(self._read_files(fresh)))
        if console:
            self._compare(console, reading, ended)
        return reading

    def _find(self) -> list[str]:
        return self._files.find(self._step.report) if self._step.report else []

    def _read_files(self, paths: list[str]) -> Iterator[Reading]:
        for path in paths:
            copy = self._files.fetch(path)
            try:
                yield self._checked(path, read_file(copy, self._step.format))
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


def _failed_targets(reading: Reading) -> set[str]:
    failed = (case for case in reading.cases if case.status is CaseStatus.FAILED)
    return {case.id.partition("::")[0] for case in failed}
