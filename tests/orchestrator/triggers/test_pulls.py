"""Which runs a pull request gets, and what is posted about them."""

import shutil

import pytest

from rigci.flows.git import GitError
from rigci.flows.wire.status import Status
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.pulls.view import other_runs, pull_view
from rigci.orchestrator.runs import create
from rigci.orchestrator.store import incidents
from tests.github import new_app_key
from tests.orchestrator.harness import failed, passed, phone, ran
from tests.orchestrator.hub import flow

TESTS = flow(jobs=["unit"], step="test: ./unit")


def test_from_opening_to_green(make_hub, database_url):
    hub = make_hub(database=database_url)
    number = hub.open()
    assert hub.states(number) == {"rigci": "pending", "rigci/ci": "pending"}
    assert "1 job pending" in hub.comment(number)
    (assignment,) = hub.work()
    assert assignment.commit == hub.head(number)
    assert hub.states(number) == {"rigci": "success", "rigci/ci": "success"}
    comment = hub.comment(number)
    assert "1 job passed" in comment
    assert f"merge base `{hub.main[:10]}`" in comment
    assert f"https://ci.example.org/repos/project/pulls/{number}" in comment


def test_looking_again_or_restarting_changes_nothing(hub):
    number = hub.open()
    hub.work()
    writes = len(hub.github.writes)
    hub.hint(pull=number)
    hub.hint(pull=404)
    hub.poll()
    hub.restart()
    assert (len(hub.runs()), len(hub.github.writes)) == (1, writes)


def test_paths_branches_and_labels_choose_the_flows(make_hub):
    hub = make_hub(
        {
            ".rigci/npu.yml": flow("{pull_request: {paths: ['npu/**'], labels: [ciflow/npu]}}"),
            ".rigci/docs.yml": flow("{pull_request: {paths: ['**.md']}}"),
            ".rigci/release.yml": flow("{pull_request: {branches: ['release/*']}}"),
        }
    )
    # The diff is from the merge base, so what the target gained since then is not the change's.
    hub.repo.commit({"npu/new.cc": "on main"})
    number = hub.open({"README.md": "x"}, onto=hub.main)
    assert [run.flow for run in hub.runs()] == ["docs"]
    hub.github.set_labels(number, "ciflow/npu")
    hub.hint(pull=number)
    assert [run.flow for run in hub.runs()] == ["docs", "npu"]
    assert "| `README.md` |" in hub.comment(number)
    assert "| label `ciflow/npu` |" in hub.comment(number)


def test_the_aggregate_is_posted_when_no_flow_applies(make_hub):
    hub = make_hub({".rigci/ci.yml": flow("{pull_request: {paths: ['src/**']}}")})
    number = hub.open()
    assert hub.states(number) == {"rigci": "success"}
    assert "No flow applies" in hub.comment(number)


def test_a_push_or_a_close_cancels_and_reopening_starts_again(hub):
    number = hub.open()
    first = hub.head(number)
    hub.push(number)
    assert [run.status for run in hub.runs()] == [Status.CANCELLED, Status.QUEUED]
    assert hub.github.states(first) == {"rigci": "pending", "rigci/ci": "error"}
    hub.github.edit(number, state="closed")
    hub.poll()
    assert hub.runs()[1].status is Status.CANCELLED
    assert hub.verdict(number) == "failure"
    hub.github.edit(number, state="open")
    hub.poll()
    hub.work()
    assert hub.verdict(number) == "success"
    with hub.farm.read() as db:
        view = pull_view(hub.farm, db, "project", number)
        assert [run.id for run in view.runs] == [3]
        assert [run.commit for run in other_runs(db, view)] == [hub.head(number), first]


def test_a_new_target_branch_needs_new_runs(hub):
    hub.repo.git("branch", "other")
    number = hub.open(base="other")
    hub.work()
    hub.github.edit(number, base={"ref": "main", "repo": {"id": 1}})
    hub.poll()
    assert [run.base_branch for run in hub.runs()] == ["other", "main"]
    assert hub.verdict(number) == "pending"


