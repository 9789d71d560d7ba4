"""What a step sees, and how steps follow each other."""

import shutil
import sys
from pathlib import Path

import pytest

from rigci.flows.wire.spec import DeviceNeed, Trust
from rigci.flows.wire.status import Event, Reason, Status
from rigci.workers.devices.config import VirtualConfig
from rigci.workers.steps.context import StepEnd
from tests.workers.bench import Rig, sleepers, step

PASSING = "printf '1..1\\nok 1 - adds\\n'"
FAILING = "printf '1..1\\nnot ok 1 - adds\\n'; exit 1"


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture
def lab(tmp_path, request):
    devices = (VirtualConfig(serial="sim", soc="SM8650"),)
    rig = Rig(tmp_path, devices=devices, sandbox=getattr(request, "param", "auto"))
    rig.devices.start()
    yield rig
    rig.devices.stop()


def on_device(lab, *steps):
    return lab.run(*steps, device="sim", job={"device": DeviceNeed(allow_virtual=True)})


def statuses(outcome):
    return [result.status.value for result in outcome.steps]


def test_a_step_is_told_about_its_run(rig):
    rig.run(
        "env",
        job={"name": "test (SM8650)", "matrix": {"soc": "SM8650"}},
        spec={"inputs": {"build-folder": "a b; $(x)"}},
        trust=Trust(pull=12),
        event=Event.PULL_REQUEST,
        branch="fix",
        base_branch="main",
        run=7,
        shard=2,
        shards=3,
        artifacts_url="http://ci/runs/7/artifacts",
    )
    assert set(rig.printed()) >= {
        "CI=true",
        "INPUT_BUILD_FOLDER=a b; $(x)",
        "MATRIX_SOC=SM8650",
        f"RIGCI_COMMIT={'1' * 40}",
        "RIGCI_BRANCH=fix",
        "RIGCI_BASE_BRANCH=main",
        "RIGCI_TAG=",
        "RIGCI_EVENT=pull_request",
        "RIGCI_PR=12",
        "RIGCI_RUN=7",
        "RIGCI_JOB=test (SM8650)",
        "RIGCI_SHARD=2",
        "RIGCI_SHARDS=3",
        "RIGCI_ARTIFACTS_URL=http://ci/runs/7/artifacts",
    }


def test_the_nearest_setting_of_a_variable_wins(rig, monkeypatch):
    for name in "ABCD":
        monkeypatch.setenv(name, "worker")
    rig.run(
        'printf "C=file\\nD=file\\n" >> "$RIGCI_ENV"',
        step("run", "echo $A $B $C $D", env={"D": "step"}),
        job={"env": dict.fromkeys("BCD", "job")},
    )
    assert rig.printed() == ["worker job file step"]


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (b"A=x=y z\n", "x=y z"),
        (b"\xef\xbb\xbf# note\r\n\r\nA=1\r\nA=2\r\n", "2"),
        ("A=é\r\n".encode("utf-16"), "é"),
        (b"A<<END\none\n\ntwo\nEND\n", "one\n\ntwo"),
        (b"A=x<<y", "x<<y"),
    ],
)
def test_forms_of_rigci_env(rig, tmp_path, content, value):
    (tmp_path / "content").write_bytes(content)
    rig.run(f'cat {tmp_path}/content >> "$RIGCI_ENV"', 'echo "[$A]"')
    assert f"\n[{value}]\n" in rig.log


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ('printf "A=1\\noops" > $RIGCI_ENV', "line 2 of RIGCI_ENV is not `NAME=value`"),
        ('echo "A<<END" > $RIGCI_ENV', "no line `END` closes"),
        ('printf "A=\\0" > $RIGCI_ENV', "A holds a NUL"),
        ("head -c 2000000 /dev/zero > $RIGCI_ENV", "more than 1,048,576 bytes"),
        ("rm $RIGCI_ENV; mkfifo $RIGCI_ENV", "something other than a file at $RIGCI_ENV"),
        ("echo latency fast > $RIGCI_METRICS", "line 1 of RIGCI_METRICS is not a name and a"),
        ("echo latency nan > $RIGCI_METRICS", "line 1 of RIGCI_METRICS"),
        ("echo latency 1,5 > $RIGCI_METRICS", "line 1 of RIGCI_METRICS"),
        ("echo latency 1 500 > $RIGCI_METRICS", "line 1 of RIGCI_METRICS"),
    ],
)
def test_a_bad_step_file_fails_the_step(rig, command, message):
    outcome = rig.run(command, "echo unreached")
    assert (outcome.reason, statuses(outcome)) == (Reason.STEP_FAILED, ["failed", "skipped"])
    assert message in outcome.message


