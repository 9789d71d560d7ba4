import pytest

from rigci.flows.errors import InputError
from rigci.flows.wire.status import Status
from rigci.orchestrator.triggers.bot import HELP, check_names_head, find_commands
from tests.github import RefusalError
from tests.orchestrator.harness import failed, passed
from tests.orchestrator.hub import flow


@pytest.mark.parametrize(
    ("body", "commands"),
    [
        ("@rigci rerun failed", ["rerun failed"]),
        ("Thanks!\r\n@RigCI  Cancel \r\n@rigci run my_big_flow", ["cancel", "run my_big_flow"]),
        ('@rigci label "release notes: *npu*"', ["label release notes: *npu*"]),
        ("@rigci label “won't fix”", ["label won't fix"]),
        ("@rigci: approve `abc1234`", ["approve abc1234"]),
        ("@rigci", ["help"]),
        ("@rigci cancel\n@rigci cancel", ["cancel"]),
        ("> quoted\n\n@rigci cancel", ["cancel"]),
        ("<pre>x</pre>\n\n@rigci cancel", ["cancel"]),
        ("please don't @rigci cancel", []),
        ("@rigci-fan cancel", []),
        ("> @rigci cancel", []),
        ("> she wrote:\n@rigci cancel", []),
        ("```\n@rigci cancel\n```", []),
        ("````\n```\n@rigci cancel", []),
        ("~~~sh\n@rigci cancel\n~~~", []),
        ("    @rigci cancel", []),
        ("`@rigci cancel`", []),
        ("`one\n@rigci cancel\nspan`", []),
        ("<!--\n@rigci cancel\n-->", []),
        ("<code>@rigci cancel</code>", []),
        ("<blockquote>\n\n@rigci cancel\n\n</blockquote>", []),
        ("<!-- rigci: summary -->\n\n@rigci cancel", []),
        (HELP, []),
    ],
)
def test_what_is_a_command(body, commands):
    assert list(map(str, find_commands(body))) == commands


def test_a_short_hash_is_refused_where_a_twin_could_have_been_swapped_in():
    reviewed, twin = "abcdef1" + "0" * 33, "abcdef1" + "f" * 33
    check_names_head("ABCDEF1", reviewed, [reviewed])
    check_names_head(twin, twin, [reviewed])
    for earlier in ([], [reviewed], [reviewed, twin]):
        with pytest.raises(InputError, match="all of the hash"):
            check_names_head("abcdef1", twin, earlier)


def test_rerun_failed_runs_only_what_failed(make_hub):
    hub = make_hub({".rigci/ci.yml": flow(jobs=["a", "b"]), ".rigci/ok.yml": flow()})
    number = hub.open()
    assert "no flow has finished" in hub.say(number, "maintainer", "@rigci rerun")
    head = hub.head(number)
    hub.work(lambda one: failed() if (one.spec.job.name, one.commit) == ("b", head) else passed())
    assert hub.verdict(number) == "failure"
    hub.say(number, "reviewer", "@rigci rerun failed")
    assert hub.verdict(number) == "pending"
    assert [one.spec.job.name for one in hub.work()] == ["b"]
    assert hub.verdict(number) == "success"
    hub.say(number, "reviewer", "@rigci rerun")
    assert len(hub.work()) == 3


def test_a_cancelled_flow_blocks_and_stays_cancelled(hub):
    number = hub.open()
    assert "needs write permission" in hub.say(number, "stranger", "@rigci cancel")
    hub.say(number, "reviewer", "@rigci cancel")
    hub.poll()
    assert [run.status for run in hub.runs()] == [Status.CANCELLED]
    assert hub.verdict(number) == "failure"
    assert "): cancelled by reviewer" in hub.comment(number)


def test_run_starts_any_flow_and_its_result_counts(make_hub):
    hub = make_hub({".rigci/nightly.yml": flow("push") + "    only: [manual]\n"})
    number = hub.open()
    assert "the flows are nightly" in hub.say(number, "maintainer", "@rigci run weekly")
    hub.say(number, "reviewer", "@rigci run nightly")
    assert "is queued" in hub.say(number, "reviewer", "@rigci run nightly")
    assert "asked for by `reviewer`" in hub.comment(number)
    hub.work(lambda one: failed() if one.commit == hub.head(number) else passed())
    assert hub.verdict(number) == "failure"


