import random

import pytest

from rigci.flows.excerpts import excerpt, shorten
from rigci.workers.results.report import Message

NOISE = [f"noise {number}" for number in range(40_000)]
TELLING = {
    "googletest": [
        "a.cc:5: Failure",
        "Expected equality of these values:",
        "  x",
        "    Which is: 7",
    ],
    "traceback": ['  File "a.py", line 5, in relu', "    check(x)", "ValueError: 7"],
    "pytest": [
        "    def test_a():",
        ">       assert x == 6",
        "E       assert 7 == 6",
        "a.py:5: Error",
    ],
    "short": ["a.py:5: in relu", "    assert x == 6", "E   assert 7 == 6"],
    "abort": ["t: a.cc:5: int relu(): Assertion `x == 6' failed."],
}


@pytest.mark.parametrize("kind", TELLING)
def test_the_cause_survives_every_cut(kind):
    message = Message()
    for line in (*NOISE, *TELLING[kind], *NOISE):
        message.add_line(line)
    stored = shorten(str(message), 8000)
    shown, _ = excerpt(stored, 8)
    assert len(stored) <= 8000
    assert [line for line in shown if line in TELLING[kind]] == TELLING[kind]


def test_a_huge_value_leaves_room_for_the_place():
    lines = [
        ">   assert x == y",
        f"E   assert [1{', 0' * 50_000}] == [2]",
        "a.py:5: AssertionError",
    ]
    stored = shorten("\n".join([*NOISE, *lines, *NOISE]), 8000)
    assert all(part in stored for part in (lines[0], "E   assert [1, 0", "0] == [2]", lines[2]))


def test_an_unknown_message_shows_both_ends():
    assert excerpt("\n".join(NOISE[:50]), 4) == ([*NOISE[:2], "…", *NOISE[48:50]], 46)


def test_any_mixture_is_cut_to_the_limit():
    chance = random.Random(0)
    pool = [*(line for lines in TELLING.values() for line in lines), "", "E", "x" * 300, "  ^^"]
    for _ in range(300):
        message = "\n".join(chance.choices(pool, k=chance.randrange(120)))
        assert len(shorten(message, 600)) <= 600
        assert len([line for line in excerpt(message, 5)[0] if line != "…"]) <= 5
