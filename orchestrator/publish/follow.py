"""Following runs and pull requests: changes go into the outbox, and the green branch moves."""

import hashlib
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from urllib.parse import quote

from rigci.flows.errors import InputError, NotFoundError, RigciError
from rigci.flows.wire.status import Event, Status
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.merges import line_on_head
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.forges.protocol import Check, Hint, State
from rigci.orchestrator.model.records import Purpose, Run
from rigci.orchestrator.publish import comment, statuses
from rigci.orchestrator.pulls import outbox
from rigci.orchestrator.pulls.outbox import CommentText, Gist, Post, Urgency
from rigci.orchestrator.pulls.view import PullView, view_of
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.run import run_report
from rigci.orchestrator.store import duties, pulls, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage.green import last_green


def require_green_flows(mirror: Mirror, config: RepoConfig) -> None:
    """With a flow that the default branch lacks, no commit would ever be green."""
    if not config.green.flows:
        return
    ref = f"refs/heads/{config.default_branch}"
    tip = mirror.refs().get(ref) or mirror.fetch().get(ref)
    for name in config.green.flows if tip else ():
        try:
            mirror.flows(tip).find(name)
        except NotFoundError as error:
            where = f"`green.flows` in the server's config is wrong for {config.default_branch}"
            raise InputError(f"{where}: {error}") from None
        except InputError:
            continue  # A file is broken just now, and an earlier commit may be green.


def move_green_branch(farm: Farm, repo: str, branch: str) -> None:
    """Only ever forwards: people build on it."""
    mirror, ref = farm.mirror(repo), f"refs/heads/{branch}"
    green = last_green(farm, repo).commit
    if green is None or mirror.refs().get(ref) == green:
        return
    present = mirror.fetch().get(ref)
    common = present and mirror.merge_base(present, green)
    if common == green:
        return
    if common != present:
        raise RigciError(
            f"{branch} has commits that the last green commit {green[:10]} lacks; "
            "reset or delete the branch"
        )
    mirror.remote("push", f"{green}:{ref}", options=["--quiet"])
    mirror.fetch()


FOLLOWER = "forges"

OLDEST_RESULT = timedelta(days=7)
"""A forge that is added to a repository is not told of all its past."""

QUIET = timedelta(minutes=30)

MOST_PREVIEWS = 10


def publish(farm: Farm) -> None:
    repos = [name for name, repo in farm.config.repos.items() if repo.forge]
    while _follow_runs(farm, repos):
        pass
    for repo in repos:
        with farm.read() as db:
            changed = pulls.changed(db, repo)
        for row in changed:
            _publish_pull(farm, row)


def _follow_runs(farm: Farm, repos: list[str]) -> bool:
    """Returns whether more changes may be waiting."""
    batch = 200
    with farm.read() as db:
        changed = runs.changed_since(db, duties.cursor(db, FOLLOWER), batch)
        shown = [run for run in changed if run.repo in repos and _is_shown(farm, run)]
        found = [
            _speaker(farm, db, run)
            for run in shown
            if run.event in (Event.PULL_REQUEST, Event.PUSH)
        ]
        speaking = {run.id: run for run in found}
        checks = [(run, _flow_check(farm, db, run)) for run in speaking.values()]
    if not changed:
        return False
    with farm.write() as db:
        for run, check in checks:
            # A cancelled run is nearly always of a commit that nobody looks at any more.
            urgency = Urgency.NEWS if run.status is Status.CANCELLED else None
            _put_check(farm, db, run.repo, check, urgency)
        for run in shown:
            if run.pr:
                pulls.touch(db, repo=run.repo, number=run.pr, head=run.commit)
            if run.pr and run.rerun_of:
                # Its fresh merge may have other flows, or no longer a conflict.
                hint = Hint(pull=run.pr).model_dump_json()
                pulls.add_delivery(db, run.repo, f"rerun {run.id}", "rerun", hint, farm.now())
        duties.set_cursor(db, FOLLOWER, changed[-1].revision)
    return len(changed) == batch


def _is_shown(farm: Farm, run: Run) -> bool:
    is_old = run.finished and run.finished < farm.now() - OLDEST_RESULT
    return run.purpose is Purpose.FLOW and run.scope == farm.scope and not (run.partial or is_old)


