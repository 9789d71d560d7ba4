"""The steps for boards, as a flow file spells them."""

import pytest

from rigci.flows.errors import InputError
from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.status import Event
from rigci.flows.wire.steps import ConsoleAct


def job(steps, device="device: {}"):
    text = f"inputs: {{x: {{default: a}}}}\njobs:\n  j:\n    {device}\n    steps: [{steps}]"
    return plan(load_flow(text.encode(), "ci.yml"), Event.MANUAL).jobs[0]


def test_a_dialogue_keeps_its_text_and_makes_tests_only_with_a_format():
    talk = "console: [{expect: '=> ', timeout: 5s}, {send: }, {send: off}, {send: 010}]"
    planned = job(f"flash: a.bin, reboot: true, {{{talk}}}")
    assert planned.steps[2].dialogue == (
        ConsoleAct(expect="=> ", timeout=5),
        *(ConsoleAct(send=text) for text in ("", "off", "010")),
    )
    assert planned.device_capabilities == ("console", "flash", "reboot")
    assert not planned.runs_tests
    assert job("{console: [], format: ztest}").runs_tests


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ("reboot: false", "would do nothing"),
        ("flash: ../a.bin", "leads out"),
        ("flash: [a, b]", "a single value"),
        ("console: []", "does nothing"),
        ("console: version", "write a list"),
        ("console: [{send: a, expect: b}]", "its own `-`"),
        ("console: [{send: a, timeout: 1s}]", "goes with an `expect`"),
        ("console: [match: '(']", "no regular expression"),
        ("console: [match: 'a*']", "even when nothing is printed"),
        ("console: [match: '(a{999}){999}']", "repeats too often"),
        ("console: [send: '${{ inputs.x }}']", "run as code"),
        ("{console: [send: a], retries: 1}", "add a `format`"),
        ("{console: [], format: junit}", "XML"),
        ("{test: a, on-device: true, reconnects: true}", "in a `run` step"),
    ],
)
def test_a_step_that_cannot_work_is_refused(steps, error):
    with pytest.raises(InputError, match=error):
        job(steps)


@pytest.mark.parametrize("steps", ["flash: a", "reboot: true", "{run: a, reconnects: true}"])
def test_each_needs_a_device(steps):
    with pytest.raises(InputError, match="needs a device"):
        job(steps, device="")
