"""Signing in with a token, and out."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Query, Response

from flows.errors import NotAllowedError
from orchestrator.api import access
from orchestrator.model.records import Role
from orchestrator.store import tokens
from orchestrator.web.responses import page, redirect
from orchestrator.web.tickets import SESSION
from orchestrator.web.visits import COOKIE, Form, TheVisit, Visit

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
        access.require(access.identify(visit.farm, token), Role.USER, Role.ADMIN)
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
