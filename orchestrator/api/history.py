"""Tests over time, mutes, bisections, metrics' levels and the last green commit."""

from typing import Annotated

from fastapi import Query

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.wire.history import (
    Acceptance,
    AcceptRequest,
    BisectionReport,
    BisectionRequest,
    CaseHistory,
    Green,
    Mute,
    MuteRequest,
    Overview,
)
from rigci.orchestrator.api.access import may_read, readable_repos, require
from rigci.orchestrator.api.routing import (
    Admin,
    Reader,
    RowId,
    SomeAdmin,
    TheFarm,
    User,
    api_router,
)
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.publish.follow import require_green_flows
from rigci.orchestrator.store import history, runs
from rigci.orchestrator.triage import bisect, levels, mutes
from rigci.orchestrator.triage.green import last_green

router = api_router(tags=["history"])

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


def _managed(admin: Caller, repo: str | None) -> str | None:
    """Only an admin of the whole farm may leave it to a search through all repositories."""
    own = admin.reach(Role.ADMIN)
    if own and not repo:
        if len(own) > 1:
            raise InputError(f"choose one of {', '.join(own)} with --repo")
        return own[0]
    require(admin, Role.ADMIN, repo)
    return repo


@router.post("/mutes")
def mute_test(farm: TheFarm, admin: SomeAdmin, wish: MuteRequest) -> Mute:
    wish = wish.model_copy(update={"repo": _managed(admin, wish.repo)})
    with farm.write() as db:
        return mutes.mute(farm, db, wish, admin.name)


@router.delete("/mutes")
def unmute_test(farm: TheFarm, admin: SomeAdmin, test: str, repo: str | None = None) -> list[Mute]:
    with farm.write() as db:
        return mutes.unmute(farm, db, test, _managed(admin, repo), admin.name)


@router.post("/runs/{run_id}/bisection")
def start_bisection(
    farm: TheFarm, user: User, run_id: RowId, wish: BisectionRequest | None = None
) -> BisectionReport:
    wish = wish or BisectionRequest()
    with farm.write() as db:
        bisect.start(farm, db, run_id, wish.metric, wish.test)
    return show_bisection(farm, user, run_id, wish.metric, wish.test)


@router.get("/runs/{run_id}/bisection")
def show_bisection(
    farm: TheFarm, reader: Reader, run_id: RowId, metric: str | None = None, test: str | None = None
) -> BisectionReport:
    readable_repos(farm, reader)
    with farm.read() as db:
        may_read(farm, reader, runs.get(db, run_id).repo)
        found = bisect.report(db, run_id, metric, test)
    if found is None:
        what = f" for {metric or test!r}" if metric or test else ""
        raise NotFoundError(
            f"run {run_id} has not been bisected{what}; try `rigci bisect {run_id}`"
        )
    return found


@router.post("/runs/{run_id}/metrics/accept")
def accept_metrics(
    farm: TheFarm, admin: Admin, run_id: RowId, wish: AcceptRequest | None = None
) -> Acceptance:
    """Make the run's figures the level that the default branch is compared with."""
    return levels.accept(farm, run_id, admin.name, wish.metrics if wish else ())


@router.get("/repos/{repo}/green")
def show_green(farm: TheFarm, reader: Reader, repo: str) -> Green:
    may_read(farm, reader, repo)
    config = farm.repo(repo)
    require_green_flows(farm.mirror(repo), config)
    return last_green(farm, repo)
