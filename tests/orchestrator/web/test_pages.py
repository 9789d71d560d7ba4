"""What the pages say, and what their forms do."""

import html
import re
import xml.etree.ElementTree as ElementTree
from datetime import timedelta
from urllib.parse import urljoin

import pytest

from rigci import display
from rigci.flows.wire.history import MuteRequest
from rigci.flows.wire.status import Event
from rigci.orchestrator.model.records import Purpose
from rigci.orchestrator.operations.retention import sweep
from rigci.orchestrator.publish import comment
from rigci.orchestrator.publish.statuses import flow_check
from rigci.orchestrator.pulls.view import pull_view
from rigci.orchestrator.store import expiry, incidents, runs
from rigci.orchestrator.triage import levels, mutes
from tests.orchestrator.harness import failed, ran
from tests.orchestrator.project import Project, fails, fails_first, passes
from tests.orchestrator.triage.branch import FLOW, Branch
from tests.orchestrator.web.scene import finish_tests, lab_hub, push, stage, work
from tests.orchestrator.web.site import serving, words

START = "/repos/project/start"


@pytest.fixture(scope="module")
def admin(site):
    return site.visitor("admin", "ada")


def row_of(page, commit):
    return re.search(rf'(?s)<tr id="commit-{commit}".*?</tr>', page)[0]


def test_a_run_opens_with_what_blocks_and_why(admin, scene):
    text = admin.read(f"/runs/{scene.run.id}")
    in_order = [
        "2 new failures, 2 unrelated",
        "Blocking 2 new Relu.Clamps",
        "expected 6, got 7",
        f"passed on {scene.red[:7]}",
        f"rigci run ci --from {scene.run.id} --job 'test (SM8650)' --test Relu.Clamps",
        "Not blocking 2 broken-trunk Conv.Pads",
        "Timeline",
        "p1 on lab",
        "SM8750 1 2 0 0",
        "docs/index.html preview",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), text), text


def test_the_html_report_stands_alone(admin, scene):
    headers = {"Authorization": f"Bearer {admin.token}"}
    report = admin.get(f"/api/v1/runs/{scene.run.id}/report?format=html", headers=headers).text
    assert "new Relu.Clamps" in words(report)
    assert "<strong>fast</strong>" in report
    assert not re.search(r"<script|<form|<img|src=|@import|url\(|stylesheet", report)
    assert all(link.startswith(admin.url) for link in re.findall(r'<a [^>]*href="([^"]*)', report))


def test_a_pull_request_has_its_flows_checks_and_earlier_commits(hub, admin):
    number = hub.open({"mine.txt": "1"})
    first = hub.head(number)
    work(hub)
    second = hub.push(number, {"mine.txt": "2"})
    work(hub)
    text = admin.read(f"/repos/project/pulls/{number}")
    assert f"Flows on {second[:7]}" in text
    assert "All 3 jobs passed" in text
    assert re.search(r"Merge checks \w+ pending", text)
    assert f"Earlier commits and runs {first[:7]}" in text
    assert f"#{number}" in admin.read("/repos/project/pulls")


def test_the_board_marks_the_last_green_commit_the_culprit_and_incidents(hub, admin, scene):
    red_run = hub.runs(commit=scene.red, pr=None)[0].id
    admin.press(f"/runs/{red_run}", f"/runs/{red_run}/bisect")
    work(hub, seconds=1, by_commit={scene.red: ["Conv.Pads"]})
    with hub.farm.write() as db:
        incidents.add(db, hub.time, "ada", repo=None, title="No power", url=None, blocking=False)
    page = admin.html("/repos/project")
    green, red = row_of(page, scene.green), row_of(page, scene.red)
    assert "last green" in green
    assert green.count('aria-label="passed"') == 3
    assert red.count('aria-label="failed"') == 2
    assert "culprit incident" in words(red)
    assert "Incident: No power" in words(page)
    assert f"First bad commit: {scene.red[:7]} Pad in place" in admin.read(f"/runs/{red_run}")


