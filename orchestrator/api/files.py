"""Reading logs, artifacts and source."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

from rigci.flows.wire.report import ArtifactReport
from rigci.orchestrator.api.access import may_read
from rigci.orchestrator.api.downloads import (
    INERT,
    download_response,
    find_artifact,
    source_response,
)
from rigci.orchestrator.api.polling import wait_until
from rigci.orchestrator.api.routing import Reader, RowId, TheFarm, User, Wait, api_router
from rigci.orchestrator.reports.run import artifact_reports
from rigci.orchestrator.store import attempts, jobs, runs
from rigci.orchestrator.store.database import RUN_FINISHED

router = api_router(tags=["files"])


@router.get("/runs/{run_id}/artifacts")
def list_artifacts(farm: TheFarm, reader: Reader, run_id: RowId) -> list[ArtifactReport]:
    with farm.read() as db:
        may_read(farm, reader, runs.get(db, run_id).repo)
        return artifact_reports(farm, db, jobs.of_run(db, run_id))


@router.get("/jobs/{job_id}/artifacts/{path:path}", response_class=Response)
def get_artifact(farm: TheFarm, reader: Reader, job_id: RowId, path: str) -> Response:
    return download_response(farm, find_artifact(farm, reader, job_id, path))


@router.get("/attempts/{attempt_id}/log", response_class=Response)
async def get_log(
    farm: TheFarm,
    reader: Reader,
    attempt_id: RowId,
    offset: Annotated[int, Query(ge=0, lt=2**53)] = 0,
    limit: Annotated[int, Query(ge=0, le=16 << 20)] = 4 << 20,
    wait: Wait = 0,
) -> Response:
    """A piece of the log. `X-Rigci-Size` is its size, final once `X-Rigci-Complete` is true."""
    log, complete = farm.log(attempt_id), False

    def has_news() -> bool:
        nonlocal complete
        with farm.read() as db:
            attempt = attempts.get(db, attempt_id)
            may_read(farm, reader, runs.get(db, attempt.run_id).repo)
        complete = not attempt.live
        return complete or log.size > offset

    await wait_until(farm, has_news, wait, RUN_FINISHED, every=0.1)
    data, size = await run_in_threadpool(lambda: (log.read(offset, limit), log.size))
    headers = {"X-Rigci-Size": str(size), "X-Rigci-Complete": str(complete).lower(), **INERT}
    return Response(data, media_type="text/plain", headers=headers)


@router.get("/runs/{run_id}/source", response_class=Response)
def get_source(farm: TheFarm, _: User, run_id: RowId, tags: bool = False) -> Response:
    """A git pack of the tested commit and its base. With `tags`, it has the repository's tags too,
    and follows a list of them that is `X-Rigci-Tags` bytes long.
    """
    with farm.read() as db:
        run = runs.get(db, run_id)
    return source_response(farm, run, [sha for sha in (run.tested, run.base) if sha], [], tags=tags)
