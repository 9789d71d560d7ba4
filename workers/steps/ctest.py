"""The `ctest` step: a CMake build folder's tests, and the cases of its googletest binaries."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import Reach
from rigci.workers.results.gtest import UNFINISHED, Gtest, find_mark
from rigci.workers.results.report import Message, Reading, merge
from rigci.workers.results.twins import worst_of_each
from rigci.workers.steps.context import StepContext, StepEnd
from rigci.workers.steps.gtest import Listing, as_filter
from rigci.workers.steps.suites.ctestfile import BY_NUMBER, Catalogue, Test
from rigci.workers.steps.suites.files import HostFiles
from rigci.workers.steps.suites.launch import Launch, ManagedRun, take_share
from rigci.workers.steps.suites.ledger import Ledger, Output, judge_exit, may_be_empty, some
from rigci.workers.steps.suites.reports import CTEST_ENDS

_START = re.compile(r" +Start +(\d{1,9}): ")
_PRINTED = re.compile(r"(\d{1,9}):(?: (.*))?")
_RESULT = re.compile(r" *(?:\d+/\d+ +)?(?:Test|MemCheck) +#(\d{1,9}): (.*)")
_END = re.compile(r"\.*(?P<signal>[^.*]*?)(?:   Passed|\*\*\*(?P<word>Not Run|\w+):?)(?P<rest>.*)")
_SECONDS = re.compile(r" *(\d+\.\d\d) sec$")
_LAST_OF_HEADING = "Test timeout computed to be: "
_NO_FIXTURE = "Failed test dependencies:"

_SETTINGS = {"GTEST_BRIEF": "0", "CTEST_OUTPUT_ON_FAILURE": "0", "CTEST_PROGRESS_OUTPUT": "0"}
_OF_OUTPUT = ("-Q", "--quiet", "--output-on-failure", "--progress")
_STOP = "--stop-on-failure"
_TESTS_FAILED = 8
_LONGEST_FILTER = 30_000
"""What a variable may hold on Windows."""


@dataclass
class Execution:
    """One test, from its start to CTest's word on it."""

    test: Test
    offset: int
    status: CaseStatus = CaseStatus.FAILED
    seconds: float | None = None
    cause: str = ""
    ended_itself: bool = False
    """It neither crashed nor timed out."""
    started: bool = False
    remark: str = ""
    """The last that CTest itself said, which is why a test did not start."""
    output: Message = field(default_factory=Message)
    gtest: Gtest = field(default_factory=Gtest)
    announced: int = 0
    offsets: dict[str, int] = field(default_factory=dict)
    """Where each of googletest's cases began."""

    def read(self, text: str, offset: int) -> None:
        if not self.started:
            self.started = text.startswith(_LAST_OF_HEADING)
            return
        self.output.add_line(text)
        self.gtest.read(text)
        if mark := find_mark(text):
            self.announced += mark.announced or 0
            if mark.kind == "RUN":
                self.offsets[mark.rest] = offset

    def end(self, line: str) -> bool:
        if not (found := _END.search(line.removeprefix(self.test.name).lstrip())):
            return False
        word, timed = found["word"], _SECONDS.search(found["rest"])
        detail = found["signal"].strip() or _SECONDS.sub("", found["rest"]).strip()
        self.seconds = float(timed[1]) if timed else None
        self.ended_itself = word not in ("Exception", "Timeout")
        if not word:
            self.status = CaseStatus.PASSED
        elif word == "Skipped" or detail == "(Disabled)":
            self.status, self.cause = CaseStatus.SKIPPED, "disabled" if detail else ""
        elif word == "Not Run":
            self.cause = f"not run: {self.remark}"
        elif word == "Exception":
            how = CTEST_ENDS.get(detail) or CTEST_ENDS.get(detail.upper(), detail)
            self.cause = f"the test did not finish: {how}"
        elif word == "Failed" and self.test.properties.get("WILL_FAIL"):
            self.cause = "it succeeded, but WILL_FAIL expects it to fail"
        else:
            self.cause = detail or CTEST_ENDS.get(word, word)
        return True

    def as_case(self) -> Case:
        said = "" if self.status is CaseStatus.PASSED else f"{self.cause}\n{self.output}".strip()
        return Case(id=self.test.id, status=self.status, duration=self.seconds, message=said)


