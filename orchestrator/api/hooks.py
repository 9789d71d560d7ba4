"""Webhooks: verified, stored and answered at once. The scheduling server then acts on them."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse

from rigci.orchestrator.api.routing import TheFarm
from rigci.orchestrator.triggers.poll import Receipt, Receiver

router = APIRouter()


async def _receiver(farm: TheFarm, request: Request, repo: str) -> Receiver:
    return Receiver(farm, repo, request.headers)


async def _body(request: Request) -> bytes:
    """As it was signed. The gate limits its size."""
    return await request.body()


@router.post("/hooks/{repo}", include_in_schema=False)
def receive(
    receiver: Annotated[Receiver, Depends(_receiver)], body: Annotated[bytes, Depends(_body)]
) -> JSONResponse:
    receipt = receiver.take(body)
    return JSONResponse({"result": receipt}, 200 if receipt is Receipt.IGNORED else 202)
