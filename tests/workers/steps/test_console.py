"""A console step's rules, against a scripted board on a real terminal."""

import os
import threading
import time
import tty
from contextlib import suppress

import pytest

from rigci.flows.wire.spec import Selection, Trust
from rigci.flows.wire.steps import ConsoleAct
from rigci.workers.devices.config import SerialConfig
from rigci.workers.devices.device import DeviceLostError
from tests.workers.bench import Bench, step
from tests.workers.devices.rig import Rig

TAP = "KTAP version 1\n1..2\nok 1 dma\n"
PANIC = "[    1.500000] Kernel panic - not syncing: irq"
ANSWERS = {
    "version": "\x1b[1;32mrig\x1b[m\a\b 1.2",
    "whoami": "root",
    "leak": "the key is hunter2-hunter2",
    "oops": "error 5\ndone",
    "tap": TAP + "not ok 2 irq",
    "cut": TAP + PANIC,
    "gtest": "[==========] Running 1 test from 1 test suite.\n[ RUN      ] A.b\n"
    "[       OK ] A.b (0 ms)\n[==========] 1 test from 1 test suite ran. (0 ms total)\n"
    "[  PASSED  ] 1 test.",
    "ztest": "Running TESTSUITE a\nSTART - b\n PASS - b in 0.001 seconds\n"
    "TESTSUITE a succeeded\nPROJECT EXECUTION SUCCESSFUL",
    "late": TAP + "ok 2 irq\n" + PANIC,
    "fault": TAP + "Internal error: Oops: 96000004\nok 2 irq",
    "crash": "Unable to handle kernel paging request\n" + PANIC,
    "reset": TAP + '"Synchronous Abort" handler\nU-Boot\nok 2 irq',
    "pause": "half\f done",
    "later": "\f\ferror 5",
    "plan": "1..2",
    "first": "ok 1 dma",
    "second": "ok 2 irq",
    "fine": TAP + "ok 2 irq",
    "slow": "\f\f\f1..3\nok 1 a\n\f\f\fok 2 b\n\f\f\fnot ok 3 c",
}
"""A form feed is a pause."""
ECHOES = {
    "test && echo done": "busy...test && echo done\n\f$ test && echo done",
    "check && echo done": "ch[    1.000000] usb 1-1: new device\neck && ec \nho done\f",
}


def shell(terminal):
    """It echoes each line, answers those that it knows, and prompts."""
    with suppress(OSError), open(terminal, "r+b", buffering=0) as port:
        for line in port:
            if line == b"unplug\n":
                return
            typed = line.decode().strip()
            text = f"{ECHOES.get(typed, typed)}\n{ANSWERS.get(typed, 'what?')}\n$ "
            for number, piece in enumerate(text.split("\f")):
                time.sleep(0.3 * bool(number))
                port.write(piece.replace("\n", "\r\n").encode())


@pytest.fixture
def bench(tmp_path):
    theirs, ours = os.openpty()
    tty.setraw(ours)
    threading.Thread(target=shell, args=(theirs,), daemon=True).start()
    config = SerialConfig(serial="b1", console=os.ttyname(ours), health={"timeout": 3, "boot": 2.5})
    with Rig(tmp_path, config) as rig, rig.job() as lease:
        yield Bench(tmp_path, lease)
    os.close(ours)


def talk(*acts, **keys):
    return step("console", dialogue=tuple(ConsoleAct(**act) for act in acts), **keys)


PROMPT = {"expect": "$ "}


def test_a_step_goes_on_where_the_last_one_stopped(bench):
    assert not bench.run(talk({"send": "version"}, {"match": r"^rig \d"})).reason
    assert "version\nrig 1.2\n" in bench.log
    assert not bench.run(talk({"expect": ".2"}, PROMPT)).reason


@pytest.mark.parametrize(
    "acts",
    [
        [{"send": "echo done"}, {"expect": "done"}],
        [{"send": "version"}, PROMPT, {"send": "whoami"}, {"expect": "rig"}],
        [{"send": "version"}, {"match": r"^rig 1$"}],
        [{"send": "test && echo done"}, {"expect": "done"}],
        [{"send": "check && echo done"}, {"expect": "usb"}, {"expect": "done"}],
    ],
    ids=["its own echo", "an earlier answer", "half a line", "two echoes", "a broken echo"],
)
def test_what_is_no_answer(bench, acts):
    end = bench.run(talk(*acts[:-1], acts[-1] | {"timeout": 0.6}))
    wanted = acts[-1].get("expect") or acts[-1]["match"]
    assert (end.message[:19], repr(wanted) in end.message) == ("the console did not", True)