class Console:
    """Follows `ctest -V`, which puts a test's number before each line that the test prints."""

    def __init__(
        self, catalogue: Catalogue, launch: Launch, ended: Callable[[Execution], None]
    ) -> None:
        self.output = Output(self._follow)
        self.log_shift = 0
        self.running: dict[str, Execution] = {}
        self.any_failed = False
        self._catalogue = catalogue
        self._launch = launch
        self._ended = ended
        self._latest: Execution | None = None
        self._previous = ""

    def _follow(self, text: str, offset: int) -> None:
        offset = max(offset + self.log_shift, 0)
        # On Windows, the name of a crash may end the line.
        text = self._previous = self._previous + text if text.startswith("***Exc") else text
        if (printed := _PRINTED.fullmatch(text.rstrip())) and printed[1] in self.running:
            self.running[printed[1]].read(
                self._catalogue.as_if_built_here(printed[2] or ""), offset
            )
        elif (start := _START.match(text)) and self._names(start[1], text[start.end() :]):
            test = self._catalogue.by_number[int(start[1])]
            self._latest = self.running[start[1]] = Execution(test, offset)
            self._launch.begin(Case(id=test.id, status=CaseStatus.FAILED), offset, start[1])
        elif (result := _RESULT.fullmatch(text.rstrip())) and result[1] in self.running:
            if self.running[result[1]].end(result[2]):
                execution = self.running.pop(result[1])
                self.any_failed |= execution.status is CaseStatus.FAILED
                self._ended(execution)
        elif self._latest and text.strip():
            self._latest.remark = text.strip()

    def _names(self, number: str, name: str) -> bool:
        """A preset can have CTest print a failed test's output bare, and that may be a CTest's."""
        test = self._catalogue.by_number.get(int(number))
        return test is not None and test.name.split() == name.split()


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    ctest = CTest(context, ledger)
    catalogue, selected = ctest.catalogue, context.selected
    asked = {id: holder for id in selected or catalogue.tests if (holder := catalogue.holder(id))}
    mine, listing = take_share(context, {holder.id for holder in asked.values()})
    tests = [id for id, holder in asked.items() if holder.id in mine]
    if context.assignment.spec.selection.list_only:
        return ledger.end_with_list(ctest.with_cases(tests), listing)
    managed = ManagedRun(context, ledger, ctest.start)
    executed = {"": managed.run(tests)}
    if ctest.cut:
        ledger.note_reach(Reach.STOPPED, some(list(ctest.cut.values())))
    ledger.repeat_edited([managed.repeatable])
    executed |= {name: 0 for name in ctest.empty if not may_be_empty(context.step, name)}
    if selected:
        executed = {name: count for name, count in executed.items() if count}
    return ledger.end({} if context.step.allow_empty is True else executed, listing=listing)


