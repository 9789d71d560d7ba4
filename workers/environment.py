"""The variables that a step sees."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from flows.expressions import variable_name
from flows.paths import GIT_LOCATIONS
from flows.wire.worker import Assignment
from workers import system

_WITHHELD = re.compile(
    r"""
    RIGCI_(?!URL$|HOME$).* | INPUT_.* | MATRIX_.*  # the token, and the facts of an enclosing job
    | CELERY_BROKER_.*
    """,
    re.VERBOSE,
)


def inherited(environ: Mapping[str, str], credentials: Iterable[str]) -> dict[str, str]:
    """The worker's environment, less every variable that holds its token or broker address."""
    hidden = [credential for credential in credentials if credential]
    return {
        name: value
        for name, value in environ.items()
        if not (_WITHHELD.fullmatch(name) or name in GIT_LOCATIONS)
        and not any(credential in value for credential in hidden)
    }


def for_forks(environ: Mapping[str, str], allowed: Iterable[str]) -> dict[str, str]:
    patterns = (*system.BASIC_VARIABLES, *allowed)
    return {name: environ[name] for name in environ if any(fnmatchcase(name, p) for p in patterns)}


def job_variables(assignment: Assignment) -> dict[str, str]:
    """What the flow sets. `RIGCI_ENV` and a step's `env` may replace these."""
    spec = assignment.spec
    return {
        "CI": "true",
        **{variable_name("inputs", name): value for name, value in spec.inputs.items()},
        **{variable_name("matrix", name): value for name, value in spec.job.matrix.items()},
        **spec.job.env,
        **assignment.secrets,
    }


def run_variables(assignment: Assignment) -> dict[str, str]:
    """Facts about the run. One that does not apply is empty, so that `set -u` accepts it."""
    return {
        "RIGCI_COMMIT": assignment.commit,
        "RIGCI_BRANCH": assignment.branch or "",
        "RIGCI_BASE_BRANCH": assignment.base_branch or "",
        "RIGCI_TAG": assignment.tag or "",
        "RIGCI_EVENT": assignment.event.value,
        "RIGCI_PR": str(assignment.spec.trust.pull or ""),
        "RIGCI_RUN": str(assignment.run),
        "RIGCI_JOB": assignment.spec.job.name,
        "RIGCI_SHARD": str(assignment.shard),
        "RIGCI_SHARDS": str(assignment.shards),
        "RIGCI_ARTIFACTS_URL": assignment.artifacts_url,
    }
