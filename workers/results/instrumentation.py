"""What Android's `am instrument -r` prints: bundles of keys, each closed by a code."""

import re
from collections.abc import Callable
from typing import ClassVar

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.workers.results.report import Message, Reading
from rigci.workers.results.search import finder

_KEY = re.compile(r"INSTRUMENTATION_(?:STATUS|RESULT): ([^=]*)=(.*)")
_CODE = re.compile(r"INSTRUMENTATION_(STATUS_)?CODE: (-?\d{1,10})\s*$")
_REFUSAL = re.compile(
    r"(?:onError: \S+ message=|android\.util\.AndroidException: )?"
    r"INSTRUMENTATION_(FAILED|ABORTED): (.*)"
)
_COUNT = re.compile(r"[0-9]{1,9}")
_READ_KEYS = ("class", "test", "numtests", "stack", "stream", "Error", "shortMsg", "longMsg")
_STARTED, _IN_PROGRESS, _RESULT_OK = 1, 2, -1
_STATUSES = {0: CaseStatus.PASSED, -3: CaseStatus.SKIPPED, -4: CaseStatus.SKIPPED}
_CLASS_FAILURE = re.compile(r"^\d+\) ([\w$]+(?:\.[\w$]+)+)\n((?:.+\n)*?)(?=\d+\) |$)", re.MULTILINE)
_FATAL = "Fatal exception when running tests"
_NO_RESULT = "This test started and has no result"


class Session:
    """One `am instrument`. A result with no `#` in its id is that of a whole class."""

    def __init__(
        self, end: Callable[[Case], None], begin: Callable[[str], None] = lambda _: None
    ) -> None:
        self.running: dict[str, None] = {}
        """The tests that have begun and not ended. Some runners have several at once."""
        self.over = False
        self.cut = ""
        """Why it was over before its runner had finished."""
        self.crash_is_known = False
        """The runner has given the exception that ended the app."""
        self.system_crashed = False
        self.problems: list[str] = []
        self.missing = 0
        """How many of the tests that the runner announced have no result."""
        self._begin, self._end = begin, end
        self._values: dict[str, Message] = {}
        self._value: Message | None = None
        self._announced = False
        self._whole_classes: set[str] = set()
        self._failed: set[str] = set()
        self._ended: set[str] = set()

    def read(self, line: str) -> None:
        if self.over:
            return
        if key := _KEY.match(line):
            self._value = Message() if key[1] in _READ_KEYS else None
            if self._value is not None:
                self._values[key[1]] = self._value
                self._value.add_line(key[2])
        elif code := _CODE.match(line):
            values = {name: str(value) for name, value in self._values.items()}
            self._values, self._value = {}, None
            (self._status if code[1] else self._result)(int(code[2]), values)
        elif refusal := _REFUSAL.match(line):
            self.system_crashed = refusal[1] == "ABORTED"
            why = refusal[2] if self.system_crashed else f"{refusal[2]} could not be started"
            self.over, self.cut = True, self.cut or why
        elif self._value is not None:
            self._value.add_line(line)

    def skim(self, text: str) -> None:
        if self._value is not None:
            self._value.add_lines(text)

    def _status(self, code: int, values: dict[str, str]) -> None:
        stack, crashed = (
            values.get("stack", ""),
            "Process crashed " in values.get("stream", "")[:20],
        )
        self.crash_is_known |= crashed
        if code == _IN_PROGRESS or not {"class", "test"} <= values.keys():
            # Tests send bundles of their own, with any code.
            self.cut = self.cut or values.get("Error", "")
            self.problems += [f"the app crashed before any test: {stack}"] if crashed else []
            return
        name = values["test"].replace("\n", "\\n")
        test = values["class"] if name == "null" else f"{values['class']}#{name}"
        if not self._announced and _COUNT.fullmatch(count := values.get("numtests", "")):
            self._announced, self.missing = True, int(count)
        if test not in self.running and (code == _STARTED or test not in self._ended):
            self.running[test] = None
            self._begin(test)
        if code == _STARTED:
            return
        if test in self.running:
            self._finish(test, _STATUSES.get(code, CaseStatus.FAILED), stack)
        elif code not in _STATUSES and (crashed or test not in self._failed):
            # The runner puts a crash between two tests down to the earlier one.
            self.problems.append(f"a failure after {test} had ended: {stack}")

    def _finish(self, test: str, status: CaseStatus, message: str) -> None:
        self.running.pop(test, None)
        self._ended.add(test)
        self.missing = max(self.missing - 1, 0)
        if "#" not in test:
            self._whole_classes.add(test)
        if status is CaseStatus.FAILED:
            self._failed.add(test)
        self._end(Case(id=test, status=status, message=message))

    def _result(self, code: int, values: dict[str, str]) -> None:
        self.over, summary = True, values.get("stream", "")
        if why := values.get("longMsg") or values.get("shortMsg"):
            self.cut = why
        elif _FATAL in summary[:200]:
            self.cut = summary
        elif code != _RESULT_OK:
            self.cut = self.cut or f"the runner ended with the code {code}"
        elif re.search(r"^FAILURES!!!$", summary, re.MULTILINE) and not self.running:
            # Older runners tell of a class's failed set-up only here.
            for name, stack in _CLASS_FAILURE.findall(summary):
                if name not in self._failed:
                    self._finish(name, CaseStatus.FAILED, stack.strip())
            if not self._failed:
                self.problems.append(f"the runner counts failures that name no test: {summary}")
        if self._whole_classes and not self.cut:
            self.missing = 0  # One result stands for all the tests of such a class.


class Instrumentation:
    CUES: ClassVar[tuple[str, ...]] = ("INSTRUMENTATION_",)

    def __init__(self) -> None:
        self.running = False
        self.named = 0
        self._readings: list[Reading] = []
        self._cases: list[Case] = []
        self._session = Session(self._add)
        self._was_cut = False

    def read(self, line: str) -> None:
        if self.running or self._opens(line):
            self.running = True
            self._session.read(line)
            if self._session.over:
                self._close()

    def must_read(self, text: str) -> bool:
        return not self.running and finder("INSTRUMENTATION_")(text)

    def skim(self, text: str) -> None:
        self._session.skim(text)

    def finish(self) -> list[Reading]:
        if self.running:
            self._close()
        return self._readings

    def _opens(self, line: str) -> bool:
        # `am` gives a refusal up to three times.
        refusal = _REFUSAL.match(line) and not self._was_cut
        return bool(refusal or _KEY.match(line) or _CODE.match(line))

    def _add(self, case: Case) -> None:
        self._cases.append(case)
        self.named += 1

    def _close(self) -> None:
        session = self._session
        cut = session.cut or ("" if session.over else "the output ends before the run does")
        for test in session.running:
            message = f"{_NO_RESULT}: {cut}" if cut else _NO_RESULT
            self._add(Case(id=test, status=CaseStatus.FAILED, message=message))
        if not cut and session.missing > len(session.running):
            cut = f"the runner announced {session.missing} more tests than it reported"
        problems = (*session.problems, *([cut] if cut else []))
        self._readings.append(
            Reading(
                format="instrumentation", cases=self._cases, complete=not cut, problems=problems
            )
        )
        self.running, self._was_cut = False, bool(session.cut)
        self._cases, self._session = [], Session(self._add)
