"""Bringing a pull request's runs in line with the forge. To look again is always harmless."""

import re
from dataclasses import replace

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.plan import plan
from rigci.flows.wire.status import Event
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.forges.protocol import Forge, ForgeError, ForgeRefusedError, Pull
from rigci.orchestrator.model.records import Purpose, Run
from rigci.orchestrator.pulls.checks import inspect_flows, inspect_rules
from rigci.orchestrator.pulls.state import QUEUE_PREFIX, PullState
from rigci.orchestrator.pulls.view import runs_of_head, standing_runs
from rigci.orchestrator.runs.cancel import cancel
from rigci.orchestrator.runs.create import create_run
from rigci.orchestrator.runs.plan import draft_or_problem, occasion_of
from rigci.orchestrator.store import levels, pulls, runs, triage
from rigci.orchestrator.store.database import Db

_MERGE_GROUP = re.compile(rf"{QUEUE_PREFIX}(.+)/pr-(\d{{1,9}})-\w+")


def look_at_pull(
    farm: Farm, repo: str, forge: Forge, number: int, before: PullState | None
) -> PullState | None:
    """Returns its new state, unless it is closed."""
    pull = _read(forge, number)
    if pull and pull.merged_as:
        with farm.write() as db:
            levels.carry(db, repo, [pull.head], pull.merged_as)
    if pull is None or not pull.open:
        _close(farm, repo, before, "", pull.merged_as if pull else None)
        return None
    mirror = farm.mirror(repo)
    state = _advance(before, _fetched(mirror, pull, before))
    with farm.read() as db:
        earlier = runs_of_head(db, repo, pull) if farm.repo(repo).test == "merge" else None
    state = inspect_flows(mirror, state, earlier)
    state = inspect_rules(forge, mirror, farm.repo(repo), state)
    _settle(farm, repo, "", before, state)
    return state


def look_at_merge_group(farm: Farm, repo: str, forge: Forge, branch: str, head: str | None) -> None:
    """Maintainers have queued all that is in it, so it needs no approval and no new waiver."""
    named = _MERGE_GROUP.fullmatch(branch)
    if not named:
        return
    number = int(named[2])
    with farm.read() as db:
        before = stored(db, repo, number, branch)
    pull = _read(forge, number) if head else None
    if pull is None:
        _close(farm, repo, before, branch)
        return
    own = {"head": head, "branch": branch, "base_branch": named[1], "fork": False, "open": True}
    state = inspect_flows(farm.mirror(repo), _advance(before, pull.model_copy(update=own)))
    _carry_waiver(farm, repo, pull.head, state)
    _settle(farm, repo, branch, before, state.model_copy(update={"omissions": (), "queued": True}))


def _carry_waiver(farm: Farm, repo: str, head: str, group: PullState) -> None:
    """A group holds its pull request, and the groups ahead of it, with what was waived there."""
    span = f"{group.base or group.pull.head}..{group.pull.head}"
    ahead = farm.mirror(repo).git("rev-list", "--first-parent", span).split()
    with farm.write() as db:
        levels.carry(db, repo, [head, *ahead], group.pull.head)
        actors = (triage.waiver(db, repo, commit) for commit in (head, *ahead))
        if actor := next(filter(None, actors), None):
            triage.add_waiver(db, repo, group.pull.head, actor, farm.now())


def stored(db: Db, repo: str, number: int, queue: str = "") -> PullState | None:
    row = pulls.get(db, repo, number, queue)
    return PullState.model_validate_json(row.state) if row else None


def save(farm: Farm, db: Db, repo: str, state: PullState, queue: str = "") -> None:
    row = pulls.PullRow(
        repo=repo,
        number=state.pull.number,
        queue=queue,
        head=state.pull.head,
        open=state.pull.open,
        state=state.model_dump_json(),
        looked=farm.now(),
    )
    pulls.save(db, row)


def _read(forge: Forge, number: int) -> Pull | None:
    try:
        return forge.pull(number)
    except ForgeRefusedError as error:
        if error.status != 404:
            raise
    # A credential that has lost the repository gets 404 too, and then for the list as well.
    return next((pull for pull in forge.open_pulls() if pull.number == number), None)


def _subject(pull: Pull) -> tuple[str, str, bool]:
    return pull.head, pull.base_branch, pull.open


