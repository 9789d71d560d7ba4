"""Gathering the facts about a job from the store, and from the target branch's results."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.status import Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.placement import could_serve
from rigci.orchestrator.lab.queue import entry_for
from rigci.orchestrator.lab.secrets import granted_secrets
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.model.triage import Experiment, Hardware, History, Unavailable
from rigci.orchestrator.runs.plan import Draft, latest_target
from rigci.orchestrator.store import history, lab, results, rollups, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.triage import Request
from rigci.orchestrator.triage.experiments import outcome, stored_readings
from rigci.orchestrator.triage.results import Reading, hardware_of
from rigci.orchestrator.triage.rules.facts import Answer, Facts
from rigci.orchestrator.triage.rules.holders import with_holders

_COMMITS = 1000

_RESULTS = 10


def fixes(farm: Farm, db: Db, run: Run, head: Reading, tests: Collection[str]) -> dict[str, str]:
    """For tests that are broken on the base, the commit since which they are known to pass."""
    target = latest_target(farm.mirror(run.repo), run) if tests else None
    if not (run.base and target) or run.base == target:
        return {}
    fixed: dict[str, str] = {}
    open_tests = set(tests)
    later = _results(farm, db, run, head, "--ancestry-path", f"{run.base}..{target}")
    for commit, reading in islice(later, _RESULTS):
        for test, tries in reading.result(open_tests).tests.items():
            statuses = {seen.status for seen in tries} - {CaseStatus.SKIPPED}
            if statuses == {CaseStatus.PASSED}:
                fixed[test] = commit
            elif statuses:
                open_tests.discard(test)
    return fixed


def last_full_result(farm: Farm, db: Db, run: Run, head: Reading) -> tuple[str, Reading] | None:
    """On the base, or else on its nearest ancestor that has one, with that commit."""
    earlier = _results(farm, db, run, head, run.base) if run.base else iter(())
    return next((found for found in islice(earlier, _RESULTS) if found[1].result().complete), None)


def _results(
    farm: Farm, db: Db, run: Run, head: Reading, *span: str
) -> Iterator[tuple[str, Reading]]:
    """The job's result on each commit of the span that has one, newest first."""
    walk = farm.mirror(run.repo).git("rev-list", "--first-parent", f"-n{_COMMITS}", *span).split()
    tested = {one.commit for one in results.vouching_runs(db, run.repo, walk, run.flow)}
    withdrawals = results.withdrawn(db)
    for commit in filter(tested.__contains__, walk):
        for job in results.jobs_on(db, run.repo, run.flow, commit, head.job.name, run.trust):
            ended = job.status in (Status.PASSED, Status.FAILED) and not job.spec.selection.tests
            reading = Reading(db, job)
            alike = job.spec.inputs == run.inputs and reading.hardware == head.hardware
            if ended and alike and reading.whole and not withdrawals.taint(reading.final):
                yield commit, reading
                break


class Casefile:
    """Valid while its transaction is open."""

    def __init__(self, farm: Farm, db: Db, run: Run, head: Reading, base: Draft | None) -> None:
        self._farm, self._db, self._run, self._head = farm, db, run, head
        self.suspects = head.suspects()
        self.stored = stored_readings(farm, db, base, head) if base else []
        self._tests = with_holders({suspect.case.id for suspect in self.suspects})
        self._after_crash = {s.case.id for s in self.suspects if s.after_crash}
        self.stale: list[int] = []
        """Requests that a device answered which has since been quarantined."""

    def facts(self, requests: Sequence[Request]) -> Facts:
        job, run = self._head.job, self._run
        mutes = history.active_mutes(self._db, self._farm.now(), [run.repo]) if self._tests else []
        answers = {one.experiment: answer for one in requests if (answer := self._answer(one))}
        facts = Facts(
            head=self._head.result(),
            suspects=self.suspects,
            base=run.base,
            stored=tuple(one.result(self._tests, self._after_crash) for one in self.stored),
            answers=answers,
            history=self._histories(),
            devices=self._devices(),
            muted={
                mute.test: f"muted by {mute.actor} until {mute.until:%F %R} UTC"
                + (f": {mute.reason}" if mute.reason else "")
                for mute in mutes
            },
            withheld=self._withheld(),
            unstable=job.unstable,
            flaky_blocks=job.spec.job.flaky == "block",
            # Chosen tests may not be the ones that measure, nor the ones that the base measured.
            metrics={} if job.spec.selection.tests else job.spec.job.metrics,
        )
        return replace(facts, no_base=run.message) if run.message else facts

    def _answer(self, request: Request) -> Answer | None:
        if request.trouble or request.run_id is None:
            return request.trouble
        hidden = runs.get(self._db, request.run_id)
        if not hidden.finished:
            return Unavailable(f"the run on {hidden.commit[:7]} did not end by its deadline")
        reading = outcome(self._db, hidden)
        if isinstance(reading, Unavailable):
            return reading
        if results.withdrawn(self._db).taint(reading.final):
            self.stale.append(request.id)
            return None
        if not reading.hardware <= self._head.hardware:
            return Unavailable(f"no device of the same class could run it on {hidden.commit[:7]}")
        return _elsewhere(request.experiment, reading) or reading.result(
            self._tests, self._after_crash
        )

    def _withheld(self) -> tuple[str, ...]:
        """A local run takes its secrets from the worker's environment, on both sides alike."""
        job = self._head.job
        granted = granted_secrets(self._farm, self._run, job)
        return (
            tuple(s for s in job.spec.job.secrets if s not in granted)
            if self._farm.mode.grants_secrets
            else ()
        )

    def _histories(self) -> dict[str, History]:
        found: dict[str, History] = {}
        for hardware in {suspect.hardware for suspect in self.suspects}:
            tests = [s.case.id for s in self.suspects if s.hardware == hardware]
            found |= rollups.histories(self._db, self._head.job.spec, hardware, tests)
        return found

    def _devices(self) -> dict[str, Hardware]:
        farm, head = self._farm, self._head
        own = {one.device: hardware_of(one) for one in head.sound if one.device}
        if not own:
            return {}
        demand = entry_for(farm, self._run, head.job, 1, ()).demand
        workers = lab.all_workers(self._db, scope=farm.scope)
        others = {
            device.serial: Hardware((device.report.soc or "").upper(), device.report.virtual)
            for device in lab.all_devices(self._db, scope=farm.scope)
            if device.reserved_by is None and could_serve(demand, workers, [device])
        }
        return others | own


def _elsewhere(experiment: Experiment, reading: Reading) -> Unavailable | None:
    """Avoiding a device is only a preference, which is not enough to compare devices."""
    there = any(attempt.device in experiment.avoid for attempt in reading.sound)
    return (
        Unavailable("no other device was left") if there and experiment.purpose.needs_peer else None
    )
