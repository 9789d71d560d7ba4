"""A page offers what can work, and a form does what its reader saw, once."""

from datetime import timedelta

import pytest

from rigci.flows.wire.lab import Held
from rigci.orchestrator.farm import LOCAL_MODE
from rigci.orchestrator.runs.cron import Cron
from rigci.orchestrator.store import lab, runs
from tests.orchestrator.harness import phone
from tests.orchestrator.web.scene import FLOW, NIGHTLY, work
from tests.orchestrator.web.site import words

START = "/repos/project/start"
TEST = "/repos/project/tests/{}?test=Conv.Pads"


@pytest.fixture(scope="module")
def ada(site):
    return site.visitor("admin", "ada")


@pytest.fixture(scope="module")
def bob(site):
    return site.visitor("admin", "bob")


def refusal(response):
    assert response.status_code == 409, words(response.text)
    return words(response.text)


def run_at(hub, address):
    return hub.report(int(address.rpartition("/")[2]))


def test_a_form_that_is_sent_twice_makes_one_run(hub, ada, scene):
    page = f"/runs/{scene.run.id}"
    for form in ((START, START, {"flow": "ci"}), (page, f"{page}/rerun?failed=true")):
        before, send = len(hub.runs()), ada.open_form(*form)
        (first,) = {send().headers["Location"] for _ in range(2)}
        assert ada.press(*form) != first
        assert len(hub.runs()) == before + 2
    work(hub)


def test_start_takes_the_typed_branch_and_an_emptied_input(hub, ada):
    hub.repo.git("branch", "typed", hub.change({".rigci/ci.yml": FLOW.replace('""', "usual")}))
    stale = ada.open_form(START, START, {"flow": "ci", "ref": " typed "})
    assert "ci takes other inputs on typed" in refusal(stale()).lower()
    page = ada.press(START, START, {"flow": "ci", "ref": "typed", "load": ""})
    assert 'value="usual"' in ada.html(page)
    run = run_at(hub, ada.press(page, START, {"flow": "ci", "ref": "typed", "input.note": ""}))
    assert (run.branch, run.inputs["note"]) == ("typed", "")

    hub.repo.git("branch", "-f", "typed", hub.change({"other": "1"}))
    assert 'value="usual"' not in ada.html(page)
    assert run_at(hub, ada.press(START, START, {"flow": "ci", "ref": "typed"})).branch == "typed"
    work(hub)


def test_a_flow_of_only_scheduled_jobs_starts_as_its_schedule_would(hub, ada):
    only = NIGHTLY.replace("{steps", "{only: schedule, steps")
    hub.repo.git("branch", "night", hub.change({".rigci/nightly.yml": only}))
    form = ada.html(f"{START}?ref=night").rpartition('name="event"')[2]
    assert words(form.partition("</select>")[0]) == "> schedule"


def test_approval_is_refused_once_the_commit_has_moved(hub, ada):
    number = hub.open(author="stranger", files={"fork.txt": "read"})
    page, read = f"/repos/project/pulls/{number}", hub.head(number)
    stale = ada.open_form(page, *ada.offered(page))
    hub.push(number, {"fork.txt": "unread"})
    assert f"{read[:7]} has ended: cancelled by a newer push" in refusal(stale())
    assert ada.offered(f"{page}?read={read}") == set()
    assert hub.runs(pr=number)[-1].status == "awaiting-approval"


@pytest.mark.parametrize(
    ("page", "action", "undo", "state"),
    [
        ("/lab", "/lab/reserve?serial=p1", "/lab/release?serial=p1", "bob holds it until"),
        ("/lab", "/lab/quarantine?serial=p1", "/lab/restore?serial=p1", "quarantined (by bob)"),
        ("/lab", "/lab/workers/drain?name=lab", "/lab/workers/resume?name=lab", "(by bob)"),
        (TEST.format("history"), TEST.format("mute"), TEST.format("unmute"), "muted by bob"),
        (
            "/schedules",
            "/schedules/pause?repo=project&flow=nightly",
            "/schedules/resume?repo=project&flow=nightly",
            "paused by bob",
        ),
    ],
)
def test_a_stale_tab_is_told_the_present_state(ada, bob, page, action, undo, state):
    fields = {"for": "1h"}
    stale = ada.open_form(page, action, fields)
    ada.press(page, action, fields)
    stale_undo = ada.open_form(page, undo)
    ada.press(page, undo)
    assert "Nothing was done, since" in refusal(stale_undo())
    bob.press(page, action, fields)
    assert state in refusal(stale())
    assert state in refusal(stale_undo()), "it would undo a decision that its reader never saw"
    bob.press(page, undo)


