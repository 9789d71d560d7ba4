"""A run as JUnit XML, a suite for each job. What did not pass is a failure or an error."""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.report import CaseReport, Failure, JobReport, RunReport
from rigci.flows.wire.status import Status, Verdict
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.wording import one_line, printable, shorten

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: RunReport, cases: Mapping[int, Iterable[CaseReport]]) -> str:
    """`cases` holds each job's tests, by the job's id."""
    root = Element("testsuites", name=one_line(f"{report.repo} / {report.flow}"))
    root.extend([_suite(job, cases.get(job.id, ())) for job in report.jobs])
    for job in report.left_out:
        suite = SubElement(root, "testsuite", name=one_line(job.name))
        _outcome(_case(suite, job.name, "(job)"), "skipped", job.message, job.reason)
        _count(suite)
    if report.conflicts or (report.blocking and not _is_red(root)):
        suite = SubElement(root, "testsuite", name=one_line(report.flow))
        text = f"the run is {report.status}" + (f": {report.message}" if report.message else "")
        _outcome(_case(suite, report.flow, "(run)"), "error", text, report.reason or report.status)
        _count(suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(job: JobReport, cases: Iterable[CaseReport]) -> Element:
    suite = Element("testsuite", name=one_line(job.name))
    properties = SubElement(suite, "properties")
    facts = {"status": job.status, "target": digest.target(job), "url": job.url}
    flags = {"blocking": job.blocking, "virtual": job.virtual, "cached": job.cached}
    for name, value in (facts | {name: str(flag).lower() for name, flag in flags.items()}).items():
        SubElement(properties, "property", name=name, value=one_line(value))

    judged = {failure.test: failure for failure in job.failures if failure.test}
    for case in cases:
        _test(suite, job, case, judged.pop(case.id, None))
    for failure in job.failures:
        redone = failure.verdict == Verdict.INFRA and not failure.blocking
        if (not failure.test or failure.test in judged) and not redone:
            _judged(_case(suite, job.name, digest.subject(failure)), failure)

    if (job.status != Status.PASSED and not _is_red(suite)) or digest.untested(job):
        harmless = job.status == Status.SKIPPED and not job.blocking
        tag = "skipped" if harmless else "failure" if job.status == Status.FAILED else "error"
        text = job.message or f"the job is {job.status}"
        _outcome(_case(suite, job.name, "(job)"), tag, text, job.reason or job.status)
    elif suite.find("testcase") is None:
        _case(suite, job.name, "(job)")
    _count(suite)
    return suite


def _test(suite: Element, job: JobReport, case: CaseReport, failure: Failure | None) -> None:
    element = _case(suite, job.name, case.id)
    if case.duration is not None:
        element.set("time", f"{case.duration:.3f}")
    if case.file:
        element.set("file", one_line(case.file))
    if case.line:
        element.set("line", str(case.line))
    # A test that passes only alone has tries of both kinds, and still blocks.
    if failure and (failure.blocking or case.status == CaseStatus.FAILED):
        _judged(element, failure)
    elif case.status == CaseStatus.FAILED:
        _outcome(element, "failure", case.message, "failed")
    elif case.status == CaseStatus.FLAKY:
        _outcome(element, "flakyFailure", case.message, Verdict.FLAKY)
    elif case.status == CaseStatus.SKIPPED:
        SubElement(element, "skipped", message=one_line(case.message))


def _judged(case: Element, failure: Failure) -> None:
    tag = "error" if failure.verdict == Verdict.INFRA else "failure"
    if failure.verdict == Verdict.FLAKY and not failure.blocking:
        tag = "flakyFailure"
    text = f"{digest.explanation(failure)}\n\n{failure.verdict}: {failure.evidence}"
    _outcome(case, tag, text.strip(), failure.verdict)


def _case(suite: Element, classname: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=one_line(classname), name=one_line(name))


def _outcome(case: Element, tag: str, text: str, kind: str) -> None:
    text = printable(text)
    message = shorten(one_line(text.partition("\n")[0]), 300)
    SubElement(case, tag, message=message, type=str(kind)).text = text


def _is_red(element: Element) -> bool:
    return any(element.find(f".//{tag}") is not None for tag in ("failure", "error"))


def _count(element: Element) -> None:
    cases = element.findall(".//testcase")
    element.set("tests", str(len(cases)))
    for attribute, tag in _COUNTED.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    element.set("time", f"{sum(float(case.get('time', 0)) for case in cases):.3f}")
