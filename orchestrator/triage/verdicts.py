"""From triage's decision to a job's judgement, and to what is remembered of its tests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rigci.flows.excerpts import shorten
from rigci.flows.wire.cases import CaseStatus, Counts
from rigci.flows.wire.report import Failure, Findings, GroupCounts
from rigci.flows.wire.status import Reason, Status, Verdict, worst
from rigci.orchestrator.model.records import Attempt, Judgement
from rigci.orchestrator.model.triage import Hardware
from rigci.orchestrator.store.rollups import Sample
from rigci.orchestrator.triage.results import Reading, Tested, absent_tests, hardware_of
from rigci.orchestrator.triage.rules.causes import symptom, without_name
from rigci.orchestrator.triage.rules.decide import Decision
from rigci.orchestrator.triage.rules.facts import Result

_MILD_TO_GRAVE = (CaseStatus.SKIPPED, CaseStatus.PASSED, CaseStatus.FLAKY, CaseStatus.FAILED)
_ROOM = 2_000_000
"""Characters for a job's whole messages. Each report and page of its run reads them all."""
_SHORT = 800


def settled(reading: Reading, failures: Sequence[Failure] = ()) -> dict[tuple[int, str], Tested]:
    """Each test of each step once, with its verdict deciding between failed and flaky."""
    verdicts = {(failure.step, failure.test): failure.verdict for failure in failures}
    found: dict[tuple[int, str], Tested] = {}
    for one in reading.tested:
        key = (one.first.step, one.first.test)
        if verdict := verdicts.get((reading.step_name(one.first.step), one.first.test)):
            status = CaseStatus.FLAKY if verdict is Verdict.FLAKY else CaseStatus.FAILED
            one = Tested(one.first, status, one.attempt)
        found[key] = _graver(found.get(key), one)
    return found


def counted(reading: Reading, failures: Sequence[Failure] = ()) -> Findings:
    members: dict[str, list[Tested]] = defaultdict(list)
    for one in settled(reading, failures).values():
        members[one.first.group].append(one)
    required = {part for _, part in reading.executed if part}
    groups = [
        GroupCounts(
            name=name,
            tests=Counts.of(one.status for one in members[name]),
            duration=sum(one.first.duration or 0 for one in members[name]),
            may_be_empty=name not in required,
        )
        for name in sorted({*members, *required})
    ]
    steps = [step for attempt in reading.sound for step in attempt.steps]
    unnamed = Counts(
        passed=sum(step.unnamed_passed for step in steps),
        skipped=sum(step.unnamed_skipped for step in steps),
    )
    return Findings(
        tests=sum((group.tests for group in groups), unnamed),
        groups=tuple(group for group in groups if group.name or len(groups) > 1),
        failures=_as_stored(failures),
    )


def _as_stored(failures: Sequence[Failure]) -> tuple[Failure, ...]:
    """If tests' messages overfill the room, it is for one of each cause, and the rest are cut."""
    stored = list(failures)
    symptoms = {
        at: symptom(without_name(one.test, one.message.strip("\n")))
        for at, one in enumerate(failures)
        if one.test and not one.errors
    }
    order = sorted(symptoms, key=lambda at: not failures[at].blocking)
    firsts = {symptoms[at]: at for at in reversed(order)}
    room, crowded = _ROOM, sum(len(failures[at].message) for at in order) > _ROOM
    for at in order:
        message = failures[at].message
        if crowded and (firsts[symptoms[at]] != at or (room := room - len(message)) < 0):
            message = shorten(message, _SHORT)
        stored[at] = failures[at].model_copy(update={"message": message, "symptom": symptoms[at]})
    return tuple(stored)


def judgement(
    reading: Reading, decision: Decision, before: tuple[str, Reading] | None = None
) -> Judgement:
    """A shard that never ran to its end blocks, whatever triage made of the others."""
    findings = counted(reading, decision.failures)
    more = {
        "failures": (*findings.failures, *_setbacks(reading, decision.failures)),
        "metrics": tuple(decision.metrics),
        "untested": decision.gap.tests,
        "waivable": decision.waivable,
        **(_omissions(reading, *before) if before else {}),
    }
    findings = findings.model_copy(update=more)
    if reading.whole:
        # As on GitHub. The job's own flow may say so, since that lets more run and excuses nothing.
        tolerated = reading.job.spec.job.github and reading.job.spec.job.unstable
        return Judgement(
            status=decision.status,
            reason=decision.reason,
            message=decision.message,
            blocking=decision.blocking,
            usable=decision.usable or tolerated,
            findings=findings,
        )
    status, reason, message = _unfinished(reading)
    if decision.status is Status.FAILED and decision.blocking:
        status, reason, message = Status.FAILED, decision.reason, decision.message
    return Judgement(status=status, reason=reason, message=message, findings=findings)


