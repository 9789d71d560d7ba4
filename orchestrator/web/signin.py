"""Signing in and out, and errors as pages, which may ask for a sign-in."""

import secrets
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse

from rigci.flows.errors import NotAllowedError, RigciError
from rigci.orchestrator.api import access
from rigci.orchestrator.api.errors import as_json, describe
from rigci.orchestrator.api.people import people_of
from rigci.orchestrator.forges.identity import CALLBACK
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import audit, people, tokens
from rigci.orchestrator.web.visits import (
    COOKIE,
    SESSION,
    Form,
    TheVisit,
    Visit,
    page,
    recognise,
    redirect,
)

router = APIRouter()

Next = Annotated[str, Query(alias="next")]
Digest = Annotated[str, Query(alias="for", pattern="^[0-9a-f]{64}$")]

LOGIN = timedelta(days=30)
_AT_THE_PROVIDER = timedelta(minutes=15)


def sign_in_page(visit: Visit, then: str, *, status: int = 200, problem: str = "") -> Response:
    # The form's token is bound to a cookie, so that no other site can sign a person in.
    cookie = visit.request.cookies.get(COOKIE) or secrets.token_urlsafe(16)
    token = visit.tickets.form_token(cookie)
    config = visit.farm.config.sign_in
    provider = config and urlsplit(config.provider).hostname
    values = {"then": then, "token": token, "problem": problem, "provider": provider}
    response = page(visit, "signin.html", status, **values)
    if not visit.request.cookies.get(COOKIE):
        _set_cookie(visit, response, cookie)
    return response


def _set_cookie(visit: Visit, response: Response, value: str) -> None:
    # Lax, so that a link from the forge arrives signed in.
    response.set_cookie(
        COOKIE,
        value,
        max_age=int(SESSION.total_seconds()),
        path=visit.root or "/",
        secure=visit.farm.url.startswith("https:"),
        httponly=True,
        samesite="lax",
    )


@router.get("/sign-in")
def show_sign_in(visit: TheVisit, then: Next = "/") -> Response:
    return redirect(visit, then) if visit.person else sign_in_page(visit, then)


@router.post("/sign-in")
def sign_in(visit: TheVisit, form: Form, then: Next = "/") -> Response:
    token = form.get("token", "").strip()
    try:
        access.require_somewhere(access.identify(visit.farm, token), Role.USER)
    except NotAllowedError as error:
        return sign_in_page(visit, then, status=401, problem=str(error))
    response = redirect(visit, then)
    _set_cookie(visit, response, visit.tickets.issue("session", tokens.digest(token), SESSION))
    return response


def _proofs(visit: Visit, state: str) -> dict[str, str]:
    return {name: visit.tickets.derive(name, state) for name in ("nonce", "verifier")}


@router.get("/sign-in/start")
def go_to_provider(visit: TheVisit, then: Next = "/") -> Response:
    """The state is a ticket for this browser's cookie, so no other can finish the sign-in."""
    if visit.person:
        return redirect(visit, then)
    cookie = visit.request.cookies.get(COOKIE) or secrets.token_urlsafe(16)
    state = visit.tickets.issue(visit.tickets.derive("state", cookie), then, _AT_THE_PROVIDER)
    provider = people_of(visit.farm).provider
    address = provider.address(visit.farm.url + CALLBACK, state=state, **_proofs(visit, state))
    response = RedirectResponse(address, 303, {"Cache-Control": "no-store"})
    _set_cookie(visit, response, cookie)
    return response


@router.get(CALLBACK)
def come_back(visit: TheVisit, state: str = "", code: str = "", error: str = "") -> Response:
    known, cookie = people_of(visit.farm), visit.request.cookies.get(COOKIE, "")
    then = visit.tickets.subject_of(state, visit.tickets.derive("state", cookie))
    if visit.person:  # In another tab, meanwhile.
        return redirect(visit, then or "/")
    digest = tokens.digest(tokens.generate())
    try:
        if then is None:
            raise NotAllowedError("this sign-in is too old, or began in another browser; try again")
        if error or not code:
            raise NotAllowedError(f"the provider did not sign you in: {error[:100] or 'no code'}")
        identity = known.provider.redeem(visit.farm.url + CALLBACK, code, **_proofs(visit, state))
        known.admit(identity, digest, SESSION)
    except NotAllowedError as refusal:
        return sign_in_page(visit, then or "/", status=403, problem=str(refusal))
    response = redirect(visit, then)
    _set_cookie(visit, response, visit.tickets.issue("session", digest, SESSION))
    return response


def _in_person(visit: Visit) -> str:
    """Neither a token nor an earlier login may start a login, which would outlast it."""
    known, name = people_of(visit.farm), visit.some_user().name
    session = known.session(visit.digest)
    if not (session and session.in_browser):
        raise NotAllowedError(
            "you are signed in with a token; sign out, open the link again, and sign in as yourself"
        )
    return name


@router.get("/login")
def show_login(visit: TheVisit, digest: Digest) -> Response:
    """`rigci login` keeps the token that it made up, and shows this page only its hash."""
    _in_person(visit)
    return page(visit, "login.html", digest=digest, days=LOGIN.days, done=False)


@router.post("/login")
def confirm_login(visit: TheVisit, digest: Digest, _: Form) -> Response:
    name, now = _in_person(visit), visit.farm.now()
    with visit.farm.write() as db:
        people.add_session(db, digest, name, now + LOGIN, in_browser=False)
        audit.record(db, now, name, "sign-in", "command line")
    return page(visit, "login.html", done=True)


@router.post("/sign-out")
def sign_out(visit: TheVisit, _: Form) -> Response:
    with visit.farm.write() as db:
        for name in people.end_sessions(db, visit.farm.now(), digest=visit.digest):
            audit.record(db, visit.farm.now(), name, "sign-out", "browser")
    response = redirect(visit, "/")
    response.delete_cookie(COOKIE, path=visit.root or "/")
    return response


_FOR_PROGRAMS = ("/api/", "/hooks/", "/healthz", "/metrics")

_TITLES = {
    403: "Not allowed",
    404: "Not found",
    405: "Not a page",
    409: "That cannot be done now",
    503: "The server cannot answer now",
    507: "The server's disk is full",
}


async def as_page_or_json(request: Request, error: Exception) -> Response:
    if request.scope["path"].startswith(_FOR_PROGRAMS):
        return await as_json(request, error)
    return await run_in_threadpool(_as_page, request, error)


def _as_page(request: Request, error: Exception) -> Response:
    status, message = describe(error)
    if isinstance(error.__cause__, RequestValidationError):
        place, name, *_ = error.__cause__.errors()[0]["loc"]
        message = f"the address lacks a valid `{name}`; check that the whole link was copied"
        if place == "path":
            status, message = 404, "Not Found"
    try:
        visit = recognise(request)
    except (RigciError, OSError):
        visit = Visit(request)
    if status == 401 and request.method == "GET":
        return sign_in_page(visit, visit.here, status=401)
    if status == 401:
        problem = "nothing was done, since you are signed out"
        return sign_in_page(visit, visit.back, status=401, problem=problem)
    if message == "Not Found":
        message = "there is no page at this address"
    title = _TITLES.get(status, "That did not work")
    return page(visit, "error.html", status, title=title, message=message)
