"""What each release stored opens whole, and the farm goes on from there."""

import contextlib
import copy
import json
import sqlite3
import subprocess

import pytest

from rigci import Client
from tests.programs import need
from tests.release.additions import in_values
from tests.release.farm import RELEASES, TODAY, Farm
from tests.waiting import until

STORES = ("sqlite", "postgres", "backup")
# As if the upgrade had taken no time. The backup is left with deadlines that are long past.
IN_TIME = """
UPDATE experiments SET deadline = 4e9;
UPDATE bisections SET deadline = 4e9 WHERE deadline IS NOT NULL;
"""


def load(farm, release, store, database):
    if store == "backup":
        farm.rigci("restore", release / "backup.tar.gz", "--config", farm.config)
        return
    farm.unpack(release)
    (file,) = farm.data.glob("*.db")
    if store == "sqlite":
        with contextlib.closing(sqlite3.connect(file)) as connection:
            connection.executescript(IN_TIME)
        return
    file.unlink()
    psql = [need("psql"), "-qX", "-v", "ON_ERROR_STOP=1", database]
    subprocess.run([*psql, "-f", release / "postgres.sql"], check=True, stdout=subprocess.DEVNULL)
    subprocess.run([*psql, "-c", IN_TIME], check=True)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def then(release):
    return json.loads((release / "answers.json").read_text())


@pytest.fixture(scope="module", params=STORES)
def store(request):
    return request.param


@pytest.fixture(scope="module")
def farm(release, then, store, request, tmp_path_factory):
    """Today's farm on the release's data. `opened` has its answers before any job has run."""
    database = request.getfixturevalue("postgres").new_database() if store == "postgres" else None
    settings = {"database": database} if database else {}
    with Farm(TODAY, tmp_path_factory.mktemp(store), **settings) as farm:
        farm.clone(release)
        load(farm, release, store, database)
        farm.serve()
        farm.opened = farm.answers(then["question"])
        farm.work(["spare"])
        yield farm


@pytest.fixture(scope="module")
def change(farm, then):
    """The jobs of a new run, whose commit breaks `driver`, which is muted."""
    run = farm.finish("ci", ref="next", base=then["commits"]["first"])
    return {job["name"]: job for job in run["jobs"]}


def verdicts(run):
    return {one["test"]: one["verdict"] for job in run["jobs"] for one in job["failures"]}


def test_reports_logs_artifacts_and_history_are_as_they_were(farm, then):
    now = copy.deepcopy(farm.opened)
    for number, run in then["answers"]["runs"].items():
        # It may grow, as when the run's bisection ends.
        now["runs"][number]["revision"] = min(now["runs"][number]["revision"], run["revision"])
    # Newest first, and an upgrade may add its own entries.
    now["audit"] = now["audit"][-len(then["answers"]["audit"]) :]
    assert list(in_values(then["answers"], now, reworded={"reproduce"})) == []


@pytest.mark.parametrize("form", ["text", "markdown", "junit", "html"])
def test_a_stored_run_is_reported_in_every_form(farm, then, form):
    report = farm.client.report(then["runs"]["pull"], form)
    assert "relu" in report
    assert "pool" in report


def test_the_tokens_work_and_no_other_does(farm):
    assert farm.client.audit()
    assert [worker["name"] for worker in farm.client.workers()] == ["lab-1"]
    with Client(farm.url, "rigci_another") as stranger, pytest.raises(Client.NotAllowedError):
        stranger.audit()


def test_the_pull_requests_show(farm, then):
    run = farm.client.run(then["runs"]["pull"])
    assert verdicts(run) == {"relu": "new", "pool": "broken-trunk", "driver": "unstable"}
    assert [one["id"] for one in farm.client.runs(pr=run["pr"])] == [run["id"]]
    listing = farm.page("/repos/project/pulls")
    assert "Make it faster" in listing
    assert "Make it typo" in listing
    page = farm.page(f"/repos/project/pulls/{run['pr']}")
    assert all(words in page for words in ("Make it faster", "relu", f"/runs/{run['id']}"))
    assert farm.client.run(then["runs"]["fork"])["status"] == "awaiting-approval"


def test_the_bisection_shows(farm, then):
    found = json.loads(farm.rigci("bisect", then["runs"]["red"], "--json"))
    assert found["culprit"] == then["commits"]["breaks pool"]


def test_the_schedule_makes_up_for_the_downtime(farm, then):
    def latest():
        (schedule,) = farm.get("/schedules")
        return schedule["last_run"] != then["runs"]["nightly"] and schedule["last_run"]

    run = farm.wait(until(latest))
    assert (run["flow"], run["event"], run["status"]) == ("nightly", "schedule", "passed")


def test_the_reusable_result_is_reused(change, then):
    built = then["answers"]["runs"][str(then["runs"]["green"])]["jobs"][0]
    assert change["build"]["cached"]
    assert [one["id"] for one in change["build"]["attempts"]] == [built["attempts"][0]["id"]]


def test_the_mute_holds(change):
    assert verdicts({"jobs": [change["unit"]]}) == {"driver": "unstable"}
    assert not change["unit"]["blocking"]


def test_the_stored_result_of_the_base_is_found(farm, then):
    # Nothing fails, so nothing runs on the base. Its stored run was of chosen jobs, so it is found
    # only as the same job; otherwise the list would be made from the whole run of an ancestor.
    unit = farm.finish("ci", ref="fewer", base="side")["jobs"][1]
    assert (unit["status"], unit["removed_tests"]) == ("passed", ["conv"])
    assert unit["omissions_since"] == then["commits"]["side"]


def test_history_goes_on(farm, then):
    (before,) = farm.get("/tests/history", test="pool")["series"]
    farm.finish("ci")
    (after,) = farm.get("/tests/history", test="pool")["series"]
    assert (after["runs"], after["failures"]) == (before["runs"] + 1, before["failures"] + 1)
    assert after["failing_since_run"] == then["runs"]["red"]


def test_a_run_that_was_in_triage_ends(farm, then, store):
    run = farm.wait(then["runs"]["in triage"])
    assert (run["status"], run["blocking"]) == ("failed", True)
    assert verdicts(run)["gelu"] in (("new", "unclassified") if store == "backup" else ("new",))


def test_a_bisection_that_was_under_way_ends(farm, then, store):
    number = then["runs"]["topic"]
    if store == "backup":
        farm.bisection(number)
        farm.client.request("POST", f"/runs/{number}/bisection")
    assert farm.bisection(number)["culprit"] == then["commits"]["topic"]
