"""Pages and redirects, with the headers that keep them safe."""

import re
from pathlib import Path

from fastapi.responses import HTMLResponse, RedirectResponse

from orchestrator.reports.html.templating import environment
from orchestrator.web import assets
from orchestrator.web.visits import Visit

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
    shared = {"visit": visit, "root": visit.root, "now": visit.farm.now(), "asset": assets.address}
    text = environment(_TEMPLATES).get_template(template).render({"repo": None} | shared | values)
    return HTMLResponse(text.encode(errors="replace"), status_code, _HEADERS)


def redirect(visit: Visit, path: str) -> RedirectResponse:
    """To a path of this site; anything else leads to the front page."""
    # Browsers read a backslash as a slash, and drop tabs and line ends.
    own = re.fullmatch(r"/(?!/)[^\\\x00-\x20\x7f]*", path)
    return RedirectResponse(visit.root + (path if own else "/"), 303)
