"""A job's stored attempts and tries, read as the facts that triage takes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rigci.flows.wire.cases import CaseStatus, Try, overall
from rigci.flows.wire.outcome import ErrorLine, StepResult
from rigci.flows.wire.spec import JobDefinition
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.steps import StepDefinition, StepKind
from rigci.orchestrator.model.records import Attempt, Job
from rigci.orchestrator.model.triage import Hardware
from rigci.orchestrator.store import attempts, results
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.results import Brief
from rigci.orchestrator.triage.rules.facts import Lineup, Observation, Result, Step, Suspect
from rigci.orchestrator.triage.rules.holders import stands_for_tests, with_holders

_ONLY_PREPARE = (*(k for k in StepKind if not (k.runs_program or k.traits.on_board)), "upload")


def hardware_of(attempt: Attempt) -> Hardware:
    return Hardware((attempt.soc or "").upper(), attempt.virtual)


def step_names(job: JobDefinition) -> list[str]:
    """Each step's name, numbered where an earlier step has the same."""
    seen: Counter[str] = Counter()
    names = []
    for step in job.steps:
        name = step.name.strip().partition("\n")[0][:200]
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


@dataclass(frozen=True, slots=True)
class Tested:
    """One test in one step of one attempt."""

    first: Brief
    status: CaseStatus
    attempt: Attempt


def _lost_in(attempt: Attempt) -> StepResult | None:
    """The job's own step in which, or after which, the attempt's device was lost."""
    begun = [s for s in attempt.steps if s.index is not None and s.status is not Status.SKIPPED]
    broken = (step for step in begun if step.reason not in (None, Reason.TESTS_FAILED))
    return next(broken, begun[-1] if begun else None)


def _takedown(final: Attempt, history: Sequence[Attempt]) -> list[Attempt]:
    """The shard's attempts, if each lost its device at one place in the job."""
    losses = [a for a in history if a.shard == final.shard and a.reason is Reason.DEVICE_LOST]
    places = [step.index or 0 for step in map(_lost_in, losses) if step]
    # A loss at the very end of a step may show only in the next.
    alike = len(places) == len(losses) > 1 and max(places) - min(places) <= 1
    return losses if alike and final in losses else []


