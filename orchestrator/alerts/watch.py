"""Following the runs of pushes and schedules."""

from contextlib import suppress

from flows.errors import ConflictError
from flows.wire.report import RunReport
from flows.wire.status import Event, Status
from orchestrator.alerts import messages
from orchestrator.farm import Duty, Farm
from orchestrator.investigation import bisection
from orchestrator.reports.building import run_report, run_reports
from orchestrator.store import alerts, duties, runs
from orchestrator.store.database import Db
from orchestrator.store.records import Purpose, Run
from orchestrator.store.signals import RUN_FINISHED

_FOLLOWER = "alerts"


def duty(farm: Farm) -> Duty:
    return Duty(name=_FOLLOWER, step=lambda: step(farm), every=2, topics=(RUN_FINISHED,), pause=0.5)


def step(farm: Farm) -> None:
    while True:
        with farm.read() as db:
            changed = runs.changed_since(db, duties.cursor(db, _FOLLOWER))
        if not changed:
            return
        with farm.write() as db:
            for run in changed:
                if _speaks_for_its_branch(farm, run):
                    _compare_with_last(farm, db, run)
                    _name_culprit(farm, db, run)
            duties.set_cursor(db, _FOLLOWER, changed[-1].revision)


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
    alerts.set_latest_run(db, run)
    report = run_report(farm, db, run.id)
    if new := _breakages(report) - (_breakages(last) if last else set()):
        if run.status == Status.FAILED and last:
            with suppress(ConflictError):
                bisection.start(farm, db, run.id)
        _tell(
            farm,
            db,
            run,
            "broke",
            messages.broke(report, new, already=bool(last and last.blocking)),
        )
    elif last and last.blocking and not report.blocking:
        _tell(farm, db, run, "recovered", messages.recovered(report))


def _breakages(report: RunReport) -> set[str]:
    """What blocks, named so that the same breakage has the same name in the next run."""
    found = {report.message} if report.blocking and not report.jobs else set()
    for job in report.jobs:
        if job.blocking and job.status != Status.SKIPPED:
            subjects = [f.test or f.metric or f.step for f in job.failures if f.blocking]
            found |= {f"{job.name}: {subject or job.reason}" for subject in subjects or [None]}
    return found or ({"the run"} if report.blocking else set())


def _name_culprit(farm: Farm, db: Db, run: Run) -> None:
    if alerts.was_noticed(db, f"broke/{run.id}"):
        found = bisection.report(db, run.id)
        if found and found.culprit:
            text = messages.culprit(run_report(farm, db, run.id), found.culprit, found.title)
            _tell(farm, db, run, "culprit", text)


def _tell(farm: Farm, db: Db, run: Run, kind: str, text: str) -> None:
    repo = farm.repo(run.repo)
    if repo.notify and run.branch == repo.default_branch:
        alerts.add_notice(db, run.repo, f"{kind}/{run.id}", text, farm.now())
