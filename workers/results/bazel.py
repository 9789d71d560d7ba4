"""The console output of `bazel test`. Each target is a case."""

import glob
import re
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import ClassVar

from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.results.report import Message, Reading, shorten
from rigci.workers.results.search import SPACE, finder

_LABEL = r"(?:@[\w@.~+-]*+)?//[^\s:]*+:\S++"
_RESULT = re.compile(
    rf"\s*+({_LABEL})\s++(?:\((?:\d+/\d+ )?cached\) )?"
    r"([A-Z]++(?: [A-Z]++)*+)((?:,| in | \(|\s*$).*)"
)
_TIME = re.compile(r" in (\d{1,9}(?:\.\d{1,9})?)s")
_TESTING = re.compile(
    r"INFO: Found (?:\d+ targets? and )?\d+ test target|WARNING: Streamed test output"
    rf"|(?:FAIL|TIMEOUT|FLAKY): {_LABEL} |INFO: From Testing |\[[\d,]+ / [\d,]+\] Testing "
)
_FAILING = re.compile(rf"(?:FAIL|FAILED|TIMEOUT|FLAKY): ({_LABEL}) ")
_STATS = re.compile(r"\s+Stats over (\d{1,9}) runs: ")
_EVENT = re.compile(
    r"(?:INFO|WARNING|DEBUG|FAIL|FAILED|FLAKY|TIMEOUT|PASS|Analyzing|Loading): |\[[\d,]+ / [\d,]+\]"
    r"|Target \S+ (?:failed to build|up-to-date)"
)
_ADVICE = ("Use --sandbox_debug", "Use --verbose_failures")
_BLAMED = re.compile(r"\(from target ([^\s)]++)\)")
_OUTPUT = re.compile(rf"={{20}} Test output for ({_LABEL})")
_OUTPUT_END = "=" * 80
_CLOSING = re.compile(r"Executed \d+ out of (\d{1,9}) tests?: (.*)")
_TALLY = re.compile(r"\b(\d{1,9}) (?:tests? )?(pass|fail)")
_NOTHING = "ERROR: No test targets were found"
_OTHER_ERRORS = "All tests passed but there were other errors during the build"
_BUILD_FAILED = "Bazel's build did not complete"
_STATUSES = {
    "PASSED": CaseStatus.PASSED,
    "FLAKY": CaseStatus.FLAKY,
    "SKIPPED": CaseStatus.SKIPPED,
    "FAILED": CaseStatus.FAILED,
    "TIMEOUT": CaseStatus.FAILED,
    "FAILED TO BUILD": CaseStatus.FAILED,
}
_SIGNS = (
    rf"//[^ \n:]*:[^ \n]+{SPACE}+(?:\([\d/ ]*cached\) |[A-Z]+[,\s\x1c-\x1f])|Stats over \d"
    rf"|\n(?:={{20}} T|Executed \d|ERROR: |{_OTHER_ERRORS}|INFO: (?:Found|From T)"
    r"|WARNING: Streamed|FAIL: |TIMEOUT: |FLAKY: )|\] Testing "
)
_RECENT_CHARACTERS = 8 * 1024 * 1024
"""Results come last, so this much output is kept even of targets that are not known to fail."""
_LEAST_KEPT, _MOST_KEPT = 1024, 256 * 1024
"""About what one output takes in memory, however short or long it is."""
_MOST_ERRORS = 5
_EARLY_ERROR_CHARACTERS = 64 * 1024
"""An error before the run may be another program's, and then no line of Bazel's ends it."""
_RUN_FOLDER = re.compile(r"(?:shard|run)_\d+_of_\d+\w*|test_attempts")


@dataclass(frozen=True, kw_only=True, slots=True)
class Target(Case):
    """A line of Bazel's summary."""

    word: str = "PASSED"
    cached: bool = False
    """Some of its reports may be older than this invocation."""
    runs: int = 1
    """Its shards, runs and attempts together."""

    @property
    def ran(self) -> bool:
        return self.word not in ("SKIPPED", "FAILED TO BUILD")

    @property
    def timed_out(self) -> bool:
        return self.word == "TIMEOUT"


def is_label(id: str) -> bool:
    return re.match(_LABEL, id) is not None


def root_of(report: Path) -> Path | None:
    """The folder of Bazel's test logs that holds this report."""
    if not re.fullmatch(r"test\.xml|attempt_\d+\.xml", report.name):
        return None
    above = report.absolute().parents
    links = (up for up in reversed(above) if up.name == "bazel-testlogs")
    return next(links, next((up for up in reversed(above) if up.name == "testlogs"), None))


def target_of(report: Path) -> str:
    """The label of the target whose report this is, if it lies among Bazel's test logs."""
    root = root_of(report)
    inside = report.absolute().parent.relative_to(root).parts if root else ()
    names = [name for name in inside if not _RUN_FOLDER.fullmatch(name)]
    return f"//{'/'.join(names[:-1])}:{names[-1]}" if names else ""


def folder_pattern(label: str) -> str:
    """A glob for a target's folder among the test logs."""
    repository, _, name = label.partition("//")
    path = glob.escape(name.replace(":", "/", 1).strip("/"))
    if not repository.strip("@"):
        return path
    # The console may call a module's repository `@dep`, whose folder is `dep+` or `dep~`.
    return f"external/{glob.escape(repository.lstrip('@'))}*/{path}"


