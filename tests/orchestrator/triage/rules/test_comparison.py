import random
import sys
from collections import Counter
from math import isfinite

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.flows.wire.spec import MetricRule
from rigci.orchestrator.model.triage import Noise
from rigci.orchestrator.triage.rules.comparison import MOST_ROUNDS, Comparison, margin, went


def settle(measure, tolerance=0.05, known=Noise()):  # noqa: B008 - a tuple
    rule, rounds = MetricRule(better="lower", tolerance=tolerance), []
    while True:
        rounds.append(measure(len(rounds)))
        compared = Comparison(rule=rule, rounds=rounds, known=known)
        if outcome := compared.standing(gains=True, lost=False):
            return outcome, len(rounds)


def outcomes(loss, *, spikes=0, **more):
    draw = random.Random(1)

    def run(cost, turn):
        return cost * draw.gauss(1, 0.03) * (1 + turn / 100) * (3 if draw.random() < spikes else 1)

    both = lambda turn: (run(100 * (1 + loss), turn), run(100, turn))  # noqa: E731
    return Counter(settle(both, **more)[0] for _ in range(200))


@pytest.mark.parametrize(
    ("free", "doubt", "t"), [(2, 0.01, 6.965), (5, 0.001, 5.893), (30, 0.05, 1.697)]
)
def test_the_margin_is_students_or_a_little_wider(free, doubt, t):
    assert t * 0.995 < margin(Noise(4, free), 4, doubt) < t * 1.2


@pytest.mark.parametrize("spikes", [0, 0.05])
def test_noise_drift_and_disturbed_runs_neither_make_a_loss_nor_hide_one(spikes):
    assert outcomes(0, spikes=spikes)["same"] >= 199
    assert outcomes(0.1, spikes=spikes)["worse"] >= 185
    assert outcomes(-0.1, spikes=spikes)["better"] >= 150


def test_a_loss_within_the_tolerance_passes_although_it_is_real():
    assert outcomes(0.025)["same"] >= 194


def test_a_tolerance_of_nothing_does_not_convict_noise():
    assert outcomes(0, tolerance=0)["same"] >= 194


def test_a_commit_that_adds_noise_is_not_convicted_by_the_quiet_before_it():
    assert outcomes(0, known=Noise(0, 30), tolerance=0.02)["worse"] <= 2


def test_an_exact_metric_takes_the_fewest_rounds():
    assert settle(lambda turn: (10**12 + 1, 10**12), tolerance=0) == ("worse", 3)
    assert settle(lambda turn: (104, 100)) == ("same", 2)
    assert settle(lambda turn: (104, 100), known=Noise(0, 1)) == ("same", 1)


_FIGURES = st.floats(allow_nan=False, allow_infinity=False) | st.just(sys.float_info.max)


@given(st.lists(st.tuples(_FIGURES, _FIGURES), min_size=1, max_size=3), st.booleans())
def test_any_figures_come_to_an_end_that_can_be_stored(some, relative):
    rule = MetricRule(better="higher", tolerance=0.05, relative=relative)
    compared = Comparison(rule=rule, rounds=(some * MOST_ROUNDS)[:MOST_ROUNDS])
    assert compared.standing(gains=True, lost=False)
    assert all(map(isfinite, (compared.value, compared.base, compared.noise.variance)))


@pytest.mark.parametrize(
    ("base", "value", "words"),
    [
        (100.01234, 110.2345, "100 to 110.2 (+10.2%)"),
        (0.99991, 0.99987, "0.99991 to 0.99987"),
        (1_234_567, 1_334_567, "1234567 to 1334567 (+8.1%)"),
        (0, 2, "0 to 2"),
    ],
)
def test_figures_are_as_long_as_it_takes_to_tell_them_apart(base, value, words):
    assert went("ms", base, value) == f"ms went from {words}"
