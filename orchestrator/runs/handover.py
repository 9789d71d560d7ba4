"""A busy worker's next job, which it claims in the request that reports its last.

One write transaction stores the outcome, advances the job, places shards and makes the claim.
Whatever is unusual takes the ordinary way: the scheduler's pass, a Celery message, and a claim.
"""

import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from rigci.flows.wire.outcome import Outcome
from rigci.flows.wire.protocol import demands
from rigci.flows.wire.status import Status
from rigci.flows.wire.worker import ATTEMPT_TASK, Assignment
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab import attempts as reports
from rigci.orchestrator.lab.leases import take_back
from rigci.orchestrator.lab.queue import Claimant
from rigci.orchestrator.model.records import Attempt
from rigci.orchestrator.runs.advance import Judge
from rigci.orchestrator.runs.scheduler import Scheduler
from rigci.orchestrator.store import attempts, lab
from rigci.orchestrator.store.database import DatabaseError


@dataclass
class _Report:
    attempt: Attempt
    outcome: Outcome
    nonce: str
    """For the next attempt."""
    stored: bool | None = None
    """None until a transaction has tried."""
    claimed: Attempt | None = None


class Handovers:
    def __init__(self, farm: Farm, judge: Judge) -> None:
        self._farm = farm
        self._scheduler = Scheduler(farm, self._send, judge)
        self._changed = threading.Condition()
        self._waiting: list[_Report] = []
        self._storing = False

    @property
    def busy(self) -> bool:
        return self._storing or bool(self._waiting)

    def finish(
        self, attempt: Attempt, outcome: Outcome, nonce: str, repos: Collection[str]
    ) -> Assignment | None:
        """The caller has checked who holds the attempt. `repos` are those that it is limited to."""
        farm, report = self._farm, _Report(attempt, outcome, nonce)
        if attempt.live and outcome.status in (Status.PASSED, Status.FAILED):
            reports.receive(farm, attempt, outcome)
            self._store_in_turn(report)
        if report.stored:
            reports.close(farm, attempt, outcome)
        else:
            reports.finish(farm, attempt.id, attempt.worker, attempt.nonce or "", outcome)
            # An answer may get lost, and then the same request finds the same attempt.
            with farm.read() as db:
                report.claimed = attempts.claimed_under(db, farm.scope, attempt.worker, nonce)
        return self._hand_over(report.claimed, repos) if report.claimed else None

    def _store_in_turn(self, report: _Report) -> None:
        """Reports that come during one transaction share the next, which one of them makes."""
        with self._changed:
            self._waiting.append(report)
            self._changed.wait_for(lambda: report.stored is not None or not self._storing)
            if report.stored is not None:
                return
            batch, self._waiting, self._storing = self._waiting, [], True
        stored = False
        try:
            stored = self._store(batch)
        finally:
            with self._changed:
                for one in batch:
                    one.stored = stored
                self._storing = False
                self._changed.notify_all()

    def _store(self, batch: list[_Report]) -> bool:
        claimants = [Claimant(one.attempt.worker, one.nonce, one.attempt.run_id) for one in batch]
        try:
            with self._farm.write() as db:
                for one in batch:
                    reports.record_outcome(self._farm, db, one.attempt, one.outcome, wake=False)
                ended = (one.attempt.job_id for one in batch)
                placed = self._scheduler.follow(db, ended, claimants)
        except DatabaseError:
            raise
        except Exception:
            # An attempt has changed since it was read, or some job cannot be advanced.
            # Nothing was stored, and the ordinary way deals with both.
            return False
        claimed = {(one.worker, one.nonce): one for one in placed}
        for report in batch:
            report.claimed = claimed.get((report.attempt.worker, report.nonce))
        for offered in (one for one in placed if not one.nonce):
            self._send(offered.worker, offered.id)
        return True

    def _send(self, worker: str, attempt_id: int | None) -> None:
        self._farm.tell(worker, ATTEMPT_TASK, attempt_id)

    def _hand_over(self, attempt: Attempt, repos: Collection[str]) -> Assignment | None:
        """Or give it back to the queue, if an ordinary claim of it would fail."""
        farm = self._farm
        wanted: tuple[str, ...] = ()
        with suppress(Exception):
            assignment = reports.assignment_of(farm, attempt)
            wanted = demands(assignment)
            allowed = not repos or assignment.spec.repo in repos
            if allowed and self._is_able(attempt.worker, wanted):
                return assignment
        with farm.write() as db:
            if (fresh := attempts.find(db, attempt.id)) and fresh.live:
                take_back(farm, db, fresh, demands=wanted)
        return None

    def _is_able(self, worker: str, wanted: tuple[str, ...]) -> bool:
        if not wanted:
            return True
        with self._farm.glance() as db:
            known = lab.find_worker(db, self._farm.scope, worker)
        return known is not None and set(wanted).issubset(known.capabilities)
