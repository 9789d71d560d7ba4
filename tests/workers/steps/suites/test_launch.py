from hypothesis import given
from hypothesis import strategies as st

from rigci.workers.steps.suites.launch import Company, ProcessOrder, digest, share

suites = st.dictionaries(st.text(min_size=1, max_size=4), st.none() | st.floats(0, 100))


@given(suites, st.integers(1, 9))
def test_shards_partition_the_tests_whatever_order_each_lists_them_in(suite, shards):
    durations = {test: seconds for test, seconds in suite.items() if seconds is not None}
    tests = list(suite)
    parts = [share(tests[:: (-1) ** n], durations, n, shards) for n in range(1, shards + 1)]
    assert sorted(test for part in parts for test in part) == sorted(tests)
    assert digest(tests) == digest(tests[::-1]) != digest([*tests, "one more"])


def test_a_long_test_gets_a_shard_to_itself():
    durations = {"long": 30, "a": 10, "b": 10, "c": 10}
    assert share(list(durations), durations, 1, 2) == {"long"}


def test_an_unknown_test_counts_as_a_typical_one():
    durations = {"long": 40, "a": 10, "b": 10}
    tests = [*durations, "new1", "new2", "new3", "new4"]
    assert len(share(tests, durations, 1, 2)) == 2


def test_instant_tests_are_spread_too():
    durations = dict.fromkeys("abcdef", 0)
    assert [len(share(list(durations), durations, n, 3)) for n in (1, 2, 3)] == [2, 2, 2]


@given(st.permutations("abcdef"), st.integers(0, 6))
def test_alone_means_that_an_earlier_companion_is_missing(again, length):
    company, first, second = Company(), ProcessOrder(resumed=False), ProcessOrder(resumed=True)
    assert not any(company.begin(test, first) for test in "abcdef")
    for place, test in enumerate(again[:length]):
        missing = set("abcdef".partition(test)[0]) - set(again[:place])
        assert company.begin(test, second) == bool(missing)