def test_an_author_may_add_only_the_label_that_a_check_asks_for(make_hub):
    hub = make_hub({"a": "no flows"}, checks={"label": {"prefix": "release notes:"}})
    hub.github.labels = ["release notes: npu", "ship it"]
    number = hub.open(author="stranger")
    assert hub.verdict(number) == "failure"
    assert 'add a label of the form "release notes: …"' in hub.comment(number)
    assert "needs write permission" in hub.say(number, "stranger", '@rigci label "ship it"')
    assert "did you mean" in hub.say(number, "stranger", '@rigci label "release notes: nup"')
    hub.say(number, "stranger", '@rigci label "Release Notes: NPU"')
    assert hub.verdict(number) == "success"
    assert "add a label" not in hub.comment(number)
    assert hub.github.labels == ["release notes: npu", "ship it"]


def test_replies_keep_text_as_text_and_strangers_get_only_so_many(hub):
    number = hub.open()
    assert HELP in hub.say(number, "stranger", "@rigci help")
    reply = hub.say(number, "stranger", "@rigci @everyone [x](y)")
    assert "`@everyone x` by `stranger` was not carried out: there is no such command" in reply
    assert "the commands are approve, rerun" in reply
    for _ in range(12):
        hub.github.say(number, "stranger", "@rigci help")
    hub.hint(pull=number)
    assert len(hub.github.bot_comments(number)) == 1 + 10
    assert HELP in hub.say(number, "maintainer", "@rigci help")


def test_a_command_waits_while_permissions_cannot_be_read(hub):
    number = hub.open()

    def trouble(method, path):
        if path.endswith("/permission"):
            raise RefusalError(503, "unavailable")

    hub.github.trouble = trouble
    assert hub.say(number, "reviewer", "@rigci cancel") == ""
    assert hub.runs()[0].status is Status.QUEUED
    hub.github.trouble = None
    hub.wait(5)
    assert hub.runs()[0].status is Status.CANCELLED


def test_a_rerun_follows_what_the_target_branch_now_marks_unstable(hub):
    number = hub.open()
    head = hub.head(number)
    for mark, verdict in (("false", "failure"), ("true", "success"), ("false", "failure")):
        hub.repo.commit({".rigci/ci.yml": flow() + f"    unstable: {mark}\n"})
        hub.poll()
        hub.say(number, "maintainer", "@rigci rerun")
        hub.work(lambda one: failed() if one.commit == head else passed())
        assert hub.verdict(number) == verdict


def test_a_cancelled_rerun_does_not_erase_the_failure_of_a_flow_that_was_asked_for(make_hub):
    hub = make_hub({".rigci/nightly.yml": flow("push") + "    only: [manual]\n"})
    number = hub.open()
    hub.say(number, "maintainer", "@rigci run nightly")
    hub.work(lambda one: failed() if one.commit == hub.head(number) else passed())
    hub.say(number, "maintainer", "@rigci rerun")
    hub.say(number, "maintainer", "@rigci cancel")
    assert hub.verdict(number) == "failure"


def test_commands_given_while_closed_do_not_run_at_the_reopening(hub):
    number = hub.open(author="stranger")
    approval = f"@rigci approve {hub.head(number)}"
    hub.github.edit(number, state="closed")
    hub.poll()
    hub.say(number, "maintainer", approval)
    hub.github.edit(number, state="open")

    def trouble(method, path):
        if method == "GET" and path.endswith("/comments"):
            raise RefusalError(503, "unavailable")

    hub.github.trouble = trouble
    hub.poll()
    hub.github.trouble = None
    hub.restart()
    assert hub.runs()[-1].status is Status.AWAITING_APPROVAL
    assert "post it again" in hub.github.bot_comments(number)[-1]
    hub.say(number, "maintainer", approval)
    assert hub.runs()[-1].status is Status.QUEUED


def test_a_cancel_that_is_found_late_spares_the_next_push(hub):
    number = hub.open()
    hub.github.say(number, "maintainer", "@rigci cancel")
    hub.push(number)
    assert [run.status for run in hub.runs()] == [Status.CANCELLED, Status.QUEUED]
    assert "post it again" in hub.github.bot_comments(number)[-1]
