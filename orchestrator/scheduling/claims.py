"""A worker takes an attempt, and is told what to run."""

import logging
import os
from collections.abc import Iterable

from flows.errors import RigciError
from flows.patterns import matches
from flows.wire.spec import JobSpec
from flows.wire.status import Status
from flows.wire.worker import Assignment, Limits
from orchestrator.config.server import SecretConfig
from orchestrator.farm import Farm
from orchestrator.store import attempts, jobs, lab, runs
from orchestrator.store.database import Db
from orchestrator.store.records import Attempt, Job, Origin, Run

logger = logging.getLogger(__name__)


class LeaseLostError(RigciError):
    """The attempt is over, or was never this worker's."""

    def __init__(self, attempt_id: int) -> None:
        super().__init__(f"attempt {attempt_id} is not leased to this worker")


def held(db: Db, attempt_id: int, worker: str, nonce: str, *, or_reported: bool = False) -> Attempt:
    """The attempt, if this claim of this worker holds it. Every request of a worker starts here."""
    attempt = attempts.find(db, attempt_id)
    if attempt is None or (attempt.worker, attempt.nonce) != (worker, nonce):
        raise LeaseLostError(attempt_id)
    if not (attempt.live or or_reported):
        raise LeaseLostError(attempt_id)
    return attempt


def claim(farm: Farm, attempt_id: int, worker: str, nonce: str) -> Assignment:
    with farm.write() as db:
        now = farm.now()
        fresh = attempts.claim(db, attempt_id, nonce, now, now + farm.lease)
        attempt = held(db, attempt_id, worker, nonce)
        job, run = jobs.get(db, attempt.job_id), runs.get(db, attempt.run_id)
        if fresh:
            lab.mark_hearing(db, attempt.scope, worker)
            jobs.update(db, job.id, status=Status.RUNNING)
            runs.update(db, run.id, now, status=Status.RUNNING)
        durations = jobs.frozen_durations(db, job.id) if job.spec.job.shards > 1 else {}
    repo = farm.config.repos.get(run.repo)
    secrets = granted_secrets(farm, run, job)
    return Assignment(
        attempt=attempt.id,
        run=run.id,
        spec=job.spec,
        commit=run.commit,
        event=run.event,
        branch=run.branch,
        base_branch=run.base_branch,
        tag=run.tag,
        shard=attempt.shard,
        shards=job.spec.job.shards,
        device=attempt.device,
        folder=repo.folder if repo and farm.local else run.repo,
        origin=repo.origin if repo else "",
        secrets=secrets,
        withheld_secrets=tuple(name for name in job.spec.job.secrets if name not in secrets),
        durations=durations,
        artifacts_url=f"{farm.url}/jobs/{job.id}/artifacts",
        limits=Limits(log=farm.config.limits.log, artifact=farm.config.limits.artifacts),
    )


def granted_secrets(farm: Farm, run: Run, job: Job) -> dict[str, str]:
    repo = farm.config.repos.get(run.repo)
    if run.fork or not run.secrets or repo is None:
        return {}
    return {
        name: value
        for name in job.spec.job.secrets
        if (secret := repo.secrets.get(name))
        and _is_granted(secret, run)
        and (value := os.environ.get(secret.value_env))
    }


def missing_secret(farm: Farm, origin: Origin, specs: Iterable[JobSpec]) -> str:
    """Why a job cannot have a secret that it names. One that is withheld on purpose is no cause."""
    repo = farm.config.repos.get(origin.repo)
    trusted = origin.secrets and not origin.fork
    for job, name in ((spec.job.name, name) for spec in specs for name in spec.job.secrets):
        secret = repo.secrets.get(name) if repo else None
        asks = f"job {job} needs the secret {name}"
        if farm.local:
            if trusted and not os.environ.get(name):
                return f"{asks}; a local run takes it from the variable {name}, so set that"
        elif secret is None:
            return (
                f"{asks}, which {origin.repo} does not have; correct the name, "
                f"or add it to `repos.{origin.repo}.secrets` in the server's config"
            )
        elif trusted and _is_granted(secret, origin) and not os.environ.get(secret.value_env):
            return f"{asks}, but the server's variable {secret.value_env} is not set"
    return ""


def warn_of_unset_secrets(farm: Farm) -> None:
    for repo, config in farm.config.repos.items():
        for name, secret in config.secrets.items():
            if not os.environ.get(secret.value_env):
                message = "no job of %s gets the secret %s: the variable %s is not set"
                logger.warning(message, repo, name, secret.value_env)


def _is_granted(secret: SecretConfig, run: Origin) -> bool:
    if not (secret.branches or secret.tags):
        return True
    if run.tag:
        return bool(secret.tags) and matches(secret.tags, run.tag)
    return bool(secret.branches and run.branch and matches(secret.branches, run.branch))
