"""The graph, the timeline, charts, summaries and the lab's use."""

import itertools
import random
import sys
from datetime import timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.status import Status
from rigci.orchestrator.reports.html.render import as_html, distance
from rigci.orchestrator.reports.html.run import graph, timeline
from rigci.orchestrator.store.figures import usage
from rigci.orchestrator.web.history import Chart, ChartPoint
from tests.orchestrator.harness import failed, passed, phone
from tests.reports import START

WIDE = f"""
jobs:
  build: {{steps: [run: make]}}
  lint: {{steps: [run: lint]}}
  test: {{needs: build, matrix: {{n: {list(range(12))}}}, steps: [run: test]}}
  ship: {{needs: [build, lint, test], steps: [run: ship]}}
"""
ON_DEVICE = "jobs: {test: {device: {soc: SM8650}, steps: [deploy: a, run: b]}}"


def test_a_wide_graph_shares_arrows_and_keeps_failures_in_sight(rig):
    rig.repo.commit({".rigci/ci.yml": WIDE})
    rig.worker("w")
    run = rig.trigger()
    rig.play(lambda one: failed() if one.spec.job.name == "test (11)" else passed())
    drawn = graph(rig.report(run).jobs)
    boxes = {box.jobs[0].name: box for box in drawn.boxes}
    assert boxes["build"].x == boxes["lint"].x < boxes["test (11)"].x < boxes["ship"].x
    assert len(boxes["test (11)"].jobs) + boxes["test (11)"].hidden == 12
    assert len(drawn.arrows) == 3, "that ship needs build follows from its needing test"
    for a, b in itertools.combinations(drawn.boxes, 2):
        assert a.x != b.x or a.y + a.height < b.y or b.y + b.height < a.y


def test_the_timeline_and_the_labs_use_follow_the_clock(any_rig):
    rig = any_rig
    rig.repo.commit({".rigci/ci.yml": ON_DEVICE})
    rig.farm.lease *= 60
    rig.worker("w", phone("p1"))
    run = rig.trigger()
    rig.wait(20)
    assignment = rig.claim()
    rig.wait(5380)
    with rig.farm.read() as db:
        assert usage(db, rig.time).devices["p1"][-3:] == pytest.approx([0, 0.5, 1])
    steps = (
        StepResult(kind="deploy", name="a", status=Status.PASSED, start=0, duration=80),
        StepResult(kind="gtest", name="b", status=Status.PASSED, start=80, duration=1e300),
    )
    rig.finish(assignment, passed(steps=steps))
    rig.wait(2700)

    (row,) = timeline(rig.report(run), rig.time).lanes["w", "p1"]
    bars = [(bar.phase, bar.start, bar.seconds) for bar in row.bars if bar.phase != "setup"]
    assert bars == [("queue", 0, 20), ("deploy", 20, 80), ("test", 100, 5300)]
    with rig.farm.read() as db:
        assert usage(db, rig.time).workers["w"][-4:] == pytest.approx([0, 0.25, 1, 0.25])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
@example([sys.float_info.max], True)
@example([sys.float_info.max, -sys.float_info.max], False)
@example([5e-324], False)
def test_every_point_lies_within_its_chart(values, in_seconds):
    chart = Chart("", "", [ChartPoint(value, "", 1) for value in values], in_seconds)
    assert all(0 <= x <= 100 and 0 <= y <= 100 for x, y, _ in chart.places)
    assert all(map(chart.amount, chart.ticks))


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.9991, 0.9987], ["0.9987", "0.9989", "0.9991"]),
        ([0.999991, 0.999987], ["0.999987", "0.999989", "0.999991"]),
        ([1_234_510, 1_234_590], ["1,234,510", "1,234,550", "1,234,590"]),
        ([-3, 14], ["-3", "6", "15"]),
        ([100, 100], ["99", "100", "101"]),
    ],
)
def test_a_metrics_axis_fits_its_data(values, labels):
    chart = Chart("", "", [ChartPoint(value, "", 1) for value in values], False)
    assert list(map(chart.amount, chart.ticks)) == labels


def test_the_band_shows_the_noise_and_not_the_shift():
    draw = random.Random(1)
    values = [draw.gauss(100 if n < 25 else 200, 3) for n in range(50)]
    chart = Chart("", "", [ChartPoint(value, "", 1) for value in values], False)
    assert chart.noise == pytest.approx(6, rel=0.3)
    assert sum(low <= v <= high for v, (low, high) in zip(values, chart.band, strict=True)) >= 45


@pytest.mark.parametrize(
    ("markdown", "absent"),
    [
        ("<script>x()</script>", "<script"),
        ("a <img src=x onerror=x()>", "<img"),
        ("![a](https://elsewhere.example/a.png)", "<img"),
        ("[a](javascript:x())", "<a"),
        ("[a](java&#x73;cript:x())", "<a"),
        ("| a |\n|--:|\n| 1 |", "style="),
        ("# Passed", "<h1"),
    ],
)
def test_a_summary_runs_nothing_and_loads_nothing(markdown, absent):
    assert as_html(markdown)
    assert absent not in as_html(markdown)


def test_a_distance_in_time_keeps_its_second_unit():
    told = [distance(START + timedelta(minutes=n), START) for n in (297, 120, -59, -4300, 0)]
    assert told == ["in 4 h 57 min", "in 2 h", "59 min ago", "2 d 23 h ago", "just now"]
