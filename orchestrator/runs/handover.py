"""A busy worker's next job, which it claims in the request that reports its last.

One write transaction stores the outcome, advances the job, places shards and makes the claim.
Whatever is unusual takes the ordinary way: the scheduler's pass, a Celery message, and a claim.
"""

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


@dataclass(frozen=True)
class Handover:
    farm: Farm
    judge: Judge
    worker: str
    repos: Collection[str]
    """Those to which the worker's token is limited, if it is."""
    nonce: str
    """For the next attempt."""

    def finish(self, attempt_id: int, nonce: str, outcome: Outcome) -> Assignment | None:
        farm = self.farm
        attempt = reports.receive(farm, attempt_id, self.worker, nonce, outcome)
        usual = attempt.live and outcome.status in (Status.PASSED, Status.FAILED)
        if not (usual and self._report_and_claim(attempt, outcome)):
            reports.finish(farm, attempt_id, self.worker, nonce, outcome)
        # An answer may get lost, and then the same request finds the same attempt.
        with farm.read() as db:
            claimed = attempts.claimed_under(db, farm.scope, self.worker, self.nonce)
        return self._hand_over(claimed) if claimed else None

    def _report_and_claim(self, attempt: Attempt, outcome: Outcome) -> bool:
        farm, claimant = self.farm, Claimant(self.worker, self.nonce, attempt.run_id)
        scheduler = Scheduler(farm, self._send, self.judge)
        try:
            with farm.write() as db:
                reports.record_outcome(farm, db, attempt, outcome, wake=False)
                offers = scheduler.follow(db, attempt.job_id, claimant)
        except DatabaseError:
            raise
        except Exception:
            # The attempt has changed since it was read, or some job cannot be advanced.
            # Nothing was stored, and the ordinary way deals with both.
            return False
        for attempt_id, worker in offers:
            self._send(worker, attempt_id)
        reports.close(farm, attempt, outcome)
        return True

    def _send(self, worker: str, attempt_id: int | None) -> None:
        self.farm.tell(worker, ATTEMPT_TASK, attempt_id)

    def _hand_over(self, attempt: Attempt) -> Assignment | None:
        """Or give it back to the queue, if an ordinary claim of it would fail."""
        wanted: tuple[str, ...] = ()
        with suppress(Exception):
            assignment = reports.assignment_of(self.farm, attempt)
            wanted = demands(assignment)
            if (not self.repos or assignment.spec.repo in self.repos) and self._is_able(wanted):
                return assignment
        with self.farm.write() as db:
            if (fresh := attempts.find(db, attempt.id)) and fresh.live:
                take_back(self.farm, db, fresh, demands=wanted)
        return None

    def _is_able(self, wanted: tuple[str, ...]) -> bool:
        if not wanted:
            return True
        with self.farm.read() as db:
            known = lab.find_worker(db, self.farm.scope, self.worker)
        return known is not None and set(wanted).issubset(known.capabilities)
