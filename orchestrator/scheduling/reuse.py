"""What earlier jobs can save a new one."""

from flows.wire.spec import Trust
from flows.wire.status import Verdict
from orchestrator.farm import Farm
from orchestrator.scheduling.claims import granted_secrets
from orchestrator.store import attempts, evidence, lab, rollups, runs
from orchestrator.store.database import Db
from orchestrator.store.records import FARM, Job, Run
from orchestrator.triage.facts import Hardware


def earlier_result(farm: Farm, db: Db, run: Run, job: Job) -> Job | None:
    """A clean pass that can stand for the job. The caller checks that its artifacts are kept."""
    if not job.spec.job.reuse or run.rerun_of:
        return None
    specs = [job.spec.model_copy(update={"trust": Trust()})]
    # Forks that belong to no pull request cannot be told apart, so they share nothing.
    specs += [job.spec] if run.pr else []
    for earlier in evidence.passes_with(db, [spec.fingerprint for spec in specs]):
        if _is_clean(earlier) and _same_conditions(farm, db, run, job, earlier):
            return earlier
    return None


def _is_clean(job: Job) -> bool:
    only_infra = all(failure.verdict is Verdict.INFRA for failure in job.findings.failures)
    return only_infra and not job.findings.tests.flaky and not job.blocking


def _same_conditions(farm: Farm, db: Db, run: Run, job: Job, earlier: Job) -> bool:
    """What decides a result and is not in the spec."""
    theirs = runs.get(db, earlier.run_id)
    final = attempts.latest_by_shard(attempts.of_job(db, earlier.id)).values()
    if (earlier.scope == FARM) != (job.scope == FARM) or evidence.withdrawn(db).taint(final):
        return False
    # Artifacts may hold what a secret opened.
    if granted_secrets(farm, theirs, earlier).keys() != granted_secrets(farm, run, job).keys():
        return False
    if job.spec.job.metrics and run.base not in (None, theirs.base, theirs.commit):
        return False
    if farm.local and job.spec.job.device:
        # A local run allows virtual devices whatever the flow says.
        here = {(d.report.soc, d.report.virtual) for d in lab.all_devices(db, scope=farm.scope)}
        return all((attempt.soc, attempt.virtual) in here for attempt in final)
    return True


def recorded_durations(db: Db, run: Run, job: Job) -> dict[str, float]:
    """Seconds by test id, by which shards split the job."""
    need = job.spec.job.device
    if need is None:
        return rollups.durations(db, job.spec, [Hardware()])
    known = (device.report.soc or "" for device in lab.all_devices(db, scope=job.scope))
    socs = sorted({soc.upper() for soc in ([need.soc] if need.soc else known)})
    choices = [Hardware(soc, virtual) for virtual in (False, True) for soc in socs]
    return rollups.durations(db, job.spec, choices)