def test_the_prompt_of_an_earlier_command_is_no_answer(bench):
    acts = ({"send": "pause"}, {"expect": "half"}, {"send": "later"}, PROMPT | {"fail": "error"})
    assert bench.run(talk(*acts)).message.startswith("the console printed 'error 5'")


def test_a_send_may_go_on_with_a_run_of_tests(bench):
    assert not bench.run(talk({"send": "plan"})).reason
    end = bench.run(talk(PROMPT, {"send": "first"}, PROMPT, {"send": "second"}, format="tap"))
    assert (end.reason, end.executed) == (None, {"": 2})


def test_an_echo_is_no_answer_in_the_next_step_and_no_result(bench):
    assert not bench.run(talk({"send": "echo done"})).reason
    assert bench.run(talk({"expect": "done", "timeout": 0.2})).reason
    lines = ("plan", "false && echo ok 1 dma", "second")
    acts = [act for line in lines for act in ({"send": line}, PROMPT)]
    assert bench.run(talk(*acts, format="tap")).reason == "incomplete"


def test_tests_that_ended_before_the_send_do_not_count_and_slow_ones_get_their_time(bench):
    assert not bench.run(talk({"send": "fine"})).reason
    assert bench.run(talk({"send": "slow"}, format="tap")).reason == "tests-failed"
    assert [one.case.id for one in bench.tries] == ["a", "b", "c"]


def test_a_crash_fails_the_step_unless_it_is_awaited_or_a_run_of_tests_survives_it(bench):
    end = bench.run(talk({"send": "late"}, format="tap"))
    assert (end.reason, PANIC in end.message, len(bench.tries)) == ("step-failed", True, 2)
    assert not bench.run(talk({"send": "fault"}, format="tap")).reason
    assert "Abort" in bench.run(talk({"send": "reset"}, format="tap")).message
    assert not bench.run(talk({"send": "crash"}, {"expect": "Unable to"})).reason
    assert not bench.run(talk(PROMPT, {"send": "grep 'Kernel panic - ' log"}, PROMPT)).reason
    assert "the device crashed" in bench.run(talk({"send": "crash"}, PROMPT)).message


def test_fail_watches_from_its_place_and_ignores_the_echo(bench):
    oops, fail = [{"send": "oops"}, PROMPT], {"fail": r"error \d"}
    for acts in ([fail, *oops], [*oops, fail], [oops[0], PROMPT | fail]):
        assert bench.run(talk(*acts)).message.startswith("the console printed 'error 5'")
    assert not bench.run(talk(*oops, fail, {"send": "error 6"}, PROMPT)).reason


def test_a_secret_can_be_sent_and_is_masked(bench):
    acts = ({"send_env": "KEY"}, PROMPT, {"send": "leak"}, PROMPT)
    assert not bench.run(talk(*acts), secrets={"KEY": "hunter2-hunter2"}).reason
    assert bench.log.count("***") == 2
    assert "hunter2" not in bench.log
    assert "KEY, which is not set" in bench.run(talk(*acts)).message


@pytest.mark.parametrize(("format", "test"), [("gtest", "A.b"), ("ztest", "a.b")])
def test_a_format_waits_for_the_end_of_the_tests(bench, format, test):
    end = bench.run(talk({"send": format}, format=format))
    assert (end.reason, end.executed) == (None, {"": 1})
    assert [one.case.id for one in bench.tries] == [test]


def test_repeats_type_the_command_again(bench):
    tests = talk({"send": "tap"}, {"expect": "ok 2"}, format="tap")
    assert bench.run(tests, selection=Selection(repeat=2)).reason == "tests-failed"
    assert [(one.case.id, one.case.status) for one in bench.tries] == [
        ("dma", "passed"),
        ("irq", "failed"),
    ] * 2


def test_tests_that_a_panic_cuts_off_are_incomplete(bench):
    end = bench.run(talk({"send": "cut"}, format="tap"))
    assert (end.reason, "the plan is 2 tests" in end.message) == ("incomplete", True)


def test_a_port_that_goes_away_is_the_labs_fault(bench):
    acts = ({"send": "version"}, PROMPT, {"send": "unplug"}, PROMPT | {"timeout": 1})
    with pytest.raises(DeviceLostError, match="b1 was lost"):
        bench.run(talk(*acts))


def test_a_fork_may_not_type_where_nothing_could_undo_it(bench):
    end = bench.run(talk({"send": "saveenv"}), trust=Trust(pull=1, fork=True))
    assert "`good-image`" in end.message


def test_a_board_with_only_a_console_refuses_commands(bench):
    assert "only a console" in bench.run(step("run", "true", on_device=True)).message
