"""The `gtest` step: googletest binaries, listed, sharded, followed, resumed and retried."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from rigci.flows.errors import InputError
from rigci.flows.text import decode
from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.status import Reason
from rigci.workers.process.commands import Exit
from rigci.workers.results.gtest import (
    ENVIRONMENT_UP,
    Result,
    common_name,
    find_failure,
    find_mark,
    find_suite,
)
from rigci.workers.results.lines import KERNEL, LineJoiner
from rigci.workers.steps.context import StepContext, StepEnd, StepError
from rigci.workers.steps.suites.files import Files, files_of, unmatched
from rigci.workers.steps.suites.launch import Launch, ManagedRun, take_share
from rigci.workers.steps.suites.ledger import Ledger, Output, judge_exit, may_be_empty

_LISTED_SUITE = re.compile(r"(?:.*?(?:\.\.\.|: |\] ) *)??([\w/]+)\.(?:  # TypeParam = .*)?")
"""It may follow other output that did not end its line."""

_LISTED_TEST = re.compile(r"  (\S.*?)(?:  # GetParam\(\) = .*)?")

_PLAIN_NAME = re.compile(r"[\w/]+")

_LONGEST_NAME = 2000

_FAILURE_LINES = 100

_STRAY_LINES = 4


class Listing:
    """The names that `--gtest_list_tests` gives.

    Other output can look just like the printed list, so that is used only without a written one.
    """

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.output = Output(self._follow)
        self._suite = ""
        self._interrupted = False
        self._programs = 0

    def take_written(self, data: bytes) -> None:
        # A script that starts several binaries leaves only the list of the last in the file.
        if self._programs > 1:
            return
        with suppress(ValueError, KeyError, TypeError):
            self.names = {
                f"{suite['name']}.{test['name']}": None
                for suite in json.loads(decode(data), strict=False)["testsuites"]
                for test in suite["testsuite"]
            }

    def _follow(self, text: str, _offset: int) -> None:
        self._programs += text.startswith("Running main() from")
        if suite := _LISTED_SUITE.fullmatch(text[-_LONGEST_NAME:]):
            self._suite, self._interrupted = suite[1], False
        elif not (test := _LISTED_TEST.fullmatch(text)):
            self._interrupted = True
            if text.endswith((":", "...")):
                self._suite = ""
        elif self._suite and (not self._interrupted or _PLAIN_NAME.fullmatch(test[1])):
            self.names[f"{self._suite}.{test[1]}"] = None


class Follower:
    """Tells a launch of each test as it begins and ends."""

    def __init__(self, launch: Launch, binary: str, *, fail_fast: bool) -> None:
        self.output = Output(self._follow)
        self.log_shift = 0
        """An offset in this output, plus this, is an offset in the log."""
        self.complete = False
        self.suite = ""
        """The suite that is being set up, run or torn down."""
        self.before_suites = False
        """The global environment was set up, and no suite has begun since."""
        self.stray_failure: list[str] = []
        """A failed assertion outside any test, and the lines after it."""
        self._launch = launch
        self._binary = binary
        self._fail_fast = fail_fast
        self._name = ""
        self._failure: list[str] = []
        self._findings_before = 0
        self._joiner = LineJoiner()
        self._listed = set(launch.tests or ())

    def _follow(self, text: str, offset: int) -> None:
        for line in self._joiner.mend([text]):
            self._read(line.removeprefix(KERNEL), offset)

    def _read(self, text: str, offset: int) -> None:
        mark = find_mark(text)
        # While a test runs only its own end counts, since it may print another binary's output.
        if self._name:
            result = mark and mark.result
            if result and common_name(self._name, result.name) == self._name:
                self._end(result)
            elif len(self._failure) < _FAILURE_LINES and (self._failure or find_failure(text)):
                self._failure.append(text)
        elif mark and mark.kind == "RUN":
            self._begin(self._listed_name(mark.rest), offset)
        elif mark and mark.ran is not None:
            self.complete = True
        elif (suite := find_suite(text)) is not None:
            self.suite, self.before_suites = suite, False
        elif ENVIRONMENT_UP in text:
            self.before_suites = True
        elif self.stray_failure:
            if len(self.stray_failure) < _STRAY_LINES and not text.startswith("["):
                self.stray_failure.append(text)
        elif find_failure(text):
            self.stray_failure.append(text)

    def _listed_name(self, text: str) -> str:
        """Other output may run on from a test's name."""
        for end in range(min(len(text), _LONGEST_NAME), 0, -1):
            if f"{self._binary}::{text[:end]}" in self._listed:
                return common_name(text[:end], text) or text
        return text

    def _begin(self, name: str, offset: int) -> None:
        # With fail-fast, googletest reports all that follow a failure as skipped. They are owed.
        if self._launch.halted:
            return
        self._name, self._failure, self.complete = name, [], False
        self._findings_before = len(self.output.findings)
        self.output.forget()
        case = Case(id=f"{self._binary}::{name}", status=CaseStatus.FAILED, group=self._binary)
        self._launch.begin(case, max(offset + self.log_shift, 0))

    def _end(self, result: Result) -> None:
        status = result.status
        case = replace(self._launch.running[""].case, status=status, duration=result.seconds)
        if status is not CaseStatus.PASSED:
            lines = self._failure or self.output.last().splitlines()[:-1]
            case = replace(case, message="\n".join(lines).strip())
        if status is CaseStatus.FAILED:
            del self.output.findings[self._findings_before :]
            self._launch.halted = self._fail_fast
            if self._failure and (place := find_failure(self._failure[0])):
                case = replace(case, file=place.file, line=place.line)
        self._launch.end(case)
        self._name = ""


