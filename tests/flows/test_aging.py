import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigci.flows.aging import DOUBTED_DAYS, read_clock

HOUR, DAY = 3600, 86400
START = 1_800_000_000


def read(folder, *times):
    return [read_clock(folder, START + time, lambda: None) for time in times][-1]


def test_a_clock_that_runs_on_is_believed_to_the_second(tmp_path):
    for time in range(0, 9 * DAY, HOUR):
        assert read(tmp_path, time).now == START + time
    assert (tmp_path / "clock.json").stat().st_size < 500


def test_one_command_a_month_still_ages_things(tmp_path):
    ages = read(tmp_path, *range(0, 361 * DAY, 30 * DAY))
    assert ages.now == START + (360 - 30 * DOUBTED_DAYS) * DAY


def test_a_clock_that_flaps_is_never_believed(tmp_path):
    for minute in range(300):
        assert read(tmp_path, minute * 60 + minute % 2 * 400 * DAY).now < START + DAY


@pytest.mark.parametrize("junk", [b"", b"[]", b"[[1]]", b"\xff"])
def test_a_spoiled_record_starts_again_from_the_last_use(tmp_path, junk):
    (tmp_path / "clock.json").write_bytes(junk)
    assert read_clock(tmp_path, START + 400 * DAY, lambda: START).now == START


EPISODES = st.tuples(st.integers(-3000, 3000), st.integers(1, 6), st.integers(1, 6))


@settings(max_examples=15)
@given(st.lists(EPISODES, max_size=4))
def test_nothing_young_is_ever_old(tmp_path_factory, episodes):
    """An episode is an error in days, its hours, and the hours of a right clock after it."""
    folder = tmp_path_factory.mktemp("clock")
    errors = [0]
    for days, wrong, right in episodes:
        errors += [days * DAY] * wrong + [0] * right
    readings = [(hour * HOUR, error) for hour, error in enumerate(errors)]
    readings += [(len(errors) * HOUR + day * DAY, 0) for day in range(1, 40)]
    stamps = {}
    for time, error in readings:
        stamps[START + time + error] = time
        cutoff = read(folder, time + error).cutoff(30 * DAY)
        assert all(time - made > 28 * DAY for stamp, made in stamps.items() if cutoff.is_old(stamp))
    assert (
        read(folder, time + 9 * DAY, time + 10 * DAY, time + 11 * DAY).cutoff(30 * DAY).time > START
    )