def test_a_tab_that_was_signed_out_is_asked_to_sign_in(site):
    user = site.visitor("user")
    stale = user.open_form("/lab", "/lab/reserve?serial=p1", {"for": "1h"})
    user.post("/sign-out")
    user.session.headers["Referer"] = f"{site.url}/lab"
    response = stale()
    assert (response.status_code, "/sign-in?next=%2Flab" in response.text) == (401, True)


def test_the_lab_offers_only_what_can_work(hub, site, ada, bob, monkeypatch):
    def offered(name, person=ada):
        found = (one.partition("?")[0] for one in person.offered("/lab") if one.endswith(name))
        return {one.rpartition("/")[2] for one in found}

    hub.worker("far", phone("sick", state="quarantined"), phone("held"), phone("free"))
    bob.press("/lab", "/lab/reserve?serial=held", {"for": "1h"})
    assert offered("=sick") == {"quarantine"}
    assert offered("=held") == {"release", "quarantine"}
    assert offered("=held", site.visitor("user")) == set()
    assert offered("=free") == {"reserve", "quarantine"}
    ada.press("/lab", "/lab/workers/drain?name=far")
    hub.worker("far", phone("free"), draining=True)
    assert offered("=far") == set()
    hub.worker("far", phone("free"), leaving=True)
    assert (offered("=far"), offered("=free")) == ({"resume"}, {"quarantine"})
    assert "offline drained by ada" in ada.read("/lab")
    monkeypatch.setattr(hub.farm, "mode", LOCAL_MODE)
    assert ada.offered("/lab") == set()


def test_a_hold_shows_on_its_run_and_in_the_lab(hub, ada, bob, scene):
    hub.worker("near", phone("a b"))
    held = Held(run=scene.run.id, job="unit", repo="project", attempt=1)
    with hub.farm.write() as db:
        runs.update(db, held.run, hub.time, hold=60)
        whose = {"reserved_by": "bob", "reserved_until": hub.time + timedelta(hours=1)}
        lab.update_device(db, hub.farm.scope, "a b", held=held, **whose)
    own, others = (one.read(f"/runs/{held.run}") for one in (bob, ada))
    assert "a b is held for bob until" in others
    assert ("rigci devices shell 'a b'" in own, "devices shell" in others) == (True, False)
    assert f"held after unit of run {held.run}" in ada.read("/lab")
    hub.worker("near", leaving=True)


def test_a_run_that_is_being_cancelled_says_so(hub, ada):
    run = hub.trigger(jobs=("build",))
    assignment, page = hub.claim(), f"/runs/{run}"
    stale = ada.open_form(page, f"{page}/cancel")
    ada.press(page, f"{page}/cancel")
    assert "Being cancelled by ada." in ada.read(page)
    assert "Being cancelled" in ada.read(f"/jobs/{hub.job(run).id}")
    assert ada.offered(page) == set()
    assert "is being cancelled by ada" in refusal(stale())
    hub.finish(assignment)


def test_a_flows_schedules_share_a_row_and_a_button(hub, ada):
    hub.repo.commit({".rigci/nightly.yml": NIGHTLY.replace("}]", '}, {cron: "0 14 * * *"}]', 1)})
    Cron(hub.farm, "project").duty().step()
    text = ada.read("/schedules")
    assert (text.count("nightly"), text.count("* * *"), text.count("Pause all 2")) == (1, 2, 1)
