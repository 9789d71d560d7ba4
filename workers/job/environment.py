"""What a job may see of its worker: variables, secrets and folders."""

import contextlib
import os
import re
import shlex
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from rigci.flows.expressions import variable_name
from rigci.flows.git import GIT_LOCATIONS
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.masking import Secrets
from rigci.workers.agent.pieces import IN_A_ROW
from rigci.workers.config import WorkerConfig
from rigci.workers.desk.seats import Desk
from rigci.workers.devices.pool import DevicePool
from rigci.workers.process import system
from rigci.workers.process.commands import Shutdown
from rigci.workers.sandbox.policy import Policy
from rigci.workers.workspace.globs import Bounds
from rigci.workers.workspace.redirect import Checkouts
from rigci.workers.workspace.workdir import Slot, Workdir

_WITHHELD = re.compile(
    r"""
    RIGCI_(?!URL$|HOME$).* | INPUT_.* | MATRIX_.*  # the token, and the facts of an enclosing job
    | CELERY_BROKER_.*
    """,
    re.VERBOSE,
)

SDK_VARIABLES = (
    *("ANDROID_HOME", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_SDK_ROOT", "JAVA_HOME"),
    *("HEXAGON_SDK_ROOT", "LITERT_QAIRT_SDK", "QNN_EXECUTOR_RUNNER", "QNN_SDK_ROOT"),
)
"""A fork's job sees these, since the ready flows need them."""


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
    patterns = (*system.BASIC_VARIABLES, *SDK_VARIABLES, *allowed)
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
    known_secrets: set[str] = field(default_factory=set)
    """Gathered over all jobs, since the base does not know a secret that the change adds."""

    def admit(self, assignment: Assignment) -> Assignment:
        """The assignment with the secrets and the trust that its steps get here."""
        if (spec := assignment.spec).trust.user:
            # Nobody has reviewed a try, and its sender need not be able to push.
            trust = spec.trust.model_copy(update={"fork": self.config.tries != "trusted"})
            spec = spec.model_copy(update={"trust": trust})
            assignment = assignment.model_copy(update={"spec": spec})
        names = spec.job.secrets
        self.known_secrets.update(assignment.known_secrets)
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
        # A local job has no sandbox, and so may come upon another job's secret.
        others = (os.environ.get(name, "") for name in self.known_secrets.copy())
        more = [*assignment.secrets.values(), *(one for one in others if len(one) >= IN_A_ROW)]
        return Secrets([*more, *self.config.credentials(self.token)]) if more else self._own_secrets

    @cached_property
    def _own_secrets(self) -> Secrets:
        return Secrets(self.config.credentials(self.token))

    def environ(self, assignment: Assignment, slot: Slot) -> dict[str, str]:
        """The part of the worker's environment that the job's commands inherit."""
        credentials = self.config.credentials(self.token)
        environ = inherited(os.environ, [self.token, self.config.broker, *credentials])
        if assignment.spec.trust.fork:
            environ, home = for_forks(environ, self.config.fork_env), own_home(slot)
            environ = environ | home if self.policy.uses_bubblewrap(fork=True) else home | environ
        for name in self.known_secrets.union(assignment.withheld_secrets) - {*assignment.secrets}:
            environ.pop(name, None)
        return environ

    def temporary_folder(self, slot: Slot) -> TemporaryDirectory[str]:
        """In the system's own where a job can reach that, since a socket's path must be short."""
        parent = slot.scratch if self.config.wrapper else system.private_temp()
        return TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True)

    @cached_property
    def policy(self) -> Policy:
        def serials() -> list[str]:
            return [report.serial for report in self.devices.reports()]

        return Policy(self.config, serials, local=self.local)

    @cached_property
    def desk(self) -> Desk:
        return Desk(self.devices, self.policy)

    def bounds(self, assignment: Assignment, slot: Slot, temp: str) -> Bounds:
        fork = assignment.spec.trust.fork
        sandboxed = self.policy.uses_bubblewrap(fork=fork)
        shown = self.policy.wholly_shown() if sandboxed and not fork else []
        return Bounds(
            workspace=slot.workspace,
            own=(slot.cache, slot.scratch, Path(temp), *shown),
            roots=tuple(root.resolve() for root in self.config.link_roots),
            confined=fork or bool(self.config.wrapper),
            hidden=(*self.policy.hidden, Path("/proc")) if sandboxed else (),
        )


def own_home(slot: Slot) -> dict[str, str]:
    """An empty one, but for `.cache`. Bazel's outputs are there, and links must reach them."""
    home, kept = slot.scratch / "home", slot.cache / ".home-cache"
    if not home.exists():
        home.mkdir()
        if os.name == "posix":
            with contextlib.suppress(FileExistsError):
                kept.mkdir()
            (home / ".cache").symlink_to(kept)
            # conda-forge's Bazel would write into its installation.
            base = shlex.quote(str(kept / f"bazel-{slot.folder.name}"))
            (home / ".bazelrc").write_bytes(os.fsencode(f"startup --output_base={base}\n"))
    return {system.HOME_VARIABLE: str(home)}