def test_polling_alone_finds_pull_requests_comments_and_labels(make_hub):
    hub = make_hub({".rigci/ci.yml": flow("{pull_request: {labels: [full]}}")})
    head = hub.change({"a": "b"})
    number = hub.github.open_pull(head, author="stranger")
    hub.github.open_pull(hub.change({"old": "x"}), "old", updated_at="2020-01-01T00:00:00Z")
    hub.poll()
    hub.github.set_labels(number, "full")
    hub.poll()
    assert [run.status for run in hub.runs()] == [Status.AWAITING_APPROVAL]
    hub.github.say(number, "maintainer", f"@rigci approve {head[:7]}")
    hub.poll()
    assert [assignment.commit for assignment in hub.work()] == [head]
    assert list(hub.github.comments) == [number]


def test_idle_polls_cost_nothing_of_the_rate_limit(hub):
    hub.open()
    hub.work()
    hub.poll()
    reads = hub.github.reads
    hub.poll()
    hub.poll()
    assert hub.github.reads == reads


def test_a_head_that_git_does_not_have_yet_is_waited_for(hub):
    number = hub.open(author="stranger")
    hub.github.edit(number, head=hub.github.pulls[number]["head"] | {"sha": "f" * 40})
    hub.hint(pull=number)
    other = hub.open()
    assert [run.pr for run in hub.runs()] == [number, other]
    head = hub.change({"b": "c"})
    hub.github.push(number, head)
    hub.wait(5)
    assert hub.runs()[-1].commit == head


def test_the_comment_tells_new_from_broken_trunk(make_hub):
    device_flow = TESTS + "    device: {soc: SM8650}\n"
    hub = make_hub({".rigci/ci.yml": device_flow})
    hub.worker("lab", phone("p1"))
    number = hub.open()

    def script(assignment):
        if assignment.commit == hub.main:
            return ran({"Relu.Clamps": "passed", "Pool.Reuse": "failed"})
        return ran({"Relu.Clamps": "failed", "Pool.Reuse": "failed"})

    hub.work(script)
    comment = hub.comment(number)
    assert "## ❌ 1 new failure, 1 unrelated" in comment
    new, _, trunk = comment.partition("Broken on trunk")
    assert "`Relu.Clamps`" in new
    assert f"passed on {hub.main[:7]}" in new
    assert "rigci run" in new
    assert "`Pool.Reuse`" in trunk
    assert "rebase" in trunk
    assert "| SM8650 | 0 | 2 | 0 | 0 |" in comment
    assert hub.states(number) == {"rigci": "failure", "rigci/ci": "failure"}


def test_a_broken_flow_file_blocks_with_its_line(hub):
    number = hub.open({".rigci/extra.yml": "jobs:\n  a:\n    stepz: []\n"})
    hub.work()
    assert ".rigci/extra.yml:3" in hub.comment(number)
    assert "nothing else can be waived" in hub.say(
        number, "maintainer", f"@rigci waive {hub.head(number)}"
    )
    assert hub.states(number) == {"rigci": "failure", "rigci/ci": "success"}


def test_a_commit_without_a_merge_base_blocks(hub):
    orphan = hub.repo.git("commit-tree", "-m", "Alone", "main^{tree}")
    number = hub.github.open_pull(orphan)
    hub.poll()
    assert hub.verdict(number) == "failure"
    assert "no merge base" in hub.comment(number)


def test_html_artifacts_get_a_preview_link(make_hub):
    hub = make_hub({".rigci/ci.yml": flow() + "    artifacts: [site]\n"})
    number = hub.open()
    paths = ["site/a.html", "site/my docs/index.html", "site/my docs/api/index.html", "site/x.css"]
    hub.work(lambda one: passed(artifacts=[hub.upload(one, path, b"x") for path in paths]))
    assert "(https://ci.example.org/jobs/1/preview/site/my%20docs/index.html)" in hub.comment(
        number
    )


def test_incidents_show_and_one_may_pause_merging(hub):
    number = hub.open()
    hub.work()

    def open_incident(title, **fields):
        with hub.farm.write() as db:
            usual = {"repo": None, "url": None, "blocking": False}
            incident = incidents.add(db, hub.time, "ops", title=title, **usual | fields)
        hub.sync()
        hub.wait(5)
        return incident.id

    open_incident("Slow lab")
    open_incident("Elsewhere", repo="other", blocking=True)
    assert "Slow lab" in hub.comment(number)
    assert hub.verdict(number) == "success"
    blocking = open_incident("Trunk is on fire", repo="project", blocking=True)
    assert hub.verdict(number) == "pending"
    with hub.farm.write() as db:
        incidents.close(db, hub.time, "ops", blocking)
    hub.sync()
    hub.wait(5)
    assert hub.verdict(number) == "success"
    assert "fire" not in hub.comment(number)


