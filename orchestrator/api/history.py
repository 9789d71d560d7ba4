"""Tests over time, mutes, bisections and the last green commit."""

from typing import Annotated

from fastapi import APIRouter, Query

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.history import (
    BisectionReport,
    CaseHistory,
    Green,
    Mute,
    MuteRequest,
    Overview,
)
from rigci.orchestrator.api.access import (
    Admin,
    Reader,
    RowId,
    TheFarm,
    User,
    may_read,
    readable_repos,
)
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller
from rigci.orchestrator.publish.follow import require_green_flows
from rigci.orchestrator.store import history, runs
from rigci.orchestrator.triage import bisect, mutes
from rigci.orchestrator.triage.green import last_green

router = APIRouter(tags=["history"])

Limit = Annotated[int, Query(ge=1, le=1000)]


def _repos(farm: Farm, reader: Caller | None, repo: str | None) -> list[str] | None:
    if repo is None:
        return readable_repos(farm, reader)
    may_read(farm, reader, repo)
    farm.repo(repo)
    return [repo]


@router.get("/tests")
def list_tests(
    farm: TheFarm, reader: Reader, repo: str | None = None, search: str = "", limit: Limit = 10
) -> Overview:
    """The flakiest, slowest, failing and muted tests."""
    repos = _repos(farm, reader, repo)
    with farm.read() as db:
        return history.overview(db, farm.now(), repos, search=search, limit=limit)


@router.get("/tests/history")
def show_test(
    farm: TheFarm, reader: Reader, test: str, repo: str | None = None, limit: Limit = 200
) -> CaseHistory:
    repos = _repos(farm, reader, repo)
    with farm.read() as db:
        found = history.of_test(db, farm.now(), test, repos, limit)
        if not (found.series or found.executions or found.muted):
            raise mutes.unknown_test(db, test, repos)
        return found


@router.post("/mutes")
def mute_test(farm: TheFarm, admin: Admin, wish: MuteRequest) -> Mute:
    with farm.write() as db:
        return mutes.mute(farm, db, wish, admin.name)


@router.delete("/mutes")
def unmute_test(farm: TheFarm, admin: Admin, test: str, repo: str | None = None) -> list[Mute]:
    with farm.write() as db:
        return mutes.unmute(farm, db, test, repo, admin.name)


@router.post("/runs/{run_id}/bisection")
def start_bisection(farm: TheFarm, user: User, run_id: RowId) -> BisectionReport:
    with farm.write() as db:
        bisect.start(farm, db, run_id)
    return show_bisection(farm, user, run_id)


@router.get("/runs/{run_id}/bisection")
def show_bisection(farm: TheFarm, reader: Reader, run_id: RowId) -> BisectionReport:
    readable_repos(farm, reader)
    with farm.read() as db:
        may_read(farm, reader, runs.get(db, run_id).repo)
        found = bisect.report(db, run_id)
    if found is None:
        raise NotFoundError(f"run {run_id} has not been bisected; try `rigci bisect {run_id}`")
    return found


@router.get("/repos/{repo}/green")
def show_green(farm: TheFarm, reader: Reader, repo: str) -> Green:
    may_read(farm, reader, repo)
    config = farm.repo(repo)
    require_green_flows(farm.mirror(repo), config)
    return last_green(farm, repo)
