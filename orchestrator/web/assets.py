"""The pages' styles, script and icon."""

import hashlib
import mimetypes
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response

from flows.errors import NotFoundError
from orchestrator.reports.html.templating import STYLE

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
