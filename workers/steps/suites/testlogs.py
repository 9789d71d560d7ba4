"""The tests inside the targets that Bazel's console names, from Bazel's folder of test logs.

That folder outlives the workspace and holds what every earlier invocation left. So the console
decides which targets count and how each ended, and the files only tell their tests apart.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.process import system
from rigci.workers.results import OutputReader, Reading, merge
from rigci.workers.results.bazel import Target, folder_pattern, root_of, target_of
from rigci.workers.results.lines import SLICE_BYTES, LineReader
from rigci.workers.results.report import Message, shorten
from rigci.workers.results.twins import tell_apart, worst_of_each
from rigci.workers.steps.context import StepContext

_PART = re.compile(r"(?:shard_\d+_of_(\d+))?_?(?:run_\d+_of_(\d+))?")
_MADE_UP = b"\nGenerated test.log (if the file is not UTF-8"
"""Bazel writes a report of one case for a test program that wrote none."""
_ERROR = re.compile(rb'<error (?:message="(exited with [^"]*))?')
_PREAMBLE = re.compile(r"exec \$\{PAGER.*\nExecuting tests from .*\n-{20,}\n?")
_BAD = (CaseStatus.FAILED, CaseStatus.FLAKY)


class TestLogs:
    """Made before the command runs, so that it can tell which files Bazel wrote."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        # The file system's clock lags the system's.
        marker = context.scratch / "command-began"
        system.write_anew(marker, b"now")
        self._began = marker.stat().st_mtime_ns
        self.refusal = ""
        """Why the reports of some target could not be read, if a link was in the way."""

    def is_fresh(self, report: Path) -> bool:
        return report.stat().st_mtime_ns >= self._began

    def expand(self, console: Reading, matched: Iterable[Path]) -> Reading:
        """The console's reading, with tests in place of targets. `matched` may show more roots."""
        roots = list(dict.fromkeys([*filter(None, map(root_of, matched)), *self._roots()]))
        # Of a target that several invocations ran, only the last one's files are left.
        last = {case.id: case for case in console.cases if isinstance(case, Target)}
        hidden = self._hidden(roots, last, console.unnamed.passed)
        last |= {target.id: target for target in hidden}
        readings = []
        for case in [*console.cases, *hidden]:
            whole = Reading(format=console.format, cases=[case])
            if isinstance(case, Target) and case.ran and last[case.id] is case:
                try:
                    whole = self._target(case, self._reports(case, roots)) or whole
                except (InputError, OSError) as error:
                    self.refusal = str(error)
            readings.append(whole)
        unnamed = replace(console.unnamed, passed=console.unnamed.passed - len(hidden))
        return merge([replace(console, cases=(), unnamed=unnamed), *readings])

    def _roots(self) -> list[Path]:
        """Bazel links them at the top of its workspace, which the command may be above or in."""
        cwd, workspace = self._context.cwd, self._context.workspace
        above = [cwd, *(up for up in cwd.parents if up.is_relative_to(workspace))]
        links = ("bazel-testlogs", "bazel-out/*/testlogs")
        for folders, prefix in ((above, ""), ([cwd], "*/"), ([cwd], "*/*/")):
            found = [root for at in folders for link in links for root in at.glob(prefix + link)]
            if roots := [root for root in found if root.is_dir()]:
                return roots
        return []

    def _hidden(self, roots: Sequence[Path], named: Iterable[str], count: int) -> list[Target]:
        """The passes that `--test_summary=terse` only counts, as far as the files show them."""
        if not count or not roots:
            return []
        reports = sorted(roots[0].rglob("test.xml"))
        left = {target_of(report) for report in reports} - {*named, ""}
        if len(left) > count:
            left &= {target_of(report) for report in reports if self.is_fresh(report)}
        if len(left) > count:
            return []
        return [Target(id=one, status=CaseStatus.PASSED, cached=True) for one in sorted(left)]

    def _reports(self, target: Target, roots: Sequence[Path]) -> list[Path]:
        """One for each shard and run. Those of other numbers of them may lie beside these."""
        layouts: dict[tuple[Path, int, int], list[Path]] = defaultdict(list)
        for root in roots:
            for name in glob.glob(folder_pattern(target.id), root_dir=root):
                folder = root / name
                for report in [*folder.glob("test.xml"), *sorted(folder.glob("*_of_*/test.xml"))]:
                    part = _PART.fullmatch("" if report.parent == folder else report.parent.name)
                    if part and (target.cached or self.is_fresh(report)):
                        layouts[folder, int(part[1] or 1), int(part[2] or 1)].append(report)
        whole = [
            found for (_, shards, runs), found in layouts.items() if len(found) == shards * runs
        ]

        def fitness(reports: list[Path]) -> tuple[bool, bool, bool, int]:
            newest = max(report.stat().st_mtime_ns for report in reports)
            fits = len(reports) == target.runs
            return newest >= self._began, fits, reports[0].is_relative_to(roots[0]), newest

        return max(whole, key=fitness, default=[])

    def _target(self, target: Target, reports: Sequence[Path]) -> Reading | None:
        if not reports:
            return None
        final = merge([self._read(target, report) for report in reports])
        earlier = [
            case
            for report in (reports if target.status in _BAD else ())
            for attempt in sorted(report.parent.glob("test_attempts/attempt_*.xml"))
            for case in self._read(target, attempt).cases
        ]
        cases = _settle(target, worst_of_each(final.cases).values(), earlier)
        unexplained = target.status in _BAD and all(c.status is not target.status for c in cases)
        if unexplained or target.timed_out:
            # A crash, a timeout or a sanitizer at exit: Bazel knows better than the report.
            own = [case for case in cases if case.id == target.id]
            said = own[0].message if own else _as_one(target, self._log(reports[-1])).message
            cases = [case for case in cases if case.id != target.id]
            cases.append(Case(id=target.id, status=target.status, message=said, group=target.id))
        counts = Counts.of(case.status for case in cases)
        problems = tuple(f"{target.id}: {problem}" for problem in final.problems)
        return Reading(
            format="bazel",
            cases=cases,
            groups={target.id: counts},
            complete=final.complete,
            problems=problems,
        )

    def _read(self, target: Target, report: Path) -> Reading:
        self._context.check_links([report])
        reader = OutputReader("junit", target=target.id)
        with self._context.open(report) as file:
            head = data = file.read(SLICE_BYTES)
            while data:
                reader.feed(data)
                data = file.read(SLICE_BYTES) if _MADE_UP not in head else b""
        reading = reader.finish()
        if reading is None:
            problem = f"{report.name} is {reader.refusal}"
            return Reading(format="junit", complete=False, problems=(problem,))
        if _MADE_UP not in head:
            return tell_apart(reading)
        log = self._log(report)
        if error := _ERROR.search(head.partition(_MADE_UP)[0]):
            said = (error[1] or b"").decode(errors="replace")
            return Reading(format="junit", cases=[_as_one(target, f"{log}\n{said}".strip())])
        status = CaseStatus.SKIPPED if _skipped_all(self._context, report) else CaseStatus.PASSED
        case = Case(id=target.id, status=status, duration=target.duration, group=target.id)
        return Reading(format="junit", cases=[case])

    def _log(self, report: Path) -> str:
        path, lines, message = report.with_suffix(".log"), LineReader(), Message()
        if not path.is_file():
            return ""
        self._context.check_links([path])
        with self._context.open(path) as file:
            while data := file.read(SLICE_BYTES):
                message.add("".join(f"{line.text}\n" for line in lines.feed(data)))
        message.add("".join(line.text for line in lines.finish()))
        return _PREAMBLE.sub("", str(message), count=1)


