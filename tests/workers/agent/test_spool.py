from contextlib import closing

import pytest

from rigci.flows.wire.cases import Case, CaseStatus, Try
from rigci.workers.agent.masking import Secrets
from rigci.workers.agent.spool import MESSAGE_CHARACTERS, Spool


@pytest.fixture
def spool(tmp_path):
    with closing(Spool(tmp_path, Secrets(["hunter22"]), log_limit=1000)) as opened:
        yield opened


def failure(name, **fields):
    return Try(case=Case(id=name, status=CaseStatus.FAILED, **fields), step=0)


def test_a_log_stops_at_its_limit_and_says_so(spool):
    for _ in range(30):
        spool.log.write(b"x" * 99 + b"\n")
    text = b"".join(spool.log.chunks(0))
    assert len(text) == 1000
    assert text.endswith(b"the rest is dropped\n")


def test_a_background_process_cannot_split_a_secret(spool):
    spool.log.write(b"hunt")
    spool.log.side_stream()(b"noise\n")
    spool.log.write(b"er22")
    spool.log.say("done")
    assert b"".join(spool.log.chunks(0)) == b"noise\n***\ndone\n"
    assert spool.log.line == 4


def test_tries_are_masked_cut_and_made_valid(spool):
    long = "hunter22 " * 9000
    spool.tries.record([failure("t[hunter22\udc80]", message=long, duration=float("nan"))])
    case = spool.tries.batch(0).tries[0].case
    assert (case.id, case.duration) == ("t[***?]", None)
    assert len(case.message) <= MESSAGE_CHARACTERS
    assert "hunter" not in case.message


def test_a_batch_can_start_at_any_try(spool):
    spool.tries.record(failure(str(number)) for number in range(4500))
    for first, size in [(4100, 400), (0, 2000), (2000, 2000), (1999, 2000), (4500, 0)]:
        batch = spool.tries.batch(first)
        assert [int(one.case.id) for one in batch.tries] == list(range(first, first + size))
