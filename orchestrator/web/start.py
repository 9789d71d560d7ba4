"""The page that starts a flow, and what its forms do."""

from collections.abc import Iterator, Mapping

from fastapi import APIRouter, Response

from rigci.flows.errors import ConflictError
from rigci.flows.loader import Flow, FlowSet
from rigci.flows.wire.spec import RunRequest
from rigci.orchestrator.reports.html.render import query
from rigci.orchestrator.runs import create
from rigci.orchestrator.web import controls
from rigci.orchestrator.web.actions import checked, run_key
from rigci.orchestrator.web.visits import Form, ReadableRepo, TheVisit, Visit, Words, page, redirect

router = APIRouter()


def _flows(visit: Visit, repo: str, ref: str) -> tuple[str, FlowSet]:
    mirror = visit.farm.mirror(repo)
    commit = mirror.resolve(ref, mirror.fetch()).commit
    return commit, mirror.flows(commit)


def _page(visit: Visit, repo: str, ref: str, refusal: str = "") -> Response:
    commit, found = _flows(visit, repo, ref)
    can = {name: controls.of_flow(visit, repo, ref, flow) for name, flow in found.flows.items()}
    values = {"ref": ref, "commit": commit, "found": found, "can": can, "refusal": refusal}
    return page(visit, "start.html", 409 if refusal else 200, repo=repo, **values)


@router.get("/repos/{repo}/start")
def show_start(visit: TheVisit, repo: ReadableRepo, ref: Words = "") -> Response:
    visit.user()
    return _page(visit, repo, ref or visit.farm.repo(repo).default_branch)


@router.post("/repos/{repo}/start")
def start_run(visit: TheVisit, repo: ReadableRepo, form: Form) -> Response:
    user, name = visit.user(), form.get("flow", "")
    ref = form.get("ref", "").strip() or visit.farm.repo(repo).default_branch
    if "load" in form:
        return redirect(visit, f"/repos/{repo}/start{query(ref=ref)}")
    flow = _flows(visit, repo, ref)[1].flows.get(name)
    try:
        controls.of_flow(visit, repo, ref, flow).require("start", form)
    except ConflictError as refusal:
        return _page(visit, repo, ref, str(refusal))
    request = checked(
        RunRequest,
        repo=repo,
        flow=name,
        ref=ref,
        base=form.get("base", "").strip() or None,
        inputs=dict(_inputs(flow, form)) if flow else {},
        event=form.get("event", "manual"),
    )
    run_id = create.trigger(visit.farm, request, user.name, run_key(visit, form))
    return redirect(visit, f"/runs/{run_id}")


def _inputs(flow: Flow, form: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """A field starts out with its default, which is no choice: a base keeps its own defaults."""
    for name, declared in flow.inputs.items():
        usual = declared.default or ""
        if (value := form.get(f"input.{name}", usual).replace("\r\n", "\n")) != usual:
            yield name, value
