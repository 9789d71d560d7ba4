"""What the routes and pages that FastAPI serves ask for: the farm, the caller, ids and waits."""

import json
import re
import warnings
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic.warnings import UnsupportedFieldAttributeWarning

from rigci.orchestrator.api.access import (
    PREFIX,
    holder,
    machine_owner,
    readable_repos,
    require_here,
    require_somewhere,
)
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import tokens

# FastAPI silences this for a body when it makes the route, but a record is built only later.
warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)

RowId = Annotated[int, Path(ge=1, lt=2**53)]
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for news.")]
_bearer = HTTPBearer(auto_error=False, description="From `rigci token create`.")
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


# A surrogate as an escape or in UTF-8, or the zero bytes of UTF-16, in which neither would show.
_SUSPECT = re.compile(rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]|\0")


async def _well_formed(request: Request) -> None:
    """JSON can hold half a surrogate pair, which no database, file or answer can."""
    if request.scope["route"].body_field and _SUSPECT.search(await request.body()):
        try:
            json.dumps(await request.json(), ensure_ascii=False).encode()
        except ValueError:
            raise HTTPException(422, "the body holds text that is not valid Unicode") from None


def api_router(tags: list[str]) -> APIRouter:
    return APIRouter(prefix=PREFIX, dependencies=[Depends(_well_formed)], tags=[*tags])


async def _farm(request: Request) -> Farm:
    farm: Farm = request.app.state.farm
    return farm


TheFarm = Annotated[Farm, Depends(_farm)]


def _caller(request: Request, farm: TheFarm, credentials: Bearer) -> Caller | None:
    digest = tokens.digest(credentials.credentials) if credentials else ""
    if digest not in farm.guests and (own := machine_owner(request)):
        return own
    return holder(farm, digest) if digest else None


Anyone = Annotated[Caller | None, Depends(_caller)]


async def _reader(farm: TheFarm, caller: Anyone) -> Caller | None:
    # With nothing public, a stranger is not even told which runs exist.
    readable_repos(farm, caller)
    return caller and require_somewhere(caller, Role.USER)


def _user(request: Request, caller: Anyone) -> Caller:
    return require_here(request, caller, Role.USER)


def _admin(request: Request, caller: Anyone) -> Caller:
    return require_here(request, caller, Role.ADMIN)


async def _some_user(caller: Anyone) -> Caller:
    return require_somewhere(caller, Role.USER)


async def _some_admin(caller: Anyone) -> Caller:
    return require_somewhere(caller, Role.ADMIN)


Reader = Annotated[Caller | None, Depends(_reader)]
"""A person, or nobody. The route must go on to `may_read` or `readable_repos`."""
User = Annotated[Caller, Depends(_user)]
Admin = Annotated[Caller, Depends(_admin)]
SomeUser = Annotated[Caller, Depends(_some_user)]
"""Perhaps of only some repositories. The route must go on to `require` or `Caller.reach`."""
SomeAdmin = Annotated[Caller, Depends(_some_admin)]
