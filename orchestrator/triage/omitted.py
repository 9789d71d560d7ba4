"""The jobs and steps that the target's flow would run for a pull request, and its run did not.

Where that depends on outputs, the target's own jobs are run to give them. They get the target's
files with the pull request's paths touched, so that they see its diff and none of its edits.
"""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from rigci.flows.conditions import Ending
from rigci.flows.errors import InputError
from rigci.flows.plan import plan
from rigci.flows.wire.report import LeftOut
from rigci.flows.wire.spec import JobDefinition, RunOptions
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.merges import commit_onto
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.files.uploads import StorageError
from rigci.orchestrator.model.records import Origin, Run
from rigci.orchestrator.runs.advance import end_if_done
from rigci.orchestrator.runs.plan import occasion_of
from rigci.orchestrator.runs.replan import endings
from rigci.orchestrator.store import jobs, runs
from rigci.orchestrator.store.database import DatabaseError
from rigci.orchestrator.store.triage import FOR_RESULTS
from rigci.orchestrator.triage.counterpart import NotYetError, results_of, settled_draft
from rigci.orchestrator.triage.experiments import hidden_origin
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.skipped_steps import Doubt, doubts_of, trial

logger = logging.getLogger(__name__)

_LINK = "120000"

New = Literal["named", "absent", "whole"]
"""How the target's jobs get the files that the pull request adds."""


def audit_all(farm: Farm) -> None:
    with farm.read() as db:
        waiting = runs.unfinished(db, scope=farm.scope, auditing=True)
        due = [run for run in waiting if jobs.all_done(db, run.id)]
    for run in due:
        why = "the target branch would run it"
        try:
            names = [] if run.cancelled_by else _omitted(farm, run)
        except NotYetError as wanted:
            wanted.start(farm)
            continue
        except StorageError:
            continue  # Its commit is out of reach for now, which says nothing of the run.
        except DatabaseError:
            raise
        except Exception as error:
            logger.error("run %s cannot be compared with its target", run.id, exc_info=error)
            names, why = ["every job"], f"rigci failed to plan the target's flow ({error!r})"
        found = (LeftOut(name=name, reason="condition", message=why) for name in names)
        with farm.write() as db:
            if not run.cancelled_by:
                left_out = (*run.left_out, *found)
                runs.update(db, run.id, farm.now(), auditing=False, left_out=left_out)
            end_if_done(farm, db, runs.get(db, run.id))


def _omitted(farm: Farm, run: Run) -> list[str]:
    """A new file is a link that leads nowhere, so that the diff has it and it can sway nothing.

    If a job fails on that, it is tried without the new files, and with them for what they add.
    """
    audit = _Audit(farm, run)
    found = audit.omitted("named")
    if audit.failed("named"):
        found, more = audit.omitted("absent"), audit.omitted("whole")
        found += [] if audit.failed("whole") else more
    return list(dict.fromkeys(found))


