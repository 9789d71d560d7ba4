"""Pages, redirects and assets, with the headers that keep them safe."""

import hashlib
import mimetypes
import re
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from rigci.flows.errors import NotFoundError
from rigci.orchestrator.reports.html.render import STYLE, environment
from rigci.orchestrator.web.visits import Visit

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
    """To a path of this site; anything else leads to the front page."""
    # Browsers read a backslash as a slash, and drop tabs and line ends.
    own = re.fullmatch(r"/(?!/)[^\\\x00-\x20\x7f]*", path)
    return RedirectResponse(visit.root + (path if own else "/"), 303)