def test_tests_can_be_searched_and_followed_by_device(admin, scene):
    assert f"Conv.Pads failing since {scene.red[:7]}" in admin.read("/repos/project/tests")
    found = admin.read("/repos/project/tests?q=relu")
    assert "Relu.Clamps" in found
    assert "Conv.Pads" not in found
    assert "No test's id holds that" in admin.read("/repos/project/tests?q=%25")
    history = admin.read("/repos/project/tests/history?test=Relu.Clamps")
    assert re.search(r"SM8650 p1 1 failed \d+ passed SM8750 p2 1 failed", history)
    failed = admin.read(f"/jobs/{scene.test.id}/tests?status=failed")
    assert "Conv.Pads" in failed
    assert "Pool.Reuse" not in failed


def test_filters_combine_ignore_spaces_and_take_a_short_commit(hub, admin, scene):
    def found(filters):
        return re.findall(r'id="run-(\d+)', admin.html(f"/repos/project/runs?{filters}"))

    (run,) = (str(one.id) for one in hub.runs(commit=scene.red))
    assert found(f"commit=+{scene.red[:7].upper()}+&branch=main+&flow=ci&status=failed") == [run]
    assert found(f"commit={scene.red[:7]}&status=cancelled") == found("commit=%25") == []
    assert f'name="commit" value="{scene.red}"' in admin.html(
        f"/repos/project/runs?commit={scene.red}"
    )
    assert "Conv.Pads" in admin.read(f"/jobs/{scene.test.id}/tests?q=+conv+&status=failed")
    assert "Pad in place" in admin.read("/repos/project?branch=+main")


def test_trends_chart_metrics_and_durations_by_commit(admin, scene):
    text = admin.read("/repos/project/trends?flow=ci")
    assert f"{scene.green[:7]}: 10 {scene.red[:7]}: 12" in text
    assert f"{scene.red[:7]}: 30s, failed" in text


def test_a_culprit_that_only_bisection_ran_opens_and_is_where_the_failure_began(any_rig):
    any_rig.worker("w")
    project = Project(any_rig)
    project.commit({"t": passes}, "jobs: {test: {steps: [test: ./tests]}}")
    project.run()
    guilty = project.commit({"t": fails()})
    project.commit({"t": fails()})
    page = f"/runs/{project.run().id}"
    with serving(any_rig.farm) as site:
        user = site.visitor("user")
        user.press(page, f"{page}/bisect")
        project.play()
        assert "culprit" in row_of(user.html("/repos/project"), guilty)
        assert f"failing since {guilty[:7]}" in user.read("/repos/project/tests")
        assert "started by triage" in user.read(f"/repos/project/runs?commit={guilty}")
        with any_rig.farm.read() as db:
            (probe, *_) = runs.search(db, commit=guilty, purpose=Purpose.EXPERIMENT)
        said = user.read(f"/runs/{probe.id}")
        assert (probe.blocking, "An experiment" in said, "blocks a" in said) == (True, True, False)


def test_a_trend_marks_each_change_of_level_on_its_own_metric(any_rig):
    main = Branch(any_rig)

    def costs(ms):
        return main.commit(flow=FLOW, metrics=lambda one: {"ms": [ms], "accuracy": [0.9991]})

    runs = [main.start(costs(100), Event.PUSH)]
    guilty = costs(120)
    runs.append(main.start(costs(120), Event.PUSH))
    main.trace(runs[1])
    with serving(any_rig.farm) as site:
        assert f"{runs[1].commit[:7]}: 120, regressed" in site.visitor("user").read(
            "/repos/project/trends"
        )
        assert "Since the accepted level" in site.visitor("user").read(f"/runs/{runs[1].id}")
        levels.accept(any_rig.farm, runs[1].id, "ada")
        runs.append(main.start(costs(90), Event.PUSH))
        figures = site.visitor("user").html("/repos/project/trends").split("<figure")
    accuracy, ms = map(words, figures[1:3])
    assert "level" not in accuracy
    assert "worse" not in accuracy
    assert ms.endswith(
        f"{guilty[:7]} made it worse, from 100 to 120 "
        f"{runs[1].commit[:7]} is the new level, 120: accepted by ada "
        f"{runs[2].commit[:7]} is the new level, 90: a confirmed gain"
    )


