"""Other programs' output, inside and around results."""

import pytest

from tests.workers.results.samples import FAILING, RULE, read, statuses
from tests.workers.results.test_tap import KSELFTEST

KERNEL = "[   12.345678] usb 1-1: reset device\n"
LOGS = {name: log for name, log in FAILING.items() if name != "junit"}
LOGS["tap with a skip"] = "1..3\nok 1 - a # SKIP no DSP\nnot ok 2 - b\nok 3 - c\n"
LOGS["tap with subtests"] = "1..2\n    ok 1 - x\n    not ok 2 - y\n    1..2\nnot ok 1 - a\nok 2\n"
LOGS["kselftest"] = KSELFTEST


def outcome(log):
    reading = read(log)
    return statuses(reading), reading.counts, reading.problems


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("burst", [KERNEL, KERNEL + "[   12.345679] usb 1-1: ok\n"])
def test_a_kernel_message_at_any_character_changes_no_result(name, burst):
    log = LOGS[name]
    changed = [
        log[:place] + burst + log[place:]
        for place in range(len(log))
        if outcome(log[:place] + burst + log[place:]) != outcome(log)
    ]
    assert changed == []


def test_a_kernel_line_is_no_result_and_no_message():
    assert not read("1..2\nok 1 - a\n[   12.345678] ok 2 devices found\n").complete
    log = FAILING["gtest"]
    assert read(log.replace("ünequal", KERNEL + "ünequal")) == read(log)


def test_a_quoted_kernel_message_splits_nothing():
    log = f"1..3\n# {KERNEL}not ok 1 - a\n# dmesg: {KERNEL}ok 2 - reads {KERNEL}ok 3 - c\n"
    reading = read(log)
    assert (reading.complete, reading.cases[1].id) == (True, f"reads {KERNEL.strip()}")
    assert [case.status for case in reading.cases] == ["failed", "passed", "passed"]


def test_a_not_that_other_output_cut_off_leaves_no_pass():
    reading = read("1..1\nnot usb 1-1: reset device\nok 1 - a\n")
    assert (statuses(reading), reading.complete) == ({"a": "failed"}, False)
    assert read("1..1\nnot a terminal\nok 1 - a\n").green


@pytest.mark.parametrize(
    "log",
    [
        "1..2\nok\nok 1 - a\nok\nok 2 - b\nok\n",
        "/ # TAP version 13\n1..2\nLoading... ok 1 - a\nok 2 - b\n",
        "ok 1 - a\nLoading... ok 2 - b\n1..2\n",
        "1..2\nlink ok 1 of 2\nok 1 - a\nok 2 - b\n",
    ],
)
def test_sound_tap_among_other_output(log):
    assert outcome(log) == outcome("1..2\nok 1 - a\nok 2 - b\n")


@pytest.mark.parametrize(
    "log",
    [
        "1..2\nok 1 - a\nok\n",
        "1..2\nok 1 - a\nlink ok 2 of 2\n",
        "test_a (m.T.test_a) ... ok\ntest_b (m.T.test_b) ... link is ok\n",
        "=== test session starts ===\nt.py::a PASSED\nt.py::b self-check PASSED\n",
    ],
)
def test_other_output_does_not_pass_a_test_that_died(log):
    reading = read(log)
    assert (reading.counts.passed, reading.complete) == (1, False)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("gtest", "RUN      ] Relu.Größe", "RUN      ] Relu.GrößeI/dsp: up"),
        ("gtest", "OK ] Relu.Größe", "OK ] Relu.GrößeI/dsp: up\n"),
        ("gtest", "[  PASSED  ] 1 test.\n", "[  PASSED  ] 1 test.\n[  FAILED  ] wifi.service\n"),
        ("unittest", f"{RULE}\n", f"{RULE}\nusb: up\n"),
        ("pytest", "test_a PASSED   [ 50%]", "test_a \ndsp.cc::open done\nPASSED"),
    ],
)
def test_output_without_a_time_stamp(name, old, new):
    assert old in FAILING[name]
    assert outcome(FAILING[name].replace(old, new)) == outcome(FAILING[name])
