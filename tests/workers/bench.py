"""Running single steps through the real StepContext, with no server."""

import os

from flows.assignment import Assignment
from flows.definition import JobDefinition, StepDefinition
from flows.errors import InputError
from flows.spec import JobSpec, Selection, Trust
from flows.status import Event, Reason, Status
from workers.globs import Reach
from workers.masking import Secrets
from workers.processes import Background
from workers.spool import Spool
from workers.steps import runner
from workers.steps.context import JobContext, StepContext, StepEnd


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
