"""Bisection: which commit to try next, and what a try showed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rigci.flows.wire.status import Status
from rigci.orchestrator.model.triage import Mark
from rigci.orchestrator.triage.rules.causes import unshared_line
from rigci.orchestrator.triage.rules.facts import Result, Step
from rigci.orchestrator.triage.rules.holders import failed_holder
from rigci.orchestrator.triage.rules.steps import survived


@dataclass(frozen=True)
class Found:
    candidates: tuple[str, ...]
    """Newest first. Several where skipped commits hide the first bad one; none without a good."""


def next_step(commits: Sequence[str], marks: Mapping[str, Mark]) -> str | Found:
    """`commits` run from the failing one back along first parents."""
    good = next((i for i, commit in enumerate(commits) if marks.get(commit) is Mark.GOOD), None)
    end = len(commits) if good is None else good
    bad = max((i for i in range(end) if marks.get(commits[i]) is Mark.BAD), default=0)
    untried = [i for i in range(bad + 1, end) if commits[i] not in marks]
    if not untried:
        return Found(() if good is None else tuple(commits[bad:good]))
    # Until a good commit is known, look twice as far back each time.
    aim = 2 * bad + 1 if good is None else (bad + good) / 2
    return commits[min(untried, key=lambda i: abs(i - aim))]


def mark_tests(tests: Collection[str], result: Result, *, in_company: bool) -> Mark:
    """Bad if one of the tests never passes; good if each passes or is not there."""
    marks = set()
    for test in tests:
        tries = result.tests.get(test, ())
        failing = {seen.step for seen in tries if seen.failed}
        passing = {
            seen.step
            for seen in tries
            if seen.passed and seen.clean and not (in_company and seen.alone)
        }
        if failing - passing:
            return Mark.BAD
        absent = not tries and result.whole and not failed_holder(test, result)
        known = absent or any(seen.passed for seen in tries)
        marks.add(Mark.GOOD if known else Mark.SKIP)
    return Mark.SKIP if Mark.SKIP in marks else Mark.GOOD


def mark_step(step: Step, result: Result) -> Mark:
    """Bad if the step breaks as it does now. A commit that is broken otherwise is stepped over."""
    if step.took_down:
        if any(other.took_down for other in result.steps):
            return Mark.BAD
        return Mark.GOOD if survived(step, result) else Mark.SKIP
    ours = step.causes
    for other in result.steps:
        theirs = other.causes
        alike = theirs and None in (
            unshared_line([ours], [theirs]),
            unshared_line([theirs], [ours]),
        )
        if other.broke and other.name == step.name and (alike or not ours):
            return Mark.BAD
    passed = {other.status for other in result.steps if other.name == step.name} == {Status.PASSED}
    return Mark.GOOD if passed or result.complete else Mark.SKIP
