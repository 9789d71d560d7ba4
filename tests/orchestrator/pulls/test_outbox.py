"""Posts cost few writes, and a forge in trouble delays them and loses none."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.orchestrator.lab import attempts
from rigci.orchestrator.publish import follow
from rigci.orchestrator.pulls.outbox import Gist, Quota, Urgency, after_sending, gap
from rigci.orchestrator.store import incidents, outbox, runs
from tests.github import RefusalError
from tests.orchestrator.harness import failed, passed
from tests.orchestrator.hub import flow
from tests.waiting import until


def refuse_writes(status, headers=None, only=""):
    def trouble(method, path):
        if method != "GET" and only in path:
            raise RefusalError(status, "no", headers)

    return trouble


def unsent(hub):
    with hub.farm.read() as db:
        return outbox.unsent(db, "project")


def test_a_run_of_200_jobs_costs_at_most_30_writes_and_its_end_is_not_delayed(make_hub):
    matrix = f"    unstable: true\n    matrix: {{n: {list(range(200))}}}\n"
    hub = make_hub({".rigci/ci.yml": flow() + matrix}, poll="1d")
    hub.worker("lab", slots=200)
    number = hub.open()
    for index, attempt in enumerate(hub.offered()):
        attempts.claim(hub.farm, attempt.id, "lab", "nonce")
        attempts.finish(hub.farm, attempt.id, "lab", "nonce", failed() if index % 2 else passed())
        if index % 8 == 1:
            hub.wait(120)
    hub.sync()
    assert "Nothing blocks, 100 unrelated failures" in hub.comment(number)
    assert hub.verdict(number) == "success"
    assert 15 < len(hub.github.writes) <= 30


@given(st.lists(st.tuples(st.floats(0, 300), st.booleans()), min_size=200, max_size=200))
def test_however_results_come_their_edits_are_bounded(results):
    pace, now, sent, news, edits = after_sending(None, Gist(result="")), 0, 0, 0, 0
    for pause, is_failure in results:
        now, news = now + pause, news + is_failure
        gist = Gist(result="", news=str(news))
        if now - sent >= gap(pace, gist):
            pace, sent, edits = after_sending(pace, gist), now, edits + 1
    assert edits <= 30 - 6


def test_the_first_failure_is_shown_at_once_and_mere_progress_later(make_hub):
    hub = make_hub(
        {".rigci/ci.yml": flow(jobs="abc").replace("    steps", "    unstable: true\n    steps")}
    )
    number = hub.open()
    hub.finish(hub.claim())
    hub.wait(2)
    assert "3 jobs pending" in hub.comment(number)
    hub.finish(hub.claim(), failed())
    hub.sync()
    assert "1 job pending, 1 unrelated" in hub.comment(number)


def test_the_allowance_keeps_within_githubs_limits_and_saves_room_for_results():
    quota, sent = Quota(), []
    for tick in range(30_000):
        kind = Urgency.PROGRESS if tick < 10_000 else Urgency.RESULT
        if quota.take(kind, tick / 4):
            sent.append(tick / 4)
    assert all(later - earlier > 60 for earlier, later in zip(sent, sent[80:], strict=False))
    assert all(later - earlier > 3600 for earlier, later in zip(sent, sent[500:], strict=False))
    assert 2500 in sent
    assert len(sent) > 900


def test_an_outage_across_a_restart_loses_nothing_and_sends_only_the_latest(hub):
    hub.github.trouble = refuse_writes(502)
    number = hub.open()
    hub.work()
    hub.restart()
    assert (hub.github.writes, hub.runs()[0].blocking) == ([], False)
    assert "502" in "".join(entry.error for entry in unsent(hub))
    hub.github.trouble = None
    hub.poll()
    assert hub.states(number) == {"rigci": "success", "rigci/ci": "success"}
    assert "1 job passed" in hub.comment(number)
    assert (len(hub.github.writes), unsent(hub)) == (3, [])


def test_a_rate_limit_is_obeyed(hub):
    hub.github.trouble = refuse_writes(429, {"Retry-After": 1})
    number = hub.open()
    assert sum(method != "GET" for method, _ in hub.github.requests) == 1
    hub.github.trouble = None
    until(lambda: hub.wait(2) or not unsent(hub))
    assert hub.states(number) == {"rigci": "pending", "rigci/ci": "pending"}


@pytest.mark.parametrize("status", [403, 500])
def test_one_post_that_always_fails_holds_up_no_other(hub, status):
    hub.github.trouble = refuse_writes(status, only="/issues/1/")
    hub.open()
    other = hub.open()
    hub.work()
    hub.poll()
    assert "1 job passed" in hub.comment(other)
    assert [entry.key for entry in unsent(hub)] == ["summary of #1"]
    hub.github.trouble = None
    hub.poll()
    hub.poll()
    assert "1 job passed" in hub.comment(1)


def test_lost_replies_make_no_second_comment(hub):
    hub.github.lost_replies = 4
    number = hub.open()
    for _ in range(4):
        hub.poll()
    assert (len(hub.github.bot_comments(number)), unsent(hub)) == (1, [])


def test_fresh_results_go_before_news_for_quiet_pull_requests(hub):
    quiet = hub.open()
    hub.work()
    hub.wait(3600)
    hub.github.trouble = refuse_writes(502)
    with hub.farm.write() as db:
        incidents.add(db, hub.time, "ops", repo=None, title="Down", url=None, blocking=True)
    hub.sync()
    fresh = hub.open()
    hub.github.trouble = None
    hub.github.statuses.clear()
    hub.poll()
    order = [commit for commit, _ in hub.github.statuses]
    assert order == [hub.head(fresh), hub.head(fresh), hub.head(quiet)]


def test_however_many_incidents_there_have_been_the_next_shows_at_once(hub):
    number = hub.open()
    for title in ("First", "Second", "Third"):
        with hub.farm.write() as db:
            incidents.add(db, hub.time, "ops", repo=None, title=title, url=None, blocking=False)
        hub.sync()
        assert title in hub.comment(number)


def test_a_repository_that_the_token_cannot_see_closes_no_pull_request(hub):
    number = hub.open()

    def hidden(method, path):
        raise RefusalError(404, "Not Found")

    hub.github.trouble = hidden
    hub.hint(pull=number)
    assert not hub.runs()[0].cancelled_by
    hub.github.trouble = None
    del hub.github.pulls[number]
    hub.hint(pull=number)
    assert hub.runs()[0].cancelled_by


def test_an_upgrade_that_changes_every_gist_posts_nothing_again(make_hub, monkeypatch):
    hub = make_hub({".rigci/ci.yml": flow()})
    number = hub.open()
    hub.work()
    hub.wait(3600)
    hub.sync()
    writes = len(hub.github.writes)
    monkeypatch.setattr(follow, "_digest", lambda *facts: "another")
    (run,) = hub.runs()
    with hub.farm.write() as db:
        runs.update(db, run.id, hub.time)
    hub.restart()
    assert (len(hub.github.writes), hub.verdict(number)) == (writes, "success")