def _unfinished(reading: Reading) -> tuple[Status, Reason | None, str]:
    job = reading.job
    lost = [attempt for attempt in reading.final if attempt not in reading.sound]
    if not lost:
        return Status.ERROR, job.halt or Reason.INCOMPLETE, job.message
    status = worst(attempt.status for attempt in lost)
    cause = next(attempt for attempt in lost if attempt.status is status)
    return status, cause.reason, "; ".join(filter(None, [cause.message, job.halt and job.message]))


def _setbacks(reading: Reading, others: Sequence[Failure]) -> list[Failure]:
    """An `infra` failure for each lost attempt, or for each test that a bad device failed."""
    judged = {failure.test for failure in others} - {None}
    redone = {attempt.shard: attempt for attempt in reading.sound}
    blamed = {attempt.id for losses in reading.downed.values() for attempt in losses}
    found = []
    for attempt in reading.history:
        if attempt.status is not Status.ERROR or attempt.id in blamed:
            continue
        tests: Iterable[str | None] = [None]
        if attempt.reason is Reason.DEVICE_FAULT:
            bad = (CaseStatus.FAILED, CaseStatus.FLAKY)
            failed = [one.first.test for one in reading.tested_in(attempt) if one.status in bad]
            tests = (
                [test for test in dict.fromkeys(failed) if test not in judged] if failed else tests
            )
        again = redone.get(attempt.shard)
        outcome = f"redone on {_place(again)}" if again else "it could not be redone"
        found += [
            Failure(
                test=test,
                verdict=Verdict.INFRA,
                blocking=again is None and not reading.job.unstable,
                message=attempt.message,
                evidence=f"{attempt.reason} on {_place(attempt)}; {outcome}",
                attempt=attempt.id,
            )
            for test in tests
        ]
    return found


def _place(attempt: Attempt) -> str:
    return attempt.device or attempt.worker


def _omissions(head: Reading, commit: str, base: Reading) -> Mapping[str, object]:
    """The tests that the job executed on an earlier commit, and did not now."""
    steps = tuple(step for step in head.steps if not (step.exhaustive and step.broke))
    if head.job.spec.selection.tests or not (head.whole and Result(steps=steps).complete):
        return {}
    gone, removed = absent_tests(head, base)
    # A mere list does not say which of its tests were skipped already.
    executed = {one.first.test for one in base.tested if one.status is not CaseStatus.SKIPPED}
    skipped = (gone - removed) & executed
    return {
        "omissions_since": commit,
        # A log that only counts its passing tests does not say which are gone.
        "removed_tests": () if head.unnamed else tuple(sorted(removed)),
        "newly_skipped_tests": tuple(sorted(skipped)),
    }


def samples(reading: Reading, failures: Sequence[Failure]) -> dict[Hardware, list[Sample]]:
    """The tests that executed, for the rollups."""
    symptoms = {f.test: symptom(f.message) for f in failures if f.verdict is Verdict.FLAKY}
    by_id: dict[tuple[Hardware, str], Tested] = {}
    for one in settled(reading, failures).values():
        key = (hardware_of(one.attempt), one.first.test)
        by_id[key] = _graver(by_id.get(key), one)
    found: dict[Hardware, list[Sample]] = defaultdict(list)
    for (hardware, test), one in by_id.items():
        if one.status is not CaseStatus.SKIPPED:
            found[hardware].append(
                Sample(
                    test=test,
                    status=one.status,
                    duration=one.first.duration,
                    symptom=symptoms.get(test, ""),
                    device=one.attempt.device,
                )
            )
    return found


def _graver(one: Tested | None, other: Tested) -> Tested:
    if one is None:
        return other
    return max(one, other, key=lambda tested: _MILD_TO_GRAVE.index(tested.status))
