"""The routes by which a worker beats, claims and reports, be it of this release or the last."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from rigci.flows.errors import InputError, NotAllowedError
from rigci.flows.wire.outcome import Outcome, Progress, TryBatch
from rigci.flows.wire.protocol import NEXT_NONCE, refusal
from rigci.flows.wire.worker import Assignment, Orders, Presence
from rigci.orchestrator.api.access import PREFIX, bearer_of
from rigci.orchestrator.api.heartbeats import Heartbeats
from rigci.orchestrator.api.worker_routing import (
    ATTEMPT,
    Address,
    Offset,
    Visitor,
    admit,
    answer,
    attempt_route,
    read_address,
    read_body,
    release_of,
    token_of,
    visitor,
)
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab import attempts, leases
from rigci.orchestrator.runs.handover import Handovers
from rigci.orchestrator.store import lab, tokens
from rigci.orchestrator.store.attempts import find as find_attempt


class InLog(Address):
    offset: Offset


async def heartbeat(request: Request) -> Response:
    if not (token := token_of(request)) or refusal(*release_of(request)):
        # Before the body is judged, which another protocol may shape otherwise.
        await run_in_threadpool(visitor, request)
    presence = read_body(Presence, await request.body())
    batches: Heartbeats = request.app.state.heartbeats
    routine = await batches.answer(token, presence)
    return answer(routine or await run_in_threadpool(_heartbeat, request, presence))


def _heartbeat(request: Request, presence: Presence) -> Orders:
    worker = visitor(request)
    if presence.name != worker.name:
        raise NotAllowedError(f"the token is for the worker {worker.name}, not {presence.name}")
    with worker.farm.write() as db:
        orders = leases.heartbeat(worker.farm, db, presence)
        lab.limit_worker(db, worker.farm.scope, worker.name, worker.repos)
        return orders


async def finish(request: Request) -> Response:
    return answer(await run_in_threadpool(_finish, request, await request.body()))


def _finish(request: Request, body: bytes) -> Assignment | None:
    farm: Farm = request.app.state.farm
    attempt_id = read_address(Address, request).attempt_id
    with farm.glance() as db:
        token = tokens.bearer(db, tokens.digest(token_of(request)))
        found = find_attempt(db, attempt_id)
    worker = admit(request, bearer_of(farm, token)) if token else visitor(request)
    outcome = read_body(Outcome, body)
    if nonce := request.headers.get(NEXT_NONCE):
        attempt = attempts.held(found, attempt_id, worker.name, worker.nonce, or_reported=True)
        handovers: Handovers = request.app.state.handovers
        return handovers.finish(attempt, outcome, nonce, worker.repos)
    attempts.finish(farm, attempt_id, worker.name, worker.nonce, outcome)
    return None


def claim(worker: Visitor, at: Address, _: bytes) -> Response:
    if not worker.nonce:
        raise InputError("a claim needs the header X-Rigci-Nonce")
    return answer(attempts.claim(worker.farm, at.attempt_id, worker.name, worker.nonce))


def append_log(worker: Visitor, at: InLog, body: bytes) -> Response:
    worker.check(at.attempt_id)
    return JSONResponse({"size": attempts.append_log(worker.farm, at.attempt_id, at.offset, body)})


def report_progress(worker: Visitor, at: Address, body: bytes) -> Response:
    progress = read_body(Progress, body)
    with worker.farm.write() as db:
        attempts.record_progress(worker.farm, db, worker.holds(db, at.attempt_id), progress)
    return answer(None)


def add_tries(worker: Visitor, at: Address, body: bytes) -> Response:
    batch = read_body(TryBatch, body)
    with worker.farm.write() as db:
        size = attempts.record_tries(db, worker.holds(db, at.attempt_id), batch)
    return JSONResponse({"size": size})


ROUTES = (
    Route(f"{PREFIX}/worker/heartbeat", heartbeat, methods=["POST"]),
    Route(f"{ATTEMPT}/finish", finish, methods=["POST"]),
    attempt_route("POST", "/claim", Address, claim),
    attempt_route("PUT", "/log", InLog, append_log),
    attempt_route("POST", "/progress", Address, report_progress),
    attempt_route("POST", "/tries", Address, add_tries),
)
