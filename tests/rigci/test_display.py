import io
from datetime import timedelta

import pytest
from rich.console import Console

from rigci import display
from rigci.display.progress import RunTable, events
from tests.reports import START, attempt, failure, job, run, saying


def frame(report, width=80, height=24):
    screen = Console(file=io.StringIO(), width=width, height=height)
    screen.print(RunTable(report))
    return screen.file.getvalue().splitlines()


def test_a_waiting_job_says_what_for():
    report = run(job("test", "queued", waiting_for="build"), status="running")
    assert frame(report)[-1].split() == ["·", "test", "queued", "waits", "for", "build"]
    assert [line for _, line in events(report)] == ["[test] waits for build"]


@pytest.mark.parametrize(("width", "height"), [(80, 24), (30, 6), (5, 5)])
def test_a_large_run_fits_the_screen_with_the_busy_job_in_view(width, height):
    jobs = [job(f"done ({n})" + "長" * 60) for n in range(200)]
    lines = frame(run(*jobs, job("busy", "running"), status="running"), width, height)
    assert len(lines) <= height
    assert width < 30 or "busy" in lines[2]


def test_a_redone_job_shows_both_attempts():
    lost = attempt(device="R5CT1", status="error", message="the phone dropped")
    text = "\n".join(frame(run(job(attempts=[lost, attempt(id=2, device="R5CT2")])), 120))
    assert "on R5CT1; the phone dropped" in text
    assert "attempt 2" in text


def test_users_text_is_neither_markup_nor_escape_codes(capsys):
    display.show(saying("[red]:smile:\x1b[2J\x1b]0;title\x07[/x]").model_dump(mode="json"))
    out = capsys.readouterr().out
    assert "✗ [red]:smile:[/x] in [red]:smile:[/x]" in out
    assert "\x1b" not in out


def test_of_many_failures_those_that_block_come_first(capsys):
    failures = [*(failure(f"old{n}", "broken-trunk") for n in range(30)), failure("mine")]
    display.show(run(job("a", "failed", failures=failures)).model_dump(mode="json"))
    out = capsys.readouterr().out
    assert out.index("✗ mine") < out.index("~ old0")
    assert "and 11 more failures; `rigci report 7`" in out


def test_one_failure_in_several_jobs_is_told_once(capsys):
    failures = {"a": failure(message="1 != 2"), "b": failure(message="1 != 2"), "c": failure()}
    jobs = [job(name, "failed", failures=[each]) for name, each in failures.items()]
    display.show(run(*jobs).model_dump(mode="json"))
    out = capsys.readouterr().out
    assert "✗ Relu.Clamps in a, b\n" in out
    assert "✗ Relu.Clamps in c\n" in out


def test_a_job_whose_shards_fail_alike_is_named_once(capsys):
    display.show(run(job("a", "failed", failures=[failure()] * 2)).model_dump(mode="json"))
    assert "✗ Relu.Clamps in a\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("status", "blocking", "verdict", "last"),
    [
        ("failed", False, "unstable", "✓ Nothing blocks, 1 unrelated failure  run 7 ended in 15s"),
        ("passed", True, "flaky", "✗ 1 flaky test  run 7 ended in 15s"),
        ("failed", True, "new", "✗ 1 new failure  run 7 failed in 15s"),
    ],
)
def test_the_last_line_agrees_with_the_exit_status(capsys, status, blocking, verdict, last):
    failures = [failure(verdict=verdict, blocking=blocking)]
    only = job("a", status, blocking=blocking, failures=failures)
    report = run(only, status=status, admitted=START + timedelta(minutes=1))
    display.show(report.model_dump(mode="json"))
    assert capsys.readouterr().out.splitlines()[-1] == last


@pytest.mark.parametrize(
    ("executed", "ending"),
    [
        ({"": 3}, "passed"),
        ({"": 0}, "executed no test"),
        ({"relu": 2, "dsp": 0}, "executed no test of dsp"),
    ],
)
def test_a_pipe_never_calls_an_empty_test_step_passed(executed, ending):
    step = {"index": 0, "kind": "test", "name": "t", "status": "passed", "executed": executed}
    busy = job("a", "running", attempts=[attempt(status="running", steps=[step])])
    *_, (_, line) = events(run(busy, status="running"))
    assert line.startswith(f"[a]   t: {ending} in ")