@dataclass
class _Invocation:
    cases: list[Target] = field(default_factory=list)
    outputs: dict[str, Message] = field(default_factory=dict)
    errors: dict[str, Message] = field(default_factory=dict)
    """What the build's errors say, by the target that they name, if any."""
    gaps: list[str] = field(default_factory=list)
    unnamed: Counts = field(default_factory=Counts)
    build_failed: bool = False
    failing: set[str] = field(default_factory=set)
    """The targets of the `FAIL:` lines and their like, which Bazel prints as each test ends."""
    recent: deque[tuple[str, int]] = field(default_factory=deque)
    recent_size: int = 0

    def end_output(self, label: str, size: int) -> None:
        size = min(max(size, _LEAST_KEPT), _MOST_KEPT)
        self.recent.append((label, size))
        self.recent_size += size
        while self.recent_size > _RECENT_CHARACTERS:
            label, size = self.recent.popleft()
            self.recent_size -= size
            if label not in self.failing:
                self.outputs.pop(label, None)


class Bazel:
    CUES: ClassVar[tuple[str, ...]] = (
        *("//", "=" * 20, "Stats over ", "Executed ", "ERROR: ", "Build did NOT", _OTHER_ERRORS),
    )

    def __init__(self) -> None:
        self.running = False
        self.named = 0
        self._readings: list[Reading] = []
        self._run = _Invocation()
        self._output: Message | None = None
        self._output_of = ""
        self._output_size = 0
        self._error: Message | None = None
        self._error_size = 0

    def read(self, line: str) -> None:
        if self._output:
            if line == _OUTPUT_END:
                self._output = None
                self._run.end_output(self._output_of, self._output_size)
            else:
                self._output.add_line(line)
                self._output_size += len(line) + 1
        elif output := _OUTPUT.match(line):
            self.running = True
            self._output_of, self._output_size = output[1].removesuffix(":"), 0
            self._output = self._run.outputs.setdefault(self._output_of, Message())
        elif result := _RESULT.match(line):
            self._result(result[1], result[2], result[3].rstrip(), "cached) " in line)
        elif (stats := _STATS.match(line)) and self._run.cases:
            self._run.cases[-1] = replace(self._run.cases[-1], runs=int(stats[1]))
        elif closing := _CLOSING.match(line):
            self._add_totals(int(closing[1]), closing[2])
            self._close()
        elif line.startswith(_NOTHING):
            self._close()
        elif _TESTING.match(line):
            self.running, self._error = True, None
        elif self.running and "Build did NOT complete successfully" in line:
            self._run.build_failed = True
        elif line.startswith(_OTHER_ERRORS) and self._readings:
            self._readings[-1] = replace(self._readings[-1], problems=(_BUILD_FAILED,))
        else:
            self._build_error(line)
        if self.running and not self._output and (failing := _FAILING.match(line)):
            self._run.failing.add(failing[1])

    def _build_error(self, line: str) -> None:
        if line.startswith("ERROR: ") and "Build did NOT" not in line:
            blamed = _BLAMED.search(line)
            self._error = self._run.errors.setdefault(blamed[1] if blamed else "", Message())
            self._error.add_line(line.partition(" (from target ")[0])
            self._error_size = 0
        elif self._error and (_EVENT.match(line) or self._error_size > _EARLY_ERROR_CHARACTERS):
            self._error = None
        elif self._error and not line.startswith(_ADVICE):
            self._error.add_line(line)
            self._error_size += 0 if self.running else len(line) + 1

    def must_read(self, text: str) -> bool:
        return bool(self._error and not self._output) or (not self.running and finder(_SIGNS)(text))

    def skim(self, text: str) -> None:
        if self._output:
            self._output.add_lines(text)
            self._output_size += len(text) - 1

    def finish(self) -> list[Reading]:
        # People paste the result lines alone, so only a log with Bazel's start needs its end.
        if self.running:
            self._run.gaps.append("the output lacks Bazel's closing `Executed ... tests` line")
        if self._run.cases or self._run.gaps:
            self._close()
        return self._readings

    def _result(self, label: str, word: str, rest: str, cached: bool) -> None:
        self.named += 1
        self._error = None
        status = _STATUSES.get(word)
        if status is None:
            self._run.gaps.append(f"{label} has no result: {word}")
            return
        message = ""
        if word == "FAILED TO BUILD":
            # A target that no error names failed for want of another.
            errors = self._run.errors
            said = [errors[label]] if label in errors else islice(errors.values(), _MOST_ERRORS)
            message = shorten("\n".join([word, *map(str, said)]))
        elif status is not CaseStatus.PASSED:
            message = f"{word}{rest}\n{self._run.outputs.get(label, '')}".strip()
        time = _TIME.search(rest)
        duration = float(time[1]) if time else None
        self._run.cases.append(
            Target(
                id=label,
                status=status,
                duration=duration,
                message=message,
                word=word,
                cached=cached,
            )
        )

    def _add_totals(self, total: int, tally: str) -> None:
        claimed: Counter[str] = Counter()
        for count, word in _TALLY.findall(tally):
            claimed[word] += int(count)
        run = self._run
        named = Counts.of(case.status for case in run.cases)
        run.unnamed = Counts(
            passed=max(claimed["pass"] - named.passed - named.flaky, 0),
            failed=max(claimed["fail"] - named.failed - len(run.gaps), 0),
        )
        missing = total - named.total - run.unnamed.total
        if missing > 0 and not run.gaps:
            run.gaps.append(f"{missing} of {total} targets have no result")

    def _close(self) -> None:
        run, self._run, self.running = self._run, _Invocation(), False
        problems = list(run.gaps)
        if run.build_failed and all(case.status is not CaseStatus.FAILED for case in run.cases):
            problems.append(_BUILD_FAILED)
        self._readings.append(
            Reading(
                format="bazel",
                cases=run.cases,
                unnamed=run.unnamed,
                complete=not run.gaps,
                problems=tuple(problems),
            )
        )