class Reading:
    """Valid while its transaction is open."""

    def __init__(
        self, db: Db, job: Job, history: Sequence[Attempt] | None = None, *, takedowns: bool = False
    ) -> None:
        """With `takedowns`, a step that lost the device in every attempt counts as failed."""
        self.job = job
        self.history = attempts.of_job(db, job.result_id) if history is None else history
        self.final = list(attempts.latest_by_shard(self.history).values())
        losses = {one.id: _takedown(one, self.history) for one in self.final if takedowns}
        self.downed = {final: own for final, own in losses.items() if own}
        ended = (Status.PASSED, Status.FAILED)
        self.sound = [one for one in self.final if one.status in ended or one.id in self.downed]
        """The attempts whose results count."""
        self.whole = len(self.sound) == job.spec.job.shards
        self.hardware = {hardware_of(attempt) for attempt in self.sound}
        self._db = db
        self._names = step_names(job.spec.job)

    def step_name(self, index: int) -> str:
        return self._names[index] if 0 <= index < len(self._names) else f"step {index + 1}"

    @cached_property
    def tested(self) -> list[Tested]:
        """In the order of their first tries."""
        whole = (attempt for attempt in self.sound if attempt.id not in self.downed)
        return [one for attempt in whole for one in self.tested_in(attempt)]

    def tested_in(self, attempt: Attempt) -> list[Tested]:
        tries: dict[tuple[int, str], list[Brief]] = defaultdict(list)
        for brief in results.briefs(self._db, attempt.id) if attempt.tries else ():
            tries[brief.step, brief.test].append(brief)
        return [Tested(own[0], _status(own), attempt) for own in tries.values()]

    @cached_property
    def listed(self) -> Counter[str]:
        return _by_steps(self.tested)

    @cached_property
    def ran(self) -> Counter[str]:
        """The tests that executed. Of a mere list, those that may."""
        listing = self.job.spec.selection.list_only
        return _by_steps(
            one
            for one in self.tested
            if one.status is not CaseStatus.SKIPPED or (listing and self.is_managed(one.first.step))
        )

    @cached_property
    def passed(self) -> Counter[str]:
        return _by_steps(one for one in self.tested if one.status is CaseStatus.PASSED)

    @cached_property
    def needless(self) -> set[str]:
        """The steps that a condition skipped in every shard."""
        own = [step for attempt in self.sound for step in attempt.steps]
        skipped = {s.index for s in own} - {s.index for s in own if not s.needless}
        return {self.step_name(index) for index in skipped if index is not None}

    def is_managed(self, index: int) -> bool:
        return any(step.kind.traits.lists_tests for step in self._definition(index))

    @property
    def unnamed(self) -> int:
        """How many tests passed that its runners only counted."""
        return sum(step.unnamed_passed for attempt in self.sound for step in attempt.steps)

    def files_of(self, tests: Collection[str]) -> dict[str, str | None]:
        tries = (one for a in self.sound for one in results.tries_of(self._db, a.id, tests))
        return {one.case.id: one.case.file for one in tries}

    @cached_property
    def executed(self) -> Counter[tuple[int | None, str]]:
        """For each part of a step that must not be empty, its tests over all shards."""
        counts: Counter[tuple[int | None, str]] = Counter()
        for attempt in self.sound:
            for step in attempt.steps:
                counts.update({(step.index, part): n for part, n in step.executed.items()})
        return counts

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        named = zip(self._names, self.job.spec.job.steps, strict=True)
        steps, cleaners = [], {name for name, step in named if step.only_cleans}
        for attempt in self.sound:
            if attempt.id in self.downed:
                steps.append(self._fatal_step(attempt))
                continue
            own = [self._step(result, attempt) for result in attempt.steps]
            explained = attempt.reason is Reason.TESTS_FAILED and any(
                one.attempt is attempt and one.status is CaseStatus.FAILED for one in self.tested
            )
            if not own or (attempt.status is Status.FAILED and all(s.reason is None for s in own)):
                own += [] if explained else [_whole_job(attempt)]
            steps += [step for step in own if step.name not in cleaners]
        return tuple(steps)

    def _fatal_step(self, attempt: Attempt) -> Step:
        losses, result = self.downed[attempt.id], _lost_in(attempt)
        assert result
        running = {step.running for step in map(_lost_in, losses) if step}
        return replace(
            self._step(result, attempt),
            status=Status.FAILED,
            reason=Reason.DEVICE_LOST,
            message=attempt.message,
            exhaustive=False,
            took_down=tuple(one.device or "" for one in losses),
            running=running.pop() if len(running) == 1 else "",
        )

    def _step(self, result: StepResult, attempt: Attempt) -> Step:
        step = Step(
            name=result.name if result.index is None else self.step_name(result.index),
            status=result.status,
            reason=result.reason,
            message=result.message,
            exit_code=result.exit_code,
            errors=result.errors,
            own=result.index is not None,
            checks=not result.needless and result.kind not in _ONLY_PREPARE,
            repeatable=result.kind != "upload",
            reach=result.reach,
            unreached=result.unreached,
            exhaustive=any(one.exhaustive for one in self._definition(result.index)),
            measured=result.measured,
            executed=result.executed.get("", 0),
            unnamed_skipped=result.unnamed_skipped,
            seconds=result.duration,
            attempt=attempt.id,
            device=attempt.device,
            log_offset=result.log_offset,
        )
        ran = step.status in (Status.PASSED, Status.FAILED) and not step.broke
        if self.downed or not (ran and self.whole and attempt is self.sound[0]):
            return step
        if fault := self._across_shards(result.index):
            reason, message = fault
            errors = (ErrorLine(text=message),)
            return replace(
                step, status=Status.FAILED, reason=reason, message=message, errors=errors
            )
        return step

    def _definition(self, index: int | None) -> Sequence[StepDefinition]:
        return () if index is None else self.job.spec.job.steps[index : index + 1]

    def _across_shards(self, index: int | None) -> tuple[Reason, str] | None:
        """What no single shard can know to be wrong with a step."""
        if empty := [part for (at, part), n in self.executed.items() if at == index and not n]:
            where = f" in {', '.join(sorted(empty))}" if all(empty) else ""
            return Reason.NO_TESTS, f"no test executed{where}"
        listings = {s.listing for one in self.sound for s in one.steps if s.index == index}
        if len(listings - {""}) > 1:
            return Reason.INCOMPLETE, "its shards listed different tests, so some may not have run"
        return None

    def suspects(self) -> tuple[Suspect, ...]:
        doubtful = (CaseStatus.FAILED, CaseStatus.FLAKY)
        if not any(one.status in doubtful for one in self.tested):
            return ()
        processes: dict[tuple[int, int, str], list[Tested]] = defaultdict(list)
        for one in self.tested:
            processes[one.attempt.id, one.first.step, self._process(one.first)].append(one)
        found = []
        for (attempt_id, step, _), members in processes.items():
            places = {m.first.test: at for at, m in enumerate(members) if m.status in doubtful}
            quiet = any(s.unnamed_passed for s in members[0].attempt.steps if s.index == step)
            lineup = Lineup(tuple(member.first.test for member in members), partial=quiet)
            tries: dict[str, list[Try]] = defaultdict(list)
            for one_try in results.tries_of(self._db, attempt_id, places):
                if one_try.step == step:
                    tries[one_try.case.id].append(one_try)
            for test, position in places.items():
                found.append(self._suspect(tries[test], members[0].attempt, lineup, position))
        return tuple(found)

    def _process(self, brief: Brief) -> str:
        """Each googletest binary is a process of its own; any other step is taken to be one."""
        steps = self.job.spec.job.steps
        apart = brief.step < len(steps) and steps[brief.step].kind.traits.process_per_group
        return brief.group if apart else ""

    def _suspect(self, tries: list[Try], attempt: Attempt, lineup: Lineup, place: int) -> Suspect:
        tries = _without_namesakes(tries)
        failed = (CaseStatus.FAILED, CaseStatus.FLAKY)
        first = next(one for one in tries if one.case.status in failed)
        return Suspect(
            case=first.case,
            attempt=attempt.id,
            tries=tuple(
                seen
                for one in tries
                for seen in self._observe(one, attempt, one.alone and one.number > 1)
            ),
            lineup=lineup,
            position=place,
            log_offset=first.log_offset,
            after_crash=tries[0].alone,
            suite=self._split_suites.get((first.step, _suite_of(first.case.id)), ()),
        )

    @cached_property
    def _split_suites(self) -> dict[tuple[int, str], tuple[str, ...]]:
        suites: dict[tuple[int, str], list[Tested]] = defaultdict(list)
        for one in self.tested if len(self.sound) > 1 else ():
            suites[one.first.step, _suite_of(one.first.test)].append(one)
        return {
            (step, name): tuple(one.first.test for one in own)
            for (step, name), own in suites.items()
            if name and self.is_managed(step) and len({one.attempt.id for one in own}) > 1
        }

    def _observe(self, one: Try, attempt: Attempt, alone: bool) -> list[Observation]:
        seen = Observation(
            step=self.step_name(one.step),
            status=one.case.status,
            message=one.case.message,
            clean=one.number == 1,
            alone=alone,
            device=attempt.device,
            hardware=hardware_of(attempt),
        )
        if seen.status is not CaseStatus.FLAKY:
            return [seen]
        # Its own runner tried it again, in the workspace of the try that failed.
        failure = replace(seen, status=CaseStatus.FAILED)
        return [failure, replace(seen, status=CaseStatus.PASSED, message="", clean=False)]

    def result(self, tests: Collection[str] = (), after_crash: Collection[str] = ()) -> Result:
        """With the tries of these tests.

        A first try in a process that was resumed after a crash lacks its company, and counts as
        alone; except for the tests `after_crash`, which failed in just such a process.
        """
        observed: dict[str, list[Observation]] = defaultdict(list)
        metrics: dict[str, tuple[float, ...]] = {}
        for attempt in self.sound:
            tries = results.tries_of(self._db, attempt.id, tests) if attempt.tries else ()
            for one in _without_namesakes(tries):
                alone = one.alone and (one.number > 1 or one.case.id not in after_crash)
                observed[one.case.id] += self._observe(one, attempt, alone)
            for name, values in attempt.metrics.items():
                metrics[name] = metrics.get(name, ()) + values
        selected = set(self.job.spec.selection.tests)
        return Result(
            steps=self.steps,
            tests={test: tuple(seen) for test, seen in observed.items()},
            metrics=metrics,
            devices=frozenset(attempt.device for attempt in self.sound if attempt.device),
            lost_a_device=any(one.reason is Reason.DEVICE_LOST for one in self.history),
            unasked=frozenset(
                {one.first.test for one in self.tested} - selected if selected else ()
            ),
        )


