"""The two requests of `rigci try`."""

import tempfile

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from rigci.flows.errors import InputError
from rigci.flows.wire.report import RunReport
from rigci.orchestrator.api.access import require, require_somewhere
from rigci.orchestrator.api.routing import SomeUser, TheFarm, api_router
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.reports.run import run_report
from rigci.orchestrator.runs import tries
from rigci.orchestrator.runs.tries import Known, Offer, TryRequest

router = api_router(tags=["tries"])


@router.post("/tries/offer")
def offer_objects(farm: TheFarm, user: SomeUser, offer: Offer) -> Known:
    role = Role(farm.config.desk)
    require(user, role, offer.repo) if offer.repo else require_somewhere(user, role)
    return tries.answer(farm, offer, [one for one in farm.config.repos if user.has(role, one)])


@router.post("/tries", status_code=201)
async def start_try(farm: TheFarm, user: SomeUser, request: Request) -> RunReport:
    """The body is the run's request as one line of JSON, and then a git pack."""
    chunks, head = request.stream(), bytearray()
    async for chunk in chunks:
        head += chunk
        if b"\n" in chunk:
            break
        if len(head) > farm.config.limits.request:
            raise InputError("a try's flags are longer than the server's `limits.request`")
    line, _, rest = head.partition(b"\n")
    try:
        wish = TryRequest.model_validate_json(line)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    require(user, Role(farm.config.desk), wish.repo)

    def start() -> RunReport:
        run_id = tries.start(farm, wish, pack, user.name)
        with farm.read() as db:
            return run_report(farm, db, run_id)

    with tempfile.TemporaryFile(dir=farm.config.data) as pack:
        pack.write(rest)
        async for chunk in chunks:
            await run_in_threadpool(pack.write, chunk)
        return await run_in_threadpool(start)
