import re

import pytest

from rigci.display.summary import ending
from rigci.orchestrator.reports import markdown, text
from rigci.orchestrator.reports.html.cards import cards
from rigci.orchestrator.reports.html.render import environment
from tests.reports import attempt, failure, job, run


def on(number, soc, backend, *failures):
    ran = attempt(id=number, device=f"p{number}", soc=soc)
    own = [one.model_copy(update={"attempt": number}) for one in failures]
    matrix = {"soc": soc, "backend": backend}
    return job(f"t{number}", "failed", id=number, matrix=matrix, attempts=[ran], failures=own)


def crash(n):
    return failure(f"Op.N{n}", message=f"[ RUN      ] Op.N{n}\nSIGSEGV at {0x7FFE0000 + n * 8:#x}")


def test_failures_that_differ_in_an_address_are_one_card():
    report = run(on(1, "A", "htp", *map(crash, range(300)), failure(message="no such file")))
    shown = cards([report], 20).shown
    assert [(len(one.places), one.subjects) for one in shown] == [(300, 300), (1, 1)]
    assert "0x7ffe0010" in "".join(shown[0].difference(one) for _, one in shown[0].places[:3])


@pytest.mark.parametrize(
    "render",
    [markdown.render, text.render, lambda one: "\n".join(map(str, ending(one, local=False)))],
)
def test_the_terminal_and_the_comment_group_as_the_pages_do(render):
    said = render(run(on(1, "A", "htp", *map(crash, range(300))), on(2, "B", "htp")))
    assert said.count("[ RUN      ]") == 1
    assert "299 more with this cause, all with SoC A, device p1:" in said
    assert any("Op.N2" in line and "0x7ffe0010" in line for line in said.splitlines())


@pytest.mark.parametrize(
    "pair",
    [
        (failure("a"), failure("b")),
        (failure("a", message="timed out"), failure("b", "flaky", message="timed out")),
        (failure("a", message="died of SIGSEGV"), failure("b", message="died of SIGABRT")),
        (failure(None, step="cc", message="exit 1"), failure(None, step="ld", message="exit 1")),
    ],
)
def test_silence_and_other_verdicts_signals_or_steps_are_other_causes(pair):
    assert len(cards([run(on(1, "A", "htp", *pair))], 20).shown) == 2


@pytest.mark.parametrize(
    ("failing", "common"),
    [
        ({1, 2}, ["SoC A"]),
        ({1, 3}, ["backend = htp"]),
        ({1}, ["SoC A", "backend = htp", "device p1"]),
        ({1, 2, 3}, []),
    ],
)
def test_a_card_says_what_its_failures_share_and_the_rest_of_the_run_lacks(failing, common):
    places = {1: ("A", "htp"), 2: ("A", "gpu"), 3: ("B", "htp")}
    jobs = [on(n, *place, *[crash(1), crash(2)] * (n in failing)) for n, place in places.items()]
    (card,) = cards([run(*jobs)], 20).shown
    assert card.common == common
    assert [(one.id, count) for one, count in card.jobs] == [(n, 2) for n in sorted(failing)]


def test_a_search_takes_words_of_the_test_its_message_and_its_place():
    report = run(on(1, "A", "htp", crash(1), crash(2)), on(2, "A", "gpu", crash(2)))

    def found(**filters):
        shown = cards([report], 20, **filters).shown
        return [(of.id, one.test) for card in shown for of, one in card.places]

    assert found(words="op.n2 GPU") == found(words="7ffe0010", job=2) == [(2, "Op.N2")]
    assert found(words="absent") == found(cause="0") == []


def test_a_page_lists_few_rows_and_a_causes_own_pages_list_the_rest():
    others = [failure(f"t{n}", message=f"no file {'x' * n}") for n in range(1, 50)]
    report = run(on(1, "A", "htp", *map(crash, range(300)), *others))
    assert [cards([report], limit).rows for limit in (2, 20, 50)] == [25, 10, 4]
    key = cards([report], 1).shown[0].key
    page = cards([report], 50, 200, cause=key)
    card = environment().get_template("parts.html").make_module({"root": "", "now": None}).card
    html = card(page.shown[0], page, False, {"cause": key})
    assert re.findall(r"<li>\s*<a[^>]*>Op.N(\d+)", html) == [str(n) for n in range(200, 300)]
    first = card(page.shown[0], cards([report], 50, cause=key), False, {"cause": key})
    assert f"skip=200&amp;cause={key}" in first
