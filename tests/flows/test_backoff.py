from itertools import islice

from rigci.flows.backoff import Backoff


def test_pauses_double_up_to_the_longest():
    assert list(islice(Backoff(first=5, longest=60), 6)) == [5, 10, 20, 40, 60, 60]


def test_a_long_outage_does_not_overflow():
    assert Backoff(first=1, longest=60).after(30 * 24 * 60) == 60