class _Audit:
    def __init__(self, farm: Farm, run: Run) -> None:
        self._farm, self._run, self._target = farm, run, run.target or ""
        self._mirror = mirror = farm.mirror_for(run)
        with farm.read() as db:
            own = jobs.of_run(db, run.id)
            self._ran = ran = {job.name: job for job in own if job.reason is not Reason.CONDITION}
            self._passed_over = {name: Reading(db, job).needless for name, job in ran.items()}
            ended = {k: end._replace(outputs=None) for k, end in endings(db, ran.values()).items()}
        # A failure has kept these from being planned, and that blocks already.
        self._hindered = {_key(j.spec.job) for j in own if j.blocking and not j.spec.job.steps}
        self._keys, self._names = {_key(job.spec.job) for job in own}, {job.name for job in own}
        self._blocks = any(job.blocking and job.status is not Status.SKIPPED for job in own)
        self._occasion = occasion_of(mirror, run, ended)
        self._changed = mirror.changed_files(run.base or self._target, run.tested)
        self._origin = cache(self._touched)

    def failed(self, new: New) -> bool:
        with self._farm.read() as db:
            hidden = runs.with_key_like(db, f"{FOR_RESULTS}{self._run.id}-")
        unpassed = {one.tested for one in hidden if one.status is not Status.PASSED}
        return bool(unpassed) and self._origin(new).tested in unpassed

    def omitted(self, new: New) -> list[str]:
        found, doubts = [], {}
        for job in filter(self._matters, self._theirs(new)):
            if job.skip and (job.skip.reason is Reason.CONDITION or self._blocks):
                continue
            if own := self._ran.get(job.name):
                passed_over = self._passed_over[job.name]
                doubts[job.name] = list(doubts_of(own.spec.job, passed_over, job))
            else:
                found.append(job.name)
        asked = {job: [one for one in own if one.after is not None] for job, own in doubts.items()}
        skipped = set(self._skipped(new, {job: own for job, own in asked.items() if own}))
        steps = ((job, one) for job, own in doubts.items() for one in own)
        return found + [
            f"{job}, step {one.name}" for job, one in steps if (job, one) not in skipped
        ]

    def _matters(self, job: JobDefinition) -> bool:
        """A job that the change deletes is found without a run."""
        key = _key(job)
        kept = (key in self._keys or job.name in self._names) and key not in self._hindered
        return kept and bool(job.unexpanded or self._passed_over.get(job.name, True))

    def _theirs(self, new: New) -> Sequence[JobDefinition]:
        farm, run, occasion = self._farm, self._run, self._occasion
        try:
            flow = self._mirror.flows(self._target).flows.get(run.flow)
            theirs = plan(flow, run.event, occasion=occasion).jobs if flow else ()
        except InputError:
            return ()  # A flow that is broken there says nothing.
        if not any(job.pending and self._matters(job) for job in theirs):
            return theirs
        origin, assumed = self._origin(new), Ending("success")
        draft = settled_draft(farm, origin, run, RunOptions(), occasion, self._matters, assumed)
        return [spec.job for spec in draft.specs]

    def _skipped(self, new: New, asked: Mapping[str, list[Doubt]]) -> Iterator[tuple[str, Doubt]]:
        """The steps that the target's jobs skip too, when they are run."""
        if not asked:
            return
        farm, run, options = self._farm, self._run, RunOptions(jobs=tuple(asked))
        draft = settled_draft(
            farm, self._origin(new), run, options, self._occasion, assumed=Ending("success")
        )
        needed = {name for spec in draft.specs for name in spec.job.needs}
        trials = {
            spec.job.name: spec.model_copy(update={"job": trial(spec.job, asked[spec.job.name])})
            for spec in draft.specs
            if spec.job.name in asked and not (spec.job.skip or spec.job.pending)
        }
        specs = (*(spec for spec in draft.specs if spec.job.name in needed), *trials.values())
        ended = results_of(farm, replace(draft, specs=(*specs, specs[-1])), run) if trials else {}
        for name, spec in trials.items():
            end = ended[spec.job.name]
            outcomes = (end.result == "success" and end.outputs) or {}
            yield from ((name, one) for one in asked[name] if outcomes.get(str(one.at)) == "")

    def _touched(self, new: New) -> Origin:
        """On a commit with the target's content, whose diff has the pull request's paths."""
        mirror, run = self._mirror, self._run
        theirs, ours, lines = mirror.files(self._target), mirror.files(run.tested), []
        nowhere = f"{_LINK} blob {_stored(mirror, b'added-by-the-pull-request')}"
        for path in self._changed:
            if path in theirs:
                lines.append(f"{_touch(mirror, theirs[path], ours.get(path, ''))}\t{path}\0")
            elif path in ours and new != "absent":
                lines.append(f"{ours[path] if new == 'whole' else nowhere}\t{path}\0")
        with tempfile.TemporaryDirectory(dir=mirror.path) as folder:
            env = {"GIT_INDEX_FILE": str(Path(folder, "index").absolute())}
            mirror.run("read-tree", self._target, env=env)
            mirror.run("update-index", "-z", "--index-info", stdin="".join(lines).encode(), env=env)
            tree = mirror.git("write-tree", env=env)
        return replace(
            hidden_origin(run), merge=commit_onto(mirror, tree, self._target, run.commit)
        )


def _key(job: JobDefinition) -> str:
    return job.key.partition(" / ")[0]


def _touch(mirror: Mirror, theirs: str, ours: str) -> str:
    """A tree's entry that differs for git, and does the same. A submodule's has no such twin."""
    mode, kind, oid = theirs.split()
    if kind == "commit":
        return ours if " commit " in ours else theirs
    if mode == "100644":
        return f"100755 blob {oid}"
    content = mirror.run("cat-file", "blob", oid)
    if mode == _LINK:
        content = (b"/." if content.startswith(b"/") else b"./") + content
    else:
        content += b"\n"
    return f"{mode} blob {_stored(mirror, content)}"


def _stored(mirror: Mirror, content: bytes) -> str:
    return mirror.git("hash-object", "-w", "--stdin", stdin=content)
