"""Running single steps through the real StepContext, with no server."""

import os
import threading

import psutil

from rigci.flows.errors import InputError
from rigci.flows.wire.spec import JobDefinition, JobSpec, Selection, StepDefinition, Trust
from rigci.flows.wire.status import Event, Reason, Status
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.masking import Secrets
from rigci.workers.agent.spool import Spool
from rigci.workers.config import WorkerConfig
from rigci.workers.devices.pool import DevicePool
from rigci.workers.job.attempt import Job
from rigci.workers.job.environment import Host
from rigci.workers.process.commands import Background
from rigci.workers.steps import runner
from rigci.workers.steps.context import JobContext, StepContext, StepEnd
from rigci.workers.workspace.globs import Reach
from rigci.workers.workspace.workdir import Workdir


def step(kind, command="", **fields):
    return StepDefinition(kind=kind, command=command, **{"name": command or kind, **fields})


def assignment(*steps, job=None, spec=None, selection=Selection(), trust=Trust(), **fields):
    """`job` and `spec` hold further fields of those records."""
    definition = JobDefinition(**{"name": "job", "key": "job", "steps": steps, **(job or {})})
    about = {"repo": "project", "flow": "flow", "tree": "0" * 40, **(spec or {})}
    defaults = {"attempt": 1, "run": 1, "commit": "1" * 40, "event": Event.MANUAL}
    return Assignment(
        spec=JobSpec(job=definition, selection=selection, trust=trust, **about),
        **{**defaults, "folder": "project", **fields},
    )


class Bench:
    """`Bench(tmp_path).run(step("run", "true"))`, then look at `.log`, `.tries` and `.exports`."""

    def __init__(self, folder, lease=None):
        self.folder = folder
        self.lease = lease
        self.workspace = folder / "workspace"
        self.scratch = folder / "scratch"
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.scratch.mkdir(exist_ok=True)
        self.exports = {}
        self.log = ""
        self.tries = []

    def run(self, definition, *, stop=lambda: False, wrapper=(), **fields):
        """Other keywords go to `assignment`: selection, shard, shards, durations, secrets."""
        given = assignment(definition, **fields)
        spool = Spool(self.folder, Secrets(given.secrets.values()), given.limits.log)
        job = JobContext(
            assignment=given,
            reach=Reach(workspace=self.workspace),
            scratch=self.scratch,
            spool=spool,
            host_env=dict(os.environ),
            background=Background(spool.log.side_stream),
            wrapper=wrapper,
            lease=self.lease,
            exports=self.exports,
        )
        try:
            return runner(definition.kind)(StepContext(job, 0, stop))
        except InputError as error:
            return StepEnd(Status.FAILED, Reason.STEP_FAILED, str(error))
        finally:
            job.background.end()
            spool.log.end_line()
            self.log_bytes = b"".join(spool.log.chunks(0))
            self.log = self.log_bytes.decode(errors="replace")
            self.tries = []
            while batch := spool.tries.batch(len(self.tries)).tries:
                self.tries += batch
            spool.close()


class Rig:
    """Whole jobs that need no server: those with no checkout and no artifacts."""

    def __init__(self, folder, *, local=False, token="token-of-the-test-worker", **settings):
        config = WorkerConfig(name="w", server="http://127.0.0.1:1", workdir=folder, **settings)
        workdir = Workdir(folder)
        workdir.free_bytes()
        self.devices = DevicePool(config.devices, workdir.path, lambda: None)
        self.host = Host(
            config=config,
            token=token,
            local=local,
            workdir=workdir,
            devices=self.devices,
            slots=threading.Semaphore(config.slots),
        )
        self.order = None

    def run(self, *steps, job=None, **fields):
        """A step given as text is a `run` step. Returns the outcome, and sets `.log`."""
        steps = [step("run", one) if isinstance(one, str) else one for one in steps]
        given = self.host.admit(
            assignment(*steps, job={"checkout": False, **(job or {})}, **fields)
        )
        self.spool = Spool(self.host.workdir.path, self.host.secrets(given), given.limits.log)
        try:
            return Job(self.host, given, None, self.spool, lambda: self.order).run()
        finally:
            self.log = self.text()
            self.spool.close()

    def text(self):
        return b"".join(self.spool.log.chunks(0)).decode(errors="replace")

    def printed(self):
        """The lines of the log that are not rigci's own."""
        return [line for line in self.log.splitlines() if not line.startswith("==> ")]


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
