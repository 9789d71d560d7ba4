"""Building the base from a job's first failure on, so that it is ready when triage asks for it."""

import hashlib
import logging
from dataclasses import replace

from rigci.flows.wire.spec import JobSpec
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Job, Run, Stage
from rigci.orchestrator.runs.create import create_run
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import jobs, runs, triage
from rigci.orchestrator.store.database import DatabaseError
from rigci.orchestrator.triage.counterpart import NotYetError, draft_counterpart
from rigci.orchestrator.triage.experiments import base_origin, builds_for

logger = logging.getLogger(__name__)


def heed(farm: Farm, job_id: int) -> None:
    with farm.write() as db:
        job = jobs.get(db, job_id)
        run = runs.get(db, job.run_id)
        triage.mark_heeded(db, job_id)
    if run.base and job.stage is Stage.ACTIVE and not job.halt:
        try:
            _build_base(farm, run, job, run.base)
        except DatabaseError:
            raise
        except Exception:
            # Only time is lost. The job's triage meets the same fault, and reports it.
            logger.info("the base of job %s cannot be built early", job_id, exc_info=True)


def _build_base(farm: Farm, run: Run, job: Job, base: str) -> None:
    """The failure may yet be a flake, so no device is spent on it."""
    farm.mirror_for(run)
    flow, name = job.spec.formerly or (run.flow, job.name)
    origin = base_origin(farm, run, job, base)
    try:
        draft = draft_counterpart(farm, origin, replace(run, flow=flow), replace(job, name=name))
    except NotYetError as wanted:
        if not any(spec.job.device for spec in wanted.draft.specs[:-1]):
            wanted.start(farm)
        return
    if not isinstance(draft, Draft):
        return
    on_hosts: dict[str, JobSpec] = {}
    for spec in draft.specs[:-1]:
        if not spec.job.device and all(name in on_hosts for name in spec.job.needs):
            on_hosts[spec.job.name] = spec
    digest = hashlib.sha256(" ".join(s.fingerprint for s in on_hosts.values()).encode()).hexdigest()
    origin = replace(draft.origin, key=f"{triage.FOR_BUILDS}{run.id}-{digest}")
    with farm.write() as db:
        built = builds_for(farm, db, draft)
        if built is not None and on_hosts.keys() - built.keys():
            create_run(farm, db, replace(draft, origin=origin, specs=(*on_hosts.values(),)), built)