def test_metrics_and_summaries_add_up_over_steps(rig):
    outcome = rig.run(
        'printf "ms 1.5\\nms\\t2e1\\n" > $RIGCI_METRICS; echo "# One" > $RIGCI_SUMMARY',
        'printf "ms=3\\nsize -4" > $RIGCI_METRICS; echo two > $RIGCI_SUMMARY; false',
    )
    assert outcome.metrics == {"ms": (1.5, 20, 3), "size": (-4,)}
    assert outcome.summary == "# One\n\ntwo"


@pytest.mark.parametrize(
    ("shell", "command", "code"),
    [
        (None, "false; true", 1),
        (None, "false | true", 1),
        (None, "#" + "x" * 200_000 + "\nexit 7", 7),
        ("sh", "false | true; exit 4", 4),
        (f"{sys.executable} {{0}}", "raise SystemExit(5)", 5),
        ("bash {0}", "false; exit 6", 6),
    ],
    ids=range(6),
)
def test_shells(rig, shell, command, code):
    assert rig.run(step("run", command, shell=shell)).steps[0].exit_code == code


def test_working_directory(rig):
    outcome = rig.run(
        "mkdir sub",
        step("run", 'basename "$PWD"', working_directory="sub"),
        step("run", "true", working_directory="none"),
    )
    assert rig.printed() == ["sub"]
    assert outcome.message == "the working directory does not exist: none"


def test_after_a_failed_step_only_always_steps_run(rig):
    outcome = rig.run("exit 2", step("test", PASSING), step("run", "true", always=True), "true")
    assert statuses(outcome) == ["failed", "skipped", "passed", "skipped"]
    assert (outcome.status, outcome.message) == (Status.FAILED, "exit code 2")


def test_after_a_failed_test_step_later_test_steps_run(rig):
    outcome = rig.run(step("test", FAILING), "true", step("test", PASSING))
    assert statuses(outcome) == ["failed", "skipped", "passed"]
    assert outcome.reason is Reason.TESTS_FAILED


def test_failed_tests_do_not_hide_a_later_timeout(rig):
    outcome = rig.run(step("test", FAILING), step("test", "sleep 600", timeout=0.1))
    assert (outcome.reason, outcome.message) == (Reason.TIMEOUT, "the step timed out after 0.1s")


def test_a_job_out_of_time_still_cleans_up(rig):
    steps = ["sleep 600", step("test", PASSING), step("run", "echo tidy", always=True)]
    outcome = rig.run(*steps, job={"timeout": 0.3})
    assert (outcome.reason, statuses(outcome)) == (Reason.TIMEOUT, ["failed", "skipped", "passed"])


@pytest.mark.parametrize(
    ("status", "reason", "cleanup"),
    [(Status.CANCELLED, Reason.CANCELLED, "passed"), (Status.ERROR, Reason.WORKER_LOST, "skipped")],
)
def test_an_order_between_steps_is_never_a_pass(rig, status, reason, cleanup):
    rig.order = StepEnd(status, reason)
    outcome = rig.run("echo unreached", step("run", "true", always=True))
    assert (outcome.reason, statuses(outcome)) == (reason, [status, cleanup])
    assert rig.printed() == []


def test_cleanup_is_bounded(rig, monkeypatch):
    monkeypatch.setattr("rigci.workers.job.sequence.CLEANUP_SECONDS", 0.1)
    rig.order = StepEnd(Status.CANCELLED, Reason.CANCELLED)
    assert rig.run("true", step("run", "sleep 600", always=True)).status is Status.CANCELLED


def test_a_background_process_serves_later_steps_and_ends_with_the_job(rig):
    server = "(until [ -f ask ]; do sleep 0.01; done; echo served; touch done; exec sleep 601) &"
    outcome = rig.run(server, "touch ask; until [ -f done ]; do sleep 0.01; done")
    assert (outcome.status, rig.printed()) == (Status.PASSED, ["served"])
    assert not sleepers("601")


def test_a_failed_step_has_its_error_lines_and_their_place(rig):
    compile_it = step("run", "echo 'a.cc:3:1: error: no x'; exit 1", name="Compile")
    result = rig.run("printf 'one\\nno line end'", compile_it).steps[1]
    error = result.errors[0]
    assert rig.log.splitlines()[error.line - 1] == error.text == "a.cc:3:1: error: no x"
    assert rig.log[error.offset :].startswith(error.text)
    assert rig.log[result.log_offset :].startswith("==> Compile\n")


