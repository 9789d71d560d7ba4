"""JUnit XML, as pytest, googletest, Bazel, CTest, Surefire, jest, nextest and Catch2 write it."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from sys import intern

from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.results import report
from rigci.workers.results.report import Message, Origin, Reading, shorten
from rigci.workers.results.xmlstream import XmlError, XmlStream

_SUITES = {"testsuites", "testsuite"}
_ELEMENTS = {
    "failure": CaseStatus.FAILED,
    "error": CaseStatus.FAILED,
    "rerunFailure": CaseStatus.FAILED,
    "rerunError": CaseStatus.FAILED,
    "flakyFailure": CaseStatus.FLAKY,
    "flakyError": CaseStatus.FLAKY,
    "skipped": CaseStatus.SKIPPED,
}
_ATTRIBUTES = {
    **dict.fromkeys(("fail", "failed", "failure", "error", "errored"), CaseStatus.FAILED),
    **dict.fromkeys(
        ("timeout", "crashed", "aborted", "interrupted", "cancelled"), CaseStatus.FAILED
    ),
    **dict.fromkeys(("skip", "skipped", "notrun", "disabled", "ignored"), CaseStatus.SKIPPED),
    **dict.fromkeys(("suppressed", "filtered", "pending"), CaseStatus.SKIPPED),
}
_RANK = [CaseStatus.PASSED, CaseStatus.FLAKY, CaseStatus.SKIPPED, CaseStatus.FAILED]
# CTest fails for these, and yet writes them as skips.
_CTEST_NOT_RUN = {
    "Unable to find executable",
    "Required Files Missing",
    "Fixture dependency failed",
}
_PLACE = re.compile(r"^([^\s:]{1,500}\.\w{1,4}):(\d{1,9})(?::|$)", re.MULTILINE)
_NEVER_STARTED = re.compile(r"(?:1969-12-31|1970-01-01)T\d\d:\d[05]:00(?:\.000)?")
"""Time zero, in any zone. googletest writes the tests that its environment skips as completed."""
_MAY_FAIL = "TEST_CASE tagged with !mayfail"
"""Catch2 writes this skip beside each failure that it expects, also for `[!shouldfail]`."""
_MOST_PROBLEMS = 100


@dataclass(slots=True)
class _Suite:
    name: str
    claimed_failures: int
    first_case: int
    attributes: dict[str, str]
    origin: Origin
    has_suites: bool = False
    failures: int = 0
    """Failures found inside it, or already reported as missing."""


@dataclass(slots=True)
class _OpenCase:
    attributes: dict[str, str]
    depth: int
    file: str
    status: CaseStatus = CaseStatus.PASSED
    failures: int = 0
    may_fail: bool = False
    explained: bool = False
    """Some result element had text, so the test's output is not needed as its message."""
    messages: list[str] = field(default_factory=list)
    output: str = ""