_LONGEST_FILTER = 2000
"""Longer ones go in a file: command lines are short on Windows and over old adb."""

_SETTINGS = {"GTEST_BRIEF": "0", "GTEST_TOTAL_SHARDS": "1", "GTEST_SHARD_INDEX": "0"}
"""As variables, which an older googletest ignores, where it would refuse an unknown flag."""

_LIST_FILE = "gtest-list.json"

_NO_FLAG_FILE = "Unknown command line flag 'gtest_flagfile'"


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    selected = set(context.selected)
    binaries = _find(context, ledger)
    if selected:
        names = {test.partition("::")[0] for test in selected}
        binaries = [binary for binary in binaries if binary.name in names]
    tests = {
        binary: [test for test in binary.list_tests() if not selected or test in selected]
        for binary in binaries
        if not context.stop()
    }
    mine, listing = take_share(context, [test for ids in tests.values() for test in ids])
    own = {binary: [id for id in ids if id in mine] for binary, ids in tests.items()}
    if context.assignment.spec.selection.list_only:
        return ledger.end_with_list((id for ids in own.values() for id in ids), listing)
    executed, runs = {}, []
    time_share = 1 / max(sum(map(bool, own.values())), 1)
    for binary, ids in tests.items():
        runs.append(ManagedRun(context, ledger, binary.start))
        count = runs[-1].run(own[binary], time_share)
        optional = may_be_empty(context.step, binary.path) or (selected and not ids)
        if binary.listed is not None and not optional:
            executed[binary.name] = count
    ledger.repeat_edited([one.repeatable for one in runs])
    return ledger.end(executed, listing=listing)


def _find(context: StepContext, ledger: Ledger) -> list["Binary"]:
    files = files_of(context)
    paths = files.find(context.step.globs)
    if missing := unmatched(files, context.step.globs, paths):
        raise StepError(f"no file matches {missing[0]!r} in {files.place}")
    if not paths:
        raise StepError("the globs that start with `!` leave no binary to run")
    short = {path: PurePosixPath(path).name.removesuffix(".exe") for path in paths}
    uses = Counter(short.values())
    return [
        Binary(context, ledger, files, path, name if uses[name] == 1 else path)
        for path, name in short.items()
    ]