def _fetched(mirror: Mirror, pull: Pull, before: PullState | None) -> Pull:
    """Gets its commits. Whatever the forge says, one that no branch or tag reaches is a fork's."""
    if before and _subject(before.pull) == _subject(pull) and _has(mirror, pull.head):
        return pull.model_copy(update={"fork": before.pull.fork})
    mirror.fetch()
    if not pull.fork and _has(mirror, pull.head) and mirror.is_own(pull.head):
        return pull
    try:
        mirror.fetch_pull(pull.number)
    except NotFoundError as error:
        raise ForgeError(f"{error} in git yet") from error
    if not _has(mirror, pull.head):
        raise ForgeError(f"git does not have the head of pull request {pull.number} yet")
    return pull.model_copy(update={"fork": True})


def _has(mirror: Mirror, commit: str) -> bool:
    return " commit " in mirror.git("cat-file", "--batch-check", stdin=f"{commit}\n".encode())


def _advance(before: PullState | None, pull: Pull) -> PullState:
    if before is None:
        return PullState(pull=pull, heads=(pull.head,))
    if _subject(before.pull) == _subject(pull):
        return before.model_copy(update={"pull": pull})
    heads = tuple(dict.fromkeys([*before.heads, pull.head]))
    waiver = before.waiver if before.pull.head == pull.head else None
    return before.model_copy(update={"pull": pull, "heads": heads, "waiver": waiver, "base": None})


def _lost(before: PullState, state: PullState) -> bool:
    """Whether the runs of one head have lost the base that they were judged against."""
    if state.onto:
        return before.dropped != state.dropped
    return before.base != state.base or before.onto is not None


def _settle(farm: Farm, repo: str, queue: str, before: PullState | None, state: PullState) -> None:
    """Starts each flow once: one that somebody has cancelled stays so until the next push."""
    moved = before is None or _subject(before.pull) != _subject(state.pull) or _lost(before, state)
    started = set() if moved or before is None else {start.flow for start in before.starts}
    cancels = before is not None and moved
    with farm.read() as db:
        standing = standing_runs(db, repo, state)
        started |= {
            run.flow
            for run in standing
            if run.event is Event.PULL_REQUEST
            and not run.cancelled_by
            and (run.finished or not cancels)
        }
    applying = {start.flow for start in state.starts}
    outdated = [
        run
        for run in standing
        if run.flow in applying and _is_relabelled(farm, run, state.pull.labels)
    ]
    started -= {run.flow for run in outdated}
    origin = state.origin(repo)
    drafts = [
        draft_or_problem(farm, origin, start.flow)
        for start in state.starts
        if start.flow not in started
    ]
    with farm.write() as db:
        if stored(db, repo, state.pull.number, queue) != before:
            raise ForgeError("another server has looked at it meanwhile")
        if before and moved:
            same_commit = before.pull.head == state.pull.head
            _cancel_runs(
                farm,
                db,
                repo,
                before,
                "a new target or merge base" if same_commit else "a newer push",
            )
        for run in outdated:
            cancel(farm, db, runs.get(db, run.id), "a change of labels")
        for draft in drafts:
            create_run(farm, db, draft)
        save(farm, db, repo, state, queue)


def _is_relabelled(farm: Farm, run: Run, labels: tuple[str, ...]) -> bool:
    """Whether the labels now give other jobs. To take one away hides no job that has run."""
    if set(run.labels) == set(labels) or run.event is not Event.PULL_REQUEST:
        return False
    mirror = farm.mirror_for(run)
    try:
        flow = mirror.flows(run.tested).find(run.flow)
        then, now = (
            plan(flow, run.event, occasion=occasion_of(mirror, one)).jobs
            for one in (run, replace(run, labels=labels))
        )
    except InputError:
        return False
    if set(labels) < set(run.labels):
        return any(job not in then for job in now if not job.skip)
    return then != now


def _close(
    farm: Farm, repo: str, state: PullState | None, queue: str, merged_as: str | None = None
) -> None:
    if state is None or not state.pull.open:
        return
    pull = state.pull.model_copy(update={"open": False, "merged_as": merged_as})
    closed = state.model_copy(update={"pull": pull, "was_closed": True})
    with farm.write() as db:
        _cancel_runs(
            farm, db, repo, state, "the merge queue" if queue else "the closing of the pull request"
        )
        save(farm, db, repo, closed, queue)


def _cancel_runs(farm: Farm, db: Db, repo: str, state: PullState, cause: str) -> None:
    """Its merge groups have its number too, but heads of their own."""
    for run in runs.unfinished(db, repo=repo, pr=state.pull.number, purpose=Purpose.FLOW):
        if run.commit in state.heads:
            cancel(farm, db, run, cause)
