"""What a job may see of its worker: variables, secrets and folders."""

import os
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

from rigci.flows.expressions import variable_name
from rigci.flows.git import GIT_LOCATIONS
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.masking import Secrets
from rigci.workers.config import WorkerConfig
from rigci.workers.devices.pool import DevicePool
from rigci.workers.process import system
from rigci.workers.process.commands import Shutdown
from rigci.workers.workspace.globs import Reach
from rigci.workers.workspace.redirect import Checkouts
from rigci.workers.workspace.workdir import Slot, Workdir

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
        "RIGCI_TESTED_COMMIT": assignment.tested,
        "RIGCI_BRANCH": assignment.branch or "",
        "RIGCI_BASE_BRANCH": assignment.base_branch or "",
        "RIGCI_TAG": assignment.tag or "",
        "RIGCI_EVENT": assignment.event.value,
        "RIGCI_PR": str(assignment.spec.trust.pull or ""),
        "RIGCI_RUN": str(assignment.run),
        "RIGCI_JOB": assignment.spec.job.name,
        "RIGCI_SHARD": str(assignment.shard),
        "RIGCI_SHARDS": str(assignment.shards),
        "RIGCI_EXPERIMENT": "true" if assignment.experiment else "",
        "RIGCI_ARTIFACTS_URL": assignment.artifacts_url,
    }


_SHORTEST_CREDENTIAL = 12
"""A shorter one may be a common word, which would vanish from every log."""


@dataclass(frozen=True, kw_only=True)
class Host:
    config: WorkerConfig
    token: str = field(repr=False)
    local: bool
    workdir: Workdir
    devices: DevicePool
    slots: threading.Semaphore
    checkouts: Checkouts = field(default_factory=Checkouts)
    shutdown: Shutdown = field(default_factory=Shutdown)

    def admit(self, assignment: Assignment) -> Assignment:
        """The assignment with the secrets that its steps get here."""
        names = assignment.spec.job.secrets
        secrets = {} if assignment.spec.trust.fork else assignment.secrets
        if self.local and not assignment.spec.trust.fork:
            secrets = {
                **{name: os.environ[name] for name in names if name in os.environ},
                **secrets,
            }
        if not names and not assignment.secrets:
            return assignment
        withheld = tuple(name for name in names if name not in secrets)
        return assignment.model_copy(update={"secrets": secrets, "withheld_secrets": withheld})

    def secrets(self, assignment: Assignment) -> Secrets:
        password = unquote(urlsplit(self.config.broker).password or "")
        own = [value for value in (self.token, password) if len(value) >= _SHORTEST_CREDENTIAL]
        return Secrets([*assignment.secrets.values(), *own])

    def environ(self, assignment: Assignment, slot: Slot) -> dict[str, str]:
        """The part of the worker's environment that the job's commands inherit."""
        environ = inherited(os.environ, [self.token, self.config.broker])
        if assignment.spec.trust.fork:
            own_home = {system.HOME_VARIABLE: str(slot.scratch / "home")}
            environ = {**own_home, **for_forks(environ, self.config.fork_env)}
        for name in assignment.withheld_secrets:
            environ.pop(name, None)
        return environ

    def temporary_folder(self, assignment: Assignment, slot: Slot) -> TemporaryDirectory[str]:
        """In the system's own where a job can reach that, since a socket's path must be short."""
        apart = assignment.spec.trust.fork or self.config.wrapper
        parent = slot.scratch if apart else None
        return TemporaryDirectory(prefix="rigci-", dir=parent, ignore_cleanup_errors=True)

    def wrapper(self, slot: Slot) -> tuple[str, ...]:
        words = self.config.wrapper
        for name in ("workspace", "scratch", "cache", "mirror") if words else ():
            words = tuple(word.replace(f"{{{name}}}", str(getattr(slot, name))) for word in words)
        return words

    def reach(self, assignment: Assignment, slot: Slot) -> Reach:
        return Reach(
            workspace=slot.workspace,
            roots=(slot.cache, *(root.resolve() for root in self.config.link_roots)),
            confined=assignment.spec.trust.fork or bool(self.config.wrapper),
        )