class JunitReader:
    """`head` is the start of the document. A Bazel `target` prefixes the ids."""

    def __init__(self, head: bytes, target: str = "") -> None:
        self.fault = ""
        self._stream = XmlStream(head, self._start, self._end, self._text)
        self._target = target
        self._cases: list[Case] = []
        self._origins: list[Origin] = []
        self._problems: list[str] = []
        self._suites: list[_Suite] = []
        self._case: _OpenCase | None = None
        self._recognised = False
        self._interrupted = False
        self._depth = 0
        self._body: Message | None = None
        self._body_depth = 0
        self._body_attributes: dict[str, str] = {}

    def feed(self, data: bytes, *, final: bool = False) -> None:
        if self.fault:
            return
        try:
            self._stream.feed(data, final=final)
        except XmlError as error:
            self.fault = str(error)

    def finish(self) -> Reading | None:
        self.feed(b"", final=True)
        if not self._recognised:
            return None
        if self._case and self._case.status is CaseStatus.FAILED:
            self._add(self._case)
        counts = Counts.of(case.status for case in self._cases)
        gaps = [self.fault] if self.fault else []
        if self._interrupted:
            gaps.append("a <testcase> has no name and no result, so the run was interrupted")
        return Reading(
            format="junit",
            cases=self._cases,
            origins=self._origins,
            groups={self._target: counts} if self._target else {},
            complete=not gaps,
            problems=(*gaps, *self._problems[:_MOST_PROBLEMS]),
        )

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self._depth += 1
        if self._depth > report.XML_DEPTH:
            raise XmlError(f"elements are nested over {report.XML_DEPTH} deep")
        if self._depth == 1 and tag not in _SUITES:
            raise XmlError(f"its root is <{tag[:80]}>, not <testsuites> or <testsuite>")
        self._recognised = True
        if self._body:
            return
        if tag in _ELEMENTS or tag in ("system-out", "system-err"):
            self._body, self._body_depth = Message(), self._depth
            self._body_attributes = attributes
            if self._case and tag in _ELEMENTS:
                _note_result(self._case, _ELEMENTS[tag], attributes)
        elif self._case:
            return
        elif tag == "testcase":
            self._open_case(attributes)
        elif tag in _SUITES:
            self._open_suite(tag, attributes)

    def _text(self, text: str) -> None:
        if self._body:
            self._body.add(text)

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if self._body:
            if self._depth == self._body_depth:
                self._close_body(tag, str(self._body))
                self._body = None
        elif self._case:
            if self._depth == self._case.depth:
                if _is_unfinished(self._case):
                    self._interrupted = True
                else:
                    self._add(self._case)
                self._case = None
        elif tag in _SUITES:
            self._close_suite()
        self._depth -= 1

    def _open_suite(self, tag: str, attributes: dict[str, str]) -> None:
        name = attributes.get("name", "")
        path = [name.strip()[:200]] if tag == "testsuite" else []
        if self._suites:
            self._suites[-1].has_suites = True
            path.insert(0, self._suites[-1].origin.suite)
        origin = Origin(" > ".join(filter(None, path)), attributes.get("file", ""))
        claimed = sum(_whole(attributes.get(key)) or 0 for key in ("failures", "errors"))
        self._suites.append(_Suite(name, claimed, len(self._cases), attributes, origin))

    def _open_case(self, attributes: dict[str, str]) -> None:
        if len(self._cases) >= report.REPORT_CASES:
            raise XmlError(f"it has over {report.REPORT_CASES:,} cases; the rest was not read")
        case = self._case = _OpenCase(attributes, self._depth, attributes.get("file", ""))
        for key in ("status", "result"):
            if key in attributes and (status := _ATTRIBUTES.get(attributes[key].lower())):
                case.status = max(case.status, status, key=_RANK.index)
        if _is_passed_over(attributes) and case.status is CaseStatus.PASSED:
            case.status = CaseStatus.SKIPPED

    def _close_body(self, tag: str, body: str) -> None:
        headline = self._body_attributes.get("message", "").strip()
        message = body if headline[:200] in body else f"{headline}\n{body}".strip()
        suite = self._suites[-1]
        if self._case and tag in _ELEMENTS:
            self._case.explained |= bool(body)
            if len(self._case.messages) < _MOST_PROBLEMS:
                self._case.messages.append(message)
        elif self._case:
            self._case.output = shorten(f"{self._case.output}\n{body}".strip())
        elif _ELEMENTS.get(tag) is CaseStatus.FAILED:
            suite.failures += 1
            self._problems.append(f"suite {suite.name!r} failed outside any test: {message[:500]}")
        elif tag == "system-out" and len(self._cases) == suite.first_case + 1:
            # For a test that wrote no XML, Bazel makes one case and puts the log beside it.
            only = self._cases[-1]
            if only.status is CaseStatus.FAILED and "\n" not in only.message:
                self._cases[-1] = replace(only, message=shorten(f"{only.message}\n{body}".strip()))

    def _add(self, case: _OpenCase) -> None:
        origin = self._suites[-1].origin
        # A failure's own `file` is left out: an origin must not depend on the result.
        self._origins.append(origin._replace(file=case.file) if case.file else origin)
        self._cases.append(self._close_case(case))

    def _close_case(self, case: _OpenCase) -> Case:
        attributes = case.attributes
        file, line = attributes.get("file"), _whole(attributes.get("line"))
        message = "\n\n".join(case.messages)
        if case.may_fail:
            case.status = CaseStatus.SKIPPED
            # Node counts these among the failures of its header, and Catch2 does not.
            self._suites[-1].failures += 0 if _is_catch2(self._suites[-1]) else case.failures
        if case.status is CaseStatus.FAILED:
            self._suites[-1].failures += max(case.failures, 1)
            if not case.explained:
                message = f"{message}\n{case.output}"
            if not file and (place := _PLACE.search(message)):
                file, line = place[1], int(place[2])
        return Case(
            id=self._id(attributes),
            status=case.status,
            duration=_seconds(attributes.get("time")),
            message=shorten(message.strip()),
            file=intern(file) if file else None,
            line=line,
            group=self._target,
        )

    def _id(self, attributes: dict[str, str]) -> str:
        name = attributes.get("name", "").strip()
        owner = attributes.get("classname", "").strip()
        if not owner and self._suites[-1].name != "pytest":
            owner = self._suites[-1].name.strip()
        if not name or name == owner or not owner or name.startswith(f"{owner}."):
            name = name or owner or "(unnamed)"
        else:
            name = f"{owner}.{name}"
        if not self._target:
            return name
        whole_target = name.partition("_shard_")[0] == self._target.lstrip("/:").replace(":", "/")
        return self._target if whole_target else f"{self._target}::{name}"

    def _close_suite(self) -> None:
        suite = self._suites.pop()
        if not suite.has_suites:
            self._fold_tries(suite)
        # Catch2 counts failed assertions, and writes only the first of each case.
        if suite.claimed_failures > suite.failures and not (suite.failures and _is_catch2(suite)):
            self._problems.append(
                f"the header of {suite.name or 'the report'} counts {suite.claimed_failures} "
                f"failed, but its cases show {suite.failures}"
            )
        if self._suites:
            self._suites[-1].failures += max(suite.failures, suite.claimed_failures)

    def _fold_tries(self, suite: _Suite) -> None:
        """A rerun plugin writes a case for each try, which the header does not count."""
        cases = self._cases[suite.first_case :]
        claimed = _whole(suite.attributes.get("tests"))
        if claimed is None or len({case.id for case in cases}) == len(cases):
            return
        tries: defaultdict[tuple[str, Origin], list[Case]] = defaultdict(list)
        for case, origin in zip(cases, self._origins[suite.first_case :], strict=True):
            tries[case.id, origin].append(case)
        if suite.name == "pytest" or (self._suites and self._suites[0].name == "pytest tests"):
            # Its header also counts subtests, and a failed teardown is a case of its own.
            split = any(case.message.startswith("failed on teardown") for case in cases)
            if claimed == len(cases) and not split:
                return
        elif claimed != len(tries):
            return
        last_failed = sum(each[-1].status is CaseStatus.FAILED for each in tries.values())
        forgiven = "failures" in suite.attributes and suite.claimed_failures == last_failed
        self._cases[suite.first_case :] = [_outcome(each, forgiven) for each in tries.values()]
        self._origins[suite.first_case :] = [origin for _, origin in tries]