def test_a_badge_is_about_the_branch_and_not_its_pull_requests(admin):
    def label(path):
        return ElementTree.fromstring(admin.html(f"/repos/project/badges/{path}")).get("aria-label")

    assert label("ci.svg") == "ci: failing"
    assert label("ci.svg?branch=change-0") == "ci: no runs"
    assert label("%3Cb%3E.svg") == "<b>: no runs"


def test_a_flow_starts_with_its_inputs_and_can_be_cancelled(hub, admin):
    assert "How hard to optimise" in admin.read("/repos/project/start")
    usual = {"flow": "ci", "ref": "main", "base": "", "input.level": "O2", "input.note": ""}
    for inputs, partial in (({}, False), ({"input.level": "O3", "input.note": "$(x)"}, True)):
        page = admin.press(START, START, usual | inputs)
        admin.press(page, f"{page}/cancel")
        hub.sync()
        run = hub.report(int(page.rpartition("/")[2]))
        assert (run.actor, run.status, run.partial) == ("ada", "cancelled", partial)
    assert run.inputs == {"level": "O3", "note": "$(x)"}
    assert "3 jobs did not run to the end" in admin.read(page)
    page = admin.press(START, START, usual | {"event": "push"})
    admin.press(page, f"{page}/cancel")
    hub.sync()
    assert "push by ada" in admin.read(page)


def test_only_an_admin_is_offered_approval(hub, site, admin, scene):
    page = f"/runs/{scene.fork_run}"
    button = f"Approve {hub.report(scene.fork_run).commit[:7]}"
    assert button not in site.visitor("user").read(page)
    assert button in admin.read(page)
    assert "waits for" not in admin.read(page)
    hub.wait(600)
    admin.press(page, f"{page}/approve")
    work(hub)
    assert "took 1m " in admin.read(page), "the wait for approval is no part of it"
    assert hub.report(scene.fork_run).status == "passed"


def test_a_test_is_muted_and_unmuted(admin):
    page = "/repos/project/tests/history?test=Pool.Reuse"
    fields = {"for": "7d", "reason": "see the tracker"}
    assert admin.press(page, page.replace("history", "mute"), fields) == page
    assert "By ada; its failures do not block. see the tracker" in admin.read(page)
    admin.press(page, page.replace("history", "unmute"))
    assert "Muted until" not in admin.read(page)


def test_the_lab_says_who_holds_what_and_what_jobs_wait_for(hub, admin):
    admin.press("/lab", "/lab/reserve?serial=p2", {"for": "2h", "note": "profiling"})
    admin.press("/lab", "/lab/quarantine?serial=spare", {"reason": "swollen battery"})
    hub.trigger(inputs={"note": "lab"})
    hub.finish(hub.claim("build"))
    text = admin.read("/lab")
    assert "SM8650 busy test (SM8650)" in text
    assert "battery 81%" in text
    assert re.search("reserved ada until .* profiling", text)
    assert "quarantined swollen battery" in text
    assert re.search(r"Queue 1 .* test \(SM8750\) .* reserved by ada", text)

    admin.press("/lab", "/lab/release?serial=p2")
    admin.press("/lab", "/lab/restore?serial=spare")
    work(hub)
    admin.press("/lab", "/lab/workers/drain?name=lab")
    assert re.search(
        "3 draining .* its worker lab is draining .* draining by ada", admin.read("/lab")
    )
    admin.press("/lab", "/lab/workers/resume?name=lab")


