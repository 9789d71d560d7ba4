"""What the jobs of one worker share, and what each of them may see of it."""

import os
import threading
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from flows.wire.worker import Assignment
from workers import environment, system
from workers.config import WorkerConfig
from workers.devices.rack import Rack
from workers.globs import Reach
from workers.masking import Secrets
from workers.workdir import Slot, Workdir

_SHORTEST_CREDENTIAL = 12
"""A shorter one may be a common word, which would vanish from every log."""


@dataclass(frozen=True, kw_only=True)
class Host:
    config: WorkerConfig
    token: str = field(repr=False)
    local: bool
    workdir: Workdir
    rack: Rack
    slots: threading.Semaphore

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
        environ = environment.inherited(os.environ, [self.token, self.config.broker])
        if assignment.spec.trust.fork:
            own_home = dict.fromkeys(system.HOME_VARIABLES, str(slot.scratch / "home"))
            environ = {**own_home, **environment.for_forks(environ, self.config.fork_env)}
        for name in assignment.withheld_secrets:
            environ.pop(name, None)
        return environ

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
