"""A visit: who asks, the form that they send, and the page or redirect that they get.

The server signs tickets for visitors. A ticket names a token by its digest and never holds one, so
it opens nothing in the API, and it is worthless once that token is revoked.
"""

import hashlib
import hmac
import mimetypes
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

import jwt
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import AfterValidator

from rigci.flows.errors import InputError, NotAllowedError, NotFoundError
from rigci.orchestrator.api import access
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.uploads import StorageError
from rigci.orchestrator.forges.identity import ProviderError
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.reports.html.render import STYLE, environment
from rigci.orchestrator.store import lab, listings, tokens

SESSION = timedelta(days=14)

PREVIEW = timedelta(hours=8)


class Tickets:
    """Their key outlasts a restart, and all servers share it. No copy of the database has it."""

    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._path = farm.config.data / "pages.key"
        self._loaded = b""

    @property
    def _key(self) -> bytes:
        """While the store is out, the copy in this server's folder stands in for the store's."""
        bucket = self._farm.bucket
        if not self._loaded and bucket and bucket.trouble and (copy := self._in_folder()):
            return copy
        try:
            return self.load_key()
        except StorageError:
            if copy := self._in_folder():
                return copy
            raise

    def load_key(self) -> bytes:
        if not self._loaded:
            with self._farm.database.lock(self._path.name):
                self._loaded = self._find_or_make_key()
        return self._loaded

    def _find_or_make_key(self) -> bytes:
        name, key = self._path.name, secrets.token_hex(32).encode()
        if not (bucket := self._farm.bucket):
            return self._in_folder() or self._keep(key)
        if (size := bucket.size(name) or 0) < 32:
            bucket.put(name, key)
        else:
            key = b"".join(bucket.chunks(name, 0, size))
        if key != self._in_folder():
            with suppress(OSError):
                self._keep(key)
        return key

    def _in_folder(self) -> bytes:
        key = self._path.read_bytes() if self._path.exists() else b""
        return key if len(key) >= 32 else b""

    def _keep(self, key: bytes) -> bytes:
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(key)
        return key

    def issue(self, purpose: str, subject: str, lasts: timedelta) -> str:
        until = int((self._farm.now() + lasts).timestamp())
        claims = {"aud": purpose, "sub": subject, "until": until, "jti": secrets.token_hex(16)}
        return jwt.encode(claims, self._key, "HS256")

    def subject_of(self, ticket: str, purpose: str) -> str | None:
        """None if the ticket is forged, too old, or for another purpose."""
        try:
            claims: dict[str, Any] = jwt.decode(ticket, self._key, ["HS256"], audience=purpose)
        except jwt.InvalidTokenError:
            return None
        return str(claims["sub"]) if claims["until"] > self._farm.now().timestamp() else None

    def form_token(self, cookie: str) -> str:
        return self.derive("form", cookie)

    def derive(self, purpose: str, text: str) -> str:
        """A secret that only the servers can compute, so that none has to store it."""
        return hmac.new(self._key, f"{purpose} {text}".encode(), "sha256").hexdigest()


COOKIE = "rigci"

_FORM_BYTES = 256 << 10

Skip = Annotated[int, Query(ge=0, lt=2**31)]

Number = Annotated[int | None, Query(ge=0, lt=2**53)]

Words = Annotated[str, Query(max_length=500), AfterValidator(lambda text: text.strip(" \t\r\n"))]
"""Typed or pasted into a filter. A branch's name may end in any other kind of space."""


@dataclass(frozen=True)
class Visit:
    request: Request
    person: Caller | None = None
    digest: str = ""
    """Of the person's token or session; empty without one."""

    @property
    def farm(self) -> Farm:
        farm: Farm = self.request.app.state.farm
        return farm

    @property
    def tickets(self) -> Tickets:
        tickets: Tickets = self.request.app.state.tickets
        return tickets

    @property
    def root(self) -> str:
        """The path under which a proxy serves this server; mostly empty."""
        return urlsplit(self.farm.url).path

    @property
    def here(self) -> str:
        """This page's address, without the root."""
        scope = self.request.scope
        parts = (scope["raw_path"], scope["query_string"])
        return b"?".join(filter(None, parts)).decode(errors="replace")

    @property
    def back(self) -> str:
        """The address, without the root, of the page that sent this form."""
        sender = self.request.headers.get("referer", "")
        found = re.fullmatch(rf"https?://[^/]+{re.escape(self.root)}(/.*)", sender)
        return _own(found[1]) if found else "/"

    @property
    def is_admin(self) -> bool:
        return self._is(Role.ADMIN)

    @property
    def is_user(self) -> bool:
        return self._is(Role.USER)

    def _is(self, role: Role) -> bool:
        with suppress(NotAllowedError):
            return bool(access.require_here(self.request, self.person, role))
        return False

    def manages(self, repo: str) -> bool:
        return self.person is not None and self.person.has(Role.ADMIN, repo)

    @property
    def form_token(self) -> str:
        return self.tickets.form_token(self.request.cookies.get(COOKIE, ""))

    @property
    def once(self) -> str:
        """Tells a form from the same form on another visit."""
        return secrets.token_hex(16)

    def user(self) -> Caller:
        return access.require_here(self.request, self.person, Role.USER)

    def some_user(self) -> Caller:
        return access.require_somewhere(self.person, Role.USER)

    def admin(self) -> Caller:
        return access.require_here(self.request, self.person, Role.ADMIN)

    def may_read(self, repo: str) -> None:
        access.may_read(self.farm, self.person, repo)

    def may_start(self, repo: str) -> bool:
        """Whether to offer it. A server that only shows local runs has no worker, and gets none."""
        if not self.is_user or repo not in self.farm.config.repos:
            return False
        with self.farm.read() as db:
            return self.farm.mode.workers_join or bool(lab.all_workers(db, scope=self.farm.scope))

    def repos(self) -> list[str]:
        """All that they may read: those of the config, and those that only have runs."""
        readable = access.readable_repos(self.farm, self.person)
        if readable is not None:
            return readable
        with self.farm.read() as db:
            return sorted({*self.farm.config.repos, *listings.repos(db)})


