"""Who is calling, and what they may do. Pages use the same rules."""

import re
from typing import Annotated

from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from rigci.flows.errors import NotAllowedError
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import tokens

PREFIX = "/api/v1"
WRONG_TOKEN = "the token is wrong or revoked; an admin makes one with `rigci token create`"
RowId = Annotated[int, Path(ge=1, lt=2**53)]

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_OWNER = Caller(name="local", role=Role.ADMIN)
_bearer = HTTPBearer(auto_error=False, description="From `rigci token create`.")


class SignInError(NotAllowedError):
    """There is no valid token, as opposed to one with too small a role."""


async def _farm(request: Request) -> Farm:
    farm: Farm = request.app.state.farm
    return farm


TheFarm = Annotated[Farm, Depends(_farm)]


def identify(farm: Farm, token: str) -> Caller:
    digest = tokens.digest(token)
    if digest in farm.guests:
        return farm.guests[digest]
    with farm.read() as db:
        caller = tokens.bearer(db, digest)
    if caller is None:
        raise SignInError(WRONG_TOKEN)
    return caller


def machine_owner(request: Request) -> Caller | None:
    """Without sign-in: the person at this machine, but never a site open in their browser."""
    if not request.app.state.open:
        return None
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not _LOOPBACK.fullmatch(host) or origin not in (None, f"http://{host}"):
        raise NotAllowedError("without a config, this server answers only at its loopback address")
    return _OWNER


def _caller(
    request: Request,
    farm: TheFarm,
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> Caller | None:
    return machine_owner(request) or (
        identify(farm, credentials.credentials) if credentials else None
    )


def require(caller: Caller | None, *roles: Role) -> Caller:
    if caller is None:
        raise SignInError("this needs a token: set RIGCI_TOKEN, or sign in")
    if caller.role not in roles:
        needed = " or ".join(roles)
        raise NotAllowedError(
            f"this needs the role {needed}; {caller.name} has the role {caller.role}"
        )
    return caller


Anyone = Annotated[Caller | None, Depends(_caller)]


async def _reader(farm: TheFarm, caller: Anyone) -> Caller | None:
    # With nothing public, a stranger is not even told which runs exist.
    readable_repos(farm, caller)
    return caller and require(caller, Role.USER, Role.ADMIN)


async def _user(caller: Anyone) -> Caller:
    return require(caller, Role.USER, Role.ADMIN)


async def _admin(caller: Anyone) -> Caller:
    return require(caller, Role.ADMIN)


Reader = Annotated[Caller | None, Depends(_reader)]
"""A person, or nobody. The route must go on to `may_read` or `readable_repos`."""
User = Annotated[Caller, Depends(_user)]
Admin = Annotated[Caller, Depends(_admin)]


def readable_repos(farm: Farm, reader: Caller | None) -> list[str] | None:
    """None for all of them."""
    if reader:
        return None
    public = [name for name, repo in farm.config.repos.items() if repo.public]
    if not public:
        require(reader)
    return public


def may_read(farm: Farm, reader: Caller | None, repo: str) -> None:
    config = farm.config.repos.get(repo)
    if reader is None and not (config and config.public):
        require(reader)
