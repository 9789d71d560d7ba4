from itertools import chain

import pytest

from rigci.orchestrator.triage.rules.causes import Likeness, compare
from rigci.workers.devices.crashes import read_crashes
from tests.android import tombstone


def test_crashes_at_one_time_are_told_apart():
    java = ["FATAL EXCEPTION: main", "Process: org.ops, PID: 30", "java.lang.Error", "\tat a.B.c()"]
    logs = [
        tombstone(10, "./a_test", "Add").splitlines(),
        tombstone(20, "org.ops", "Mul", "6 (SIGABRT)").splitlines(),
        [f"12-01 10:00:00.000 30 30 E AndroidRuntime: {line}" for line in java + [""] * 4],
    ]
    add, mul, thrown = read_crashes("\n".join(chain(*zip(*logs, strict=True))))
    assert (add[:3], mul[:3]) == ((10, "./a_test", 11), (20, "org.ops", 6))
    assert add.text.endswith("  libops.so (Add+10)")
    assert (thrown.name, thrown.text.split()[0]) == ("org.ops", "java.lang.Error")


@pytest.mark.parametrize(
    ("ours", "theirs", "likeness"),
    [
        ("Add Add", "Add Add", Likeness.SAME),
        ("Add Add", "- -", Likeness.SAME),
        ("Add Mul Add Add", "Sub Sub Sub Sub", Likeness.SAME),
        ("Add Add", "Mul Mul", Likeness.UNSURE),
        ("Add Add - Add", "Mul Mul Mul Mul", Likeness.DIFFERENT),
    ],
)
def test_only_a_steady_place_tells_two_crashes_apart(ours, theirs, likeness):
    def messages(functions):
        for pid, function in enumerate(functions.split()):
            crash = read_crashes(tombstone(pid, "./t", function))[0].text * (function != "-")
            yield f"the test did not finish: killed by SIGSEGV\n{crash}\nLast output:\n  loading"

    assert compare([*messages(ours)], [*messages(theirs)]) is likeness
