"""Starting, reading and acting on runs."""

from typing import Annotated, Literal

from fastapi import Body, Query, Response

from rigci.flows.wire.report import CaseReport, RunReport
from rigci.flows.wire.spec import Hold, RunRequest
from rigci.flows.wire.status import Status
from rigci.orchestrator.api.access import may_read, readable_repos, require
from rigci.orchestrator.api.polling import awaited_report
from rigci.orchestrator.api.routing import (
    Admin,
    Reader,
    RowId,
    SomeUser,
    TheFarm,
    User,
    Wait,
    api_router,
)
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.reports import junit, markdown, text
from rigci.orchestrator.reports.run import case_reports, run_report, run_reports
from rigci.orchestrator.runs import cancel, create
from rigci.orchestrator.store import jobs, runs
from rigci.orchestrator.store.database import Db

router = api_router(tags=["runs"])

Number = Annotated[int | None, Query(ge=0, lt=2**53)]

_MEDIA_TYPES = {
    "text": "text/plain",
    "markdown": "text/markdown",
    "junit": "application/xml",
    "html": "text/html",
}


def _report(farm: Farm, run_id: int) -> RunReport:
    with farm.read() as db:
        return run_report(farm, db, run_id)


@router.post("/runs", status_code=201)
def start_run(farm: TheFarm, user: SomeUser, request: RunRequest) -> RunReport:
    require(user, Role.USER, request.repo)
    return _report(farm, create.trigger(farm, request, user.name))


@router.get("/runs")
def list_runs(
    farm: TheFarm,
    reader: Reader,
    repo: str | None = None,
    flow: str | None = None,
    branch: str | None = None,
    commit: str | None = None,
    status: Status | None = None,
    pr: Number = None,
    before: Number = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
) -> list[RunReport]:
    """Newest first. For the next page, pass the last id as `before`."""
    with farm.read() as db:
        if repo is not None:
            may_read(farm, reader, repo)
            # One that has left the config still has its runs.
            if not runs.search(db, repo=repo, limit=1):
                farm.repo(repo)
        found = runs.search(
            db,
            repos=readable_repos(farm, reader),
            before=before,
            limit=limit,
            repo=repo,
            flow=flow,
            branch=branch,
            commit=commit,
            status=status,
            pr=pr,
        )
        return run_reports(farm, db, found)


@router.get("/runs/{run_id}")
async def get_run(
    farm: TheFarm, reader: Reader, run_id: RowId, wait: Wait = 0, after: Number = None
) -> RunReport:
    """With `wait`, answers once the run has ended or its revision is past `after`."""
    return await awaited_report(farm, reader, run_id, wait, after)


def _render(farm: Farm, db: Db, run_id: int, form: str) -> str:
    if form == "html":
        # Imported here, so that a local run does not wait for Jinja.
        from rigci.orchestrator.reports import html

        return html.render(farm, db, run_id)
    report = run_report(farm, db, run_id)
    if form == "junit":
        return junit.render(
            report, {job.id: case_reports(db, job) for job in jobs.of_run(db, run_id)}
        )
    return {"text": text.render, "markdown": markdown.render}[form](report)


@router.get("/runs/{run_id}/report", response_class=Response)
def get_report(
    farm: TheFarm,
    reader: Reader,
    run_id: RowId,
    format: Literal["text", "markdown", "junit", "html"] = "text",
) -> Response:
    with farm.read() as db:
        may_read(farm, reader, runs.get(db, run_id).repo)
        body = _render(farm, db, run_id, format)
    return Response(
        body, media_type=_MEDIA_TYPES[format], headers={"X-Content-Type-Options": "nosniff"}
    )


@router.get("/jobs/{job_id}/cases")
def list_cases(farm: TheFarm, reader: Reader, job_id: RowId) -> list[CaseReport]:
    with farm.read() as db:
        job = jobs.get(db, job_id)
        may_read(farm, reader, job.spec.repo)
        return case_reports(db, job)


@router.post("/runs/{run_id}/cancel")
def cancel_run(farm: TheFarm, user: User, run_id: RowId) -> RunReport:
    cancel.cancel_run(farm, run_id, user.name)
    return _report(farm, run_id)


@router.post("/runs/{run_id}/rerun", status_code=201)
def rerun(
    farm: TheFarm,
    user: User,
    run_id: RowId,
    failed: Annotated[bool, Body(embed=True)] = False,
    hold: Annotated[Hold, Body()] = 0,
) -> RunReport:
    """Starts a new run of the same jobs; with `failed`, those that passed keep their result."""
    return _report(farm, create.rerun(farm, run_id, user.name, failed_only=failed, hold=hold))


@router.post("/runs/{run_id}/approve")
def approve_run(farm: TheFarm, admin: Admin, run_id: RowId) -> RunReport:
    """Lets the run's commit, which is a fork's, run in this and every other flow."""
    create.approve_run(farm, run_id, admin.name)
    return _report(farm, run_id)