def _outcome(tries: list[Case], forgiven: bool) -> Case:
    """pytest leaves an earlier try empty. A failed one stands, unless the header forgives it."""
    last = tries[-1]
    failures = [case for case in tries if case.status is CaseStatus.FAILED]
    message = shorten("\n\n".join(dict.fromkeys(case.message for case in failures)))
    if failures and not (forgiven and last.status is CaseStatus.PASSED):
        return replace(failures[0], message=message)
    if last.status is CaseStatus.PASSED and any(
        case.status is not CaseStatus.SKIPPED for case in tries[:-1]
    ):
        return replace(last, status=CaseStatus.FLAKY, message=message or "passed on a rerun")
    return last


def _is_catch2(suite: _Suite) -> bool:
    return suite.attributes.get("hostname") == "tbd"


def _is_unfinished(case: _OpenCase) -> bool:
    """pytest names a case only once it has a result."""
    return case.status is CaseStatus.PASSED and case.attributes.keys() <= {"time"}


def _is_passed_over(attributes: dict[str, str]) -> bool:
    if attributes.get("result") == "completed":
        return bool(_NEVER_STARTED.fullmatch(attributes.get("timestamp", "")))
    return attributes.get("skipped") == "true"


def _note_result(case: _OpenCase, status: CaseStatus, attributes: dict[str, str]) -> None:
    if case.attributes.get("status") == "notrun" and attributes.get("message") in _CTEST_NOT_RUN:
        status = CaseStatus.FAILED
    case.status = max(case.status, status, key=_RANK.index)
    if status is CaseStatus.SKIPPED:
        case.may_fail |= attributes.get("message") == _MAY_FAIL or attributes.get("type") == "todo"
    case.failures += status is CaseStatus.FAILED
    if "file" in attributes and "file" not in case.attributes:
        case.attributes.update(file=attributes["file"], line=attributes.get("line", ""))


def _whole(text: str | None) -> int | None:
    digits = (text or "").strip()
    return min(int(digits[:18]), 2**31 - 1) if digits.isdecimal() else None


def _seconds(text: str | None) -> float | None:
    if not text:
        return None
    # Surefire groups thousands with commas; some locales write a decimal comma.
    try:
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
