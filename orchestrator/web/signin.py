"""Signing in with a token and out, and errors as pages, which may ask for a sign-in."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError

from rigci.flows.errors import NotAllowedError, RigciError
from rigci.orchestrator.api import access
from rigci.orchestrator.api.errors import as_json, describe
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import tokens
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


def sign_in_page(visit: Visit, then: str, *, status: int = 200, problem: str = "") -> Response:
    # The form's token is bound to a cookie, so that no other site can sign a person in.
    cookie = visit.request.cookies.get(COOKIE) or secrets.token_urlsafe(16)
    token = visit.tickets.form_token(cookie)
    response = page(visit, "signin.html", status, then=then, token=token, problem=problem)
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


@router.post("/sign-out")
def sign_out(visit: TheVisit, _: Form) -> Response:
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
    if isinstance(error, RequestValidationError):
        place, name, *_ = error.errors()[0]["loc"]
        message = f"the address lacks a valid `{name}`; check that the whole link was copied"
        if place == "path":
            status, message = 404, "Not Found"
    try:
        visit = recognise(request)
    except (RigciError, OSError):
        visit = Visit(request)
    if status == 401:
        return sign_in_page(visit, visit.here if request.method == "GET" else "/", status=401)
    if message == "Not Found":
        message = "there is no page at this address"
    title = _TITLES.get(status, "That did not work")
    return page(visit, "error.html", status, title=title, message=message)
