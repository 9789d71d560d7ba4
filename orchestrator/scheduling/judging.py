"""Deciding how a job ends, once none of its shards is queued or running."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from flows.cases import CaseStatus, Counts, Try, overall
from flows.report import Failure, Findings
from flows.status import Reason, Status, Verdict, worst
from orchestrator.farm import Farm
from orchestrator.store import attempts, results
from orchestrator.store.database import Db
from orchestrator.store.records import Attempt, Job, Judgement, Run


def judge(farm: Farm, db: Db, run: Run, job: Job, history: Sequence[Attempt]) -> Judgement | None:
    """None while evidence is awaited; whoever brings it wakes the job.

    `history` is every attempt, oldest first. A shard's last one may be an `error` that could not
    be redone, and with `job.halt` set a shard may have none.
    """
    final = list(attempts.latest_by_shard(history).values())
    tries: dict[str, list[Try]] = defaultdict(list)
    executed: Counter[tuple[str, str]] = Counter()
    for attempt in final:
        for one in results.tries(db, attempt.id) if attempt.tries else ():
            tries[one.case.id].append(one)
        for step in attempt.steps:
            executed.update({(step.name, part): count for part, count in step.executed.items()})
    statuses = {test: overall(one.case.status for one in own) for test, own in tries.items()}
    failures = [
        Failure(
            test=test,
            verdict=Verdict.UNCLASSIFIED,
            blocking=True,
            message=tries[test][0].case.message,
        )
        for test, status in statuses.items()
        if status == CaseStatus.FAILED
    ]
    findings = Findings(tests=Counts.of(statuses.values()), failures=tuple(failures))
    status = worst(attempt.status for attempt in final)
    if status != Status.PASSED:
        cause = next(attempt for attempt in final if attempt.status == status)
        return Judgement(
            status=status, reason=cause.reason, message=cause.message, findings=findings
        )
    if job.halt:
        return Judgement(
            status=Status.ERROR, reason=job.halt, message=job.message, findings=findings
        )
    if empty := [part or step for (step, part), count in executed.items() if not count]:
        message = f"no test executed in {', '.join(empty)}"
        return Judgement(
            status=Status.FAILED, reason=Reason.NO_TESTS, message=message, findings=findings
        )
    return Judgement(status=Status.PASSED, blocking=False, usable=True, findings=findings)
