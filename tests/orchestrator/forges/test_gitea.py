"""A real Gitea, a real server and a real worker."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from rigci import Client
from rigci.doctor.checks import TroubleError
from rigci.doctor.server import checks
from rigci.flows.errors import InputError
from rigci.flows.library import stack_files
from rigci.orchestrator.config.forge import ForgeConfig
from rigci.orchestrator.forges.connect import connect
from rigci.orchestrator.forges.protocol import Check, ForgeRefusedError, Stance, State
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import runs
from tests.gitea import running_gitea
from tests.orchestrator.serving import server_for, working
from tests.stacks.backends import need_backend
from tests.waiting import until

FLOW = """
on: pull_request
jobs:
  unit:
    steps:
      - test: sh unit.sh
        format: tap
"""

pytestmark = pytest.mark.usefixtures("credentials", "no_hidden_crash")


def unit(relu):
    return {"unit.sh": f"echo 1..2; echo '{relu} 1 - relu'; echo 'ok 2 - pool'\n"}


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as gitea:
        yield gitea


@pytest.fixture(autouse=True)
def token(gitea, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["bot"])


def comment_with(project, number, words):
    def found():
        summaries = [c for c in project.bot_comments(number) if "rigci: summary" in c]
        assert len(summaries) <= 1
        return summaries and words in summaries[0] and summaries[0]

    return until(found, what=f"a comment with {words!r}")


def test_fork_approval_failure_comment_fix_green(gitea, tmp_path):
    project = gitea.project(tmp_path / "clone", {".rigci/ci.yml": FLOW, **unit("ok")})
    project.add_label("release notes: npu")
    repo = {
        "clone": project.clone,
        "forge": project.forge_settings() | {"webhook-secret-env": "GH_HOOK_SECRET"},
        "poll": "1d",
        "checks": {"label": {"prefix": "release notes:"}, "reviews": 1},
    }
    with server_for(tmp_path, repo) as server, working(server, tmp_path):
        project.add_hook(f"{server.url}/hooks/runtime", "hook-secret")
        project.fork()
        bad = project.work.commit(unit("not ok"))
        number = project.open_pull("faster", "contributor", title="$(id) <b>@reviewer</b>")
        comment_with(project, number, f"@rigci approve {bad}")
        project.say(number, "contributor", f"@rigci approve {bad}")
        until(lambda: "needs write permission" in project.bot_comments(number)[-1])
        with server.farm.read() as db:
            assert [run.status for run in runs.search(db)] == ["awaiting-approval"]

        project.say(number, "maintainer", f"@rigci approve {bad[:10]}")
        assert "`relu`" in comment_with(project, number, "## ❌ 1 new failure\n")
        until(lambda: project.statuses(bad) == {"rigci": "failure", "rigci/ci": "failure"})

        good = project.work.commit(unit("ok"))
        project.push("faster", "contributor")
        comment_with(project, number, f"@rigci approve {good}")
        project.say(number, "maintainer", f"@rigci approve {good}")
        project.say(number, "contributor", '@rigci label "release notes: npu"')
        comment_with(project, number, "## ⏳ Reviews: needs 1 approving review")
        project.call("reviewer", "POST", f"/pulls/{number}/reviews", event="APPROVED", body="Good")
        comment_with(project, number, "## ✅ 1 job passed")
        until(lambda: project.statuses(good) == {"rigci": "success", "rigci/ci": "success"})


def test_a_forks_merge_fails_is_reproduced_and_then_conflicts(gitea, tmp_path):
    script = """
        test $(git rev-parse HEAD) = $RIGCI_TESTED_COMMIT || exit 1
        echo 1..1; cat ours theirs && echo "not ok 1 - $RIGCI_COMMIT" || echo ok 1
    """
    project = gitea.project(tmp_path / "clone", {".rigci/ci.yml": FLOW, "unit.sh": script})
    forge = project.forge_settings() | {"webhook-secret-env": "GH_HOOK_SECRET"}
    work = project.work
    project.fork()
    work.git("branch", "change")
    tip = work.commit({"theirs": ""})
    project.push("main")
    work.git("switch", "-q", "change")
    head = work.commit({"ours": "# mine\n"})
    repo = {"clone": project.clone, "forge": forge, "poll": "1d"}
    with server_for(tmp_path, repo) as server, working(server, tmp_path):
        project.add_hook(f"{server.url}/hooks/runtime", "hook-secret")
        number = project.open_pull("change", "contributor")
        comment_with(project, number, f"@rigci approve {head}")
        project.say(number, "maintainer", f"@rigci approve {head}")
        comment = comment_with(project, number, "## ❌ 1 new failure\n")
        assert f"with `{tip[:10]}` of `main`" in comment
        until(lambda: project.statuses(head) == {"rigci": "failure", "rigci/ci": "failure"})

        farm = {"RIGCI_URL": server.url, "RIGCI_TOKEN": server.token("ann", Role.USER)}
        command = shlex.split(re.search(r"rigci (run .*)", comment)[1])
        done = subprocess.run(
            [sys.executable, "-m", "rigci", *command, "--json"],
            cwd=tmp_path,
            env=os.environ | farm | {"RIGCI_HOME": str(tmp_path / "home")},
            capture_output=True,
        )
        again = json.loads(done.stdout)
        assert (again["commit"], again["base"], done.returncode) == (head, tip, 1)
        assert f"its merge `{again['tested'][:10]}`" in comment
        assert [failure["test"] for failure in again["jobs"][0]["failures"]] == [head]

        work.git("switch", "-q", "main")
        work.commit({"ours": "other"})
        project.push("main")
        comment_with(project, number, "1 commit behind `main`")
        project.say(number, "contributor", "@rigci rerun")
        assert "`ours`" in comment_with(project, number, "## ❌ Merge conflict")


def merge(project, number, style):
    def merged():
        with contextlib.suppress(AssertionError):  # Gitea may still be checking for conflicts.
            project.call("maintainer", "POST", f"/pulls/{number}/merge", Do=style)
        return project.call("maintainer", "GET", f"/pulls/{number}")["merged"]

    until(merged, what="the merge")
    project.work.git("fetch", "-q", project.clone, "main")
    project.work.git("reset", "-q", "--hard", "FETCH_HEAD")


def test_the_pull_request_that_broke_main_gets_one_comment_however_it_was_merged(gitea, tmp_path):
    styles = ("merge", "squash", "rebase")
    lines = (f"test -e {style} && printf 'not '; echo ok - {style}" for style in styles)
    script = "\n".join(["echo 1..3", *lines])
    files = {".rigci/ci.yml": FLOW.replace("pull_request", "push"), "unit.sh": script}
    project = gitea.project(tmp_path / "clone", files)
    forge, work = connect(ForgeConfig.model_validate(project.forge_settings())), project.work
    numbers, pushed = {}, []
    start = work.git("rev-parse", "HEAD")
    for style in styles:
        work.commit({style: ""}, f"Break {style} for @reviewer")
        work.commit({"notes": style})
        numbers[style] = project.open_pull(style)
        work.git("reset", "-q", "--hard", "HEAD~2")
        pushed.append(work.commit({"direct": style}))
        project.push("main")
        merge(project, numbers[style], style)
    line = work.git("rev-list", "--first-parent", "--reverse", f"{start}..").split()
    found = {one: forge.merged_pull(one, line[place + 1 :]) for place, one in enumerate(line)}
    assert [one for one, pull in found.items() if pull is None] == pushed
    assert [pull.number for pull in found.values() if pull] == [
        *numbers.values(),
        numbers["rebase"],
    ]

    def told(number):
        return [one for one in project.bot_comments(number) if "rigci: breakage" in one]

    repo = {"clone": project.clone, "forge": project.forge_settings(), "poll": "1d"}
    with server_for(tmp_path, repo) as server, working(server, tmp_path):
        token = server.token("ann", Role.USER)
        with Client(server.url, token) as client:
            run = client.wait(until(client.runs)[0]["id"])["id"]
            client.request("POST", f"/runs/{run}/bisection", body={"test": "rebase"})
        (comment,) = until(lambda: told(numbers["rebase"]), what="the comment")
        assert "### `rebase` fails" in comment
        assert f"{line[-2]} `Break rebase for @reviewer`" in comment
        command = shlex.split(re.search(r"(?m)^rigci (run .*)", comment)[1])
        farm = {"RIGCI_URL": server.url, "RIGCI_TOKEN": token, "RIGCI_HOME": str(tmp_path / "home")}
        done = subprocess.run(
            [sys.executable, "-m", "rigci", *command, "--json"],
            cwd=tmp_path,
            env=os.environ | farm,
            capture_output=True,
        )
        assert "rebase" in [one["test"] for one in json.loads(done.stdout)["jobs"][0]["failures"]]


def test_the_onnx_stack_runs_for_a_pull_request_of_a_private_repository_by_polling(gitea, tmp_path):
    need_backend("cpu")
    project = gitea.project(tmp_path / "clone", {"README.md": "Hello"}, private=True)
    repo = {"clone": project.clone, "forge": project.forge_settings(), "poll": "2s"}
    devices = [{"kind": "virtual", "serial": soc, "soc": soc} for soc in ("SM8650", "SM8750")]
    with server_for(tmp_path, repo) as server, working(server, tmp_path, slots=2, devices=devices):
        stack = {f".rigci/{path}": data.decode() for path, data in stack_files("onnx-qnn").items()}
        head = project.work.commit(stack)
        number = project.open_pull("flows")
        until(lambda: project.statuses(head).get("rigci", "pending") != "pending", timeout=200)
        comment = comment_with(project, number, "All 8 jobs passed")
        flows = ("rigci", "rigci/online-prepare", "rigci/simulator", "rigci/on-device")
        until(lambda: project.statuses(head) == dict.fromkeys(flows, "success"))
        assert "| SM8750 (virtual) |" in comment


def test_the_green_branch_is_pushed_with_the_forges_token(gitea, tmp_path):
    files = {".rigci/ci.yml": FLOW.replace("pull_request", "push"), **unit("ok")}
    project = gitea.project(tmp_path / "clone", files, private=True)
    repo = {
        "clone": project.clone,
        "forge": project.forge_settings(),
        "green": {"branch": "viable/strict"},
    }

    def green_commit():
        branches = project.call("maintainer", "GET", "/branches")
        return {each["name"]: each["commit"]["id"] for each in branches}.get("viable/strict")

    with server_for(tmp_path, repo) as server, working(server, tmp_path):
        assert until(green_commit) == project.work.git("rev-parse", "HEAD")


def test_where_gitea_differs_from_github(gitea, tmp_path, monkeypatch):
    project = gitea.project(tmp_path / "clone", {"a": "1"})
    forge = connect(ForgeConfig.model_validate(project.forge_settings()))

    # Any reader can open a pull request this way, and Gitea then names the repository itself.
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "contributor@example.org")
    head = project.work.commit({"a": "2"})
    project.push("refs/for/main/topic", "contributor", owner="maintainer")
    (pull,) = until(forge.open_pulls)
    assert (pull.fork, pull.head) == (True, head)
    assert forge.logins(pull.number) == {"contributor@example.org": "contributor"}

    reviews = f"/pulls/{pull.number}/reviews"
    review = project.call("reviewer", "POST", reviews, event="APPROVED", body="Good")
    project.call("maintainer", "POST", f"{reviews}/{review['id']}/dismissals", message="No")
    assert [review.stance for review in forge.reviews(pull.number)] == [Stance.WITHDRAWN]

    for state in (State.PENDING, State.SUCCESS):
        check = Check(commit=head, name="cla", state=state, description="d", url=gitea.url)
        forge.put_check(check, None)
    assert forge.state_of(head, "cla") is State.SUCCESS

    for index in range(51):
        project.add_label(f"label {index}")
    assert len(forge.labels()) == 51

    assert [forge.can_write(name) for name in ("maintainer", "nobody-here")] == [True, False]
    project.call("maintainer", "PUT", "/collaborators/bot", permission="write")
    with pytest.raises(ForgeRefusedError, match="administrator of the repository"):
        forge.can_write("maintainer")


def test_a_squashed_pull_request_names_the_commit_that_it_became(gitea, tmp_path):
    project = gitea.project(tmp_path / "clone", {"a": "1"})
    forge = connect(ForgeConfig.model_validate(project.forge_settings()))
    project.work.commit({"a": "2"})
    number = project.open_pull("topic")
    until(lambda: project.call("maintainer", "GET", f"/pulls/{number}")["mergeable"])
    assert forge.pull(number).merged_as is None
    project.call("maintainer", "POST", f"/pulls/{number}/merge", Do="squash")
    (tip,) = project.call("maintainer", "GET", "/commits?sha=main&limit=1")
    assert forge.pull(number).merged_as == tip["sha"] != forge.pull(number).head


def test_a_private_repository_is_followed_through_a_rename(gitea, tmp_path):
    project = gitea.project(tmp_path / "clone", {".rigci/ci.yml": FLOW, **unit("ok")}, private=True)
    repo = {
        "clone": project.clone,
        "forge": project.forge_settings() | {"webhook-secret-env": "GH_HOOK_SECRET"},
        "poll": "1d",
        "checks": {"cla": {"status": "cla"}},
    }
    project.call("maintainer", "PATCH", "", name=f"{project.name}-renamed")
    project.name += "-renamed"
    project.full_name += "-renamed"
    with server_for(tmp_path, repo) as server, working(server, tmp_path):
        project.add_hook(f"{server.url}/hooks/runtime", "hook-secret")
        until(server.farm.mirror("runtime").refs, what="the only poll")
        head = project.work.commit({"a": "b"})
        project.push("topic")
        project.call("maintainer", "POST", f"/statuses/{head}", context="cla", state="skipped")
        number = project.open_pull("topic")
        until(lambda: project.statuses(head).get("rigci") == "success")
        comment_with(project, number, "✅")


def test_unknown_green_flows_are_refused(gitea, tmp_path, caplog):
    project = gitea.project(tmp_path / "clone", {".rigci/ci.yml": FLOW})
    repo = {"clone": project.clone, "green": {"flows": ["ci", "nightly"]}}
    cause = "there is no flow 'nightly'; the flows are ci"
    with server_for(tmp_path, repo) as server:
        until(lambda: cause in caplog.text, what="the server's complaint")
        client = Client(server.url, server.token("ann", Role.USER))
        with client, pytest.raises(InputError, match=cause):
            client.request("GET", "/repos/runtime/green")
        check = next(one for one in checks(server.farm.config) if one.name == "repo runtime")
        with pytest.raises(TroubleError, match=cause):
            check.look()
