"""Which of a repository's secrets a job is granted."""

import logging
import os
from collections.abc import Iterable

from rigci.flows.patterns import matches
from rigci.flows.plan import secret_names
from rigci.flows.wire.spec import JobSpec
from rigci.orchestrator.config.server import SecretConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Job, Origin, Run

logger = logging.getLogger(__name__)


def granted_secrets(farm: Farm, run: Run, job: Job) -> dict[str, str]:
    repo = farm.config.repos.get(run.repo)
    if run.fork or not run.secrets or repo is None:
        return {}
    return {
        name: value
        for name in job.spec.job.secrets
        if (secret := repo.secrets.get(name))
        and is_granted(secret, run)
        and (value := os.environ.get(secret.value_env))
    }


def known_secrets(farm: Farm, run: Run) -> tuple[str, ...]:
    """A local job inherits the user's variables, among which are the secrets of other jobs."""
    if farm.mode.grants_secrets:
        return ()
    sets = (farm.mirror(run.repo).flows(commit) for commit in {run.tested, run.base} if commit)
    flows = (flow for found in sets for flow in found.flows.values())
    return tuple(
        {name for flow in flows for name in secret_names(flow, run.options.inputs) if name}
    )


def missing_secret(farm: Farm, origin: Origin, specs: Iterable[JobSpec]) -> str:
    """Why a job cannot have a secret that it names. One that is withheld on purpose is no cause."""
    repo = farm.config.repos.get(origin.repo)
    trusted = origin.secrets and not origin.fork
    for job, name in ((spec.job.name, name) for spec in specs for name in spec.job.secrets):
        secret = repo.secrets.get(name) if repo else None
        asks = f"job {job} needs the secret {name}"
        if not farm.mode.grants_secrets:
            if trusted and not os.environ.get(name):
                return f"{asks}; a local run takes it from the variable {name}, so set that"
        elif secret is None:
            return (
                f"{asks}, which {origin.repo} does not have; correct the name, "
                f"or add it to `repos.{origin.repo}.secrets` in the server's config"
            )
        elif trusted and is_granted(secret, origin) and not os.environ.get(secret.value_env):
            return f"{asks}, but the server's variable {secret.value_env} is not set"
    return ""


def warn_of_unset_secrets(farm: Farm) -> None:
    for repo, config in farm.config.repos.items():
        for name, secret in config.secrets.items():
            if not os.environ.get(secret.value_env):
                message = "no job of %s gets the secret %s: the variable %s is not set"
                logger.warning(message, repo, name, secret.value_env)


def is_granted(secret: SecretConfig, run: Origin) -> bool:
    if not (secret.branches or secret.tags):
        return True
    if run.tag:
        return bool(secret.tags) and matches(secret.tags, run.tag)
    # A merge runs the code of both branches.
    branches = (run.branch, run.base_branch) if run.merge else (run.branch,)
    return all(secret.branches and name and matches(secret.branches, name) for name in branches)