def _as_one(target: Target, log: str) -> Case:
    """The target as a failed test. Bazel's word for how it ended comes first."""
    message = shorten(f"{target.word}\n{log}".strip()) if log else target.message
    return Case(
        id=target.id,
        status=CaseStatus.FAILED,
        duration=target.duration,
        message=message,
        group=target.id,
    )


def _skipped_all(context: StepContext, report: Path) -> bool:
    """Whether a program that wrote no report says in its output that it executed no test."""
    log, reader = report.with_suffix(".log"), OutputReader()
    if not log.is_file():
        return False
    with context.open(log) as file:
        while data := file.read(SLICE_BYTES):
            reader.feed(data)
    reading = reader.finish()
    return bool(reading and reading.complete and not reading.counts.executed)


def _settle(target: Target, final: Iterable[Case], earlier: Iterable[Case]) -> list[Case]:
    """A test that failed only in an attempt or a run that Bazel forgave is flaky."""
    failures = {case.id: case for case in earlier if case.status is CaseStatus.FAILED}
    cases = []
    for case in final:
        if case.status is CaseStatus.PASSED and case.id in failures:
            case = replace(failures[case.id], status=CaseStatus.FLAKY)
        elif case.status is CaseStatus.FAILED and target.status is CaseStatus.FLAKY:
            case = replace(case, status=CaseStatus.FLAKY)
        cases.append(case)
    if target.id in failures and all(case.status not in _BAD for case in cases):
        cases.append(replace(failures[target.id], status=CaseStatus.FLAKY))
    return cases
