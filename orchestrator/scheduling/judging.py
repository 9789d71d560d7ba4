"""Judging a job whose shards have ended: at once where that is cheap, else by an inquiry."""

from collections.abc import Sequence
from dataclasses import replace

from flows.wire.status import Reason, Status
from orchestrator.farm import Farm
from orchestrator.scheduling.findings import counted, judgement
from orchestrator.scheduling.reading import Reading
from orchestrator.store import inquiries, rollups
from orchestrator.store.database import Db
from orchestrator.store.records import Attempt, Job, Judgement, Purpose, Run
from orchestrator.triage.decide import decide
from orchestrator.triage.facts import Facts


def judge(farm: Farm, db: Db, run: Run, job: Job, history: Sequence[Attempt]) -> Judgement | None:
    """None if an inquiry will end the job, on a thread that may take its time and call git.

    `history` is every attempt, oldest first. A shard's last one may be an `error` that could not
    be redone, and with `job.halt` set a shard may have none.
    """
    reading = Reading(db, job, history)
    if run.purpose is Purpose.EXPERIMENT:
        return _without_triage(reading)
    no_tests = not any(attempt.tries for attempt in reading.sound)
    if no_tests and run.base:
        # If it has had tests, the change may have removed them all.
        no_tests = not any(rollups.has_tests(db, job.spec, kind) for kind in reading.hardware)
    no_rules = not job.spec.job.metrics
    if no_tests and no_rules and all(step.status is Status.PASSED for step in reading.steps):
        return judgement(reading, decide(Facts(head=reading.result())))
    inquiries.open_inquiry(db, job.id, job.scope)
    return None


def _without_triage(reading: Reading) -> Judgement:
    """A hidden run only gathers facts, and starts no experiment of its own."""
    steps = tuple(step for step in reading.steps if step.reason is not Reason.TESTS_FAILED)
    plain = judgement(reading, decide(Facts(head=replace(reading.result(), steps=steps))))
    failed = counted(reading).tests.failed or len(steps) < len(reading.steps)
    if plain.status is not Status.PASSED or not failed:
        return plain
    # A test that is broken on the base must not keep the jobs after it from giving their evidence.
    return replace(plain, status=Status.FAILED, reason=Reason.TESTS_FAILED, blocking=True)