def _by_steps(tested: Iterable[Tested]) -> Counter[str]:
    """In how many steps each test is, since two may run it with different settings."""
    return Counter(test for _, test in {(one.first.step, one.first.test) for one in tested})


def absent_tests(head: Reading, base: Reading) -> tuple[set[str], set[str]]:
    """The tests that ran on the base and not on the head, and those of them that it lacks."""
    gone = set(base.ran - head.ran)
    if not gone:
        return gone, gone
    # A file that fails or skips as it is loaded, or a target that crashes, stands for its tests.
    failed = {
        s.case.id for s in head.suspects() if s.case.id[:1] in "/@" or stands_for_tests(s.case)
    }
    skipped = set(head.listed - head.ran)
    absent = {test for test in base.ran - head.listed if not _held_by(test, failed)}
    passed_over = (gone & skipped) | {test for test in absent if _held_by(test, skipped)}
    # And the other way round: what stood for its tests on the base now names them.
    broken = {one.first.test for one in base.tested if one.status is not CaseStatus.PASSED}
    holders = {one.first.group for one in head.tested}
    holders |= broken & with_holders(head.listed) if broken & absent else set()
    removed = absent - passed_over - holders
    return removed | passed_over, removed


def _suite_of(test: str) -> str:
    """A pytest id without its last part, or a googletest id up to its dot."""
    holder, _, name = test.partition("[")[0].rpartition("::")
    return f"{holder}::{name.partition('.')[0]}" if "." in name else holder


