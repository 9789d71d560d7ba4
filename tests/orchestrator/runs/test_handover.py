"""The claim that rides on a worker's report."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rigci.flows.wire.status import Status
from rigci.flows.wire.worker import ATTEMPT_TASK
from rigci.orchestrator.lab import attempts
from rigci.orchestrator.runs.handover import Handovers
from rigci.orchestrator.triage.judge import judge
from tests.orchestrator.harness import failed, lost_device, passed, phone
from tests.waiting import until


def start(rig, *devices, **jobs):
    """Jobs by their keys, on a worker with one slot. Returns the run and its first job."""
    lines = (f"  {name}: {{steps: [{{run: x}}], {keys}}}\n" for name, keys in jobs.items())
    rig.repo.commit({".rigci/ci.yml": f"jobs:\n{''.join(lines)}"})
    rig.worker("host", *devices, slots=1)
    return rig.trigger(), rig.claim()


def hand_over(rig, ended, outcome=None, *, nonces=("nonce", "next"), repos=(), judge=judge):
    attempt = held(rig, ended, nonces[0])
    return Handovers(rig.farm, judge).finish(attempt, outcome or passed(), nonces[1], repos)


def held(rig, assignment, nonce="nonce"):
    with rig.farm.read() as db:
        return attempts.leased(db, assignment.attempt, "host", nonce, or_reported=True)


@pytest.mark.parametrize("twice", [False, True])
def test_reports_that_wait_share_a_transaction_and_each_gets_a_job_of_its_own(any_rig, twice):
    """A report that comes twice fails the shared transaction, and none is lost for that."""
    rig = any_rig
    jobs = "a: {steps: [run: x]}, b: {shards: 2, steps: [run: x]}, c: {shards: 3, steps: [run: x]}"
    rig.repo.commit({".rigci/ci.yml": f"jobs: {{{jobs}}}"})
    rig.worker("host", slots=3)
    run, ended = rig.trigger(), [held(rig, rig.claim()) for _ in range(3)]
    handovers, sizes = Handovers(rig.farm, judge), []
    store = handovers._store
    handovers._store = lambda batch: sizes.append(len(batch)) or store(batch)
    with ThreadPoolExecutor(4) as pool:
        with rig.farm.write():
            answers = []
            for one in ended + ended[-1:] * twice:
                answers.append(pool.submit(handovers.finish, one, passed(), f"n{one.id}", ()))
                until(lambda: sum(sizes) + len(handovers._waiting) == len(answers))
        handed = [answer.result() for answer in answers]
    assert sizes == [1, 2 + twice]
    rig.settle()
    assert [job.status for job in rig.report(run).jobs][:2] == ["passed"] * 2
    assert len({one.attempt for one in handed if one}) == (1 if twice else 3)
    assert sorted(one.shard for one in rig.live()) == [1, 2, 3]


@pytest.mark.parametrize("keys", ["", "needs: a"])
def test_the_next_job_is_claimed_and_a_repeated_report_gets_it_again(any_rig, keys):
    run, first = start(any_rig, a="", b=keys)
    second = hand_over(any_rig, first)
    assert [job.status for job in any_rig.report(run).jobs] == [Status.PASSED, Status.RUNNING]
    assert (second.spec.job.name, hand_over(any_rig, first)) == ("b", second)
    assert hand_over(any_rig, first, nonces=("nonce", "other")) is None
    assert hand_over(any_rig, second, nonces=("next", "last")) is None
    assert any_rig.report(run).status is Status.PASSED


def test_a_job_that_goes_to_triage_frees_its_slot_for_another_run(rig):
    run, first = start(rig, a="")
    other = rig.trigger()
    assert (hand_over(rig, first, failed()).run, rig.report(other).status) == (other, "running")
    rig.settle()
    assert rig.report(run).status is Status.FAILED


def test_a_group_is_handed_on(rig):
    _, first = start(rig, a="concurrency: g")
    other = rig.trigger()
    hand_over(rig, first)
    assert [one.run for one in rig.play()] == [other]


def test_what_is_placed_elsewhere_is_sent(rig):
    sent = []
    rig.farm.tell = lambda *message: sent.append(message)
    _, first = start(rig, a="", b="needs: a, runs-on: far")
    rig.worker("other", labels=["far"])
    assert hand_over(rig, first) is None
    assert sent == [("other", ATTEMPT_TASK, rig.offered("b")[0].id)]


def test_a_worker_that_has_lost_its_device_gets_nothing(rig):
    _, first = start(rig, phone("p"), a="device: {soc: SM8650}", b="")
    assert (hand_over(rig, first, lost_device()), rig.live()) == (None, [])


@pytest.mark.parametrize("cause", ["token", "capability"])
def test_a_job_that_it_could_not_claim_goes_back_to_the_queue(rig, monkeypatch, cause):
    run, first = start(rig, a="", b="")
    if cause == "capability":
        monkeypatch.setattr("rigci.orchestrator.runs.handover.demands", lambda _: ("later",))
    assert hand_over(rig, first, repos=["other"] * (cause == "token")) is None
    assert rig.job(run, "b").status is Status.QUEUED
    rig.worker("host", capabilities=["later"])
    assert ([one.spec.job.name for one in rig.play()], rig.report(run).status) == (["b"], "passed")
    assert len(rig.job(run, "b").attempts) == 1


def test_no_claim_keeps_a_connection_while_it_waits_for_git(rig, monkeypatch):
    """A forge that hangs would otherwise use up the pool, and leave none for heartbeats."""
    pool, taken = rig.farm.database.engine.pool, []
    monkeypatch.setattr(attempts, "_edited", lambda *_: taken.append(pool.checkedout()) or ())
    _, first = start(rig, a="", b="")
    assert hand_over(rig, first)
    assert taken == [pool.checkedout()] * 2


def test_a_fault_in_the_pass_loses_no_outcome(rig):
    run, first = start(rig, a="", b="")
    assert hand_over(rig, first, judge=None) is None
    rig.play()
    assert rig.report(run).status is Status.PASSED


def test_a_lease_that_ends_meanwhile_ends_the_report(rig, monkeypatch):
    run, first = start(rig, a="")
    monkeypatch.setattr(attempts, "_check", lambda *_: rig.wait(200, silent=["host"]))
    with pytest.raises(attempts.LeaseLostError):
        hand_over(rig, first)
    assert rig.job(run).attempts[0].status is Status.ERROR
