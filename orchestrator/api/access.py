"""Who is calling, and what they may do. Pages use the same rules.

A role is asked for in the repository that the address names, and otherwise on the whole farm. So
a route that does not think of repositories refuses a caller who is limited to some.
"""

import re
from collections.abc import Callable

from starlette.requests import Request

from rigci.flows.errors import NotAllowedError
from rigci.orchestrator.api import owner
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import attempts, incidents, listings, runs, tokens
from rigci.orchestrator.store.database import Db

PREFIX = "/api/v1"
WRONG_TOKEN = "the token is wrong or revoked; an admin makes one with `rigci token create`"

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_OWNER = Caller(name="local", role=Role.ADMIN)
_REPO_BY: dict[str, Callable[[Db, int], str | None]] = {
    "run_id": lambda db, number: runs.get(db, number).repo,
    "job_id": lambda db, number: runs.get(db, listings.run_of(db, number)).repo,
    "attempt_id": lambda db, number: runs.get(db, attempts.get(db, number).run_id).repo,
    "incident_id": lambda db, number: incidents.get(db, number).repo,
}


class SignInError(NotAllowedError):
    """There is no valid token, as opposed to one with too small a role."""


def identify(farm: Farm, token: str) -> Caller:
    return holder(farm, tokens.digest(token))


def holder(farm: Farm, digest: str) -> Caller:
    if digest in farm.guests:
        return farm.guests[digest]
    with farm.read() as db:
        token = tokens.bearer(db, digest)
    if token is None:
        if farm.config.sign_in:
            # Imported here, so that a local run does not wait for authlib.
            from rigci.orchestrator.api.people import people_of

            if person := people_of(farm).holder(digest):
                return person
        raise SignInError(WRONG_TOKEN)
    return bearer_of(farm, token)


def bearer_of(farm: Farm, token: tokens.TokenInfo) -> Caller:
    if token.expires and token.expires <= farm.now():
        raise SignInError(
            f"the token of {token.name} expired on {token.expires:%F at %R} UTC; "
            "an admin makes a new one with `rigci token create`"
        )
    if not token.repos:
        return Caller(name=token.name, role=token.role)
    repos = {repo: token.role for repo in token.repos if repo in farm.config.repos}
    return Caller(name=token.name, role=None, repos=repos)


def machine_owner(request: Request) -> Caller | None:
    """Without sign-in: the user who started the server, but never a site open in their browser."""
    if not request.app.state.open:
        return None
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not _LOOPBACK.fullmatch(host) or origin not in (None, f"http://{host}"):
        raise NotAllowedError("without a config, this server answers only at its loopback address")
    # With this header, uvicorn gives the address that the caller claims for the real one.
    if "x-forwarded-for" in request.headers:
        return None
    return _OWNER if owner.is_own(request.scope["client"], request.scope["server"]) else None


def require_somewhere(caller: Caller | None, role: Role) -> Caller:
    """In at least one repository."""
    if caller is None:
        raise SignInError("this needs a token: set RIGCI_TOKEN, or sign in")
    if caller.reach(role) == []:
        raise NotAllowedError(f"this needs the role {role}; {caller.name} has {caller.rights}")
    return caller


def require(caller: Caller | None, role: Role, repo: str | None = None) -> Caller:
    """Without a repository, on the whole farm. The refusal does not give away its name."""
    caller = require_somewhere(caller, role)
    if not caller.has(role, repo):
        place = "on the whole farm" if repo is None else "in another repository"
        raise NotAllowedError(
            f"this needs the role {role} {place}; {caller.name} has {caller.rights}"
        )
    return caller


def require_here(request: Request, caller: Caller | None, role: Role) -> Caller:
    caller = require_somewhere(caller, role)
    return caller if caller.has(role) else require(caller, role, _repo_named(request))


def _repo_named(request: Request) -> str | None:
    for name, value in request.path_params.items():
        if name in _REPO_BY and re.fullmatch("[0-9]{1,15}", value):
            with request.app.state.farm.read() as db:
                return _REPO_BY[name](db, int(value))
    return request.path_params.get("repo")


def readable_repos(farm: Farm, reader: Caller | None) -> list[str] | None:
    """None for all of them."""
    own = reader.reach(Role.USER) if reader else []
    if own is None:
        return None
    public = [name for name, repo in farm.config.repos.items() if repo.public]
    if not public:
        require_somewhere(reader, Role.USER)
    return sorted({*own, *public})


def may_read(farm: Farm, reader: Caller | None, repo: str) -> None:
    config = farm.config.repos.get(repo)
    if not (config and config.public):
        require(reader, Role.USER, repo)
