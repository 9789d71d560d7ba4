"""A flow's status as a picture for a README."""

from fastapi import APIRouter, Response

from flows.wire.status import Status
from orchestrator.store import listings
from orchestrator.web.repos import branches
from orchestrator.web.responses import page
from orchestrator.web.visits import ReadableRepo, TheVisit

router = APIRouter()

_LOOKS = {
    Status.PASSED: ("passing", "#17793f"),
    Status.FAILED: ("failing", "#c5262f"),
    Status.ERROR: ("error", "#915c00"),
    None: ("no runs", "#6b7280"),
}


@router.get("/repos/{repo}/badges/{flow:path}.svg")
def get_badge(visit: TheVisit, repo: ReadableRepo, flow: str, branch: str = "") -> Response:
    branch = branch or branches(visit, repo)[0]
    with visit.farm.read() as db:
        word, colour = _LOOKS[listings.newest_on_branch(db, repo, flow, branch)]
    response = page(visit, "badge.svg", flow=flow, word=word, colour=colour)
    response.headers["Content-Type"] = "image/svg+xml"
    return response
