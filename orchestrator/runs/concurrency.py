"""Concurrency groups: of the runs and jobs that name one, one goes on and one waits.

A job that is ready asks for its turn. Each pass of the scheduler then settles, from what is stored,
the groups of the runs that it has touched. So nothing has to be given back, and a restart forgets
nothing.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from rigci.flows.wire.spec import Group
from rigci.flows.wire.status import Reason
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.leases import stop_attempts
from rigci.orchestrator.model.records import Job, Purpose, Run
from rigci.orchestrator.runs.cancel import cancel
from rigci.orchestrator.store import attempts, concurrency, jobs, runs
from rigci.orchestrator.store.concurrency import Turn
from rigci.orchestrator.store.database import Db

_RUNS_AT_ONCE = 10


def has_turns(db: Db, run: Run, job: Job, *, own: bool) -> bool:
    """In the groups of the flows that it is in, and with `own` in its own. It asks for them."""
    for group, key in _groups(run, job):
        is_own = group.span == job.name
        if (own or not is_own) and (
            waits := concurrency.waits(db, run.id, group.span, key)
        ) is not False:
            if waits is None:
                whose = {"run_id": run.id, "job_id": job.id if is_own else None, "span": group.span}
                concurrency.add(db, scope=run.scope, group=key, cancels=group.cancels, **whose)
            return False
    return True


def _groups(run: Run, job: Job) -> Iterator[tuple[Group, str]]:
    """Each with the key that it has among all the farm's."""
    # Code that nobody has pushed to the repository has groups of its own.
    stranger = (run.fork and (run.pr or run.commit), run.tried_by)
    around: dict[str, tuple[int, str]] = {}
    for group in job.spec.job.groups:
        # A hidden run works for a run that may have its flow's group, so it must not wait for that.
        if run.purpose is Purpose.FLOW or group.span == job.name:
            # Within a flow that has the same group, it takes turns only with that flow's others.
            name = group.name.casefold()
            words = json.dumps([run.scope, run.repo, stranger, around.get(name), name])
            around[name] = (run.id, group.span)
            yield group, hashlib.sha256(words.encode()).hexdigest()


def _contested(db: Db, run_ids: Collection[int]) -> list[Turn]:
    """In the groups of these runs, and of each flow that has one, which may wait for another."""
    turns: list[Turn] = []
    read, asked = set[str](), set(run_ids)
    while groups := concurrency.contested(db, run_ids) - read:
        read |= groups
        turns += concurrency.of_groups(db, groups)
        run_ids = {turn.run_id for turn in turns if not (turn.waits or turn.job_id)} - asked
        asked |= run_ids
    return turns


def _sorted_out(turns: Sequence[Turn]) -> tuple[set[int], dict[str, list[Turn]]]:
    """Those that are over, and the others by group."""
    gone = {turn.id for turn in turns if turn.ended or (turn.waits and turn.stopping)}
    groups: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        if turn.id not in gone:
            groups[turn.group].append(turn)
    return gone, groups


def settle(farm: Farm, db: Db, run_ids: Collection[int]) -> None:
    gone, groups = _sorted_out(turns := _contested(db, run_ids))
    concurrency.remove(db, gone)
    for key in list(groups):
        group = groups[key]
        if losers := _losers(group, groups):
            for turn, why in losers:
                _cancel(farm, db, turn, why)
            # What a cancel changes shows in the next pass, which it signals for these runs.
            cancelled = {turn.run_id for turn, _ in losers}
            for changed in {turn.group for turn in turns if turn.run_id in cancelled}:
                groups[changed] = []
        elif winner := _next(group):
            concurrency.grant(db, winner)
            for job_id in concurrency.members(db, winner):
                jobs.wake(db, job_id)
            runs.update(db, winner.run_id, farm.now())


def look_further(farm: Farm, db: Db, after: int) -> tuple[list[int], int]:
    """Go round the runs that wait, a few at a time, in case a change has touched none of them.

    It only reads. Returns the runs to settle, and where to go on.
    """
    run_ids = concurrency.waiting_runs(db, farm.scope, after, _RUNS_AT_ONCE)
    gone, groups = _sorted_out(_contested(db, run_ids))
    due = gone or any(_losers(group, groups) or _next(group) for group in list(groups.values()))
    return run_ids if due else [], max(run_ids, default=0) if len(run_ids) == _RUNS_AT_ONCE else 0


def _losers(group: Sequence[Turn], groups: dict[str, list[Turn]]) -> list[tuple[Turn, str]]:
    """An experiment cancels nothing, and nothing cancels it."""
    shown = [turn for turn in group if not (turn.hidden or turn.stopping)]
    if not (waiting := [turn for turn in shown if turn.waits]):
        return []
    *earlier, newest = waiting
    if not newest.cancels:
        # The first to come to a free group starts, however soon others follow.
        first = _next(group)
        earlier = [turn for turn in earlier if turn is not first]
    losers = shown[: shown.index(newest)] if newest.cancels else earlier
    if not losers and _is_deadlocked(newest, groups):
        return [(newest, "a deadlock: the run that has its concurrency group waits for this run's")]
    why = f"{'a job of ' * bool(newest.span)}run {newest.run_id}, of the same concurrency group"
    return [(turn, why) for turn in losers]


def _next(group: Sequence[Turn]) -> Turn | None:
    """An experiment may run while the job that has the group is in triage, which waits for it."""
    holders = [turn for turn in group if not turn.waits]
    free_for_hidden = not any(turn.hidden or turn.busy for turn in holders)
    waiting = (turn for turn in group if turn.waits)
    return next((t for t in waiting if not holders or (t.hidden and free_for_hidden)), None)


def _is_deadlocked(start: Turn, groups: dict[str, list[Turn]]) -> bool:
    """Only a flow keeps one group while a job of it waits for another."""
    waiting = [turn for group in groups.values() for turn in group if turn.waits]
    reached = [start]
    for turn in reached:
        for holder in groups[turn.group]:
            if not (holder.waits or holder.job_id or holder.stopping):
                own = (t for t in waiting if t.run_id == holder.run_id)
                within = [one for one in own if one.span.startswith(holder.span)]
                if start in within:
                    return True
                reached += [one for one in within if one not in reached]
    return False


def _cancel(farm: Farm, db: Db, turn: Turn, why: str) -> None:
    if not turn.span:
        cancel(farm, db, runs.get(db, turn.run_id), why)
    for job_id in concurrency.members(db, turn) if turn.span else ():
        lifecycle.halt(db, job_id, Reason.CANCELLED, f"cancelled by {why}")
        stop_attempts(db, attempts.of_job(db, job_id))


def awaited(db: Db, run: Run, job: Job) -> str:
    """Completes "waiting for ...", if the job or its flow waits for a group."""
    for group, key in _groups(run, job):
        if concurrency.waits(db, run.id, group.span, key):
            holders = [turn for turn in concurrency.of_groups(db, [key]) if not turn.waits]
            which = f", which run {holders[-1].run_id} has" if holders else ""
            return f"the concurrency group {group.name}{which}"
    return ""
