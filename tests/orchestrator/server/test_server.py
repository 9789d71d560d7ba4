"""A real server and worker in this process, as a farm has them."""

from datetime import timedelta

from rigci.flows.library import stack_files
from rigci.orchestrator.model.records import Role
from tests.orchestrator.serving import server_for, working
from tests.phone import Lab
from tests.rigci.commands import runner
from tests.stacks.backends import need_backend
from tests.waiting import until


def commands(server, monkeypatch, capsys):
    monkeypatch.setenv("RIGCI_URL", server.url)
    monkeypatch.setenv("RIGCI_TOKEN", server.token("ann", Role.ADMIN))
    return runner(capsys)


def test_the_three_onnx_flows_run_from_a_cron_tick(repo, tmp_path, monkeypatch, capsys):
    need_backend("cpu")
    repo.commit({f".rigci/{path}": data.decode() for path, data in stack_files("onnx-qnn").items()})
    devices = [{"kind": "virtual", "serial": soc, "soc": soc} for soc in ("SM8650", "SM8750")]
    server = server_for(tmp_path, {"clone": str(repo.path)})
    clock = server.farm.now
    # Noon, so that no tick comes before the test moves the clock on.
    shift = timedelta(hours=12 - clock().hour)
    server.farm.now = lambda: clock() + shift
    with server, working(server, tmp_path, slots=2, devices=devices):
        rigci = commands(server, monkeypatch, capsys)
        until(lambda: len(rigci("schedules", "--json").json) == 3)
        assert "paused by ann" in rigci("schedules", "pause", "runtime", "simulator").out
        assert rigci("schedules", "resume", "runtime", "simulator", "--json").json[0]["next"]
        assert rigci("schedules", "pause", "runtime", "nightly").status == 2
        shift += timedelta(days=1)
        until(lambda: len(rigci("runs", "--json").json) == 3)
        ended = [rigci("wait", run, "--json").json for run in (1, 2, 3)]
        assert {(run["flow"], run["event"], run["status"]) for run in ended} == {
            (flow, "schedule", "passed") for flow in ("online-prepare", "simulator", "on-device")
        }
        assert {one["last_status"] for one in rigci("schedules", "--json").json} == {"passed"}


def test_a_job_whose_only_phone_dies_ends_in_error(repo, tmp_path, monkeypatch, capsys):
    step = "{run: sleep 600, on-device: true}"
    repo.commit({".rigci/ci.yml": f"jobs: {{a: {{device: {{soc: SM8650}}, steps: [{step}]}}}}"})
    with Lab(tmp_path / "lab") as lab, server_for(tmp_path, {"clone": str(repo.path)}) as server:
        phone = lab.phone(soc="SM8650")
        device = {"kind": "adb", "serial": phone.serial, "adb-server": lab.address}
        with working(server, tmp_path, devices=[device]):
            rigci = commands(server, monkeypatch, capsys)
            rigci("trigger", "runtime", "ci")
            until(lambda: phone.processes("sleep", "600"))
            phone.unplug()
            done = rigci("wait", 1, "--json")
    (job,) = done.json["jobs"]
    assert (done.status, job["status"], job["reason"]) == (1, "error", "device-lost")