def test_a_schedule_shows_its_next_run_unless_it_is_paused(admin):
    assert re.search(r"0 2 \* \* \* UTC .* 02:00 UTC", admin.read("/schedules"))
    admin.press("/schedules", "/schedules/pause?repo=project&flow=nightly")
    assert "paused by ada" in admin.read("/schedules")


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/runs/999", 404, "There is no run 999"),
        ("/runs/x", 404, "no page at this address"),
        ("/jobs/1?line=7)", 422, "The address lacks a valid line"),
        (f"/jobs/{10**30}", 404, "no page at this address"),
        ("/jobs/999", 404, "There is no job 999"),
        ("/jobs/1?attempt=999", 404, "has no attempt 999"),
        ("/jobs/1/preview/absent.html", 404, "has no artifact absent.html"),
        ("/jobs/1/artifacts/..%2F..%2Fpages.key", 404, "has no artifact"),
        ("/static/..%2Fassets.py", 404, "no page at this address"),
        ("/repos/absent", 404, "There is no repository 'absent'"),
        ("/repos/project/pulls/99", 404, "rigci has not seen a pull request 99"),
        ("/repos/project/tests/history?test=Relu", 404, "did you mean Relu.Clamps?"),
        ("/repos/project/start?ref=--help", 404, "project has no branch, tag or commit"),
        ("/repos/project?branch=--all%00", 200, "Nothing has run on"),
        ("/repos/project?skip=9999", 200, "Nothing has run on"),
        ("/repos/project/runs?flow=%00%ff", 200, "No run matches"),
        ("/repos/project/trends?flow=absent", 200, "Nothing to draw yet"),
        ("/jobs/2?line=999999&q=%ff", 200, "The whole log has been searched"),
    ],
)
def test_a_wrong_address_gets_a_proper_page(admin, path, status, says):
    response = admin.get(path)
    assert (response.status_code, says in words(response.text)) == (status, True), response.text
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "fields", "says"),
    [
        ("/lab/reserve?serial=p1", {"for": "soon"}, "is not a duration"),
        ("/lab/reserve?serial=p1", {"for": "90d"}, "less than or equal"),
        ("/lab/reserve?serial=p1", {"note": "x" * 300_000}, "may hold 256 kB"),
        ("/repos/project/start", {"flow": "ci", "input.level": "O9"}, "O9"),
        ("/repos/project/start", {"flow": "ci", "event": "night"}, "'schedule'"),
    ],
)
def test_a_wrong_form_says_what_is_wrong(admin, path, fields, says):
    response = admin.open_form(START if "flow" in fields else "/lab", path, fields)()
    assert (response.status_code, says in words(response.text)) == (400, True), response.text


def test_the_api_still_answers_in_json(admin):
    assert admin.get("/api/v1/absent").json() == {"detail": "Not Found"}


def test_a_flake_that_blocks_is_never_drawn_green(rig):
    rig.repo.commit({".rigci/ci.yml": "jobs: {test: {flaky: block, steps: [test: ./tests]}}"})
    rig.worker("w")
    run = rig.trigger()
    rig.play(lambda _: ran({"a": "flaky"}))
    with serving(rig.farm) as site:
        user = site.visitor("user")
        for path in ("/", f"/runs/{run}"):
            assert 'class="status good"' not in user.html(path)
        assert 'class="banner bad"' in user.html(f"/runs/{run}")
        assert 'aria-label="passed"' not in user.html("/repos/project")
        assert "failing" in user.html("/repos/project/badges/ci.svg")


