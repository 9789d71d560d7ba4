"""Which of a repository's secrets a job is granted."""

import logging
import os

from rigci.flows.patterns import matches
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
    return bool(secret.branches and run.branch and matches(secret.branches, run.branch))
