"""Running single steps through the real StepContext, with no server."""

import contextlib
import os
import re
import threading
from pathlib import Path

import psutil

from rigci.flows.errors import InputError
from rigci.flows.wire.spec import JobDefinition, JobSpec, Selection, Trust
from rigci.flows.wire.status import Event, Reason, Status
from rigci.flows.wire.steps import StepDefinition
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.masking import Secrets
from rigci.workers.agent.spool import Spool
from rigci.workers.config import WorkerConfig
from rigci.workers.devices.pool import DevicePool
from rigci.workers.job.environment import Host
from rigci.workers.job.work import Job
from rigci.workers.process.commands import Background
from rigci.workers.steps import runner
from rigci.workers.steps.context import JobContext, StepContext, StepEnd
from rigci.workers.workspace.globs import Bounds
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

    def run(self, definition, *, stop=lambda: False, **fields):
        """Other keywords go to `assignment`: selection, shard, shards, durations, secrets."""
        given = assignment(definition, **fields)
        spool = Spool(self.folder, Secrets(given.secrets.values()), given.limits.log)
        job = JobContext(
            assignment=given,
            bounds=Bounds(workspace=self.workspace),
            scratch=self.scratch,
            spool=spool,
            host_env=dict(os.environ),
            background=Background(spool.log.side_stream),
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
        folder /= "worker"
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


NAMESPACE = "$(readlink /proc/self/ns/pid)"
"""A job prints this with its process ids, which in a sandbox are not the host's."""


def host_pid(namespace, pid):
    """Of a process that is running."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(folder / "ns/pid") == namespace:
                ids = re.search(r"NSpid:.*", (folder / "status").read_text())[0].split()
                if ids[-1] == str(pid):
                    return int(folder.name)
    raise LookupError(f"no process {pid} runs in {namespace}")


def sleepers(seconds):
    """The running commands `sleep SECONDS`."""
    found = psutil.process_iter(["cmdline"])
    return [one.pid for one in found if one.info["cmdline"] == ["sleep", seconds]]


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