def _speaker(farm: Farm, db: Db, run: Run) -> Run:
    """The run that its status shows. Branches and pull requests with one commit share a status."""
    alike = runs.search(db, repo=run.repo, commit=run.commit, flow=run.flow, event=run.event)
    newest = {
        (other.pr, other.branch, other.tag): other
        for other in [run, *reversed(alike)]
        if bool(other.tag) == bool(run.tag) and not other.partial
    }
    trunk = (None, farm.repo(run.repo).default_branch)
    return max(
        newest.values(),
        key=lambda one: (one.status is not Status.CANCELLED, (one.pr, one.branch) == trunk, one.id),
    )


def _flow_check(farm: Farm, db: Db, run: Run) -> Check:
    report = run_report(farm, db, run.id)
    check = statuses.flow_check(report)
    forge = farm.repo(run.repo).forge
    if not (forge and forge.app and check.state is not State.PENDING and digest.failures([report])):
        return check
    try:
        mirror = farm.mirror_for(run)
        tracked = list(mirror.files(run.tested))
    except RigciError:
        # The mirror may have lost the commit, and raising would hold up every later post.
        return check
    notes = statuses.annotations(
        report, tracked, partial(line_on_head, mirror, run.tested, run.commit)
    )
    return check.model_copy(update={"annotations": notes})


def _publish_pull(farm: Farm, row: pulls.PullRow) -> None:
    with farm.read() as db:
        view = view_of(farm, db, row)
        previews = list(_previews(farm, db, view))[:MOST_PREVIEWS]
        sharing = [
            view
            if (other.number, other.queue) == (row.number, row.queue)
            else view_of(farm, db, other)
            for other in pulls.open_ones(db, row.repo, head=row.head)
        ]
    check = statuses.aggregate_check(sharing or [view])
    summary = CommentText(number=row.number, body=comment.draw(view, previews))
    # An incident or a new flow changes every open pull request, and fresh results go first.
    times = [view.state.pull.updated, *(run.finished or farm.now() for run in view.runs)]
    is_quiet = max(times) < farm.now() - QUIET
    with farm.write() as db:
        # Closing lifts obstacles, such as an incident, and a reopening would find the commit green.
        if sharing or check.state is not State.SUCCESS:
            _put_check(farm, db, row.repo, check, Urgency.NEWS if is_quiet else None)
        if not row.queue:
            post = Post(content=summary, gist=_gist(view))
            key = f"summary of #{row.number}"
            outbox.put(farm, db, row.repo, key, post, Urgency.PROGRESS if is_quiet else None)
        pulls.mark_drawn(db, row)


def _put_check(farm: Farm, db: Db, repo: str, check: Check, urgency: Urgency | None) -> None:
    post = Post(content=check, gist=Gist(result=_digest(check.state, check.description, check.url)))
    outbox.put(farm, db, repo, f"{check.name} on {check.commit}", post, urgency)


def _previews(farm: Farm, db: Db, view: PullView) -> Iterator[comment.Preview]:
    jobs = {
        job.attempts[-1].id: job
        for _, job in digest.jobs(view.runs)
        if job.attempts and job.status.finished
    }
    for attempt, path in sorted(pulls.html_artifacts(db, list(jobs)).items()):
        job = jobs[attempt]
        url = f"{farm.url}/jobs/{job.id}/preview/{quote(path)}"
        yield comment.Preview(f"{job.name}: {path}", url)


def _gist(view: PullView) -> Gist:
    stages = [
        (run.id, run.status is Status.AWAITING_APPROVAL, run.finished, run.blocking)
        for run in view.runs
    ]
    failures = [
        (job.id, job.failures, digest.untested(job))
        for _, job in digest.jobs(view.runs)
        if job.failures or digest.untested(job)
    ]
    state = view.state
    found = (
        state.pull.head,
        state.starts,
        state.problems,
        *state.conflicts,
        view.omissions,
        state.checks,
        state.links,
    )
    # Each push to the target changes every comment, so only a doubled distance is news.
    news = _digest(failures, *([view.behind.bit_length()] if view.behind else []))
    return Gist(result=_digest(found, stages, view.incidents), news=news)


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
