"""Apps on a loopback phone: `install`, `instrument`, and the tombstones of any step."""

import json

import pytest

from rigci.flows.errors import InputError
from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.cases import overall
from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Event
from rigci.orchestrator.triage.rules.causes import Likeness, compare, symptom
from rigci.workers.desk.scrub import scrub
from rigci.workers.devices.device import DeviceLostError
from tests import googletest
from tests.android import RUNNER, apk
from tests.phone import Lab
from tests.programs import need
from tests.waiting import until
from tests.workers.bench import Bench
from tests.workers.devices.rig import Rig, phone_config, sh
from tests.workers.pair import Pair

APP, TESTS = "org.ops", "org.ops.test"
COMPONENT = f"{TESTS}/{RUNNER}"


def planned(**keys):
    flow = json.dumps({"jobs": {"job": {"device": {"soc": "SM8650"}, "steps": [keys]}}})
    return plan(load_flow(flow.encode(), "flow.yml"), Event.MANUAL).jobs[0].steps[0]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def phone(lab):
    yield lab.phone()
    lab.clear()


@pytest.fixture
def rig(lab, phone, tmp_path):
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        yield rig


@pytest.fixture
def bench(rig, tmp_path):
    with rig.job() as lease:
        yield Bench(tmp_path, lease)


def install(bench, tests):
    apk(bench.workspace / "tests.apk", TESTS, tests)
    assert bench.run(planned(install="tests.apk")).status == "passed", bench.log


def instrument(bench, *, run=None, **keys):
    return bench.run(planned(instrument=COMPONENT, **keys), **run or {})


def tries(bench):
    found = {}
    for one in bench.tries:
        found.setdefault(one.case.id, []).append(one.case)
    return found


def statuses(bench):
    return {test: overall(one.status for one in cases) for test, cases in tries(bench).items()}


def test_every_test_has_a_result_whatever_those_before_it_do(bench, phone):
    expected = {
        "a.Ops#add[0: a, b#c]": ("pass", "passed"),
        "a.Ops#wrong": ("fail", "failed"),
        "a.Ops#segfault": ("crash Conv", "failed"),
        "a.Ops#killed": ("crash", "failed"),
        "a.Ops#throws": ("throw", "failed"),
        "a.Ops#flaky": ("flaky", "flaky"),
        "a.Ops#two\nlines": ("pass", "passed"),
        "a.Ops#ignored": ("ignore", "skipped"),
        "a.Npu#runs": ("pass", "skipped"),
        "a.Model#loads": ("pass", "failed"),
    }
    set_ups = {"a.Npu": "assume", "a.Model": "no model"}
    install(bench, {test: behaviour for test, (behaviour, _) in expected.items()} | set_ups)
    end = instrument(bench, retries=1)
    assert statuses(bench) == {
        t.replace("\n", "\\n"): status for t, (_, status) in expected.items()
    }
    assert (end.reason, end.executed) == ("tests-failed", {"": 8}), bench.log
    said = {test: [case.message for case in cases] for test, cases in tries(bench).items()}
    assert said["a.Model#loads"][0].startswith("java.lang.AssertionError: no model\n\tat ")
    assert said["a.Ops#killed"] == ["the test did not finish: Process crashed."] * 2
    first, second = said["a.Ops#segfault"]
    assert "Tombstone: signal 11 (SIGSEGV)" in first
    assert "  libops.so (Conv+" in first
    assert "Bystander" not in bench.log
    assert first != second
    assert compare([first], [second]) is Likeness.SAME


