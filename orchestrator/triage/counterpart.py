"""Planning a job on another commit, with the results that its needs have there."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from rigci.flows.conditions import Ending, Occasion
from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.wire.spec import (
    JobDefinition,
    JobSpec,
    RunOptions,
)
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Job, Origin, Run
from rigci.orchestrator.model.triage import Unavailable
from rigci.orchestrator.runs.create import create_run
from rigci.orchestrator.runs.plan import Draft, draft_run, occasion_of
from rigci.orchestrator.runs.replan import endings
from rigci.orchestrator.store import jobs, runs
from rigci.orchestrator.store.triage import FOR_RESULTS
from rigci.orchestrator.triage.experiments import builds_for
from rigci.orchestrator.triage.rules.facts import headline


@dataclass
class NotYetError(Exception):
    """A job cannot be planned on a commit before a hidden run has given its needs' results."""

    draft: Draft
    """Those needs, and last the job itself."""

    def start(self, farm: Farm) -> None:
        """It does nothing while the run is under way, so the asker just asks again."""
        with farm.read() as db:
            if runs.with_key(db, self.draft.origin.key or ""):
                return
        with farm.write() as db:
            if (builds := builds_for(farm, db, self.draft)) is not None:
                create_run(farm, db, replace(self.draft, specs=self.draft.specs[:-1]), builds)


def settled_draft(
    farm: Farm,
    origin: Origin,
    asker: Run,
    options: RunOptions,
    occasion: Occasion,
    matters: Callable[[JobDefinition], bool] = bool,
    assumed: Ending | None = None,
) -> Draft:
    """A draft in which no job that matters is pending. Raises NotYetError until there can be one.

    With `assumed`, only jobs whose outputs are read are run for it, and the others end so.
    """
    ended, asked = dict(occasion.ended), set[str]()
    while True:
        draft = draft_run(farm, origin, asker.flow, options, replace(occasion, ended=dict(ended)))
        waiting = [spec for spec in draft.specs if spec.job.pending and matters(spec.job)]
        wanted = {name for spec in waiting for name in spec.job.needs}
        for spec in reversed(draft.specs):
            wanted.update(spec.job.needs if spec.job.pending and spec.job.name in wanted else ())
        ready = [s.job for s in draft.specs if s.job.name in wanted - asked and not s.job.pending]
        if not ready:
            return draft
        asked.update(job.name for job in ready)
        wanted = {job.name for job in ready if not job.skip and (job.outputs_read or not assumed)}
        for job in ready if assumed else ():
            if assumed and not job.skip:
                ended[job.name] = ended.get(job.name, assumed)._replace(outputs={})
        for spec in reversed(draft.specs):
            wanted.update(spec.job.needs if spec.job.name in wanted else ())
        if specs := tuple(spec for spec in draft.specs if spec.job.name in wanted):
            ended |= results_of(farm, replace(draft, specs=(*specs, waiting[0])), asker)


def results_of(farm: Farm, draft: Draft, asker: Run) -> dict[str, Ending]:
    """Of all its jobs but the last, which waits for them. Raises NotYetError until they end."""
    words = json.dumps([draft.origin.tested, *(spec.fingerprint for spec in draft.specs[:-1])])
    key = f"{FOR_RESULTS}{asker.id}-{hashlib.sha256(words.encode()).hexdigest()}"
    with farm.read() as db:
        if (found := runs.with_key(db, key)) and runs.get(db, found).finished:
            return endings(db, jobs.of_run(db, found))
    raise NotYetError(replace(draft, origin=replace(draft.origin, key=key)))


def draft_counterpart(farm: Farm, origin: Origin, run: Run, job: Job) -> Draft | Unavailable:
    """The job, last in the draft, and those that it needs. This reads git.

    That commit's conditions are asked about the run's change, but cannot skip what the run ran.
    """
    commit = origin.commit[:7]
    if origin.conflicts:
        return Unavailable(f"{commit} cannot be merged with the target branch")
    try:
        flow = farm.mirror(origin.repo).flows(origin.tested).find(run.flow)
    except NotFoundError:
        return Unavailable(f"{commit} has no flow {run.flow}", absent=True)
    except InputError as error:
        return Unavailable(f"the flow is invalid on {commit}: {error}", broken=True)
    # Inputs that were not given keep that commit's defaults: a change to one is part of the change.
    inputs = {name: value for name, value in run.options.inputs.items() if name in flow.inputs}
    occasion = occasion_of(farm.mirror(origin.repo), run)
    occasion = replace(occasion, run={**occasion.run, "commit": origin.commit})
    if flow.conditional:
        with farm.read() as db:
            own = [one.spec.job for one in jobs.of_run(db, job.run_id)]
        own = [one for one in own if not (one.skip or one.pending)]
        ran = {k: v for one in own for k, v in (*one.callers.items(), (one.name, one.matrix))}
        occasion = replace(occasion, forced=ran | {job.name: job.spec.job.matrix})
    try:
        options = RunOptions(inputs=inputs, jobs=(job.name,))
        draft = settled_draft(farm, origin, run, options, occasion)
    except NotFoundError:
        draft = None
    except InputError as error:
        return Unavailable(f"the job cannot be planned on {commit}: {error}", broken=True)
    if draft and draft.specs and (last := draft.specs[-1].job) and (last.skip or last.pending):
        if last.skip and last.skip.reason is Reason.CONDITION:
            return Unavailable(f"{commit} skips the job: {last.skip.message}", absent=True)
        why = headline(last.skip.message) if last.skip else "it reads a value that is not known"
        with farm.read() as db:
            keyed = runs.with_key_like(db, f"{FOR_RESULTS}{run.id}-")
        lab_failed = any(one.status in (Status.ERROR, Status.CANCELLED) for one in keyed)
        return Unavailable(f"the job cannot be planned on {commit}: {why}", broken=not lab_failed)
    # Where the commit has a matrix and this job has none, its name picks every combination.
    if draft is None or not draft.specs or draft.specs[-1].job.name != job.name:
        return Unavailable(f"the flow has no job {job.name} on {commit}", absent=True)
    return _with_images_of(farm, draft, job) if any(s.job.container for s in draft.specs) else draft


def _with_images_of(farm: Farm, draft: Draft, job: Job) -> Draft:
    """A tag may have moved, and the sides must differ only in the change."""
    with farm.read() as db:
        theirs = [one.spec for one in jobs.of_run(db, job.run_id) if one.spec.image]
    by_tag = {spec.job.container: spec.image for spec in theirs}
    by_job = {(spec.job.name, spec.job.container): spec.image for spec in theirs}

    def pinned(spec: JobSpec) -> JobSpec:
        image = by_job.get((spec.job.name, spec.job.container), by_tag.get(spec.job.container, ""))
        return spec.model_copy(update={"image": image})

    return replace(draft, specs=tuple(map(pinned, draft.specs)))
