"""The comment on the pull request that brought a breakage, on the GitHub stand-in."""

import re
import shlex

import pytest

from rigci.orchestrator.forges.protocol import ForgeUnavailableError
from rigci.orchestrator.runs import create
from tests.github import RefusalError
from tests.orchestrator.project import HOST, fails, passes
from tests.orchestrator.triage.branch import Branch
from tests.orchestrator.triage.flaky import FlakyBranch, with_alerts

ODD = "@reviewer `x` <img src=x> #1 $(id)"


@pytest.fixture
def hub(make_hub):
    return make_hub({"README": ""}, poll="1d")


def merged(hub, *commits, base="main"):
    """As GitHub tells it: the commits that the merge put on the branch, oldest first."""
    number = hub.github.open_pull(commits[-1], branch=f"topic-{commits[-1]}", base=base)
    hub.github.merge(number, commits)
    return number


def breakages(hub, number):
    hub.sync()
    return [one for one in hub.github.bot_comments(number) if "rigci: breakage" in one]


def test_a_failure_and_a_flake_of_one_rebased_pull_request_share_one_comment(hub):
    main = FlakyBranch(hub)
    innocent = merged(hub, main.commit({"t": passes, ODD: passes}, HOST))
    main.push()
    tests = {"t": main.flakes(0.5), ODD: fails("```\n@reviewer")}
    commits = [main.commit({**tests, ODD: passes}), main.commit(tests), main.commit(tests)]
    number = merged(hub, *commits)
    hub.github.lost_replies = 100
    run = main.push(forced=1)
    hub.github.lost_replies = 0
    hub.wait(600)
    (comment,) = breakages(hub, number)
    assert "`t` flakes" in comment
    assert re.search(rf"{commits[0]} `Change`. With it, the test failed \d+ of .*0 of \d+", comment)
    assert f"{commits[1]} `Change`. With it, the test failed 5 of 5 tries; on its parent" in comment
    assert f"### `` {ODD} `` fails" in comment
    assert "````text\n```\n@reviewer\n````" in comment
    failure, flake = (shlex.split(line) for line in re.findall("(?m)^rigci run .*", comment))
    assert failure[:9] == ["rigci", "run", "ci", "--from", str(run), "--job", "test", "--test", ODD]
    assert flake[7:10] == ["--test", "t", "--repeat"]

    hub.restart()
    again = create.rerun(hub.farm, run, "ann")
    main.play()
    assert main.trace(again).culprit == commits[1]
    assert breakages(hub, number) == [comment]
    assert breakages(hub, innocent) == []


def test_a_slowdown_is_told_with_both_figures_once_the_forge_answers(hub):
    def down(method, path):
        if path.endswith("/pulls") and "/commits/" in path:
            raise RefusalError(502, "Server Error")

    main = Branch(hub)
    with_alerts(hub)
    level = main.push(100).commit
    number = merged(hub, guilty := main.costs(200))
    hub.github.trouble = down
    with pytest.raises(ForgeUnavailableError, match="answered 502"):
        main.push(200)
    hub.github.trouble = None
    (comment,) = breakages(hub, number)
    assert f"{guilty} `Change`. With it, ms went from 100 to 200 (+100.0%)." in comment
    assert f"--base {level}" in comment


def test_nobody_is_told_of_a_direct_push_or_of_another_branchs_pull_request(hub):
    main = FlakyBranch(hub)
    main.add()
    main.push()
    guilty = main.add(fails())
    numbers = [hub.github.open_pull(guilty), merged(hub, guilty, base="release")]
    assert main.found(main.push()).culprit == guilty
    assert [breakages(hub, number) for number in numbers] == [[], []]
    assert hub.github.requests.count(("GET", f"/repos/acme/runtime/commits/{guilty}/pulls")) == 1