def test_the_flaky_filter_finds_what_the_counts_call_flaky(rig):
    rig.worker("w")
    project, flow = Project(rig), "jobs: {test: {steps: [{gtest: tests, retries: 1}]}}"
    project.commit({"shaky": fails_first(1), "steady": passes}, flow)
    run = project.run().id
    with serving(rig.farm) as site:
        user, page = site.visitor("user"), f"/jobs/{rig.job(run).id}/tests?status="
        assert re.search("1 flaky .* shaky .* failed flaky", user.read(f"{page}flaky"))
        assert "No test matches" in user.read(f"{page}failed")
        assert "shaky" not in user.read(f"{page}passed")


def test_a_run_whose_only_failure_is_muted_is_green_everywhere(rig, capsys):
    rig.repo.commit({".rigci/ci.yml": "jobs: {test: {steps: [test: ./tests]}}"})
    rig.worker("w")
    with rig.farm.write() as db:
        mutes.mute(rig.farm, db, MuteRequest(test="a", until=rig.time + timedelta(days=1)), "ada")
    run = rig.trigger()
    rig.play(lambda _: ran({"a": "failed"}))
    report = rig.report(run)
    assert (report.status, flow_check(report).state) == ("failed", "success")
    display.show(report.model_dump(mode="json"))
    assert "✓ Nothing blocks" in capsys.readouterr().out
    with serving(rig.farm) as site:
        user = site.visitor("user")
        assert 'class="banner good"' in user.html(f"/runs/{run}")
        for path in ("/", "/repos/project/badges/ci.svg"):
            assert "nothing blocks" in user.read(path)


def test_a_pull_requests_page_says_what_its_comment_says(tmp_path):
    files = {".rigci/ci.yml": "on: [push, pull_request]\njobs: {test: {steps: [test: ./tests]}}"}
    with lab_hub(tmp_path, files) as hub, serving(hub.farm) as site:
        user = site.visitor("user")
        push(hub, "Add tests", ["Old.Test"])
        hub.worker("lab", trouble="its disk is full")
        number = hub.open()
        page = f"/repos/project/pulls/{number}"
        with hub.farm.read() as db:
            drawn = comment.draw(pull_view(hub.farm, db, "project", number))
        for said in (user.read(page), drawn):
            assert re.search("(?s)1 job pending.*waits for a worker.*its disk is full", said)
        hub.worker("lab", trouble="")
        work(hub, by_commit={hub.runs(pr=number)[0].base: ["Old.Test"]})
        hub.sync()
        assert "`Old.Test`" in hub.comment(number)
        assert "this commit does not Old.Test" in user.read(page)
        hub.github.merge(number, [hub.head(number)])
        hub.hint(pull=number)
        assert re.search(f"{number} merged .* It was merged as", user.read(page))


def test_a_step_in_which_no_test_executed_is_never_drawn_green(rig):
    rig.repo.commit({".rigci/ci.yml": "jobs: {test: {steps: [{name: test, test: ./tests}]}}"})
    rig.worker("w")
    run = rig.trigger()
    rig.play(lambda _: ran({}))
    with serving(rig.farm) as site:
        user = site.visitor("user")
        for path in (f"/runs/{run}", f"/jobs/{rig.job(run).id}"):
            assert "no test executed" in user.read(path)
            assert 'aria-label="passed"' not in user.html(path)


def test_long_job_names_stay_apart(rig):
    names = [f"tests-of-the-quantised-operators-on-the-back-end ({n})" for n in ("htp", "gpu")]
    job = "{matrix: {on: [htp, gpu]}, steps: [run: make], artifacts: [a]}"
    rig.repo.commit({".rigci/ci.yml": f"jobs: {{{names[0][:-6]}: {job}}}"})
    rig.worker("w")
    run = rig.trigger()
    work(rig)
    with serving(rig.farm) as site:
        user = site.visitor("user")
        assert all(name in user.read(f"/runs/{run}/artifacts") for name in names)
        assert re.search(r"end \(htp\) .*end \(gpu\)", user.read("/repos/project"))