class CTest:
    def __init__(self, context: StepContext, ledger: Ledger) -> None:
        dropped = (*_OF_OUTPUT, _STOP) if context.assignment.keep_going else _OF_OUTPUT
        self.catalogue = Catalogue(context, [a for a in context.step.args if a not in dropped])
        self.cut: dict[Test, str] = {}
        """In words, what a failure kept from running when each test was last tried."""
        self.empty: set[str] = set()
        """The googletest binaries that executed none of their cases."""
        self._context = context
        self._ledger = ledger
        self._done: dict[Test, dict[str, CaseStatus]] = {}
        """For a binary that crashed and is yet to be resumed, the cases that it has run."""
        self._troubled: set[Test] = set()
        """Fixtures that have failed. Their results count even where nobody asked for them."""

    def with_cases(self, ids: Sequence[str]) -> Iterable[str]:
        for id in ids:
            yield id
            test = self.catalogue.tests.get(id)
            if not test or test.is_one_case or test.has_own_rule or test.properties.get("DISABLED"):
                continue
            if self.catalogue.runs_googletest(test):
                yield from (f"{id}::{name}" for name in self._list_cases(test))

    def start(self, launch: Launch) -> None:
        wanted: dict[Test, set[str]] = defaultdict(set)
        owed = dict.fromkeys(launch.tests or ())
        for id in owed:
            if test := self.catalogue.holder(id):
                wanted[test].add(id)
        # A filter reaches every test of a CTest, so each that has one needs a CTest of its own.
        batches: dict[tuple[str, Test | None], list[Test]] = defaultdict(list)
        for test, ids in wanted.items():
            only = self._filter(test, ids)
            batches[only, test if only else None].append(test)
        for (only, _), tests in batches.items():
            if not (launch.halted or self._context.stop()):
                self._execute(launch, {test: wanted[test] for test in tests}, only, owed)
        launch.tests = list(owed)

    def _list_cases(self, test: Test) -> Iterable[str]:
        listing = Listing()
        env = dict(one.partition("=")[::2] for one in test.many("ENVIRONMENT"))
        argv = ["cmake", "-E", "chdir", test.folder, *test.command, "--gtest_list_tests"]
        ended = self._context.execute(argv, env=env, output=listing.output.feed)
        listing.output.finish()
        if ended.ok:
            return listing.names
        # It may need its fixture, or more of its properties. Only running it shows its cases then.
        ManagedRun(self._context, self._ledger, self.start).run([test.id])
        return ()

    def _filter(self, test: Test, ids: set[str]) -> str:
        """For googletest, to resume a binary or to run some of its cases."""
        if test.id not in ids:
            only = as_filter(sorted(id.removeprefix(f"{test.id}::") for id in ids))
            gtests = list(filter(self.catalogue.runs_googletest, self.catalogue.with_needs([test])))
            return only if gtests == [test] and len(only) < _LONGEST_FILTER else ""
        if not (done := self._done.get(test)):
            return ""
        if len(names := as_filter(done)) > _LONGEST_FILTER:
            names = as_filter(name for name in done if done[name] is CaseStatus.FAILED)
        own = self._context.env.get("GTEST_FILTER") or "*"
        return f"{own}{':' if '-' in own else '-'}{names}"

    def _command(self, tests: Iterable[Test]) -> list[str]:
        context = self._context
        numbers = ",".join(str(test.number) for test in self.catalogue.with_needs(tests))
        # No range, and then single tests. CTest drops the file's last character.
        file = HostFiles(context).write("ctest-tests", f"0,0,0,{numbers}\n")
        # The list has applied it, and it would override the numbers.
        argv = [word for word in self.catalogue.command if word != "--rerun-failed"]
        if context.step.test_timeout:
            argv += ["--timeout", f"{context.step.test_timeout:f}"]
        if context.is_aside and "--output-junit" in argv:
            argv += ["--output-junit", str(context.scratch / "ctest.xml")]
        return [*argv, "-V", *BY_NUMBER, file]

    def _execute(
        self, launch: Launch, wanted: dict[Test, set[str]], only: str, owed: dict[str, None]
    ) -> None:
        context, received = self._context, 0

        def settle(execution: Execution) -> None:
            self._settle(launch, execution, wanted.get(execution.test, set()), owed)

        console = Console(self.catalogue, launch, settle)

        def take(data: bytes) -> None:
            nonlocal received
            console.log_shift = context.log_offset - received
            received += len(data)
            context.write(data)
            # What follows a carriage return has no number before it.
            console.output.feed(data.replace(b"\r", b" "))
            self._ledger.flush()

        env = {**_SETTINGS, "GTEST_FILTER": only} if only else _SETTINGS
        ended = context.execute(self._command(wanted), env=env, output=take)
        console.output.finish()
        launch.halted = console.any_failed and _STOP in self.catalogue.command
        if not launch.close(ended, lambda lane: str(console.running[lane].output)):
            judge_exit(self._ledger, "ctest", ended, [_TESTS_FAILED] * console.any_failed, [])
        launch.running.clear()

    def _settle(
        self, launch: Launch, execution: Execution, ids: set[str], owed: dict[str, None]
    ) -> None:
        """Record what `ids` ask of a test, and bring the list of what is `owed` up to date."""
        test, lane = execution.test, str(execution.test.number)
        begun, self._context.running = launch.running.pop(lane), ""
        whole: Case | None = execution.as_case()
        if ids:
            self.cut.pop(test, None)
            if execution.remark.startswith(_NO_FIXTURE) and not execution.started:
                self.cut[test] = test.id
        reading = self._reading(execution) if ids else None
        if reading and test.is_one_case:
            whole = _as_one(execution, reading)
        elif reading:
            whole = self._settle_cases(launch, execution, reading, ids, owed)
        failed = whole is not None and whole.status is CaseStatus.FAILED
        if not failed and (reading is None or reading.complete):
            # These are cases that it does not have.
            for id in ids - launch.results.keys() - {test.id}:
                owed.pop(id, None)
        if failed and test.serves:
            self._troubled.add(test)
        if whole and (test.id in ids or (failed and ids) or test in self._troubled):
            _allow_mending(launch, whole)
            launch.add(whole, alone=begun.alone, log_offset=begun.log_offset)

    def _reading(self, execution: Execution) -> Reading | None:
        """googletest's account of the test, if it gives one that can stand for CTest's."""
        readings = [] if execution.test.has_own_rule else execution.gtest.finish()
        if not (readings and (execution.announced or readings[0].complete)):
            return None
        reading = merge(readings)
        if reading.unnamed.executed:
            return None
        # Another program may well expect a failure of the binary that it starts.
        differs = execution.status is not CaseStatus.FAILED and not _is_sound(reading)
        if differs and not self.catalogue.runs_googletest(execution.test, directly=True):
            return None
        return reading

    def _settle_cases(
        self,
        launch: Launch,
        execution: Execution,
        reading: Reading,
        ids: set[str],
        owed: dict[str, None],
    ) -> Case | None:
        """Record a binary's cases. It has a result of its own unless they explain its failure."""
        test, lane = execution.test, str(execution.test.number)
        done = self._done.pop(test, {})
        fresh = [case for case in worst_of_each(reading.cases).values() if case.id not in done]
        for case in fresh:
            id, offset = f"{test.id}::{case.id}", execution.offsets.get(case.id, execution.offset)
            if test.id in ids or id in ids:
                case = replace(_with_cause(case, execution), id=id, group=test.id)
                _allow_mending(launch, case)
                launch.begin(case, offset, lane)
                launch.end(case, lane)
                owed[id] = None
        if reading.counts.failed and "--gtest_fail_fast" in test.command:
            self.cut[test] = f"the rest of {test.id}"
        crashed = any(case.message.startswith(UNFINISHED) for case in fresh)
        if crashed and test.id in ids and len(reading.cases) != execution.announced:
            self._done[test] = done | {case.id: case.status for case in fresh}
            return None
        if crashed or _is_explained(execution, reading) or (done and _passed(execution, reading)):
            owed.pop(test.id, None)
            return None
        if not reading.complete:
            self.cut[test] = f"the rest of {test.id}"
        whole = replace(_judged(execution, reading), group=test.id)
        if whole.status is CaseStatus.SKIPPED and test.gtest_filter is None and test.id in ids:
            self.empty.add(test.id)
        return whole


