"""A test that no clean start has seen pass: does it fail without the change too?

Both sides are tried now, in the same setting. The test by itself is cheapest, and settles the
matter if it fails here and passes there. Everything else needs its company.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log

from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Verdict
from rigci.orchestrator.model.triage import Experiment, Question, Side
from rigci.orchestrator.triage.rules.causes import Likeness, compare, symptom
from rigci.orchestrator.triage.rules.evidence import Evidence, away_from
from rigci.orchestrator.triage.rules.facts import Facts, Observation, Ruling, headline, times
from rigci.orchestrator.triage.rules.holders import is_selectable, stands_for_tests
from rigci.orchestrator.triage.rules.moves import with_old_names

REPEATS = Selection(repeat=4, seconds=60)
"""Four tries a side, or two if they are slow."""
_FOR_NOISE = Selection(repeat=6, seconds=120)
_ONCE = Selection(retries=0)
_CLOSEST_FIRST = (Likeness.SAME, Likeness.UNSURE, Likeness.DIFFERENT, Likeness.SILENT)
CHANCE = 0.001
"""How rarely a flaky test may fail so often in a row that it is taken for a broken one."""


def examine_test(evidence: Evidence, facts: Facts) -> Ruling:
    again = _tries_of_the_change(evidence, facts)
    passed = any(seen.passed for seen in evidence.head)
    if passed and again and not evidence.asked(Side.HEAD, Question.COMPANY):
        # Most such tests are flakes, and then the base need not be asked this question.
        return Ruling(Verdict.FLAKY, "it passed when it was tried again", again)
    ruling = _against_base(evidence, facts)
    failures = sum(seen.failed for seen in evidence.head)
    if ruling.verdict is not Verdict.UNCLASSIFIED and failures < 2 and not again + ruling.wanted:
        why = evidence.trouble.get(Side.HEAD)
        once = f"it failed once, and could not be tried again: {why.why if why else 'it never ran'}"
        return Ruling(Verdict.UNCLASSIFIED, once)
    lead = f"{_when_it_passes(evidence)}; " if passed else ""
    return Ruling(ruling.verdict, lead + ruling.evidence, again + ruling.wanted)


def _when_it_passes(evidence: Evidence) -> str:
    failures = times(sum(seen.failed and seen.faithful for seen in evidence.head))
    if any(seen.passed and not seen.alone for seen in evidence.head):
        return f"passes only on what a failed try leaves: it failed {failures} from a clean start"
    return f"passes only alone: it failed {failures} after the tests that run before it"


def _tries_of_the_change(evidence: Evidence, facts: Facts) -> tuple[Experiment, ...]:
    """What could still show that the test passes here, or must show that it fails again."""
    passed = any(seen.passed for seen in evidence.head)
    may_flake = passed or evidence.history.flakes > 0 or _wavers(evidence.stored + evidence.base)
    # Retries that fail in another way lacked the test's company, and so show nothing.
    misled = len({symptom(seen.message) for seen in evidence.suspect.tries}) > 1
    if Side.HEAD in evidence.trouble or not (may_flake or facts.base or misled):
        return ()
    avoid = away_from(evidence.head, facts)
    if facts.base and not may_flake and not evidence.asked(Side.HEAD, Question.ALONE):
        return (Experiment(question=Question.ALONE, selection=REPEATS, avoid=avoid),)
    if may_flake:
        owed = _streak(evidence)
    else:
        needs_company = any(seen.failed and seen.alone for seen in evidence.base) and any(
            seen.passed for seen in evidence.base
        )
        owed = 2 if needs_company or not _fails_alone(evidence) else 1
    failures = sum(s.failed and not s.alone and (s.clean or not passed) for s in evidence.head)
    return _in_company(evidence, Side.HEAD, owed, failures, clean=passed, avoid=avoid)


def _in_company(
    evidence: Evidence, side: Side, owed: int, failures: int, *, clean: bool, avoid: tuple[str, ...]
) -> tuple[Experiment, ...]:
    """The next tries of those owed. One comes first, since a pass makes the rest needless."""
    asked, missing = evidence.asked(side, Question.COMPANY), owed - failures
    batches = evidence.batches.get((side, Question.COMPANY), ())
    if missing <= 0 or asked >= owed or (batches and not batches[-1].tries):
        return ()
    one = Experiment(question=Question.COMPANY, side=side, selection=_ONCE, avoid=avoid)
    if asked and missing > 1 and not clean:
        return (replace(one, turn=asked + 1, selection=Selection(repeat=missing)),)
    return tuple(replace(one, turn=asked + n + 1) for n in range(min(asked + 1, missing)))


def _streak(evidence: Evidence) -> int:
    """How many failures in a row are no longer bad luck, for a test that can pass."""
    # A few runs say little about a rate, so assume a high one.
    history = evidence.history
    rate = min(max(history.flakes / (history.runs + 2), 0.3), 0.7)
    return ceil(log(CHANCE) / log(rate))


def _wavers(tries: Sequence[Observation]) -> bool:
    """Failing alone while passing in company is no flake: the test needs an earlier one."""
    return any(s.passed for s in tries) and any(s.failed and not s.alone for s in tries)


def _fails_alone(evidence: Evidence) -> bool:
    """It fails here without its company, as it did with it."""
    tries = evidence.tries(Side.HEAD, Question.ALONE)
    symptoms = {symptom(seen.message) for seen in tries if seen.failed}
    never_passes = not any(seen.passed for seen in evidence.head)
    return never_passes and symptom(evidence.suspect.case.message) in symptoms


def _against_base(evidence: Evidence, facts: Facts) -> Ruling:
    base = facts.base_name
    if facts.base is None:
        return Ruling(Verdict.UNCLASSIFIED, facts.no_base)
    if trouble := evidence.trouble.get(Side.BASE):
        return Ruling(Verdict.UNCLASSIFIED, trouble.why)
    if evidence.absent_on_base:
        # A file that cannot be loaded is a case only where it fails.
        holder = stands_for_tests(evidence.suspect.case)
        absent = "there is no such error" if holder else "the test does not exist"
        return Ruling(Verdict.NEW, f"{absent} on {base}")
    if holder_id := evidence.unloaded_on_base:
        unloaded = f"it could not be run on {base}: {holder_id} fails there"
        return Ruling(Verdict.UNCLASSIFIED, unloaded)
    if not evidence.base:
        return _first_try(evidence, facts)
    if all(seen.status is CaseStatus.SKIPPED for seen in evidence.base):
        return Ruling(Verdict.UNCLASSIFIED, f"the test was skipped on {base}")
    alone_will_do = _fails_alone(evidence)
    if any(
        seen.passed and seen.clean and (alone_will_do or not seen.alone) for seen in evidence.base
    ):
        return _passes_on_base(evidence, facts)
    return _fails_on_base(evidence, facts)


def _first_try(evidence: Evidence, facts: Facts) -> Ruling:
    alone = not any(seen.passed for seen in evidence.head)
    chosen = Question.ALONE if alone else Question.COMPANY
    tried = evidence.asked(Side.BASE, Question.ALONE) + evidence.asked(Side.BASE, Question.COMPANY)
    if not tried and is_selectable(evidence.suspect.case.id):
        return _likely(
            evidence, facts, Experiment(question=chosen, side=Side.BASE, selection=REPEATS)
        )
    if not evidence.asked(Side.BASE, Question.WHOLE):
        # A command may refuse the id of a test that it does not have.
        return _likely(evidence, facts, Experiment(question=Question.WHOLE, side=Side.BASE))
    for experiment, answer in facts.answers.items():
        if experiment.question is Question.WHOLE and experiment.side is Side.BASE:
            for step in (step for step in getattr(answer, "steps", ()) if step.broke):
                broke = f"it could not be run on {facts.base_name}: {step.name} failed there"
                return Ruling(Verdict.UNCLASSIFIED, broke)
    unreached = f"the job did not get as far as this test on {facts.base_name}"
    return Ruling(Verdict.UNCLASSIFIED, unreached)


def _likely(evidence: Evidence, facts: Facts, *wanted: Experiment) -> Ruling:
    """The verdict that the latest tries on the base point to."""
    base, tries = facts.base_name, evidence.base or evidence.stored
    if any(seen.passed for seen in tries):
        return Ruling(Verdict.NEW, f"passed on {base}", wanted)
    if not tries and any(result.whole for result in facts.stored):
        absent = "did not fail" if evidence.suspect.lineup.partial else "the test does not exist"
        return Ruling(Verdict.NEW, f"{absent} on {base}", wanted)
    ours = symptom(evidence.suspect.case.message)
    if any(seen.failed and symptom(seen.message) == ours for seen in tries):
        return Ruling(Verdict.BROKEN_TRUNK, f"failed on {base} too", wanted)
    return Ruling(Verdict.UNCLASSIFIED, f"it is being tried on {base}", wanted)


def _passes_on_base(evidence: Evidence, facts: Facts) -> Ruling:
    tries = evidence.stored + evidence.base
    passes = sum(seen.passed for seen in tries)
    if passes < 2:
        asked = evidence.asked(Side.BASE, Question.COMPANY)
        if asked < 3:
            return _likely(evidence, facts, _once_more(evidence, asked + 1))
        return Ruling(Verdict.UNCLASSIFIED, f"it passed only once on {facts.base_name}")
    failures = sum(seen.failed and not seen.alone for seen in tries)
    also = f", where it also failed {times(failures)}" if failures else ""
    # A runner that only counts its passes does not show whether the base has the test.
    passed = "did not fail" if evidence.suspect.lineup.partial else "passed"
    return Ruling(Verdict.NEW, f"{passed} on {facts.base_name}, {times(passes)}{also}")


def _once_more(evidence: Evidence, turn: int) -> Experiment:
    return Experiment(question=Question.COMPANY, side=Side.BASE, turn=turn, selection=_ONCE)


def _fails_on_base(evidence: Evidence, facts: Facts) -> Ruling:
    base, tries = facts.base_name, evidence.stored + evidence.base
    passes_now = any(seen.passed for seen in evidence.head + evidence.base)
    can_pass = passes_now or evidence.history.flakes > 0 or any(s.passed for s in evidence.stored)
    faithful = sum(seen.failed and seen.faithful for seen in tries)
    if can_pass:
        owed = _streak(evidence)
        failures = sum(
            s.failed and not s.alone and (s.clean or not passes_now) for s in evidence.base
        )
    else:
        owed = 2
        failures = sum(seen.failed and seen.clean for seen in tries) if faithful else 1
    avoid = away_from(evidence.base, facts)
    if more := _in_company(evidence, Side.BASE, owed, failures, clean=passes_now, avoid=avoid):
        return _likely(evidence, facts, *more)
    if failures < owed:
        few = f"it fails on {base} too, but was tried too few times to rule out chance"
        return Ruling(Verdict.UNCLASSIFIED, few)
    return _by_cause(evidence, facts, avoid)


def _by_cause(evidence: Evidence, facts: Facts, avoid: tuple[str, ...]) -> Ruling:
    base, tries = facts.base_name, evidence.stored + evidence.base
    theirs = _messages(tries)
    likeness = _likeness(_messages(evidence.head), theirs, facts)
    if likeness is Likeness.SILENT:
        silent = f"it fails on {base} too, but gives no message that could show the same cause"
        return Ruling(Verdict.UNCLASSIFIED, silent)
    if likeness is Likeness.SAME:
        fixed = evidence.history.fixed_in
        advice = f"; it passes again on {fixed[:7]}" if fixed else facts.handicap
        count = times(sum(seen.failed for seen in tries))
        old = Ruling(Verdict.BROKEN_TRUNK, f"failed the same way on {base}, {count}{advice}")
        return _with_its_suite(old, evidence, facts) if evidence.suspect.suite else old
    other = f"it fails on {base} too, but in another way: {headline(theirs[-1]) or 'no message'}"
    if evidence.asked(Side.BASE, Question.NOISE) or not (likeness is Likeness.UNSURE or avoid):
        return Ruling(Verdict.NEW, other)
    # The difference may be noise that few tries hide, or the fault of the base's device.
    here = Experiment(question=Question.NOISE, selection=_FOR_NOISE)
    return Ruling(Verdict.NEW, other, (here, replace(here, side=Side.BASE, avoid=avoid)))


def _likeness(ours: Sequence[str], theirs: Sequence[str], facts: Facts) -> Likeness:
    likeness = compare(ours, theirs)
    if likeness is Likeness.SAME or not facts.renamed:
        return likeness
    as_before = [with_old_names(message, facts.renamed) for message in ours]
    return min(likeness, compare(as_before, theirs), key=_CLOSEST_FIRST.index)


def _with_its_suite(old: Ruling, evidence: Evidence, facts: Facts) -> Ruling:
    """Both sides may fail only for want of a test in another shard, which would hide a new bug."""
    base, wanted = facts.base_name, Experiment(question=Question.SUITE, selection=_FOR_NOISE)
    if not evidence.asked(Side.HEAD, Question.SUITE):
        return replace(old, wanted=(wanted,))
    here, there = (evidence.tries(side, Question.SUITE) for side in Side)
    if here and here[0].passed:
        return replace(old, evidence=f"{old.evidence}; it passes if shards do not split its suite")
    if not evidence.asked(Side.BASE, Question.SUITE):
        return replace(old, wanted=(replace(wanted, side=Side.BASE),))
    if not (here and there):
        return Ruling(Verdict.UNCLASSIFIED, f"{old.evidence}, and its whole suite could not be run")
    ours, theirs = ([seen.message for seen in side if seen.failed] for side in (here, there))
    if there[0].passed:
        return Ruling(Verdict.NEW, f"with its whole suite it fails here, and passes on {base}")
    if _likeness(ours, theirs, facts) is not Likeness.SAME:
        return Ruling(Verdict.NEW, f"with its whole suite it fails in another way on {base}")
    return old


def _messages(tries: Sequence[Observation]) -> list[str]:
    """Of the failures like the job's own. A test that needs its company fails otherwise."""
    failed = [seen for seen in tries if seen.failed]
    symptoms = {symptom(seen.message) for seen in failed if seen.faithful}
    return [seen.message for seen in failed if seen.faithful or symptom(seen.message) in symptoms]