def test_a_shard_that_waits_or_passed_is_told_apart_from_its_job(rig):
    rig.repo.commit({".rigci/ci.yml": "jobs: {test: {shards: 2, steps: [test: ./tests]}}"})
    rig.worker("w", slots=1)
    run = rig.trigger()
    first = rig.claim()
    with serving(rig.farm) as site:
        user = site.visitor("user")
        for path in (f"/runs/{run}", f"/jobs/{rig.job(run).id}"):
            assert "unning a shard waits for" in user.read(path)
        rig.finish(first, ran({"a": "passed"}))
        rig.play(lambda _: ran({"b": "failed"}))
        assert re.search("Shard 1 passed .* Shard 2 failed", user.read(path))


def test_a_rerun_of_an_old_commit_is_not_the_branchs_newest_result(any_rig):
    rig = any_rig
    flow = "jobs: {build: {steps: [run: make]}}"
    old = rig.repo.commit({".rigci/ci.yml": flow, ".rigci/assets.yml": flow})
    rig.worker("w")
    green = rig.trigger()
    rig.trigger("assets")
    rig.play()
    new = rig.repo.commit({"change": "1"})
    red = rig.trigger()
    rig.play(lambda _: failed())
    with serving(rig.farm) as site:
        user = site.visitor("user")
        for _ in range(2):
            green = user.press(f"/runs/{green}", f"/runs/{green}/rerun").rpartition("/")[2]
            rig.play()
        assert "failing" in user.html("/repos/project/badges/ci.svg")
        points = re.findall(r'class="readout"[^>]*>(\w{7}):', user.html("/repos/project/trends"))
        assert points == [old[:7], new[:7]]
        user.press(f"/runs/{red}", f"/runs/{red}/rerun")
        rig.play()
        assert "passing" in user.html("/repos/project/badges/ci.svg")


def test_pages_say_what_retention_has_deleted(rig):
    rig.repo.commit({".rigci/ci.yml": "jobs: {test: {steps: [test: ./tests]}}"})
    rig.worker("w")
    run = rig.trigger()
    finish_tests(rig, rig.claim(), ["Relu.Clamps"])
    rig.live_through(days=100)
    assert sweep(rig.farm, seconds=60)["logs"] == 1
    with serving(rig.farm) as site:
        user = site.visitor("user")
        text = user.read(f"/jobs/{rig.job(run).id}?q=Clamps")
        assert "This log is no longer kept: it was older" in text
        assert not re.search("First error|Download|No output|searched", text)
        with rig.farm.write() as db:
            assert expiry.retire_runs(db, [run]) == [run]
        assert 'href="/repos/"' not in user.html("/")


def test_an_empty_farm_says_what_to_do(rig):
    advice = {
        "/": "rigci trigger project FLOW",
        "/repos/project": "on: push",
        "/repos/project/runs": "rigci trigger project FLOW",
        "/repos/project/pulls": "forge",
        "/repos/project/tests": "gtest",
        "/repos/project/trends": "$RIGCI_METRICS",
        "/lab": "rigci worker --config FILE",
        "/schedules": "cron",
    }
    with serving(rig.farm) as site:
        user = site.visitor("user")
        assert [path for path, hint in advice.items() if hint not in user.read(path)] == []


def test_no_link_is_broken_on_postgresql(tmp_path, postgres):
    with lab_hub(tmp_path, database=postgres.new_database()) as hub:
        scene = stage(hub)
        with serving(hub.farm) as site:
            admin, kinds, queue = site.visitor("admin"), set(), ["/", f"/runs/{scene.run.id}"]
            while queue:
                path = queue.pop()
                if (kind := re.sub(r"\d+|=[^&]*|(?<=previews/).*", "", path)) not in kinds:
                    kinds.add(kind)
                    links = re.findall(r'(?:href|src)="([/?][^"#]*)', admin.html(path))
                    queue += [urljoin(path, html.unescape(link)) for link in links]
    assert {"/lab", "/repos/project/trends", "/jobs/?attempt&at", "/jobs//tests"} <= kinds