@dataclass(eq=False)
class Binary:
    context: StepContext
    ledger: Ledger
    files: Files
    path: str
    name: str
    """What its tests' ids start with: its base name, or its path where two share that."""
    listed: list[str] | None = None
    flag_file_option: str = "--gtest_flagfile"

    def list_tests(self) -> list[str]:
        file = self.files.write(_LIST_FILE, "")
        try:
            listing, ended = self._list(f"--gtest_output=json:{file}")
            if ended.ok:
                listing.take_written(self._read(file))
            elif _LIST_FILE in listing.output.last():
                # A script may start the binary where that file is out of its reach.
                listing, ended = self._list()
        except InputError as error:
            self._cannot_list(str(error))
            return []
        if not ended.ok:
            self.ledger.exit_code = ended.code
            said = listing.output.last().splitlines()
            for line in said[:-1]:
                self.context.say(line)
            self._cannot_list(": ".join([ended.describe(), *said[-1:]]))
            return []
        self.listed = [f"{self.name}::{name}" for name in listing.names]
        if not self.listed:
            self.context.say(f"{self.name} lists no tests\n{listing.output.last()}".strip())
        return self.listed

    def start(self, launch: Launch) -> None:
        follower = Follower(launch, self.name, fail_fast=self._fails_fast())
        received = 0

        def take(data: bytes) -> None:
            nonlocal received
            follower.log_shift = self.context.log_offset - received
            received += len(data)
            self.context.write(data)
            follower.output.feed(data)
            self.ledger.flush()

        argv = [*self._command(), *self._filter(launch)]
        ended = self.context.execute(argv, env=_SETTINGS, output=take, stop=launch.overdue)
        follower.output.finish()
        refused = _NO_FLAG_FILE in follower.output.last() and not launch.results
        if refused and self.flag_file_option != "--flagfile":
            # A googletest built with Abseil has Abseil's option instead.
            self.flag_file_option = "--flagfile"
            self.start(launch)
        else:
            self._settle(launch, follower, ended)

    def _list(self, *options: str) -> tuple[Listing, Exit]:
        listing = Listing()
        argv = [*self._command(), "--gtest_list_tests", *options]
        ended = self.context.execute(argv, env=_SETTINGS, output=listing.output.feed)
        listing.output.finish()
        return listing, ended

    def _read(self, file: str) -> bytes:
        if self.context.step.on_device and self.context.lease:
            return self.context.lease.read(file) or b""
        with self.context.open(Path(file)) as opened:
            return opened.read()

    def _cannot_list(self, cause: str) -> None:
        if "Exec format error" in cause:
            cause += " (it is no program, or one for another architecture)"
        self.ledger.problem(Reason.STEP_FAILED, f"{self.name} could not list its tests: {cause}")

    def _settle(self, launch: Launch, follower: Follower, ended: Exit) -> None:
        if follower.stray_failure:
            said = " ".join(" ".join(follower.stray_failure).split())
            self.ledger.problem(Reason.STEP_FAILED, f"{self.name} failed outside any test: {said}")
        if launch.close(ended, lambda _: follower.output.last()):
            return
        waiting = [test for test in launch.tests or () if test not in launch.results]
        if not follower.complete:
            where = f"while setting up or tearing down {follower.suite}" if follower.suite else ""
            text = f"{self.name} ended {where or 'outside any test'}: {ended.describe()}"
            self.ledger.problem(Reason.INCOMPLETE, text)
            suite = f"{self.name}::{follower.suite}."
            launch.unreachable = {test for test in waiting if test.startswith(suite)}
            return
        self._skip_passed_over(launch, follower, waiting)
        explained = [1] if launch.any_failed or follower.stray_failure else []
        judge_exit(self.ledger, self.name, ended, explained, follower.output.findings)

    def _skip_passed_over(self, launch: Launch, follower: Follower, waiting: list[str]) -> None:
        """googletest prints nothing for these tests."""
        for test in waiting:
            if _is_disabled(test.removeprefix(f"{self.name}::")):
                why = "disabled"
            elif follower.before_suites and not follower.stray_failure:
                why = "the global test environment skipped it"
            else:
                continue
            launch.add(Case(id=test, status=CaseStatus.SKIPPED, message=why, group=self.name))

    def _command(self) -> list[str]:
        return [self.files.program(self.path), *self._arguments()]

    def _arguments(self) -> list[str]:
        # The brief printer does not say when a test begins.
        dropped = ["gtest_brief"]
        dropped += ["gtest_fail_fast"] if self.context.assignment.keep_going else []
        dropped += ["gtest_output"] if self.context.is_aside else []
        args = self.context.step.args
        return [arg for arg in args if not any(_is_flag(arg, flag) for flag in dropped)]

    def _filter(self, launch: Launch) -> list[str]:
        """It comes last, so it replaces the user's filter, which the listing has applied."""
        if launch.tests is None or launch.tests == self.listed:
            return []
        names = (test.removeprefix(f"{self.name}::") for test in launch.tests)
        option = f"--gtest_filter={as_filter(names)}"
        if len(option) <= _LONGEST_FILTER:
            return [option]
        return [f"{self.flag_file_option}={self.files.write('gtest-flags', option)}"]

    def _fails_fast(self) -> bool:
        step = self.context.step
        value = (self.context.device_env if step.on_device else self.context.env).get(
            "GTEST_FAIL_FAST", "0"
        )
        for arg in self._arguments():
            if _is_flag(arg, "gtest_fail_fast"):
                value = arg.partition("=")[2]
        return not value.startswith(("0", "f", "F"))


def as_filter(names: Iterable[str]) -> str:
    """A filter has no escapes, so its own separators can only be matched by a wildcard."""
    separators = str.maketrans(":-*", "???")
    return ":".join(name.translate(separators) for name in names)


def _is_flag(arg: str, name: str) -> bool:
    return arg.partition("=")[0] == f"--{name}"


def _is_disabled(name: str) -> bool:
    return any(part.startswith("DISABLED_") for part in name.replace(".", "/").split("/"))