def test_the_workspace_is_stable_and_clean_and_the_cache_lasts(rig):
    rig.run('pwd; touch left "$RIGCI_CACHE/kept"')
    (first,) = rig.printed()
    rig.run('pwd; ls -A . "$RIGCI_CACHE" | grep -v -e : -e "^$"')
    assert rig.printed() == [first, "kept"]
    assert Path(first).name == "project"


@pytest.mark.parametrize(
    ("value", "result"),
    [
        (None, "/project/build/runner"),
        ("  ", "/project/build/runner"),
        ("mine", "/project/mine"),
        ("sh", "/bin/sh"),
        ("gone/runner", "RUNNER is set to gone/runner, which does not exist"),
        ("build", "which is not a file"),
        ("./plain", "which is not executable"),
    ],
)
def test_locate(rig, value, result):
    outcome = rig.run(
        "mkdir build; touch build/runner mine plain; chmod +x build/runner mine",
        step("locate", variable="RUNNER", fallback="build/runner"),
        'echo "$RUNNER"',
        job={"env": {} if value is None else {"RUNNER": value}},
    )
    if result.startswith("/"):
        assert rig.printed()[-1].startswith("/")
        assert rig.printed()[-1].endswith(result)
    else:
        assert result in outcome.message


def test_locate_without_its_fallback(rig):
    outcome = rig.run(step("locate", variable="RUNNER", fallback="build/runner"))
    assert "RUNNER is not set, and its fallback build/runner does not exist" in outcome.message


def test_a_step_on_a_device_writes_variables_and_metrics(lab):
    command = 'echo "A=$B-$RIGCI_SOC" >> "$RIGCI_ENV"; echo ms 4 >> "$RIGCI_METRICS"'
    outcome = on_device(
        lab, 'echo B=host >> "$RIGCI_ENV"', step("run", command, on_device=True), "echo $A"
    )
    assert (lab.printed(), outcome.metrics) == (["host-SM8650"], {"ms": (4,)})


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize("lab", ["none"], indirect=True)
def test_a_device_lost_under_a_harness_on_the_host_is_an_error(lab, status):
    outcome = on_device(lab, f'rm -rf "$RIGCI_VIRTUAL_ROOT"; exit {status}')
    assert (outcome.status, outcome.reason) == (Status.ERROR, Reason.DEVICE_LOST)


def test_a_failure_on_a_healthy_device_is_the_code_s(lab):
    assert on_device(lab, step("run", "false", on_device=True)).reason is Reason.STEP_FAILED


def test_nothing_runs_without_the_device(lab):
    with lab.devices.lease("sim", "other"):
        outcome = on_device(lab, step("run", "true", always=True))
    assert (outcome.reason, statuses(outcome)) == (Reason.DEVICE_UNAVAILABLE, ["error", "skipped"])


def test_a_step_knows_whether_it_is_an_experiment(rig):
    for experiment, value in ((True, "true"), (False, "")):
        rig.run('set -u; echo "is $RIGCI_EXPERIMENT"', experiment=experiment)
        assert rig.printed() == [f"is {value}"]


def test_a_job_sees_nothing_that_an_earlier_one_left(lab):
    command = 'mkdir left "$TMPDIR/$(basename "$PWD")-left"'
    for _ in range(2):
        outcome = on_device(lab, command, step("run", command, on_device=True), "echo $TMPDIR")
        assert outcome.status is Status.PASSED
        assert not Path(lab.printed()[-1]).exists()


def test_a_step_says_what_it_measured_and_which_folder_its_output_names(rig):
    lint = step("run", 'echo "$PWD/a.c:1:1: error: no"; exit 1', exhaustive=True)
    measures, plain, failed = rig.run('echo "ms 1" >> $RIGCI_METRICS', "true", lint).steps
    assert (measures.measured, plain.measured, plain.workspace) == (True, False, "")
    assert f"{failed.workspace}/a.c:1:1: error: no" in rig.printed()
    assert failed.errors[0].text == "./a.c:1:1: error: no"


def test_a_step_that_terminates_itself_has_failed(rig, monkeypatch):
    monkeypatch.setattr("rigci.workers.process.commands.Shutdown._SIGNAL_LAG", 0)
    assert rig.run("kill -TERM $$").reason is Reason.STEP_FAILED


@pytest.mark.parametrize(("before", "reason"), [(True, "step-failed"), (False, "worker-fault")])
def test_a_disk_that_was_full_during_a_failed_job_is_to_blame(rig, monkeypatch, before, reason):
    """A worker that finds it full makes room at once, and so before the step has ended."""
    usage, rooms = shutil.disk_usage("."), iter([0])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=next(rooms, 10**10)))
    if before:
        rig.host.workdir.free_bytes()
    assert rig.run("true", "exit 1").reason == reason