def test_shards_and_a_selection_stay_within_the_users_filter(bench):
    install(bench, dict.fromkeys(["a.A#one", "a.A#two", "a.A#three", "a.B#other"], "pass"))
    shares = []
    for shard in (1, 2):
        end = instrument(bench, args="-e class a.A", run={"shard": shard, "shards": 2})
        assert (end.status, bench.log.count("STATUS_CODE: 0")) == ("passed", len(bench.tries))
        shares += statuses(bench)
    assert sorted(shares) == ["a.A#one", "a.A#three", "a.A#two"]
    instrument(bench, run={"selection": Selection(tests=("a.B#other",), repeat=2)})
    assert [one.case.id for one in bench.tries] == ["a.B#other"] * 2
    assert instrument(bench, args=["-e", "class", "a.Typo"]).executed == {"": 0}
    assert "would pass without running" in instrument(bench, args="-e log true").message
    assert f"did you mean {COMPONENT}?" in bench.run(planned(instrument=f"{TESTS}/.Old")).message


def test_a_hang_is_ended_and_a_crash_in_a_set_up_costs_only_its_class(bench, phone):
    install(bench, {"a.A": "crash", "a.A#one": "pass", "a.B#two": "pass", "a.C#hangs": "hang"})
    end = instrument(bench, retries=0, **{"test-timeout": "1s"})
    assert statuses(bench) == {"a.B#two": "passed", "a.C#hangs": "failed"}
    assert (end.reason, "1 test did not run: a.A#one" in end.message) == ("incomplete", True)
    assert "libops.so (Load+" in bench.log
    until(lambda: not phone.processes("sleep", "600"))


def test_a_crash_of_android_itself_is_no_tests_failure(bench):
    install(bench, {"a.A#one": "abort"})
    with pytest.raises(DeviceLostError, match="Android itself crashed"):
        instrument(bench)
    assert bench.tries == []


def test_apps_go_with_their_job_even_if_it_could_not_clean_up(rig, phone, tmp_path):
    (phone.folder / "packages/org.mail").write_text("{}")
    (phone.folder / f"packages/{APP}").write_text('{"data": "of an earlier day"}')
    with rig.job() as lease:
        bench = Bench(tmp_path, lease)
        apk(bench.workspace / "out/app.apk", APP)
        apk(bench.workspace / "out/arm64.apk", APP, split="config.arm64")
        apk(bench.workspace / "out/test.apk", TESTS)
        assert bench.run(planned(install="out/*.apk")).status == "passed"
        app = phone.apps()[APP]
        assert (app["splits"], app["data"]) == (["", "config.arm64"], None)
        phone.unplug()
    assert len(phone.apps()) == 3
    phone.plug()
    rig.becomes("ready")
    assert list(phone.apps()) == ["org.mail"]


def test_a_held_jobs_apps_stay_until_another_job_a_secret_or_the_release(rig, phone):
    def hold():
        with rig.job() as lease:
            assert not phone.apps()
            (phone.folder / f"packages/{APP}").write_text("{}")
            lease.chore(["mkdir -p apps", f": >apps/{APP}"], bool)
            rig.keep(phone.serial, [lease.job])
        assert list(phone.apps()) == [APP]
        return lease.job

    hold()
    with rig.resume(phone.serial, hold()) as lease:
        assert phone.apps()
        scrub(lease, {"KEY": "hunter2-hunter2"}, bool)
        assert not phone.apps()
    hold()
    rig.keep(phone.serial, [])
    until(lambda: not phone.apps())


def test_a_refused_apk_is_explained_and_someone_elses_app_stays(rig, phone, tmp_path):
    (phone.folder / f"packages/{APP}").write_text('{"key": "theirs"}')
    with rig.job() as lease:
        bench = Bench(tmp_path, lease)
        whole = apk(bench.workspace / "app.apk", APP).read_bytes()
        (bench.workspace / "app2.apk").write_bytes(whole)
        (bench.workspace / "cut.apk").write_bytes(whole[:100])
        (bench.workspace / "headless.apk").write_bytes(whole[10:])
        method = whole.rindex(b"PK\1\2", 0, whole.rindex(b"AndroidManifest.xml")) + 10
        (bench.workspace / "bzip.apk").write_bytes(whole[:method] + b"\x0c" + whole[method + 1 :])
        apk(bench.workspace / "split.apk", TESTS, split="en")
        for glob, cause in {
            "app*.apk": "app.apk and app2.apk are both org.ops",
            "cut.apk": "cut.apk is not an APK",
            "headless.apk": "headless.apk is not an APK",
            "bzip.apk": "bzip.apk is not an APK",
            "none.apk": "no file in the workspace matches 'none.apk'",
            "split.apk": "cannot install org.ops.test: Failure [INSTALL_FAILED_INVALID_APK",
        }.items():
            assert cause in bench.run(planned(install=glob)).message
        with pytest.raises(DeviceLostError, match="UPDATE_INCOMPATIBLE"):
            bench.run(planned(install="app.apk"))
    assert (rig.report.state, phone.apps()) == ("ready", {APP: {"key": "theirs"}})


