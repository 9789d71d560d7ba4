"""Tests that share a name."""

import pytest

from rigci.workers.results import merge
from rigci.workers.results.twins import Twins, tell_apart
from tests.workers.results.samples import FAILING, read, statuses


def tap(*results):
    lines = [f"{word} {n} - map" for n, word in enumerate(results, 1)]
    return read("\n".join([f"1..{len(results)}", *lines, ""]))


def suite(name, body=""):
    case = f'<testcase classname="Relu" name="Clamps">{body}</testcase>'
    return f'<testsuite name="{name}">{case}</testsuite>'


def reports(**bodies):
    return merge([read(suite("s", body)).found_in(f"{name}.xml") for name, body in bodies.items()])


def test_only_twins_get_a_suffix():
    reading = tell_apart(read("1..3\nnot ok 1 - map\nok 2 - read\nok 3 - map\n"))
    assert statuses(reading) == {
        "map [twin: 1 of 2]": "failed",
        "read": "passed",
        "map [twin: 2 of 2]": "passed",
    }


def test_adding_or_removing_a_twin_gives_none_the_id_of_another():
    ids = [id for count in (1, 2, 3) for id in statuses(tell_apart(tap(*["ok"] * count)))]
    assert len(set(ids)) == 6


@pytest.mark.parametrize("order", [("cpu", "dsp"), ("dsp", "cpu"), ("npu", "dsp", "cpu")])
def test_a_twin_goes_by_its_suite_report_binary_or_file_in_any_order(order):
    suites = read(f"<testsuites>{''.join(map(suite, order))}</testsuites>")
    assert list(statuses(tell_apart(suites))) == [f"Relu.Clamps [twin: {n}]" for n in order]
    files = tell_apart(reports(**dict.fromkeys(order, "")))
    assert list(statuses(files)) == [f"Relu.Clamps [twin: {n}.xml]" for n in order]
    binaries = tell_apart(read("".join(f"./{n}_test\n{FAILING['gtest']}" for n in order)))
    assert list(statuses(binaries))[1::2] == [f"Relu.Clamps [twin: {n}_test]" for n in order]
    proved = tell_apart(read("".join(f"t/{n}.t .. \nok 1\n1..1\nok\n" for n in order)))
    assert list(statuses(proved)) == [f"test 1 [twin: t/{n}.t]" for n in order]


def test_a_time_in_a_name_is_no_part_of_an_id():
    files = reports(**{"cpu-20260102093000": "", "dsp-2026-01-02T09:30:01": ""})
    assert list(statuses(tell_apart(files))) == [
        "Relu.Clamps [twin: cpu-*.xml]",
        "Relu.Clamps [twin: dsp-*.xml]",
    ]


def test_subtests_go_by_their_own_twin():
    log = "1..2\n    not ok 1 - x\nnot ok 1 a # exit=1\n    ok 1 - x\nok 2 a\n"
    assert statuses(tell_apart(read(log))) == {
        "a [twin: 1 of 2]": "failed",
        "a [twin: 1 of 2] [subtest: x]": "failed",
        "a [twin: 2 of 2]": "passed",
        "a [twin: 2 of 2] [subtest: x]": "passed",
    }


def test_the_iterations_of_one_binary_are_no_twins():
    passing = FAILING["gtest"].replace("[  FAILED  ] Relu.Clamps (", "[       OK ] Relu.Clamps (")
    passing = passing.partition("[  PASSED")[0] + "[  PASSED  ] 2 tests.\n"
    log = "".join(
        f"Repeating all tests (iteration {n}) . . .\n\n{run}"
        for n, run in enumerate((passing, FAILING["gtest"], passing), 1)
    )
    assert statuses(tell_apart(read(log))) == {"Relu.Größe": "passed", "Relu.Clamps": "failed"}


def test_a_twin_that_runs_alone_is_known_by_its_origin():
    twins = Twins(reports(cpu="<failure/>", dsp=""))
    assert statuses(twins.recognise(reports(dsp=""))) == {"Relu.Clamps [twin: dsp.xml]": "passed"}


@pytest.mark.parametrize(
    ("retry", "seen"),
    [
        (("ok", "ok"), {"map [twin: 1 of 2]": "passed", "map [twin: 2 of 2]": "passed"}),
        (("ok",), {}),
        (("not ok",), {}),
        (("ok", "not ok"), {"map [twin: 2 of 2]": "failed"}),
    ],
)
def test_a_pass_that_may_be_another_twins_mends_nothing(retry, seen):
    assert statuses(Twins(tap("not ok", "ok")).recognise(tap(*retry))) == seen


def test_a_kselftest_program_that_passes_its_retry_is_the_same_test():
    twins = Twins(read("1..1\nnot ok 1 a # exit=1\n"))
    assert statuses(twins.first) == {"a": "failed"}
    assert statuses(twins.recognise(read("1..1\nok 1 a\n"))) == {"a": "passed"}
