"""Noticing that a branch has broken or recovered, finding the culprit, and telling a chat."""

import logging
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta

import requests

from rigci.flows.errors import ConflictError, RigciError
from rigci.flows.wire.report import RunReport
from rigci.flows.wire.status import Event, Reason, Status
from rigci.orchestrator.config.server import from_environment
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.model.bisection import Bisection
from rigci.orchestrator.model.records import Purpose, Run
from rigci.orchestrator.reports.run import run_report, run_reports
from rigci.orchestrator.reports.wording import one_line, shorten
from rigci.orchestrator.store import alerts, duties, runs, triage
from rigci.orchestrator.store.database import RUN_FINISHED, Db
from rigci.orchestrator.triage import bisect
from rigci.orchestrator.triage.flaking import has_shown
from rigci.orchestrator.triage.green import speaks_for_trunk
from rigci.orchestrator.triage.rules.comparison import went

_LISTED = 10

# Slack reads these three as links and mentions; its relatives also read a bare @channel.
_INERT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "'", "@": "@\u200b"})


def _code(text: str) -> str:
    return f"`{shorten(one_line(text), 200).translate(_INERT)}`"


def _subject(run: RunReport) -> str:
    scheduled = "The scheduled flow" if run.event == Event.SCHEDULE else "The flow"
    return f"{scheduled} {_code(run.flow)} on {_code(f'{run.repo}/{run.branch}')}"


def _link(run: RunReport) -> str:
    return f"<{run.url}|run {run.id}>"


def broke(run: RunReport, breakages: Collection[str], *, already: bool) -> str:
    verb = "has new failures" if already else "broke"
    lines = [f"{_subject(run)} {verb} at {run.commit[:10]} ({_link(run)}):"]
    figures = {
        f"{job.name}: {one.name}": f"{job.name}: {went(one.name, one.base or 0, one.value or 0)}"
        for job in run.jobs
        for one in job.metrics
        if one.regressed
    }
    lines += [f"• {_code(figures.get(name, name))}" for name in sorted(breakages)[:_LISTED]]
    if len(breakages) > _LISTED:
        lines.append(f"and {len(breakages) - _LISTED:,} more")
    return "\n".join(lines)


def recovered(run: RunReport) -> str:
    return f"{_subject(run)} recovered at {run.commit[:10]} ({_link(run)})."


def culprit(run: RunReport, found: Bisection) -> str:
    commit = f"{found.culprit} {_code(found.title)}"
    if not found.flaky:
        news = f"the first bad commit for {_link(run)} is {commit}"
    elif found.culprit:
        news = f"{_code(found.tests[0])} flaked in {_link(run)}, and began to with {commit}"
    else:
        unnamed = f"no single commit could be named: {found.message.translate(_INERT)}"
        news = f"{_code(found.tests[0])} flaked in {_link(run)}, and {unnamed}"
    evidence = bisect.evidence(found)
    return f"{_subject(run)}: {news}." + (f" With it, {_code(evidence)}." if evidence else "")


logger = logging.getLogger(__name__)

_STALE = timedelta(days=1)


def chat_duties(farm: Farm) -> list[Duty]:
    return [
        _duty(farm, name, from_environment(repo.notify.url_env, "url-env"))
        for name, repo in farm.config.repos.items()
        if repo.notify
    ]


def _duty(farm: Farm, repo: str, url: str) -> Duty:
    name = f"notices of {repo}"
    return Duty(name=name, step=lambda: send(farm, repo, url), every=30, topics=(alerts.NOTICE,))


def send(farm: Farm, repo: str, url: str) -> None:
    with farm.read() as db:
        unsent = alerts.unsent_notices(db, repo)
    for notice in unsent:
        if farm.now() - notice.created < _STALE:
            _post(url, notice.text)
        else:
            logger.warning("a day-old notice for %s is dropped: %s", repo, notice.text)
        with farm.write() as db:
            alerts.mark_sent(db, notice, farm.now())