def test_a_phone_that_keeps_a_jobs_app_takes_no_other_job(rig, phone, tmp_path):
    with rig.job() as lease:
        bench = Bench(tmp_path, lease)
        apk(bench.workspace / "app.apk", APP, device_admin=True)
        bench.run(planned(install="app.apk"))
    assert rig.report.state != "ready"
    assert "the app org.ops cannot be removed" in rig.report.detail


def test_a_forks_job_is_cancelled_in_the_middle_of_a_test(lab, phone, tmp_path):
    need("slirp4netns")
    apart = "grep -q tap0 /proc/net/dev"  # Or adb would find this host's own server.
    steps = [
        {"install": "tests.apk"},
        {"run": f"{apart} && adb shell pm list packages | grep {TESTS}"},
        {"instrument": COMPONENT},
    ]
    with Pair(tmp_path) as pair:
        pair.repo.commit()
        pair.repo.git("switch", "-q", "--detach")
        apk(pair.repo.path / "tests.apk", TESTS, {"a.A#one": "pass", "a.A#hangs": "hang"})
        flow = json.dumps({"jobs": {"job": {"device": {"soc": "SM8650"}, "steps": steps}}})
        pair.repo.git("update-ref", "refs/pull/1/head", pair.repo.commit({".rigci/ci.yml": flow}))
        pair.worker(forks=True, devices=(phone_config(lab, phone),))
        run = pair.client.trigger("project", "ci", ref="refs/pull/1/head")["id"]
        pair.client.approve(run)
        until(lambda: phone.processes("sleep", "600"))
        pair.client.cancel(run)
        assert pair.client.wait(run, timeout=60)["status"] == "cancelled"
        until(lambda: not phone.apps() and not phone.processes("sleep", "600"))


def test_a_component_is_checked_when_the_flow_is_read():
    with pytest.raises(InputError, match="write PACKAGE/RUNNER"):
        planned(instrument="org.ops.test; reboot")


CRASHING = r"""
#include <csignal>
#include <unistd.h>
// On a phone, debuggerd would write the tombstone.
void Die(const std::string& function) {
  auto line = "crash_dump " + std::to_string(getpid()) + " ./ops_test " + function;
  if (!function.empty()) std::ignore = system(line.c_str());
  raise(SIGSEGV);
}
TEST(Ops, Conv) { Die("Conv"); }
TEST(Ops, Silent) { if (!fork()) Die("DeathTest"); wait(nullptr); Die(""); }
"""


def test_a_native_crash_brings_its_own_tombstone_and_no_other(bench):
    googletest.build(CRASHING, bench.workspace / "ops_test")
    bench.run(planned(deploy="ops_test"))
    bench.run(planned(gtest="ops_test", retries=0, **{"on-device": True}))
    conv, silent = (one.case.message for one in bench.tries)
    assert ("libops.so (Conv+" in conv, "Tombstone" in silent) == (True, False)
    assert symptom(conv) == symptom(silent)
    bench.run(planned(test="./ops_test; true", **{"on-device": True}))
    assert "libops.so (Conv+" in bench.tries[0].case.message
    assert "libops.so (Conv+" in bench.log
    assert sh(bench.lease, "crash_dump 9 /vendor/bin/camera Bystander; exit 139")[0].crash == ""
