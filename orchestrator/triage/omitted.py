"""The jobs and steps that the target's flow would run for a pull request, and its run did not.

Where that depends on outputs, the target's own jobs are run to give them. They get the target's
files with the pull request's paths touched, so that they see its diff and none of its edits.
"""

import logging
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.flows.expressions.context import Context, truth
from rigci.flows.expressions.syntax import Use, parse, parse_template, uses
from rigci.flows.plan import plan
from rigci.flows.planner import Ending
from rigci.flows.strictness import work_of
from rigci.flows.wire.report import LeftOut
from rigci.flows.wire.spec import JobDefinition, RunOptions, StepDefinition
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.merges import commit_onto
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.files.uploads import StorageError
from rigci.orchestrator.model.records import Job, Run
from rigci.orchestrator.runs.advance import end_if_done
from rigci.orchestrator.runs.plan import occasion_of
from rigci.orchestrator.runs.replan import endings
from rigci.orchestrator.store import jobs, runs
from rigci.orchestrator.store.database import DatabaseError
from rigci.orchestrator.triage.counterpart import NotYetError, settled_draft
from rigci.orchestrator.triage.experiments import hidden_origin
from rigci.orchestrator.triage.results import Reading, step_names

logger = logging.getLogger(__name__)

_ALL_IS_WELL = Context(
    {
        **dict.fromkeys(("success", "always"), lambda: True),
        **dict.fromkeys(("failure", "cancelled"), lambda: False),
        "job": {"status": "success"},
    }
)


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
    mirror, target = farm.mirror_for(run), run.target or ""
    with farm.read() as db:
        own = jobs.of_run(db, run.id)
        ran = {job.name: job for job in own if job.reason is not Reason.CONDITION}
        passed_over = {name: Reading(db, job).needless for name, job in ran.items()}
        ended = {k: end._replace(outputs=None) for k, end in endings(db, ran.values()).items()}
    # A failure has kept these from being planned, and that blocks already.
    hindered = {_key(job.spec.job) for job in own if job.blocking and not job.spec.job.steps}
    keys, names = {_key(job.spec.job) for job in own}, {job.name for job in own}

    def matters(job: JobDefinition) -> bool:
        """A job that the change deletes is found without a run."""
        kept = (_key(job) in keys or job.name in names) and _key(job) not in hindered
        return kept and bool(job.unexpanded or passed_over.get(job.name, True))

    occasion = occasion_of(mirror, run, ended)
    try:
        flow = mirror.flows(target).flows.get(run.flow)
        theirs = plan(flow, run.event, occasion=occasion).jobs if flow else ()
    except InputError:
        return []  # A flow that is broken there says nothing.
    changed = mirror.changed_files(run.base or target, run.tested)
    if any(job.pending and matters(job) for job in theirs):
        origin = replace(hidden_origin(run), merge=_touched(mirror, target, run, changed))
        assumed = Ending("success")
        draft = settled_draft(farm, origin, run, RunOptions(), occasion, matters, assumed)
        theirs = tuple(spec.job for spec in draft.specs)
    found = []
    failed = any(job.blocking and job.status is not Status.SKIPPED for job in own)
    for job in filter(matters, theirs):
        if job.skip and (job.skip.reason is Reason.CONDITION or failed):
            continue
        if job.name not in ran:
            found.append(job.name)
        else:
            steps = _omitted_steps(ran[job.name], passed_over[job.name], job, changed)
            found += [f"{job.name}, step {name}" for name in steps]
    return found


def _key(job: JobDefinition) -> str:
    return job.key.partition(" / ")[0]


def _touched(mirror: Mirror, target: str, run: Run, paths: Sequence[str]) -> str:
    """A commit with the target's content, whose diff has those paths. New files are taken."""
    theirs, ours, lines = mirror.files(target), mirror.files(run.tested), []
    for path in paths:
        mode, _, oid = (theirs.get(path) or ours.get(path) or "0 none 0").split()
        if mode == "160000" and ours.get(path, "").startswith(
            mode
        ):  # A submodule's commit cannot be touched.
            mode, _, oid = ours[path].split()
        elif path in theirs and mode == "100644":
            mode = "100755"
        elif path in theirs and mode == "100755":
            content = mirror.run("cat-file", "blob", oid) + b"\n"
            oid = mirror.git("hash-object", "-w", "--stdin", stdin=content)
        lines += [f"{mode} {oid}\t{path}\0"] * (mode != "0")
    with tempfile.TemporaryDirectory(dir=mirror.path) as folder:
        env = {"GIT_INDEX_FILE": str(Path(folder, "index").absolute())}
        mirror.run("read-tree", target, env=env)
        mirror.run("update-index", "-z", "--index-info", stdin="".join(lines).encode(), env=env)
        return commit_onto(mirror, mirror.git("write-tree", env=env), target, run.commit)


def _omitted_steps(
    job: Job, passed_over: Collection[str], theirs: JobDefinition, changed: Sequence[str]
) -> Iterator[str]:
    """The target's own condition may skip a step, if the change leaves its grounds alone."""
    ours = dict(zip(step_names(job.spec.job), job.spec.job.steps, strict=True))
    edited = {path.rpartition("/")[2] for path in changed}
    for name, step in zip(step_names(theirs), theirs.steps, strict=True):
        like = [name] if name in ours else [n for n in ours if work_of(ours[n]) == work_of(step)]
        if not like or not set(like) <= set(passed_over):
            continue
        if any(truth(_ALL_IS_WELL.reduce(parse(one))) is False for one in _conditions(step)):
            continue
        grounds = _grounds(theirs, step)
        scripts = {word for one in grounds[1] for word in re.findall(r"[\w.-]+", one.command)}
        if grounds != _grounds(job.spec.job, ours[like[0]]) or scripts & edited:
            yield name


def _conditions(step: StepDefinition) -> list[str]:
    return [one for one in (step.condition, *(gate.condition for gate in step.gates)) if one]


def _grounds(job: JobDefinition, step: StepDefinition) -> tuple[object, list[StepDefinition]]:
    """All in the job that decides whether the step runs: values, and earlier steps."""
    earlier, steps, read = list(job.steps[: job.steps.index(step)]), [step], list[Use]()
    for one in steps:
        read += [use for text in _conditions(one) for use in uses(parse(text))]
        read += [use for text in one.late_env.values() for use in uses(parse_template(text))]
        steps += [other for other in earlier if other not in steps and _feeds(other, read)]
    names = {use.keys[0] for use in read if use.name == "env" and use.keys}
    names |= {word for one in steps[1:] for word in re.findall(r"\$\{?(\w+)", one.command)}
    values = {
        name: (job.env.get(name), step.env.get(name), step.late_env.get(name)) for name in names
    }
    place = (job.runs_on, job.container) if any(use.name == "runner" for use in read) else ()
    plain = {"name": "", "timeout": None}
    return (_conditions(step), values, place), [one.model_copy(update=plain) for one in steps[1:]]


def _feeds(step: StepDefinition, read: Sequence[Use]) -> bool:
    ids = {"", step.id, *(gate.id for gate in step.gates)} if step.id or step.gates else ()
    for name, keys in read:
        key = keys[0] if keys else ""
        if (name == "steps" and key in ids) or (
            name == "env" and key in step.command + step.variable
        ):
            return True
    return False