def _held_by(test: str, ids: set[str]) -> bool:
    """pytest calls the whole session `.`, which fails where the top `conftest.py` does."""
    return "." in ids or not ids.isdisjoint(with_holders([test]))


def _status(tries: Sequence[Brief]) -> CaseStatus:
    """A pass with the number of a failure is no retry, but another test with the same id."""
    if len(tries) == 1:
        return tries[0].status
    failed = {one.number for one in tries if one.status is CaseStatus.FAILED}
    return overall(CaseStatus.FAILED if one.number in failed else one.status for one in tries)


def _without_namesakes(tries: Iterable[Try]) -> list[Try]:
    """Of tries that share an id and a number, a failed one stands for all."""
    kept: dict[tuple[int, str, int], Try] = {}
    for one in tries:
        key = (one.step, one.case.id, one.number)
        if key not in kept or _GRAVITY[one.case.status] > _GRAVITY[kept[key].case.status]:
            kept[key] = one
    return list(kept.values())


_GRAVITY = {CaseStatus.SKIPPED: 0, CaseStatus.PASSED: 1, CaseStatus.FLAKY: 2, CaseStatus.FAILED: 3}


def _whole_job(attempt: Attempt) -> Step:
    """Stands for an attempt whose steps do not say how it ended."""
    return Step(
        name="the job",
        own=False,
        status=attempt.status,
        reason=attempt.reason,
        message=attempt.message,
        attempt=attempt.id,
        device=attempt.device,
    )
