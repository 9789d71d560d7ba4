"""What forms do. Each needs the same role as its route in the API."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal, TypeVar

from fastapi import APIRouter, Response
from pydantic import ValidationError

from rigci.flows.errors import InputError
from rigci.flows.fields import parse_duration
from rigci.flows.wire.history import MuteRequest
from rigci.flows.wire.lab import Reservation
from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import RunRequest
from rigci.flows.yamlfile import BadValueError
from rigci.orchestrator.api.access import RowId, require
from rigci.orchestrator.lab import devices
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.reports.html.render import query
from rigci.orchestrator.runs import cancel, create, cron
from rigci.orchestrator.triage import bisect, mutes, quarantine
from rigci.orchestrator.web.visits import Form, ReadableRepo, TheVisit, redirect

router = APIRouter()

R = TypeVar("R", bound=Record)


def _checked(kind: type[R], **values: object) -> R:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}") from None


def _seconds(form: Mapping[str, str]) -> float:
    try:
        return parse_duration(form.get("for", ""))
    except BadValueError as error:
        raise InputError(str(error)) from None


@router.post("/repos/{repo}/start")
def start_run(visit: TheVisit, repo: ReadableRepo, form: Form) -> Response:
    user = visit.user()
    inputs = {
        name.removeprefix("input."): value
        for name, value in form.items()
        if name.startswith("input.") and value
    }
    ref, base = (form.get(name, "").strip() or None for name in ("ref", "base"))
    flow, event = form.get("flow", ""), form.get("event", "manual")
    request = _checked(
        RunRequest, repo=repo, flow=flow, ref=ref, base=base, inputs=inputs, event=event
    )
    return redirect(visit, f"/runs/{create.trigger(visit.farm, request, user.name)}")


@router.post("/runs/{run_id}/cancel")
def cancel_run(visit: TheVisit, run_id: RowId, _: Form) -> Response:
    cancel.cancel_run(visit.farm, run_id, visit.user().name)
    return redirect(visit, f"/runs/{run_id}")


@router.post("/runs/{run_id}/rerun")
def rerun(visit: TheVisit, run_id: RowId, _: Form, failed: bool = False) -> Response:
    new_id = create.rerun(visit.farm, run_id, visit.user().name, failed_only=failed)
    return redirect(visit, f"/runs/{new_id}")


@router.post("/runs/{run_id}/approve")
def approve_run(visit: TheVisit, run_id: RowId, _: Form) -> Response:
    create.approve_run(visit.farm, run_id, visit.admin().name)
    return redirect(visit, f"/runs/{run_id}")


@router.post("/runs/{run_id}/bisect")
def bisect_run(visit: TheVisit, run_id: RowId, _: Form) -> Response:
    visit.user()
    with visit.farm.write() as db:
        bisect.start(visit.farm, db, run_id)
    return redirect(visit, f"/runs/{run_id}")


@router.post("/repos/{repo}/tests/mute")
def mute_test(visit: TheVisit, repo: ReadableRepo, test: str, form: Form) -> Response:
    farm, admin = visit.farm, visit.admin()
    wish = _checked(
        MuteRequest,
        test=test,
        until=farm.now() + timedelta(seconds=_seconds(form)),
        repo=None if repo not in farm.config.repos and admin.has(Role.ADMIN) else repo,
        reason=form.get("reason", ""),
    )
    with farm.write() as db:
        mutes.mute(farm, db, wish, admin.name)
    return redirect(visit, f"/repos/{repo}/tests/history{query(test=test)}")


@router.post("/repos/{repo}/tests/unmute")
def unmute_test(visit: TheVisit, repo: ReadableRepo, test: str, _: Form) -> Response:
    admin = visit.admin()
    with visit.farm.write() as db:
        mutes.unmute(visit.farm, db, test, repo, admin.name)
    return redirect(visit, f"/repos/{repo}/tests")


@router.post("/lab/reserve")
def reserve_device(visit: TheVisit, form: Form) -> Response:
    user, serial, note = visit.some_user(), form.get("serial"), form.get("note", "")
    wish = _checked(Reservation, serial=serial, seconds=_seconds(form), note=note)
    with visit.farm.write() as db:
        devices.reserve(visit.farm, db, wish, user)
    return redirect(visit, "/lab")


@router.post("/lab/release")
def release_device(visit: TheVisit, serial: str, _: Form) -> Response:
    user = visit.some_user()
    with visit.farm.write() as db:
        devices.release(visit.farm, db, serial, user)
    return redirect(visit, "/lab")


@router.post("/lab/quarantine")
def quarantine_device(visit: TheVisit, form: Form) -> Response:
    admin, reason = visit.admin(), form.get("reason", "")[:500]
    with visit.farm.write() as db:
        quarantine.quarantine(visit.farm, db, form.get("serial", ""), reason, admin.name)
    return redirect(visit, "/lab")


@router.post("/lab/restore")
def restore_device(visit: TheVisit, serial: str, _: Form) -> Response:
    admin = visit.admin()
    with visit.farm.write() as db:
        devices.restore(visit.farm, db, serial, admin.name)
    return redirect(visit, "/lab")


@router.post("/lab/workers/{action}")
def drain_or_resume(
    visit: TheVisit, action: Literal["drain", "resume"], name: str, _: Form
) -> Response:
    admin = visit.admin()
    with visit.farm.write() as db:
        devices.set_drained(visit.farm, db, name, admin.name, drained=action == "drain")
    return redirect(visit, "/lab")


@router.post("/schedules/{action}")
def pause_or_resume(
    visit: TheVisit, action: Literal["pause", "resume"], repo: str, flow: str, _: Form
) -> Response:
    admin = require(visit.person, Role.ADMIN, repo)
    with visit.farm.write() as db:
        cron.set_paused(visit.farm, db, repo, flow, admin.name, paused=action == "pause")
    return redirect(visit, "/schedules")
