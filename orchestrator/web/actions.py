"""What forms do. Each needs the same role as its route in the API, and a control that works."""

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
from rigci.flows.yamlfile import BadValueError
from rigci.orchestrator.api.access import require
from rigci.orchestrator.api.routing import RowId
from rigci.orchestrator.lab import devices
from rigci.orchestrator.model.records import Purpose, Role
from rigci.orchestrator.reports.html.render import query
from rigci.orchestrator.reports.lab import device_infos, schedule_infos, worker_infos
from rigci.orchestrator.reports.run import run_reports
from rigci.orchestrator.runs import cancel, create, cron
from rigci.orchestrator.store import history, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage import bisect, mutes, quarantine
from rigci.orchestrator.web import controls
from rigci.orchestrator.web.controls import Controls
from rigci.orchestrator.web.visits import Form, ReadableRepo, TheVisit, Visit, redirect

router = APIRouter()

R = TypeVar("R", bound=Record)


def checked(kind: type[R], **values: object) -> R:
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


def run_key(visit: Visit, form: Mapping[str, str]) -> str | None:
    """The same for a form that is sent twice, as by a double click, so that it makes one run."""
    sent = ascii((visit.here, sorted(form.items())))
    return f"form/{visit.tickets.derive('run', sent)}" if form.get("once") else None


def _run(visit: Visit, run_id: int) -> Controls:
    with visit.farm.read() as db:
        run = runs.get(db, run_id)
        (report,), bisections = run_reports(visit.farm, db, [run]), bisect.reports(db, run_id)
    return controls.of_run(visit, report, bisections, experiment=run.purpose is not Purpose.FLOW)


@router.post("/runs/{run_id}/cancel")
def cancel_run(visit: TheVisit, run_id: RowId, form: Form) -> Response:
    user = visit.user()
    _run(visit, run_id).require("cancel", form)
    cancel.cancel_run(visit.farm, run_id, user.name)
    return redirect(visit, f"/runs/{run_id}")


@router.post("/runs/{run_id}/rerun")
def rerun(visit: TheVisit, run_id: RowId, form: Form, failed: bool = False) -> Response:
    user = visit.user()
    _run(visit, run_id).require("rerun-failed" if failed else "rerun", form)
    key = run_key(visit, form)
    new_id = create.rerun(visit.farm, run_id, user.name, failed_only=failed, key=key)
    return redirect(visit, f"/runs/{new_id}")


@router.post("/runs/{run_id}/approve")
def approve_run(visit: TheVisit, run_id: RowId, form: Form) -> Response:
    admin = visit.admin()
    _run(visit, run_id).require("approve", form)
    create.approve_run(visit.farm, run_id, admin.name)
    return redirect(visit, f"/runs/{run_id}")


@router.post("/runs/{run_id}/bisect")
def bisect_run(visit: TheVisit, run_id: RowId, form: Form) -> Response:
    visit.user()
    _run(visit, run_id).require("bisect", form)
    with visit.farm.write() as db:
        bisect.start(visit.farm, db, run_id)
    return redirect(visit, f"/runs/{run_id}")


def _test(visit: Visit, db: Db, repo: str, test: str) -> Controls:
    active = history.active_mutes(db, visit.farm.now(), [repo])
    return controls.of_test(visit, [one for one in active if one.test == test])


@router.post("/repos/{repo}/tests/mute")
def mute_test(visit: TheVisit, repo: ReadableRepo, test: str, form: Form) -> Response:
    farm, admin = visit.farm, visit.admin()
    wish = checked(
        MuteRequest,
        test=test,
        until=farm.now() + timedelta(seconds=_seconds(form)),
        repo=None if repo not in farm.config.repos and admin.has(Role.ADMIN) else repo,
        reason=form.get("reason", ""),
    )
    with farm.write() as db:
        _test(visit, db, repo, test).require("mute", form)
        mutes.mute(farm, db, wish, admin.name)
    return redirect(visit, f"/repos/{repo}/tests/history{query(test=test)}")


@router.post("/repos/{repo}/tests/unmute")
def unmute_test(visit: TheVisit, repo: ReadableRepo, test: str, form: Form) -> Response:
    admin = visit.admin()
    with visit.farm.write() as db:
        _test(visit, db, repo, test).require("unmute", form)
        mutes.unmute(visit.farm, db, test, repo, admin.name)
    return redirect(visit, f"/repos/{repo}/tests")


def _device(visit: Visit, db: Db, serial: str) -> Controls:
    found = device_infos(db, visit.some_user().reach(Role.USER), serial=serial)
    return controls.of_device(visit, found[0]) if found else controls.gone(serial)


@router.post("/lab/reserve")
def reserve_device(visit: TheVisit, serial: str, form: Form) -> Response:
    user = visit.some_user()
    with visit.farm.write() as db:
        _device(visit, db, serial).require("reserve", form)
        note = form.get("note", "")
        wish = checked(Reservation, serial=serial, seconds=_seconds(form), note=note)
        devices.reserve(visit.farm, db, wish, user)
    return redirect(visit, "/lab")


@router.post("/lab/release")
def release_device(visit: TheVisit, serial: str, form: Form) -> Response:
    user = visit.some_user()
    with visit.farm.write() as db:
        _device(visit, db, serial).require("release", form)
        devices.release(visit.farm, db, serial, user)
    return redirect(visit, "/lab")


@router.post("/lab/quarantine")
def quarantine_device(visit: TheVisit, serial: str, form: Form) -> Response:
    admin, reason = visit.admin(), form.get("reason", "")[:500]
    with visit.farm.write() as db:
        _device(visit, db, serial).require("quarantine", form)
        quarantine.quarantine(visit.farm, db, serial, reason, admin.name)
    return redirect(visit, "/lab")


@router.post("/lab/restore")
def restore_device(visit: TheVisit, serial: str, form: Form) -> Response:
    admin = visit.admin()
    with visit.farm.write() as db:
        _device(visit, db, serial).require("restore", form)
        devices.restore(visit.farm, db, serial, admin.name)
    return redirect(visit, "/lab")


@router.post("/lab/workers/{action}")
def drain_or_resume(
    visit: TheVisit, action: Literal["drain", "resume"], name: str, form: Form
) -> Response:
    admin = visit.admin()
    with visit.farm.write() as db:
        found = (controls.of_worker(visit, one) for one in worker_infos(db) if one.name == name)
        next(found, controls.gone(name)).require(action, form)
        devices.set_drained(visit.farm, db, name, admin.name, drained=action == "drain")
    return redirect(visit, "/lab")


@router.post("/schedules/{action}")
def pause_or_resume(
    visit: TheVisit, action: Literal["pause", "resume"], repo: str, flow: str, form: Form
) -> Response:
    admin = require(visit.person, Role.ADMIN, repo)
    with visit.farm.write() as db:
        found = [one for one in schedule_infos(visit.farm, db, [repo]) if one.flow == flow]
        can = controls.of_schedules(visit, found) if found else controls.gone("the schedule")
        can.require(action, form)
        cron.set_paused(visit.farm, db, repo, flow, admin.name, paused=action == "pause")
    return redirect(visit, "/schedules")