def holder(farm: Farm, digest: str | None) -> Caller | None:
    """None once the token has ended, and while the provider cannot vouch for a session."""
    with suppress(access.SignInError, ProviderError):
        return access.holder(farm, digest) if digest else None
    return None


def recognise(request: Request) -> Visit:
    if owner := access.machine_owner(request):
        return Visit(request, owner)
    stranger = Visit(request)
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        person = access.require_somewhere(access.identify(stranger.farm, token), Role.USER)
        return Visit(request, person, tokens.digest(token))
    cookie = request.cookies.get(COOKIE)
    digest = cookie and stranger.tickets.subject_of(cookie, "session")
    signed_in = holder(stranger.farm, digest)
    return Visit(request, signed_in, digest) if signed_in and digest else stranger


TheVisit = Annotated[Visit, Depends(recognise)]


def _readable_repo(visit: TheVisit, repo: str) -> str:
    visit.may_read(repo)
    if repo not in visit.farm.config.repos and repo not in visit.repos():
        raise NotFoundError(f"there is no repository {repo!r}")
    return repo


ReadableRepo = Annotated[str, Depends(_readable_repo)]


async def _form(visit: TheVisit) -> dict[str, str]:
    body = await _at_most(_FORM_BYTES, visit.request.stream())
    fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
    sent = fields.pop("csrf", "").encode()
    # Anyone can learn the token for no cookie at all, unless this server is open only to its owner.
    bound = COOKIE in visit.request.cookies or visit.person
    if not (bound and hmac.compare_digest(sent, visit.form_token.encode())):
        if not visit.person and not visit.here.startswith("/sign-in"):
            raise access.SignInError("you have been signed out")
        raise NotAllowedError(
            "nothing was done, since the form is from before you last signed in, or from another "
            "site; reload its page and try again"
        )
    return fields


async def _at_most(limit: int, chunks: AsyncIterator[bytes]) -> bytes:
    body = b""
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            raise InputError(f"a form may hold {limit >> 10} kB")
    return body


Form = Annotated[dict[str, str], Depends(_form)]
"""The fields of a form that carried the right token."""


router = APIRouter()

TYPES = mimetypes.MimeTypes()
"""Python's own table, since the system's differs from machine to machine."""


@cache
def _files() -> dict[str, bytes]:
    paths = [STYLE, *Path(__file__).with_name("static").iterdir()]
    return {path.name: path.read_bytes() for path in paths}


@cache
def address(name: str) -> str:
    """It changes with the content, so a browser may keep the file for ever."""
    return f"/static/{name}?v={hashlib.sha256(_files()[name]).hexdigest()[:10]}"


@router.get("/static/{name}")
def get_asset(name: str) -> Response:
    if name not in _files():
        raise NotFoundError(f"there is no file {name!r}")
    headers = {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
    return Response(_files()[name], headers=headers, media_type=TYPES.guess_type(name)[0])


@router.get("/favicon.ico")
def get_icon() -> Response:
    """Browsers ask for it beside a raw log."""
    return get_asset("icon.svg")


_TEMPLATES = Path(__file__).with_name("templates")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "Cache-Control": "private, no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Vary": "Cookie, Authorization",
    "X-Content-Type-Options": "nosniff",
}


def page(visit: Visit, template: str, /, status_code: int = 200, **values: object) -> HTMLResponse:
    shared = {"visit": visit, "root": visit.root, "now": visit.farm.now(), "asset": address}
    text = environment(_TEMPLATES).get_template(template).render({"repo": None} | shared | values)
    return HTMLResponse(text.encode(errors="replace"), status_code, _HEADERS)


def redirect(visit: Visit, path: str) -> RedirectResponse:
    return RedirectResponse(visit.root + _own(path), 303)


def _own(path: str) -> str:
    """A path of this site; anything else leads to the front page."""
    # Browsers read a backslash as a slash, and drop tabs and line ends.
    return path if re.fullmatch(r"/(?!/)[^\\\x00-\x20\x7f]*", path) else "/"
