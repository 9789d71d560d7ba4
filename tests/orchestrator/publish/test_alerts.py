"""A branch breaks, is bisected and recovers, and a chat hears of each once."""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rigci.flows.errors import RigciError
from rigci.flows.wire.status import Event
from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.publish import alerts
from rigci.orchestrator.runs import create
from rigci.orchestrator.store import duties, runs
from tests.orchestrator.harness import Rig, passed, ran

ODD = "<!channel> @here"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        if self.server.status == 200:
            self.server.heard.append(text)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.heard, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def rig(tmp_path, database_url):
    with closing(Rig(tmp_path, database_url, {"notify": {"url-env": "HOOK"}})) as rig:
        rig.duties.append(lambda: alerts.step(rig.farm))
        rig.repo.commit({".rigci/ci.yml": "jobs: {t: {steps: [{test: check}]}}", "bad": ""})
        rig.worker("w")
        yield rig


def play(rig):
    """A commit's file `bad` lists the tests that fail on it."""

    def script(assignment):
        bad = rig.repo.git("show", f"{assignment.commit}:bad").splitlines()
        tests = assignment.spec.selection.tests or ("a", ODD)
        return ran({test: "failed" if test in bad else "passed" for test in tests})

    while rig.play(script):
        pass


def nightly(rig, branch="main", event=Event.SCHEDULE):
    head = rig.farm.mirror("project").fetch()["refs/heads/main"]
    origin = Origin(repo="project", commit=head, actor="cron", event=event, branch=branch)
    run = create.start_run(rig.farm, origin, "ci")
    play(rig)
    return run


def news(rig, hook):
    alerts.send(rig.farm, "project", hook.url)
    heard, hook.heard = hook.heard, []
    return heard


def test_a_break_its_culprit_and_the_recovery_are_each_told_once(rig, hook):
    nightly(rig)
    assert news(rig, hook) == []
    rig.repo.commit()
    guilty = rig.repo.commit({"bad": "a"}, "Speed up")
    rig.repo.commit()
    broken = nightly(rig)
    broke, culprit = news(rig, hook)
    assert "`ci` on `project/main` broke" in broke
    assert "`t: a`" in broke
    assert f"{guilty} `Speed up`" in culprit
    with rig.farm.read() as db:
        assert runs.get(db, broken + 1).priority == "bisection"

    nightly(rig)
    assert news(rig, hook) == []
    rig.repo.commit({"bad": f"a\n{ODD}"})
    nightly(rig)
    worse = news(rig, hook)[0]
    assert "has new failures" in worse
    assert "<!" not in worse
    assert "@here" not in worse

    rig.repo.commit({"bad": ""})
    nightly(rig)
    create.rerun(rig.farm, broken, "ann")
    play(rig)
    (recovered,) = news(rig, hook)
    assert "recovered" in recovered


def test_a_notice_waits_for_a_webhook_that_is_down_and_other_branches_are_not_told(rig, hook):
    rig.repo.commit({"bad": "a"})
    nightly(rig, "topic", Event.PUSH)
    nightly(rig, "main", Event.PUSH)
    hook.status = 503
    with pytest.raises(RigciError, match=r"^the `notify` webhook answered 503$"):
        news(rig, hook)
    hook.status = 200
    assert len(news(rig, hook)) == 1


def test_a_forks_main_or_another_branch_neither_breaks_nor_mends_main(rig, hook):
    good = rig.repo.git("rev-parse", "HEAD")
    rig.repo.commit({"bad": "a"})
    nightly(rig)
    assert len(news(rig, hook)) == 1
    for whose in ({"branch": "topic"}, {"branch": "main", "fork": True, "pr": 1}):
        origin = Origin(repo="project", commit=good, actor="x", event=Event.SCHEDULE, **whose)
        run = create.start_run(rig.farm, origin, "ci")
        if origin.fork:
            rig.worker("w", forks=True)
            create.approve_run(rig.farm, run, "ann")
        play(rig)
        assert rig.report(run).status == "passed"
    nightly(rig)
    assert news(rig, hook) == []


def test_a_slowdown_and_its_culprit_are_told_with_both_figures(rig, hook):
    def measure(assignment):
        return passed(metrics={"ms": [int(rig.repo.git("show", f"{assignment.commit}:ms"))]})

    def night():
        head = rig.farm.mirror("project").fetch()["refs/heads/main"]
        origin = Origin(repo="project", commit=head, actor="", event=Event.SCHEDULE, branch="main")
        create.start_run(rig.farm, origin, "ci")
        while rig.play(measure):
            pass

    bench = "jobs: {t: {metrics: {ms: {better: lower, tolerance: 5%}}, steps: [run: bench]}}"
    rig.repo.commit({".rigci/ci.yml": bench, "ms": "100"})
    night()
    rig.repo.commit({"ms": "102"})
    guilty = rig.repo.commit({"ms": "204"}, "Tidy up")
    rig.repo.commit({"ms": "200"})
    night()
    broke, culprit = news(rig, hook)
    assert broke.endswith("• `t: ms went from 100 to 200 (+100.0%)`")
    assert culprit.endswith(f"{guilty} `Tidy up`. With it, `ms went from 102 to 204 (+100.0%)`.")


def test_the_follower_rests_on_a_farm_whose_runs_never_do(rig, monkeypatch):
    run, rounds = rig.trigger(), []

    def move_on(db, follower, revision, set_cursor=duties.set_cursor):
        rounds.append(revision)
        assert len(rounds) == 1
        set_cursor(db, follower, revision)
        runs.update(db, run, rig.time)

    with rig.farm.write() as db:
        runs.update(db, run, rig.time)
    monkeypatch.setattr(duties, "set_cursor", move_on)
    alerts.step(rig.farm)
    assert rounds