def _allow_mending(launch: Launch, case: Case) -> None:
    """Within one CTest only `--repeat` runs a test again, and a pass then shows it to be flaky."""
    if case.status is CaseStatus.PASSED and launch.results.get(case.id) is CaseStatus.FAILED:
        del launch.results[case.id]


def _is_sound(reading: Reading) -> bool:
    return reading.complete and not reading.problems and not reading.counts.failed


def _passed(execution: Execution, reading: Reading) -> bool:
    return execution.status is not CaseStatus.FAILED and _is_sound(reading)


def _is_explained(execution: Execution, reading: Reading) -> bool:
    """Whether failed cases are all that is wrong with it."""
    plain = execution.cause in ("", CTEST_ENDS["Failed"])
    return bool(reading.counts.failed) and plain and reading.complete and not reading.problems


def _judged(execution: Execution, reading: Reading) -> Case:
    """CTest passes a binary that exits with 0, even if it ran nothing or stopped half-way."""
    whole = execution.as_case()
    if not _passed(execution, reading):
        said = "\n".join([execution.cause, *reading.problems, str(execution.output)]).strip()
        return replace(whole, status=CaseStatus.FAILED, message=said)
    if reading.counts.executed:
        return whole
    said = reading.cases[0].message if len(reading.cases) == 1 else ""
    return replace(whole, status=CaseStatus.SKIPPED, message=said or "it executed no case")


def _as_one(execution: Execution, reading: Reading) -> Case:
    crashed = any(case.message.startswith(UNFINISHED) for case in reading.cases)
    if len(reading.cases) == 1 and (crashed or _is_explained(execution, reading)):
        case = _with_cause(reading.cases[0], execution)
        return replace(case, id=execution.test.id, group="", duration=execution.seconds)
    return _judged(execution, reading)


def _with_cause(case: Case, execution: Execution) -> Case:
    if not case.message.startswith(UNFINISHED):
        return case
    cause = execution.cause or "exit code 0"
    cause = f"the test did not finish: {cause}" if execution.ended_itself else cause
    said = case.message.removeprefix(UNFINISHED)
    return replace(case, message=f"{cause}\nLast output:{said}" if said else cause)