@pytest.fixture
def app_hub(make_hub, monkeypatch):
    files = {".rigci/ci.yml": TESTS, "src/relu_test.cc": "test"}
    return make_hub(files, app_key=new_app_key(monkeypatch))


def test_an_app_annotates_and_its_rerun_button_works(app_hub):
    hub = app_hub
    number = hub.open()

    def script(assignment):
        if assignment.commit == hub.main:
            return ran({"Relu": "passed"})
        outcome = ran({"Relu": "failed"}).model_dump()
        outcome["tries"]["tries"][0]["case"].update(file="/w/project/src/relu_test.cc", line=12)
        return type(passed()).model_validate(outcome)

    hub.work(script)
    (check,) = [run for run in hub.github.check_runs if run["name"] == "rigci/ci"]
    (note,) = check["output"]["annotations"]
    assert (note["path"], note["start_line"]) == ("src/relu_test.cc", 12)
    assert (check["conclusion"], hub.github.statuses) == ("failure", [])
    hub.hint(commit=hub.head(number), rerun_by="stranger")
    assert hub.verdict(number) == "failure"
    hub.hint(commit=hub.head(number), rerun_by="reviewer")
    assert hub.states(number) == {"rigci": "pending", "rigci/ci": "pending"}


def test_annotations_of_a_merge_have_the_heads_line_numbers(app_hub):
    hub = app_hub
    tip = hub.repo.commit({"src/relu_test.cc": "one\ntwo\ntest"})
    hub.open(onto=hub.main)

    def script(assignment):
        outcome = ran({"Relu": "passed" if assignment.tested == tip else "failed"}).model_dump()
        outcome["tries"]["tries"][0]["case"].update(file="src/relu_test.cc", line=3)
        return type(passed()).model_validate(outcome)

    hub.work(script)
    (check,) = [run for run in hub.github.check_runs if run["name"] == "rigci/ci"]
    assert [note["start_line"] for note in check["output"]["annotations"]] == [1]


def test_a_commit_that_git_cannot_list_costs_only_its_annotations(app_hub, monkeypatch):
    hub = app_hub
    number = hub.open()
    files = Mirror.files

    def lost(mirror, commit, *more):
        if commit == hub.main:
            return files(mirror, commit, *more)
        raise GitError("not a tree object")

    def script(assignment):
        monkeypatch.setattr(Mirror, "files", lost)
        return ran({"Relu": "passed" if assignment.commit == hub.main else "failed"})

    hub.work(script)
    assert hub.states(number) == {"rigci": "failure", "rigci/ci": "failure"}


def test_a_merge_group_is_tested_apart_from_its_pull_request(app_hub):
    hub = app_hub
    number = hub.open()
    hub.work(lambda _: ran({"Relu": "passed"}))
    comment = hub.comment(number)
    branch = f"gh-readonly-queue/main/pr-{number}-{hub.main}"
    group = hub.change({"merged": "x"}, hub.head(number))
    hub.repo.git("branch", branch, group)
    hub.hint(refs=True)
    assert hub.github.states(group) == {"rigci": "pending", "rigci/ci": "pending"}
    hub.work(lambda _: ran({"Relu": "passed"}))
    assert hub.github.states(group) == {"rigci": "success", "rigci/ci": "success"}

    hub.repo.git("branch", "-f", branch, second := hub.change({"merged": "y"}, hub.head(number)))
    hub.hint(refs=True)
    hub.repo.git("branch", "-D", branch)
    hub.poll()
    assert [run.status for run in hub.runs(commit=second)] == [Status.CANCELLED]
    assert (hub.verdict(number), hub.comment(number)) == ("success", comment)


def test_an_excused_failure_does_not_block(hub):
    hub.repo.commit({".rigci/ci.yml": flow() + "    unstable: true\n"})
    number = hub.open()
    hub.work(lambda _: failed())
    assert hub.states(number) == {"rigci": "success", "rigci/ci": "success"}


