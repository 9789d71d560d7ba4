"""Webhooks: verified, stored and answered at once. The scheduling server then acts on them."""

import hashlib
import time
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import JSONResponse

from rigci.flows.errors import NotAllowedError, RigciError
from rigci.orchestrator.api.access import TheFarm
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.config.server import from_environment
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.forges.connect import connect
from rigci.orchestrator.forges.webhooks import Hint, is_signed, read_hint
from rigci.orchestrator.store import pulls

router = APIRouter()
_SIGNATURE = "X-Hub-Signature-256"


async def _secret(farm: TheFarm, request: Request, repo: str) -> str:
    """Refuses what cannot be verified before any of its body is read."""
    config = farm.config.repos.get(repo)
    if not (config and config.forge and config.forge.webhook_secret_env):
        raise HTTPException(404, "no repository of that name has a `forge.webhook-secret-env`")
    if not request.headers.get(_SIGNATURE):
        raise NotAllowedError("the webhook is not signed; give it a secret on the forge")
    return from_environment(config.forge.webhook_secret_env, "webhook-secret-env")


async def _body(request: Request) -> bytes:
    """As it was signed. The gate limits its size."""
    return await request.body()


@router.post("/hooks/{repo}", include_in_schema=False)
def receive(
    farm: TheFarm,
    request: Request,
    repo: str,
    secret: Annotated[str, Depends(_secret)],
    body: Annotated[bytes, Depends(_body)],
) -> JSONResponse:
    """Gitea sends GitHub's headers beside its own."""
    if not is_signed(body, request.headers[_SIGNATURE], secret):
        raise NotAllowedError("the signature is wrong; the forge and rigci need the same secret")
    event = request.headers.get("X-GitHub-Event", "")[:100]
    hints = dict(_hints(farm, repo, event, body))
    if not hints:
        return JSONResponse({"result": "ignored"})
    delivery = (
        request.headers.get("X-GitHub-Delivery", "")[:100] or hashlib.sha256(body).hexdigest()
    )
    with farm.write() as db:
        added = [
            pulls.add_delivery(db, name, delivery, event, hint.model_dump_json(), farm.now())
            for name, hint in hints.items()
        ]
    return JSONResponse({"result": "accepted" if any(added) else "repeated"}, 202)


def _hints(farm: Farm, repo: str, event: str, body: bytes) -> Iterator[tuple[str, Hint]]:
    """An App has one address for all its repositories, and only that gets its Re-run button."""
    addressed = farm.repo(repo).forge
    assert addressed is not None
    signer = (addressed.api, addressed.webhook_secret_env)
    for name, config in farm.config.repos.items():
        if config.forge and (config.forge.api, config.forge.webhook_secret_env) == signer:
            watched_status = config.checks.cla.status if config.checks.cla else None
            is_ours = partial(_is_named, farm, config.forge, name == repo)
            if hint := read_hint(event, body, is_ours, watched_status):
                yield name, hint


def _is_named(farm: Farm, forge: ForgeConfig, addressed: bool, sender: str) -> bool:
    """A sender that the config does not know may be the addressed repository, renamed."""
    if any(r.forge and r.forge.repo.lower() == sender for r in farm.config.repos.values()):
        return sender == forge.repo.lower()
    return addressed and sender == _present_name(forge, int(time.monotonic() // 60))


@lru_cache(maxsize=256)
def _present_name(forge: ForgeConfig, _minute: int) -> str:
    try:
        return connect(forge).full_name().lower()
    except RigciError:  # Polling finds what this delivery was about.
        return ""
