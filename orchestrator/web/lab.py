"""The lab, and the schedules that keep it busy."""

from itertools import groupby

from fastapi import APIRouter, Response

from rigci.orchestrator.api.access import readable_repos
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.reports.lab import device_infos, queued_jobs, schedule_infos, worker_infos
from rigci.orchestrator.store.figures import usage
from rigci.orchestrator.web import controls
from rigci.orchestrator.web.visits import TheVisit, page

router = APIRouter()

_QUEUED = 100


@router.get("/lab")
def show_lab(visit: TheVisit) -> Response:
    repos = visit.some_user().reach(Role.USER)
    with visit.farm.read() as db:
        queue = queued_jobs(db, _QUEUED + 1, repos)
        return page(
            visit,
            "lab.html",
            devices=device_infos(db, repos),
            workers=worker_infos(db, repos),
            controls=controls,
            queue=queue[:_QUEUED],
            more=len(queue) > _QUEUED,
            usage=usage(db, visit.farm.now()),
        )


@router.get("/schedules")
def list_schedules(visit: TheVisit) -> Response:
    with visit.farm.read() as db:
        found = schedule_infos(visit.farm, db, readable_repos(visit.farm, visit.person))
    flows = [list(own) for _, own in groupby(found, lambda one: (one.repo, one.flow))]
    return page(visit, "schedules.html", flows=flows, controls=controls)