def test_rebase_advice_names_a_fix_that_landed_while_the_run_waited(make_hub):
    hub = make_hub({".rigci/ci.yml": TESTS.replace("pull_request", "[push, pull_request]")})
    number = hub.open(author="stranger")
    fix = hub.repo.commit({"fix": ""})
    hub.poll()
    for _ in range(2):
        hub.work(lambda one: ran({"t": "passed" if one.commit == fix else "failed"}))
        hub.say(number, "maintainer", f"@rigci approve {hub.head(number)}")
    assert f"Rebase onto `{fix[:10]}`" in hub.comment(number)


def test_a_failure_that_the_target_drops_by_force_is_no_longer_excused(make_hub):
    hub = make_hub({".rigci/ci.yml": TESTS})
    hub.repo.commit({"bug": ""})
    number = hub.open()

    def script(assignment):
        return ran({"t": "passed" if assignment.commit == hub.main else "failed"})

    hub.poll()
    hub.work(script)
    assert hub.verdict(number) == "success"
    hub.repo.git("reset", "-q", "--hard", hub.main)
    hub.hint(refs=True)
    assert hub.verdict(number) == "pending"
    hub.work(script)
    assert "1 new failure" in hub.comment(number)


def test_being_merged_starts_nothing(hub):
    number = hub.open()
    hub.work()
    hub.repo.git("merge", "-q", hub.head(number))
    hub.poll()
    hub.poll()
    assert (len(hub.runs()), hub.verdict(number)) == (1, "success")


def test_closing_does_not_lift_an_incidents_pause(hub):
    with hub.farm.write() as db:
        incidents.add(db, hub.time, "ops", repo=None, title="Frozen", url=None, blocking=True)
    number = hub.open()
    hub.work()
    hub.github.edit(number, state="closed")
    hub.poll()
    assert hub.verdict(number) == "pending"


def test_an_idle_pull_request_is_not_turned_green_by_another_of_its_commit(hub):
    hub.repo.git("branch", "bare", hub.change({".rigci/ci.yml": None}))
    head = hub.change({".rigci/ci.yml": None}, message="Drop the tests")
    idle = hub.github.open_pull(head, "old", updated_at="2020-01-01T00:00:00Z")
    hub.github.open_pull(head, "old", base="bare")
    hub.poll()
    assert hub.verdict(idle) == "failure"
    assert "success" not in [status["state"] for _, status in hub.github.statuses]


def test_reopening_replaces_a_rerun_that_it_cancels(hub):
    number = hub.open()
    hub.github.edit(number, state="closed")
    hub.poll()
    create.rerun(hub.farm, hub.runs()[0].id, "ann")
    hub.github.edit(number, state="open")
    hub.poll()
    hub.work()
    assert hub.verdict(number) == "success"


def test_a_mirror_that_is_made_anew_gets_a_forks_commit_again(hub):
    number = hub.open(author="stranger")
    shutil.rmtree(hub.farm.mirror("project").path)
    hub.farm._mirrors.clear()
    hub.restart()
    assert [run.status for run in hub.runs()] == [Status.AWAITING_APPROVAL]
    assert hub.verdict(number) == "pending"


def test_a_branch_does_not_speak_for_the_commit_that_it_starts_from(make_hub):
    hub = make_hub({".rigci/ci.yml": flow("push")})
    hub.work(lambda _: failed())
    for name in ("dropped", "lucky"):
        hub.repo.git("branch", name)
        hub.hint(refs=True)
        if name == "dropped":
            hub.repo.git("branch", "-D", name)
            hub.hint(refs=True)
        hub.work()
        assert hub.github.states(hub.main) == {"rigci/ci (push)": "failure"}


def test_closing_one_pull_request_leaves_the_flow_status_of_another_of_its_commit(hub):
    number = hub.open()
    twin = hub.github.open_pull(hub.head(number), "twin")
    hub.hint(pull=twin)
    hub.github.edit(twin, state="closed")
    hub.hint(pull=twin)
    hub.work()
    assert hub.states(number) == {"rigci": "success", "rigci/ci": "success"}