def _post(url: str, text: str) -> None:
    # The address is the credential, so no message may quote it.
    try:
        response = requests.post(url, json={"text": text}, timeout=10, allow_redirects=False)
    except requests.RequestException as error:
        raise RigciError(f"the `notify` webhook is unreachable ({type(error).__name__})") from None
    if response.status_code >= 300:
        raise RigciError(f"the `notify` webhook answered {response.status_code}")


_FOLLOWER = "alerts"


def duty(farm: Farm) -> Duty:
    return Duty(name=_FOLLOWER, step=lambda: step(farm), every=2, topics=(RUN_FINISHED,), pause=0.5)


def step(farm: Farm) -> None:
    """It stops at the changes that come meanwhile, of which a busy farm has no end."""
    with farm.read() as db:
        reached, latest = duties.cursor(db, _FOLLOWER), runs.latest_revision(db)
    while reached < latest:
        with farm.read() as db:
            changed = runs.changed_since(db, duties.cursor(db, _FOLLOWER))
        if not changed:
            return
        with farm.write() as db:
            for run in changed:
                if _speaks_for_its_branch(farm, run):
                    _compare_with_last(farm, db, run)
                    _name_culprits(farm, db, run)
            duties.set_cursor(db, _FOLLOWER, reached := changed[-1].revision)


def _speaks_for_its_branch(farm: Farm, run: Run) -> bool:
    return (
        run.status in (Status.PASSED, Status.FAILED, Status.ERROR)
        and run.purpose == Purpose.FLOW
        and run.event in (Event.PUSH, Event.SCHEDULE)
        and run.repo in farm.config.repos
        and run.branch is not None
        and not (run.partial or run.fork or run.pr)
    )


def _compare_with_last(farm: Farm, db: Db, run: Run) -> None:
    last_id = alerts.latest_run(db, run)
    if last_id and last_id >= run.id:
        return
    earlier = run_reports(farm, db, list(runs.get_many(db, [last_id] if last_id else []).values()))
    last = earlier[0] if earlier else None
    if last and run.rerun_of and last.commit != run.commit:
        return  # A rerun of an older commit says nothing about the branch as it is.
    report = run_report(farm, db, run.id)
    skipped = {job.name for job in report.jobs if job.reason is Reason.CONDITION}
    if last and not report.blocking and any(j.blocking and j.name in skipped for j in last.jobs):
        return  # The job that was broken has not run again.
    alerts.set_latest_run(db, run)
    if new := _breakages(report) - (_breakages(last) if last else set()):
        if run.status == Status.FAILED and last:
            with suppress(ConflictError):
                bisect.start(farm, db, run.id, unasked=True)
        _tell(
            farm,
            db,
            run,
            "broke",
            broke(report, new, already=bool(last and last.blocking)),
        )
    elif last and last.blocking and not report.blocking:
        _tell(farm, db, run, "recovered", recovered(report))
    if speaks_for_trunk(farm, db, run):
        bisect.start_for_flakes(farm, db, run)


def _breakages(report: RunReport) -> set[str]:
    """What blocks, named so that the same breakage has the same name in the next run."""
    found = {report.message} if report.blocking and not report.jobs else set()
    for job in report.jobs:
        if job.blocking and job.status != Status.SKIPPED:
            subjects = [f.test or f.metric or f.step for f in job.failures if f.blocking]
            found |= {f"{job.name}: {subject or job.reason}" for subject in subjects or [None]}
    return found or ({"the run"} if report.blocking else set())


def _name_culprits(farm: Farm, db: Db, run: Run) -> None:
    for found in triage.bisections_of(db, run.id):
        is_news = found.unasked or alerts.was_noticed(db, f"broke/{run.id}")
        # Nothing else tells of a flake, so even one without a culprit is told.
        if is_news and (found.culprit or (found.flaky and found.finished and has_shown(found))):
            text = culprit(run_report(farm, db, run.id), found)
            _tell(farm, db, run, f"culprit{found.number or ''}", text)


def _tell(farm: Farm, db: Db, run: Run, kind: str, text: str) -> None:
    repo = farm.repo(run.repo)
    if repo.notify and run.branch == repo.default_branch:
        alerts.add_notice(db, run.repo, f"{kind}/{run.id}", text, farm.now())
